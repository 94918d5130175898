//! What a tuner asks of the engine.

use crate::error::{Invalid, Location};
use crate::journal::{Bound, Rule};
use crate::knob::{Key, Knob, Value};

#[derive(Debug, Clone)]
pub struct Setting {
    pub key: Key,
    pub aim: Aim,
    pub bound: Bound,
    pub required: bool,
    /// The profile's own words, for rows that have no knob to speak through.
    pub asked: String,
    pub note: Option<String>,
    pub location: Option<Location>,
}

#[derive(Debug, Clone)]
pub enum Aim {
    Set(Knob, Value),
    /// True already, with no knob to turn.
    Met(String),
    Unsupported(String),
    Unknown(String),
    /// It would do harm, or cannot work here. Nothing is written.
    Refused(Invalid),
}

impl Setting {
    pub fn new(rule: &Rule, aim: Aim) -> Self {
        Self {
            key: rule.key.clone(),
            aim,
            bound: rule.bound,
            required: rule.required,
            asked: rule.value.clone(),
            note: None,
            location: rule.about.location.clone(),
        }
    }

    /// A file that several rules share, under the key above theirs.
    pub fn file(key: impl Into<Key>, knob: Knob, value: Value) -> Self {
        let (aim, bound) = (Aim::Set(knob, value), Bound::Exactly);
        Self { key: key.into(), aim, bound, required: false, asked: String::new(), note: None, location: None }
    }

    pub fn noting(self, note: impl Into<String>) -> Self {
        Self { note: Some(note.into()), ..self }
    }

    pub fn knob(&self) -> Option<&Knob> {
        match &self.aim {
            Aim::Set(knob, _) => Some(knob),
            _ => None,
        }
    }
}

impl Bound {
    /// What is wanted of a knob whose own value, without us, is `baseline`.
    pub fn resolve(self, asked: &Value, baseline: &Value) -> Value {
        match self {
            Self::Exactly => asked.clone(),
            Self::AtLeast => asked.fieldwise(baseline, i128::max),
            Self::AtMost => asked.fieldwise(baseline, i128::min),
        }
    }
}
