//! One line of the profile, before our own reader has accepted it.

use crate::config::tuned::{self, Operator};
use crate::profile::writing::{dotted, literal};

#[derive(Clone)]
pub(super) struct Translation {
    pub section: &'static str,
    pub path: Vec<String>,
    /// In TOML.
    pub value: String,
    /// How it differs from what the file's owner does.
    pub note: Option<&'static str>,
}

impl Translation {
    pub fn new(section: &'static str, path: &[&str], toml: impl ToString) -> Self {
        Self {
            section,
            path: path.iter().map(ToString::to_string).collect(),
            value: toml.to_string(),
            note: None,
        }
    }

    pub fn text(section: &'static str, path: &[&str], text: &str) -> Self {
        Self::new(section, path, literal(text))
    }

    pub fn with_note(self, note: &'static str) -> Self {
        Self {
            note: Some(note),
            ..self
        }
    }

    pub fn line(&self) -> String {
        let key = dotted(self.path.iter().map(String::as_str));
        format!("{key} = {}", self.value)
    }
}

/// The right-hand side for a value that may start with TuneD's `>` or `<`.
pub(super) fn bounded(value: &str) -> String {
    let (operator, value) = tuned::split_operator(value);
    with_operator(operator, value)
}

pub(super) fn with_operator(operator: Operator, value: &str) -> String {
    let value = literal(value);
    match operator {
        Operator::Set => value,
        Operator::Floor => format!("{{ at_least = {value} }}"),
        Operator::Cap => format!("{{ at_most = {value} }}"),
    }
}
