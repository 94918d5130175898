//! What a tuner asks of the engine.

use crate::error::{Invalid, Location};
use crate::host::Unreadable;
use crate::journal::{Bound, Entry, Journal, Rule};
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
    /// What an earlier version wrote for it. An apply replaces that, but an upgrade alone is no drift.
    pub former: Option<(Knob, Value)>,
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

impl From<Unreadable> for Aim {
    fn from(unreadable: Unreadable) -> Self {
        Self::Unknown(unreadable.to_string())
    }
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
            former: None,
        }
    }

    /// A file that several rules share, under the key above theirs.
    pub fn file(key: impl Into<Key>, knob: Knob, value: Value) -> Self {
        Self::shared(key, Aim::Set(knob, value))
    }

    pub fn shared(key: impl Into<Key>, aim: Aim) -> Self {
        Self {
            key: key.into(),
            aim,
            bound: Bound::Exactly,
            required: false,
            asked: String::new(),
            note: None,
            location: None,
            former: None,
        }
    }

    pub fn formerly(self, former: (Knob, Value)) -> Self {
        Self { former: Some(former), ..self }
    }

    /// The setting in its former form, if that is what the journal says we left.
    pub fn into_journaled(self, journal: &Journal) -> Self {
        if let Some((knob, value)) = &self.former
            && let Some(ours) = journal.entries.get(knob).and_then(Entry::observed)
            && knob.holds(ours, value)
        {
            return Self { aim: Aim::Set(knob.clone(), value.clone()), ..self };
        }
        self
    }

    pub fn noting(self, note: impl Into<String>) -> Self {
        Self { note: Some(note.into()), ..self }
    }

    /// Whether it could not even name its knobs, which then have to stay as they are.
    pub fn is_undecided(&self) -> bool {
        matches!(self.aim, Aim::Refused(_) | Aim::Unknown(_))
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
