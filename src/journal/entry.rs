//! What the journal records of one knob.

use serde::{Deserialize, Serialize};

use crate::knob::{Knob, Value};
use crate::target::stored::is_default;
use crate::target::{Key, Request, Setting};

/// Format 1 has no outcome for a doubt, so it is stored as a value with this in front. No knob
/// reads so, and therefore no version takes the value behind it for ours.
const DOUBT: &str = "doubted: ";

/// Why a knob is in the journal.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cause {
    /// The setting that asked for it.
    pub key: Key,
    /// Whether it only changes along with that setting's own knob.
    #[serde(default, skip_serializing_if = "is_default")]
    pub companion: bool,
}

impl Cause {
    pub fn setting(key: &Key) -> Self {
        Self {
            key: key.clone(),
            companion: false,
        }
    }

    pub fn companion_of(key: &Key) -> Self {
        Self {
            key: key.clone(),
            companion: true,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    #[serde(flatten)]
    pub cause: Cause,
    /// What the knob would hold without us.
    pub baseline: Value,
    pub outcome: Outcome,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// A write was about to start, and nothing was recorded after it.
    Interrupted,
    /// What the knob read after our last write.
    Observed(Value),
}

impl Entry {
    /// What we left in the knob, unless the write was interrupted.
    pub fn observed(&self) -> Option<&Value> {
        match &self.outcome {
            Outcome::Observed(ours) => Some(ours),
            Outcome::Interrupted => None,
        }
    }

    /// The value that may be ours, if nothing tells whether it is.
    pub fn doubted(&self) -> Option<Value> {
        self.observed()?.text()?.strip_prefix(DOUBT).map(Value::new)
    }

    pub fn doubt(&mut self, value: &Value) {
        let text = value.text().unwrap_or_default();
        self.outcome = Outcome::Observed(Value::new(format!("{DOUBT}{text}")));
    }

    /// A witness records a knob that we did not change, for the undo of the knob that governs it.
    pub fn is_witness(&self, knob: &Knob) -> bool {
        self.observed() == Some(&self.baseline) && knob.governed_by().is_some()
    }

    /// Whether it is there only for the undo of another knob: a witness, or a file's folder.
    pub fn is_bookkeeping(&self, knob: &Knob) -> bool {
        self.is_witness(knob) || (self.cause.companion && knob.is_persistent())
    }
}

/// A value that one apply, or a trial, has written over.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Replaced {
    pub knob: Knob,
    #[serde(flatten)]
    pub cause: Cause,
    pub value: Value,
    /// What was left in its place, once that is known.
    #[serde(
        default,
        skip_serializing_if = "Option::is_none",
        deserialize_with = "present"
    )]
    pub left: Option<Value>,
}

impl Replaced {
    /// After a killed write, nothing tells what a write-only knob held.
    pub fn is_uncertain(&self) -> bool {
        self.knob.is_write_only() && self.value.is_uncertain()
    }

    /// What `settings` ask of its knob. None if one that could be for it is undecided.
    pub fn asked_by(&self, settings: &[Setting]) -> Option<Value> {
        let mut is_undecided = false;
        for setting in settings {
            if let Request::Set(knob, asked) = &setting.request
                && *knob == self.knob
            {
                return Some(asked.clone());
            }
            is_undecided |= setting.is_undecided() && setting.key.field() == self.cause.key.field();
        }
        if is_undecided {
            None
        } else {
            Some(Value::Absent)
        }
    }
}

/// A null here is the value "absent", not the lack of a value.
fn present<'de, D: serde::Deserializer<'de>>(field: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(field).map(Some)
}
