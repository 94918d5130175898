//! The `--set` arguments of one command, as one of a target's sources.
//!
//! They keep their place among the profiles, so reading the sources again gives the same target.

use std::fmt;

use super::{Assignment, Library};
use crate::error::{Failure, FailureKind};
use crate::host::shell_word;
use crate::machine::Machine;
use crate::target::{Target, is_secret};

const FLAG: &str = "--set";

/// Each is a `KEY=VALUE`, as it was typed.
pub struct Sets(pub Vec<String>);

impl Sets {
    /// Its part of a target's name: `dgx-spark+set`.
    pub(super) const NAME: &str = "set";

    /// Those that are among a target's sources, oldest first.
    pub fn among(sources: &[String]) -> Vec<Self> {
        sources
            .iter()
            .filter_map(|source| Self::from_source(source))
            .collect()
    }

    pub fn from_source(source: &str) -> Option<Self> {
        let list = source.strip_prefix(FLAG)?;
        serde_json::from_str(list).ok().map(Self)
    }

    /// `--set ["vm.swappiness=10"]`, which the first release takes for a profile that is missing.
    /// None if there are no arguments.
    fn to_source(&self) -> Option<String> {
        if self.0.is_empty() {
            return None;
        }
        Some(format!("{FLAG} {}", serde_json::json!(self.0)))
    }
}

/// As a shell takes them.
impl fmt::Display for Sets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut words = vec![];
        for argument in &self.0 {
            words.push(format!("{FLAG} {}", shell_word(argument)));
        }
        f.write_str(&words.join(" "))
    }
}

impl Library<'_> {
    /// `profiles`, and then the source for the arguments of `--set`.
    pub fn with_sets(&self, profiles: &[String], arguments: &[String]) -> Vec<String> {
        let mut sets = Sets(vec![]);
        for argument in arguments {
            self.drop_replaced(&mut sets, argument);
            sets.0.push(argument.clone());
        }
        let mut sources = profiles.to_vec();
        sources.extend(sets.to_source());
        sources
    }

    /// `sources` without the arguments whose keys are set again in `later`, so that none pile up.
    pub(super) fn without_sets_replaced_by(
        &self,
        sources: &[String],
        later: &[String],
    ) -> Vec<String> {
        let later = Sets::among(later);
        let mut kept = vec![];
        for source in sources {
            let Some(mut sets) = Sets::from_source(source) else {
                kept.push(source.clone());
                continue;
            };
            for argument in later.iter().flat_map(|later| &later.0) {
                self.drop_replaced(&mut sets, argument);
            }
            kept.extend(sets.to_source());
        }
        kept
    }

    /// The one overlay that they add up to.
    pub(super) fn assignment_of(&self, sets: &Sets) -> Result<Assignment, Failure> {
        let mut all = Assignment::default();
        for argument in &sets.0 {
            let Some((key, value)) = argument.split_once('=') else {
                return Err(Failure::new(
                    FailureKind::Usage,
                    format!("{FLAG} {} has no value", shell_word(argument)),
                    format!("write KEY=VALUE as one word, as in {FLAG} gpu.power_limit=200W"),
                ));
            };
            all.add(self.assignment(FLAG, key, value)?);
        }
        Ok(all)
    }

    fn drop_replaced(&self, sets: &mut Sets, later: &str) {
        sets.0.retain(|earlier| !self.have_one_key(earlier, later));
    }

    fn have_one_key(&self, earlier: &str, later: &str) -> bool {
        let Some((earlier, _)) = earlier.split_once('=') else {
            return false;
        };
        let later = later.split_once('=').map_or(later, |(key, _)| key);
        match (self.canonical_key(earlier), self.canonical_key(later)) {
            (Some(earlier), Some(later)) => earlier.is_same_knob(&later),
            _ => earlier == later,
        }
    }
}

/// The journal keeps each argument, even one that `--skip` has left without a rule to warn of.
pub(super) fn secrets_beside(target: &Target, machine: &Machine) -> Vec<String> {
    let library = Library::new(machine.host, machine);
    let mut warnings = vec![];
    for sets in Sets::among(&target.sources) {
        for rule in library.assignment_of(&sets).unwrap_or_default().rules {
            if let Some(name) = rule.key.below("env")
                && is_secret(name, &rule.value)
                && !target.has_rule(&rule)
            {
                warnings.push(format!(
                    "{name} looks like a secret, and every user can read its {FLAG} in the journal"
                ));
            }
        }
    }
    warnings
}
