//! What a tuner asks of the engine.

use super::{Bound, Key, Rule};
use crate::error::{Invalid, Location};
use crate::host::Unreadable;
use crate::knob::{Knob, Value};

#[derive(Debug, Clone)]
pub struct Setting {
    pub key: Key,
    pub request: Request,
    pub bound: Bound,
    pub required: bool,
    /// The profile's own words, for rows that have no knob to speak through.
    pub asked: String,
    pub note: Option<String>,
    pub location: Option<Location>,
    /// What an earlier version wrote for it. An apply replaces that, but an upgrade alone is no drift.
    pub former: Option<(Knob, Value)>,
}

#[derive(Debug, Clone)]
pub enum Request {
    Set(Knob, Value),
    /// True already, with no knob to turn.
    Met(String),
    Unsupported(String),
    Unknown(String),
    /// It would do harm, or cannot work here. Nothing is written.
    Refused(Invalid),
}

impl From<Unreadable> for Request {
    fn from(unreadable: Unreadable) -> Self {
        Self::Unknown(unreadable.to_string())
    }
}

impl Setting {
    pub fn new(rule: &Rule, request: Request) -> Self {
        Self {
            key: rule.key.clone(),
            request,
            bound: rule.bound,
            required: rule.required,
            asked: rule.value.clone(),
            note: None,
            location: rule.about.location.clone(),
            former: None,
        }
    }

    /// A file that several rules share, under the key above theirs.
    pub fn file(key: impl Into<Key>, knob: Knob, value: Value) -> Self {
        Self::shared(key, Request::Set(knob, value))
    }

    pub fn shared(key: impl Into<Key>, request: Request) -> Self {
        Self {
            key: key.into(),
            request,
            bound: Bound::Exactly,
            required: false,
            asked: String::new(),
            note: None,
            location: None,
            former: None,
        }
    }

    pub fn formerly(self, former: (Knob, Value)) -> Self {
        Self {
            former: Some(former),
            ..self
        }
    }

    pub fn noting(self, note: impl Into<String>) -> Self {
        Self {
            note: Some(note.into()),
            ..self
        }
    }

    /// Whether it could not even name its knobs, which then have to stay as they are.
    pub fn is_undecided(&self) -> bool {
        matches!(self.request, Request::Refused(_) | Request::Unknown(_))
    }

    pub fn knob(&self) -> Option<&Knob> {
        match &self.request {
            Request::Set(knob, _) => Some(knob),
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
