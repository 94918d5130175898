//! TuneD's `[bootloader]`: the words of its `cmdline` options, as boot parameters.

use super::draft::Draft;
use super::modules::unquoted;
use super::omission::OmissionKind;
use super::plugins::{COMPUTED, unsupported};
use super::proposal::Proposal;
use crate::config::key_value::KeyValue;
use crate::config::tuned::{self, Section, TunedVariables};
use crate::profile::writing::{literal, quoted};

const SIZE: &str = "hugepagesz";
const COUNT: &str = "hugepages";

/// One word of the command line.
#[derive(Clone)]
struct Word {
    /// Its value is this word alone.
    line: KeyValue,
    is_computed: bool,
}

impl Word {
    /// To the kernel, `-` and `_` are the same in a name.
    fn is_named(&self, name: &str) -> bool {
        self.name().replace('-', "_") == name.replace('-', "_")
    }

    fn name(&self) -> &str {
        self.line.value.split('=').next().unwrap_or_default()
    }

    fn value(&self) -> Option<&str> {
        let (_, value) = self.line.value.split_once('=')?;
        Some(unquoted(value))
    }
}

#[derive(Default)]
pub(super) struct CommandLine(Vec<Word>);

impl CommandLine {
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
                self.0.push(Word {
                    line: line.with_value(word),
                    is_computed: expanded.is_none(),
                });
            }
        }
    }

    pub fn carry(self, draft: &mut Draft) {
        let mut words = self.0;
        if words.iter().any(|word| word.is_named(SIZE)) {
            let pools = take_pools(&mut words, draft);
            carry_pools(pools, draft);
        }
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

fn proposal(name: &str, words: &[Word]) -> Proposal {
    let values: Vec<&str> = words.iter().filter_map(Word::value).collect();
    let toml = match values[..] {
        [] => "true".to_owned(),
        [value] => literal(value),
        _ => {
            let spell = if name == COUNT { literal } else { quoted };
            let items: Vec<String> = values.into_iter().map(spell).collect();
            format!("[{}]", items.join(", "))
        }
    };
    Proposal::new("cmdline", &[name], toml)
}

/// Each word is judged alone, so that a bad one takes no other with it.
fn is_acceptable(word: &Word, draft: &mut Draft) -> bool {
    if word.is_computed {
        draft.omit(&word.line, OmissionKind::Computed, COMPUTED);
        return false;
    }
    match draft.check(&proposal(word.name(), std::slice::from_ref(word))) {
        Ok(_) => true,
        Err(invalid) => {
            draft.refuse(&word.line, &invalid);
            false
        }
    }
}

/// The last of equal words stays, since the order can matter: the last console is the main one.
fn without_repeats(words: Vec<Word>, draft: &mut Draft) -> Vec<Word> {
    let has_values = words.iter().any(|word| word.value().is_some());
    let mut kept = vec![];
    for (index, word) in words.iter().enumerate() {
        if let Some(again) = words[index + 1..]
            .iter()
            .find(|it| it.value() == word.value())
        {
            let reason = format!("{} repeats it", again.line.source());
            draft.omit(&word.line, OmissionKind::Overridden, &reason);
        } else if has_values && word.value().is_none() {
            let reason = "a profile cannot give one parameter both with and without a value";
            draft.omit(&word.line, OmissionKind::Unsupported, reason);
        } else {
            kept.push(word.clone());
        }
    }
    kept
}

fn carry_parameter(name: &str, words: &[Word], draft: &mut Draft) {
    if words.is_empty() {
        return;
    }
    let sources: Vec<KeyValue> = words.iter().map(|word| word.line.clone()).collect();
    draft.carry_from(&sources, proposal(name, words));
}

/// A `hugepages=` counts pages of the `hugepagesz=` before it, so the two stay or go together.
struct Pool {
    size: Word,
    count: Word,
}

fn take_pools(words: &mut Vec<Word>, draft: &mut Draft) -> Vec<Pool> {
    // Before any size, a count is of the default one.
    let mut default = None;
    if let Some(word) = words.iter().find(|it| it.is_named("default_hugepagesz")) {
        let mut size = word.clone();
        size.line.value = format!("{SIZE}={}", word.value().unwrap_or_default());
        default = Some(size);
    }
    let mut pools = vec![];
    let mut open = None;
    for word in words.extract_if(.., |word| word.is_named(SIZE) || word.is_named(COUNT)) {
        if word.is_named(SIZE) {
            default = None;
            omit_unpaired(open.replace(word), draft);
        } else if let Some(size) = open.take().or(default.take()) {
            pools.push(Pool { size, count: word });
        } else {
            omit_unpaired(Some(word), draft);
        }
    }
    omit_unpaired(open, draft);
    pools
}

fn omit_unpaired(word: Option<Word>, draft: &mut Draft) {
    if let Some(word) = word {
        let reason = "a profile pairs each hugepagesz with one hugepages, and this is left alone";
        draft.omit(&word.line, OmissionKind::Unsupported, reason);
    }
}

fn carry_pools(pools: Vec<Pool>, draft: &mut Draft) {
    let mut sizes: Vec<Word> = vec![];
    let mut counts = vec![];
    for Pool { size, count } in pools {
        if sizes.iter().any(|earlier| earlier.value() == size.value()) {
            let reason = "the kernel heeds only the first pool of each size";
            draft.omit(&size.line, OmissionKind::Ignored, reason);
            draft.omit(&count.line, OmissionKind::Ignored, reason);
        } else if size.value().is_none() || count.value().is_none() {
            omit_unpaired(Some(size), draft);
            omit_unpaired(Some(count), draft);
        } else if !is_acceptable(&size, draft) {
            omit_unpaired(Some(count), draft);
        } else if !is_acceptable(&count, draft) {
            omit_unpaired(Some(size), draft);
        } else {
            sizes.push(size);
            counts.push(count);
        }
    }
    carry_parameter(SIZE, &sizes, draft);
    carry_parameter(COUNT, &counts, draft);
}
