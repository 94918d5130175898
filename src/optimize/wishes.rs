//! What a search is asked to try, before the machine has had its say.

use std::collections::BTreeSet;
use std::str::FromStr;

use crate::error::{Failure, FailureKind};
use crate::journal::Journal;
use crate::machine::Machine;
use crate::profile::{Assignment, Choice, Library};
use crate::target::{Key, Target, Tuner};
use crate::tuners;

/// One `--try KEY=V1,V2`.
#[derive(Debug, Clone)]
pub struct Try {
    key: String,
    values: Vec<String>,
}

/// One setting, and the values that it is to be tried at.
pub struct Wish {
    pub key: Key,
    pub values: Vec<WishedValue>,
    pub kind: WishKind,
}

pub struct WishedValue {
    pub assignment: Assignment,
    /// A target that has it, among the rules that decide which knobs it reaches.
    pub target: Target,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WishKind {
    /// `--try` has named it.
    Named,
    /// It is a profile's: to be turned on if it is off, and off if it is on.
    Switch,
}

impl FromStr for Try {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let Some((key, list)) = text.split_once('=') else {
            return Err("write a key and its values, like env.OMP_NUM_THREADS=4,8");
        };
        let values = split_at_commas(list);
        if values.iter().any(String::is_empty) {
            return Err("a value is missing; the present one is tried without being named");
        }
        let key = key.to_owned();
        Ok(Self { key, values })
    }
}

/// A value that begins with a quote, a brace or a bracket is TOML, and keeps its own commas.
fn split_at_commas(list: &str) -> Vec<String> {
    let mut values: Vec<String> = vec![];
    for piece in list.split(',') {
        match values.last_mut() {
            Some(last) if is_unfinished_toml(last) => *last += &format!(",{piece}"),
            _ => values.push(piece.to_owned()),
        }
    }
    values.iter().map(|value| value.trim().to_owned()).collect()
}

fn is_unfinished_toml(value: &str) -> bool {
    let value = value.trim();
    value.starts_with(['"', '{', '[']) && toml::de::DeValue::parse(value).is_err()
}

impl Wish {
    /// The values of a key that is named more than once add up.
    pub fn of_tries(
        tries: &[Try],
        library: &Library,
        journal: &Journal,
    ) -> Result<Vec<Self>, Failure> {
        let mut wishes: Vec<Self> = vec![];
        for Try { key, values } in tries {
            for value in values {
                let assignment = library.assignment("--try", key, value)?;
                let key = only_key(&assignment, key)?;
                if !wishes.iter().any(|wish| wish.key == key) {
                    wishes.push(Self::new(key.clone(), WishKind::Named));
                }
                for wish in wishes.iter_mut().filter(|wish| wish.key == key) {
                    wish.add(assignment.clone(), journal);
                }
            }
        }
        Ok(wishes)
    }

    /// The rules for a whole machine and for its parts go on and off together.
    pub fn of_profile(choice: &Choice) -> Vec<Self> {
        let mut wishes: Vec<Self> = vec![];
        for rule in choice.target.settings() {
            if !choice.scope.includes(&rule.key) {
                continue;
            }
            let key = tuners::narrowable(&rule.key).unwrap_or(rule.key.clone());
            if wishes.last().is_none_or(|wish| wish.key != key) {
                let mut wish = Self::new(key, WishKind::Switch);
                wish.values.push(WishedValue {
                    assignment: Assignment::default(),
                    target: choice.target.clone(),
                });
                wishes.push(wish);
            }
            if let Some(wish) = wishes.last_mut() {
                wish.values[0].assignment.rules.push(rule.clone());
            }
        }
        wishes
    }

    pub(super) fn new(key: Key, kind: WishKind) -> Self {
        Self {
            key,
            values: vec![],
            kind,
        }
    }

    /// Adds a value that lies on top of the active profile, unless it has that value already.
    pub(super) fn add(&mut self, assignment: Assignment, journal: &Journal) {
        let target = assignment.on_top_of(journal.active().unwrap_or(&Target::default()));
        if !self.values.iter().any(|value| value.target == target) {
            self.values.push(WishedValue { assignment, target });
        }
    }

    /// What is allowed, but probably not meant.
    pub fn warnings(&self, machine: &Machine) -> BTreeSet<String> {
        let mut warnings = BTreeSet::new();
        // The search itself keeps a GPU from forgetting its settings.
        if self.key.tuner() != Tuner::Gpu {
            for value in &self.values {
                let alone = value.assignment.on_top_of(&Target::default());
                warnings.extend(tuners::warnings(&alone, machine));
            }
        }
        warnings
    }

    pub fn needs_root(&self) -> bool {
        self.key.tuner() != Tuner::Env
    }
}

fn only_key(assignment: &Assignment, typed: &str) -> Result<Key, Failure> {
    let mut keys = assignment.unset.clone();
    keys.extend(assignment.rules.iter().map(|rule| rule.key.clone()));
    if let [key] = &keys[..]
        && key.tuner() != Tuner::Expect
        && **key != *key.tuner().name()
    {
        return Ok(key.clone());
    }
    Err(Failure::new(
        FailureKind::Usage,
        format!("--try takes one setting, and {typed} is not one"),
        "give each setting a --try of its own, like --try vm.swappiness=1,10",
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_toml_keeps_its_commas() {
        for (list, expected) in [
            ("4,8", &["4", "8"][..]),
            ("4, 8 ", &["4", "8"]),
            ("a=1:b,1 2 3", &["a=1:b", "1 2 3"]),
            (
                r#""^lo,docker", "eth0",x"#,
                &[r#""^lo,docker""#, r#""eth0""#, "x"],
            ),
            (
                "{ value = 1, scope = 'job' },2",
                &["{ value = 1, scope = 'job' }", "2"],
            ),
            ("it's,fine", &["it's", "fine"]),
        ] {
            assert_eq!(split_at_commas(list), expected);
        }
    }
}
