//! The profile so far, and all that was left out of it.

use super::omission::{Omission, OmissionKind, escaped};
use super::translation::Translation;
use crate::config::key_value::KeyValue;
use crate::error::Invalid;
use crate::machine::Machine;
use crate::profile::{attributes, parse};
use crate::target::Key;

pub(super) struct Carried {
    pub translation: Translation,
    /// A list of boot parameters can come from several lines.
    pub sources: Vec<KeyValue>,
    key: Key,
}

pub(super) struct Draft<'a> {
    machine: &'a Machine<'a>,
    pub description: Option<String>,
    /// For the comment at the top.
    pub remark: Option<String>,
    pub files: Vec<String>,
    pub carried: Vec<Carried>,
    pub omissions: Vec<Omission>,
}

impl<'a> Draft<'a> {
    pub fn new(machine: &'a Machine<'a>) -> Self {
        Self {
            machine,
            description: None,
            remark: None,
            files: vec![],
            carried: vec![],
            omissions: vec![],
        }
    }

    pub fn omit(&mut self, line: &KeyValue, kind: OmissionKind, reason: &str) {
        self.omissions.push(Omission::new(line, kind, reason));
    }

    pub fn refuse(&mut self, line: &KeyValue, invalid: &Invalid) {
        let reason = format!("{}; {}", invalid.message, invalid.hint);
        self.omit(line, OmissionKind::Refused, &reason);
    }

    pub fn overridden(&mut self, line: &KeyValue, by: &str) {
        let reason = format!("{by} overrides it");
        self.omit(line, OmissionKind::Overridden, &reason);
    }

    /// Whether it was accepted. If it was not, the line is left out with the reason.
    pub fn carry(&mut self, line: &KeyValue, translation: Translation) -> bool {
        self.carry_from(std::slice::from_ref(line), translation)
    }

    /// It overrides an earlier setting of the same knob.
    pub fn carry_from(&mut self, sources: &[KeyValue], translation: Translation) -> bool {
        let key = match self.check(&translation) {
            Ok(key) => key,
            Err(invalid) => {
                for line in sources {
                    self.refuse(line, &invalid);
                }
                return false;
            }
        };
        if let Some(index) = self.carried.iter().position(|it| it.key.is_same_knob(&key)) {
            for line in self.carried.remove(index).sources {
                self.overridden(&line, &sources[0].source());
            }
        }
        self.carried.push(Carried {
            translation,
            sources: sources.to_vec(),
            key,
        });
        true
    }

    /// Its key, if `profile check` would accept it among those that are carried so far.
    pub fn check(&self, translation: &Translation) -> Result<Key, Invalid> {
        require_plain(translation)?;
        for earlier in &self.carried {
            require_apart(translation, &earlier.translation)?;
        }
        let mut translation = translation.clone();
        // Our reader asks the machine for the size of these pages. The import must not.
        if translation.section == "sysctl" && translation.path == ["vm", "nr_hugepages"] {
            translation = Translation::new("hugepages", &["pools", "2MiB"], translation.value);
        }
        let text = format!("[{}]\n{}\n", translation.section, translation.line());
        let layer = parse::parse("import", String::new(), &text, self.machine)
            .map_err(|failure| Invalid::new(failure.message, failure.hint))?;
        match layer.rules.into_iter().next() {
            Some(rule) => Ok(rule.key),
            None => Err(Invalid::new("it sets nothing", "remove it")),
        }
    }
}

fn require_plain(translation: &Translation) -> Result<(), Invalid> {
    let line = translation.line();
    if !line.is_ascii() || escaped(&line) != line || line.contains('\\') {
        return Err(Invalid::new(
            "it has a quote, a backslash or a character that is not plain ASCII",
            "retype it",
        ));
    }
    for part in translation.path.iter().skip(1) {
        if attributes::is_attribute(part) {
            let message = format!("`{part}` has a meaning of its own in a profile");
            return Err(Invalid::new(message, "keep this line where it is"));
        }
    }
    Ok(())
}

/// TOML cannot give one key both a value and parts.
fn require_apart(one: &Translation, other: &Translation) -> Result<(), Invalid> {
    let is_nested = one.path.starts_with(&other.path) || other.path.starts_with(&one.path);
    if one.section == other.section && is_nested && one.path != other.path {
        let message = format!("it cannot stand beside `{}`", other.line());
        return Err(Invalid::new(message, "correct the name of one of them"));
    }
    Ok(())
}
