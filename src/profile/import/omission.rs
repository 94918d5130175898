//! A line that is not carried over, or a part of one, and why.

use schemars::JsonSchema;
use serde::Serialize;

use crate::config::key_value::KeyValue;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OmissionKind {
    /// dgx-tune has no such setting.
    Unsupported,
    /// A profile may not hold this key or this value.
    Refused,
    /// It depends on which machine it runs on, or on which devices that has.
    Conditional,
    Script,
    /// It calls a function, or uses a variable that is not known.
    Computed,
    /// No current kernel has this key.
    DeadKey,
    Malformed,
    /// A file that may be missing is.
    MissingFile,
    /// A later line sets the same thing, or takes this one away.
    Overridden,
    /// Its section is switched off, or its owner would ignore it.
    Ignored,
}

/// No text in it has a line break, a control character or a mark that reorders text.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Omission {
    pub file: String,
    pub line: usize,
    /// The line, or the part of it that is meant, after its section.
    pub text: String,
    pub kind: OmissionKind,
    pub reason: String,
}

impl Omission {
    pub(super) fn new(line: &KeyValue, kind: OmissionKind, reason: &str) -> Self {
        let mut text = String::new();
        if !line.section.is_empty() {
            text += &format!("[{}] ", line.section);
        }
        if !line.name.is_empty() {
            text += &format!("{} = ", line.name);
        }
        text += &line.value;
        Self {
            file: escaped(&line.file),
            line: line.line,
            text: escaped(text.trim_end()),
            kind,
            reason: escaped(reason),
        }
    }

    /// Whether the file's owner would do something with it.
    pub(super) fn is_loss(&self) -> bool {
        ![OmissionKind::Overridden, OmissionKind::Ignored].contains(&self.kind)
    }
}

/// Spells out all that could end a comment, or act on a terminal.
pub(super) fn escaped(text: &str) -> String {
    let mut out = String::new();
    for character in text.chars() {
        if character.is_ascii_graphic() {
            out.push(character);
        } else if character == '\t' {
            out.push(' ');
        } else {
            // After a letter, an accent is left as it is.
            out.extend(format!("a{character}").escape_debug().skip(1));
        }
    }
    out
}
