//! The journal as JSON. Reading applies no policy: what a later version wrote is kept as it is.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value as Json, json};

use super::{Cause, Entry, Journal, Outcome, Replaced};
use crate::knob::kinds::unknown::Unknown;
use crate::knob::{Knob, Value};
use crate::target::Key;

pub const NEWEST: u32 = 2;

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
        let in_steps = self
            .history
            .iter()
            .flat_map(|step| step.before.iter().flatten());
        let priors = in_steps.chain(self.trial.iter().flat_map(|trial| &trial.before));
        let entries = self
            .entries
            .keys()
            .chain(self.trial.iter().flat_map(|trial| trial.entries.keys()));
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
        let kind = record["knob"]["kind"]
            .as_str()
            .ok_or("a record names no kind of knob")?;
        let cause = Cause {
            key: Key::new(record["key"].as_str().unwrap_or(kind)),
            companion: false,
        };
        Ok(Self::Unknown(
            Knob::from(Unknown {
                kind: kind.to_owned(),
                record: record.to_string(),
            }),
            cause,
        ))
    }
}

impl From<Loaded<Replaced>> for Replaced {
    fn from(record: Loaded<Self>) -> Self {
        match record {
            Loaded::Known(prior) => prior,
            Loaded::Unknown(knob, cause) => Self {
                knob,
                cause,
                value: Value::Absent,
                left: None,
            },
        }
    }
}

/// None for a record of another kind, or one that tells its knob apart by a field that this version lacks.
fn understood<T: DeserializeOwned>(record: &Json) -> Option<T> {
    let fields = json!(Knob::deserialize(&record["knob"]).ok()?);
    let has_all = record["knob"]
        .as_object()?
        .iter()
        .all(|(name, value)| value.is_null() || fields.get(name).is_some());
    if has_all {
        T::deserialize(record).ok()
    } else {
        None
    }
}

/// Writes the record of an unknown knob as it was read.
struct Stored<'a, T>(&'a Knob, T);

impl<T: Serialize> Serialize for Stored<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.unknown_record() {
            Some(record) => serde_json::from_str::<Json>(record)
                .map_err(serde::ser::Error::custom)?
                .serialize(serializer),
            None => self.1.serialize(serializer),
        }
    }
}

/// JSON has only strings for keys, so the entries are stored as a list.
pub fn write_entries<S: Serializer>(
    entries: &BTreeMap<Knob, Entry>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(
        entries
            .iter()
            .map(|(knob, rest)| Stored(knob, Record { knob, rest })),
    )
}

pub fn entries<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<BTreeMap<Knob, Entry>, D::Error> {
    let mut entries = BTreeMap::new();
    for record in Vec::<Loaded<Record<Knob, Entry>>>::deserialize(deserializer)? {
        match record {
            Loaded::Known(Record { knob, rest }) => entries.insert(knob, rest),
            Loaded::Unknown(knob, cause) => entries.insert(
                knob,
                Entry {
                    cause,
                    baseline: Value::Absent,
                    outcome: Outcome::Interrupted,
                },
            ),
        };
    }
    Ok(entries)
}

pub fn write_priors<S: Serializer>(priors: &[Replaced], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(priors.iter().map(|prior| Stored(&prior.knob, prior)))
}

pub fn priors<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Replaced>, D::Error> {
    let records = Vec::<Loaded<Replaced>>::deserialize(deserializer)?;
    Ok(records.into_iter().map(Replaced::from).collect())
}

pub fn write_priors_if_any<S: Serializer>(
    priors: &Option<Vec<Replaced>>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    match priors {
        Some(priors) => write_priors(priors, serializer),
        None => serializer.serialize_none(),
    }
}

pub fn priors_if_any<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Vec<Replaced>>, D::Error> {
    let records = Option::<Vec<Loaded<Replaced>>>::deserialize(deserializer)?;
    Ok(records.map(|records| records.into_iter().map(Replaced::from).collect()))
}
