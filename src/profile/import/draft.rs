//! The profile so far, and all that was left out of it.

use super::omission::{Omission, OmissionKind, escaped};
use super::proposal::Proposal;
use crate::config::key_value::KeyValue;
use crate::error::Invalid;
use crate::machine::Machine;
use crate::profile::{attributes, parse};
use crate::target::Key;

pub(super) struct Carried {
    pub proposal: Proposal,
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
    pub fn carry(&mut self, line: &KeyValue, proposal: Proposal) -> bool {
        self.carry_from(std::slice::from_ref(line), proposal)
    }

    /// It overrides an earlier setting of the same knob.
    pub fn carry_from(&mut self, sources: &[KeyValue], proposal: Proposal) -> bool {
        let key = match self.check(&proposal) {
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
            proposal,
            sources: sources.to_vec(),
            key,
        });
        true
    }

    /// Its key, if `profile check` would accept it among those that are carried so far.
    pub fn check(&self, proposal: &Proposal) -> Result<Key, Invalid> {
        require_plain(proposal)?;
        for earlier in &self.carried {
            require_apart(proposal, &earlier.proposal)?;
        }
        let mut proposal = proposal.clone();
        // Our reader asks the machine for the size of these pages. The import must not.
        if proposal.section == "sysctl" && proposal.path == ["vm", "nr_hugepages"] {
            proposal = Proposal::new("hugepages", &["pools", "2MiB"], proposal.value);
        }
        let text = format!("[{}]\n{}\n", proposal.section, proposal.line());
        let layer = parse::parse("import", String::new(), &text, self.machine)
            .map_err(|failure| Invalid::new(failure.message, failure.hint))?;
        match layer.rules.into_iter().next() {
            Some(rule) => Ok(rule.key),
            None => Err(Invalid::new("it sets nothing", "remove it")),
        }
    }
}

fn require_plain(proposal: &Proposal) -> Result<(), Invalid> {
    let line = proposal.line();
    if !line.is_ascii() || escaped(&line) != line || line.contains('\\') {
        return Err(Invalid::new(
            "it has a quote, a backslash or a character that is not plain ASCII",
            "retype it",
        ));
    }
    for part in proposal.path.iter().skip(1) {
        if attributes::is_attribute(part) {
            let message = format!("`{part}` has a meaning of its own in a profile");
            return Err(Invalid::new(message, "keep this line where it is"));
        }
    }
    Ok(())
}

/// TOML cannot give one key both a value and parts.
fn require_apart(one: &Proposal, other: &Proposal) -> Result<(), Invalid> {
    let is_nested = one.path.starts_with(&other.path) || other.path.starts_with(&one.path);
    if one.section == other.section && is_nested && one.path != other.path {
        let message = format!("it cannot stand beside `{}`", other.line());
        return Err(Invalid::new(message, "correct the name of one of them"));
    }
    Ok(())
}
