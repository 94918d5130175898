//! The error that stops a command: what went wrong, where, and what to do next.

use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;

/// A name that is less like a known one is not taken for a slip.
const LEAST_LIKENESS: f64 = 0.55;
/// A part of a known name counts as a slip, but a closer spelling wins over it.
const LIKENESS_OF_A_PART: f64 = 0.6;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Kind")]
pub enum FailureKind {
    Usage,
    Profile,
    Permission,
    ReadOnly,
    Locked,
    Journal,
    /// A program that was given to us failed.
    Command,
    Io,
}

/// A place in a file that a user wrote.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Location {
    pub file: String,
    pub line: usize,
    pub column: usize,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

/// Where each line of a text starts.
pub struct Lines(Vec<usize>);

impl Lines {
    pub fn of(text: &str) -> Self {
        let mut starts = vec![0];
        for (offset, _) in text.match_indices('\n') {
            starts.push(offset + 1);
        }
        Self(starts)
    }

    /// Lines count from 1.
    pub fn number_at(&self, offset: usize) -> usize {
        self.0.partition_point(|start| *start <= offset)
    }

    pub fn start_of(&self, number: usize) -> usize {
        self.0[number - 1]
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
    pub hint: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<Location>,
    /// Whether a file was closed to this user. JSON has the kind only.
    #[serde(skip)]
    pub is_access_denied: bool,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            hint: hint.into(),
            location: None,
            is_access_denied: false,
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        match error.downcast() {
            Ok(failure) => failure,
            Err(other) => Self::new(
                FailureKind::Io,
                format!("{other:#}"),
                "fix that, then run the command again",
            ),
        }
    }
}

/// A value that cannot be used, before it is known where it was written.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Invalid {
    pub message: String,
    pub hint: String,
}

impl Invalid {
    pub fn new(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            hint: hint.into(),
        }
    }

    /// `name` is not among `known`: offers the nearest one, else all of them.
    pub fn unknown(what: &str, name: &str, known: &[&str]) -> Self {
        let hint = match nearest(name, known.iter().copied()) {
            Some(near) => format!("did you mean `{near}`?"),
            None => format!("use one of: {}", known.join(", ")),
        };
        Self::new(format!("unknown {what} `{name}`"), hint)
    }

    /// For a value from the command line, which has no place in a file.
    pub fn in_argument(mut self, argument: Option<&str>) -> Self {
        if let Some(argument) = argument {
            self.message = format!("{argument}: {}", self.message);
        }
        self
    }

    pub fn of(self, kind: FailureKind) -> Failure {
        Failure::new(kind, self.message, self.hint)
    }

    pub fn at(self, location: Option<Location>) -> Failure {
        Failure {
            location,
            ..self.of(FailureKind::Profile)
        }
    }
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// The candidate that `name` is most likely a slip for.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let mut best = None;
    let mut best_likeness = LEAST_LIKENESS;
    for known in candidates {
        let likeness = likeness(&name, known);
        if likeness >= best_likeness {
            best = Some(known);
            best_likeness = likeness;
        }
    }
    best
}

/// From 0 to 1. `name` is in lower case.
fn likeness(name: &str, known: &str) -> f64 {
    // It cannot be near, and comparing costs the product of the two lengths.
    if name.len() > 8 * known.len() {
        return 0.0;
    }
    let known = known.to_lowercase();
    let spelling = strsim::normalized_damerau_levenshtein(name, &known);
    let is_shortened = name.len() >= 3 && known.contains(name);
    if is_shortened {
        spelling.max(LIKENESS_OF_A_PART)
    } else {
        spelling
    }
}
