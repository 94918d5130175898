//! The journal as JSON. Reading applies no policy: what a later version wrote is kept as it is.

use std::collections::BTreeMap;

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value as Json, json};

use super::{Cause, Entry, Journal, Outcome, Prior, Rule, Target};
use crate::knob::{Key, Knob, UnknownKnob, Value};

pub const NEWEST: u32 = 2;

pub type UnknownFields = serde_json::Map<String, Json>;

impl Journal {
    /// The oldest format that holds all of it, so that an older version can undo whatever it understands.
    pub(super) fn oldest_format(&self) -> u32 {
        let mut rules = self.history.iter().flat_map(|step| &step.target.rules);
        let mut steps = self.history.iter();
        if rules.any(|rule| rule.precedence > 0 || !rule.unknown.is_empty())
            || steps.any(|step| !step.unknown.is_empty() || !step.target.unknown.is_empty())
            || !self.unknown.is_empty()
        {
            return 2;
        }
        self.knobs().map(Knob::format).max().unwrap_or(1)
    }

    /// Every knob that it mentions.
    pub(super) fn knobs(&self) -> impl Iterator<Item = &Knob> {
        let in_steps = self.history.iter().flat_map(|step| step.before.iter().flatten());
        let priors = in_steps.chain(self.trial.iter().flat_map(|trial| &trial.before));
        let entries = self.entries.keys().chain(self.trial.iter().flat_map(|trial| trial.entries.keys()));
        entries.chain(priors.map(|prior| &prior.knob))
    }
}

/// A knob, and what is recorded of it.
#[derive(Serialize, Deserialize)]
struct Record<K, R> {
    knob: K,
    #[serde(flatten)]
    rest: R,
}

/// One record as it was read. Each is converted by itself, since all of them as JSON would double the memory used.
#[derive(Deserialize)]
#[serde(try_from = "Json", bound = "T: DeserializeOwned")]
enum Loaded<T> {
    Known(T),
    Unknown(Knob, Cause),
}

impl<T: DeserializeOwned> TryFrom<Json> for Loaded<T> {
    type Error = &'static str;

    fn try_from(record: Json) -> Result<Self, Self::Error> {
        if let Some(known) = understood(&record) {
            return Ok(Self::Known(known));
        }
        let kind = record["knob"]["kind"].as_str().ok_or("a record names no kind of knob")?;
        let cause = Cause { key: Key::new(record["key"].as_str().unwrap_or(kind)), companion: false };
        Ok(Self::Unknown(Knob::Unknown(UnknownKnob { kind: kind.to_owned(), record: record.to_string() }), cause))
    }
}

impl From<Loaded<Prior>> for Prior {
    fn from(record: Loaded<Self>) -> Self {
        match record {
            Loaded::Known(prior) => prior,
            Loaded::Unknown(knob, cause) => Self { knob, cause, value: Value::Absent, left: None },
        }
    }
}

/// None for a record of another kind, or one that tells its knob apart by a field that this version lacks.
fn understood<T: DeserializeOwned>(record: &Json) -> Option<T> {
    let fields = json!(Knob::deserialize(&record["knob"]).ok()?);
    let has_all = record["knob"].as_object()?.iter().all(|(name, value)| value.is_null() || fields.get(name).is_some());
    if has_all { T::deserialize(record).ok() } else { None }
}

/// Writes the record of an unknown knob as it was read.
struct Stored<'a, T>(&'a Knob, T);

impl<T: Serialize> Serialize for Stored<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Knob::Unknown(knob) => {
                serde_json::from_str::<Json>(&knob.record).map_err(serde::ser::Error::custom)?.serialize(serializer)
            }
            _ => self.1.serialize(serializer),
        }
    }
}

/// JSON has only strings for keys, so the entries are stored as a list.
pub fn write_entries<S: Serializer>(entries: &BTreeMap<Knob, Entry>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(entries.iter().map(|(knob, rest)| Stored(knob, Record { knob, rest })))
}

pub fn entries<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<Knob, Entry>, D::Error> {
    let mut entries = BTreeMap::new();
    for record in Vec::<Loaded<Record<Knob, Entry>>>::deserialize(deserializer)? {
        match record {
            Loaded::Known(Record { knob, rest }) => entries.insert(knob, rest),
            Loaded::Unknown(knob, cause) => {
                entries.insert(knob, Entry { cause, baseline: Value::Absent, outcome: Outcome::Interrupted })
            }
        };
    }
    Ok(entries)
}

pub fn write_priors<S: Serializer>(priors: &[Prior], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(priors.iter().map(|prior| Stored(&prior.knob, prior)))
}

pub fn priors<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Prior>, D::Error> {
    let records = Vec::<Loaded<Prior>>::deserialize(deserializer)?;
    Ok(records.into_iter().map(Prior::from).collect())
}

pub fn write_priors_if_any<S: Serializer>(priors: &Option<Vec<Prior>>, serializer: S) -> Result<S::Ok, S::Error> {
    match priors {
        Some(priors) => write_priors(priors, serializer),
        None => serializer.serialize_none(),
    }
}

pub fn priors_if_any<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<Prior>>, D::Error> {
    let records = Option::<Vec<Loaded<Prior>>>::deserialize(deserializer)?;
    Ok(records.map(|records| records.into_iter().map(Prior::from).collect()))
}

/// A boot program that this version lacks is kept as an unknown field.
pub fn target<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Target, D::Error> {
    let mut fields = UnknownFields::deserialize(deserializer)?;
    if let Ok(target) = Target::deserialize(&fields) {
        return Ok(target);
    }
    let boot = fields.remove_entry("boot");
    let mut target = Target::deserialize(&fields).map_err(D::Error::custom)?;
    target.unknown.extend(boot);
    Ok(target)
}

/// A rule with a bound or a scope that this version lacks keeps all but its key and value as unknown fields.
pub fn rules<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Rule>, D::Error> {
    let mut rules = vec![];
    for mut fields in Vec::<UnknownFields>::deserialize(deserializer)? {
        if let Ok(rule) = Rule::deserialize(&fields) {
            rules.push(rule);
        } else {
            let bare = json!({"key": fields.remove("key"), "value": fields.remove("value")});
            rules.push(Rule { unknown: fields, ..Rule::deserialize(bare).map_err(D::Error::custom)? });
        }
    }
    Ok(rules)
}
