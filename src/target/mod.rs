//! What is asked for: a resolved profile, its rules, and the settings that they come to on one machine.

mod boot_program;
mod key;
mod setting;
pub mod stored;

use std::cmp::Reverse;
use std::fmt::Display;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::Location;
use crate::knob::Name;
use stored::{UnknownFields, is_default};

pub use boot_program::Program;
pub use key::{Key, Scope, Tuner};
pub use setting::{Request, Setting};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Target {
    /// The name that reports use: `dgx-spark+cool`.
    pub profile: String,
    /// The names and files to read again.
    pub sources: Vec<String>,
    /// Sorted by key.
    #[serde(deserialize_with = "stored::rules")]
    pub rules: Vec<Rule>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub excluded: Vec<Key>,
    /// Whether `--only` has left some of the profile unapplied.
    #[serde(default, skip_serializing_if = "is_default")]
    pub partial: bool,
    /// What the boot unit runs, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub boot: Option<Program>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Rule {
    pub key: Key,
    /// In its one canonical spelling.
    pub value: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub bound: Bound,
    #[serde(default, skip_serializing_if = "is_default")]
    pub required: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub scope: Reach,
    /// Of two rules that reach one GPU, core or device, the higher one is from the later layer.
    #[serde(default, skip_serializing_if = "is_default")]
    pub precedence: u32,
    #[serde(flatten)]
    pub unknown: UnknownFields,
    #[serde(skip)]
    pub about: About,
}

impl Rule {
    /// With no value yet.
    pub fn new(key: Key, about: About) -> Self {
        Self {
            key,
            value: String::new(),
            bound: Bound::Exactly,
            required: false,
            scope: Reach::Host,
            precedence: 0,
            unknown: UnknownFields::new(),
            about,
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Bound {
    #[default]
    Exactly,
    AtLeast,
    AtMost,
}

/// Who gets a variable.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    #[default]
    Host,
    Job,
}

/// What a profile says of a rule, and where. Not stored: it changes nothing on the machine.
#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
pub struct About {
    pub layer: String,
    pub location: Option<Location>,
    pub why: Option<String>,
    pub cost: Option<String>,
    pub evidence: Option<String>,
    /// Whether some user may not read the file that it is from.
    #[serde(skip)]
    pub private: bool,
}

/// Equal as the journal stores them.
impl PartialEq for Target {
    fn eq(&self, other: &Self) -> bool {
        serde_json::json!(self) == serde_json::json!(other)
    }
}

impl Target {
    pub fn hash(&self) -> String {
        Name::digest(serde_json::json!(self.rules).to_string().as_bytes())[..12].to_owned()
    }

    pub fn rule(&self, key: &str) -> Option<&Rule> {
        self.rules.iter().find(|rule| &*rule.key == key)
    }

    /// The rule of `field` for a part of the machine that goes by `names`, the closest name first.
    /// A later layer wins, and only within a layer does the closer name.
    pub fn rule_for(
        &self,
        field: &str,
        names: impl IntoIterator<Item = impl Display>,
    ) -> Option<&Rule> {
        let named = names
            .into_iter()
            .filter_map(|name| self.rule(&format!("{field}.{name}")));
        named
            .chain(self.rule(field))
            .min_by_key(|rule| Reverse(rule.precedence))
    }

    /// The rules under `parent`, each with the rest of its key.
    pub fn below<'a>(&'a self, parent: &'a str) -> impl Iterator<Item = (&'a str, &'a Rule)> {
        self.rules
            .iter()
            .filter_map(move |rule| Some((rule.key.below(parent)?, rule)))
    }

    pub fn of(&self, tuner: Tuner) -> impl Iterator<Item = &Rule> {
        self.rules
            .iter()
            .filter(move |rule| rule.key.tuner() == tuner)
    }

    /// Lifts the exclusion of `asked`. The rest of a wider exclusion stays out.
    pub fn readmit(&mut self, asked: &Key) {
        let wider: Vec<Key> = self
            .excluded
            .extract_if(.., |key| key.covers(asked) || asked.covers(key))
            .collect();
        let others = self
            .rules
            .iter()
            .map(|rule| &rule.key)
            .filter(|key| !asked.covers(key));
        self.excluded.extend(
            others
                .filter(|key| wider.iter().any(|wide| wide.covers(key)))
                .cloned(),
        );
    }

    pub fn exclude(&mut self, keys: &[Key]) {
        for key in keys {
            if !self.excluded.iter().any(|excluded| excluded.covers(key)) {
                self.excluded.retain(|excluded| !key.covers(excluded));
                self.excluded.push(key.clone());
            }
        }
    }

    /// Drops what a partial rollback has undone, and keeps it out.
    pub fn withdraw(&mut self, keys: &[Key]) {
        self.rules
            .retain(|rule| !keys.iter().any(|key| key.covers(&rule.key)));
        self.exclude(keys);
    }

    /// Outside `scope`, the rules of `active` stay in force instead of ours.
    pub fn limit_to(&mut self, scope: &Scope, active: Option<&Self>) {
        self.rules.retain(|rule| scope.includes(&rule.key));
        let kept = active
            .iter()
            .flat_map(|active| &active.rules)
            .filter(|rule| !scope.includes(&rule.key));
        self.rules.extend(kept.cloned());
        self.rules.sort_by(|a, b| a.key.cmp(&b.key));
    }
}
