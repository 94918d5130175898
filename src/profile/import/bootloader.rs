//! TuneD's `[bootloader]`: the words of its `cmdline` options, as boot parameters.

use super::draft::Draft;
use super::huge_pages;
use super::omission::OmissionKind;
use super::plugins::{COMPUTED, unsupported};
use super::translation::Translation;
use crate::config::key_value::KeyValue;
use crate::config::tuned::{self, Section, TunedVariables, unquoted};
use crate::profile::writing::literal;

/// What a profile gives a parameter that has no value.
const FLAG: &str = "true";

/// One word of the command line.
#[derive(Clone)]
pub(super) struct BootWord {
    /// Its value is this word alone.
    pub line: KeyValue,
    pub is_computed: bool,
}

impl BootWord {
    /// To the kernel, `-` and `_` are the same in a name.
    pub fn is_named(&self, name: &str) -> bool {
        self.name().replace('-', "_") == name.replace('-', "_")
    }

    fn name(&self) -> &str {
        self.line.value.split('=').next().unwrap_or_default()
    }

    pub fn value(&self) -> Option<&str> {
        let (_, value) = self.line.value.split_once('=')?;
        Some(unquoted(value))
    }
}

#[derive(Default)]
pub(super) struct BootWords(Vec<BootWord>);

impl BootWords {
    pub fn read(&mut self, section: &Section, variables: &TunedVariables, draft: &mut Draft) {
        let mut written = vec![];
        for line in section.plugin_options() {
            if line.name.starts_with("cmdline") {
                edit(&mut written, line, draft);
            } else {
                unsupported(line, draft);
            }
        }
        let Some(first) = written.first() else {
            return;
        };
        // Each section of this type writes the whole of TuneD's command line.
        for earlier in self.0.drain(..) {
            draft.overridden(&earlier.line, &first.source());
        }
        for line in &written {
            let expanded = variables.expand(&line.value);
            let text = expanded.as_deref().unwrap_or(&line.value);
            for word in tuned::split_outside_calls(text, char::is_whitespace) {
                self.0.push(BootWord {
                    line: line.with_value(word),
                    is_computed: expanded.is_none(),
                });
            }
        }
    }

    pub fn carry(self, draft: &mut Draft) {
        let mut words = self.0;
        if let Some(end) = words.iter().position(|word| word.line.value == "--") {
            for word in words.split_off(end) {
                let reason = "what follows -- is for init, and a profile sets only the kernel's";
                draft.omit(&word.line, OmissionKind::Unsupported, reason);
            }
        }
        huge_pages::carry(&mut words, draft);
        words.retain(|word| is_acceptable(word, draft));
        while let Some(first) = words.first() {
            let name = first.name().to_owned();
            let same = words.extract_if(.., |word| word.is_named(&name)).collect();
            let same = without_repeats(same, draft);
            carry_parameter(&name, &same, draft);
        }
    }
}

/// `-a b` takes those words out. `+a b` adds them, as does `a b`. A backslash escapes the sign.
fn edit(written: &mut Vec<KeyValue>, line: &KeyValue, draft: &mut Draft) {
    if let Some(removed) = line.value.strip_prefix('-') {
        for word in tuned::split_outside_calls(removed, char::is_whitespace) {
            if !written.iter().any(|earlier| earlier.value == word) {
                let reason = "no earlier line adds this, and TuneD removes only its own";
                draft.omit(
                    &line.with_value(&format!("-{word}")),
                    OmissionKind::Ignored,
                    reason,
                );
            }
            for earlier in written.extract_if(.., |earlier| earlier.value == word) {
                let reason = format!("{} removes it", line.source());
                draft.omit(&earlier, OmissionKind::Overridden, &reason);
            }
        }
        return;
    }
    let added = line.value.strip_prefix(['+', '\\']).unwrap_or(&line.value);
    for word in tuned::split_outside_calls(added, char::is_whitespace) {
        written.push(line.with_value(word));
    }
}

pub(super) fn translation(name: &str, words: &[BootWord]) -> Translation {
    let mut items = vec![];
    for word in words {
        items.push(word.value().map_or(FLAG.to_owned(), literal));
    }
    let toml = match &items[..] {
        [item] => item.clone(),
        _ => format!("[{}]", items.join(", ")),
    };
    Translation::new("cmdline", &[name], toml)
}

/// Each word is judged alone, so that a bad one takes no other with it.
pub(super) fn is_acceptable(word: &BootWord, draft: &mut Draft) -> bool {
    if word.is_computed {
        draft.omit(&word.line, OmissionKind::Computed, COMPUTED);
        return false;
    }
    if word.value() == Some(FLAG) {
        let reason = "in a profile, true gives a parameter no value; write 1 or \"on\"";
        draft.omit(&word.line, OmissionKind::Unsupported, reason);
        return false;
    }
    match draft.check(&translation(word.name(), std::slice::from_ref(word))) {
        Ok(_) => true,
        Err(invalid) => {
            draft.refuse(&word.line, &invalid);
            false
        }
    }
}

/// The last of equal words stays, since the order can matter: the last console is the main one.
fn without_repeats(words: Vec<BootWord>, draft: &mut Draft) -> Vec<BootWord> {
    let mut kept = vec![];
    for (index, word) in words.iter().enumerate() {
        if let Some(again) = words[index + 1..]
            .iter()
            .find(|it| it.value() == word.value())
        {
            let reason = format!("{} repeats it", again.line.source());
            draft.omit(&word.line, OmissionKind::Overridden, &reason);
        } else {
            kept.push(word.clone());
        }
    }
    kept
}

pub(super) fn carry_parameter(name: &str, words: &[BootWord], draft: &mut Draft) {
    if words.is_empty() {
        return;
    }
    let sources: Vec<KeyValue> = words.iter().map(|word| word.line.clone()).collect();
    draft.carry_from(&sources, translation(name, words));
}
