//! What a knob holds.

use std::fmt::{self, Write};
use std::rc::Rc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::error::Invalid;
use crate::host::Access;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value {
    /// No such file, mount or lock.
    Absent,
    Text(String),
    File(Content),
    Link {
        link: String,
    },
}

impl Value {
    /// Numbers compare field by field, however they were spaced; other text stays as it is.
    pub fn new(value: impl fmt::Display) -> Self {
        let text = value.to_string();
        let fields: Vec<&str> = text.split_whitespace().collect();
        let numeric =
            !fields.is_empty() && fields.iter().all(|field| field.parse::<i128>().is_ok());
        Self::Text(if numeric { fields.join(" ") } else { text })
    }

    pub fn from_numbers(numbers: impl IntoIterator<Item = i128>) -> Self {
        Self::Text(
            numbers
                .into_iter()
                .map(|n| n.to_string())
                .collect::<Vec<_>>()
                .join(" "),
        )
    }

    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn content(&self) -> Option<&Content> {
        match self {
            Self::File(content) => Some(content),
            _ => None,
        }
    }

    pub fn parse<T: std::str::FromStr>(&self) -> Option<T> {
        self.text()?.parse().ok()
    }

    pub fn numbers(&self) -> Option<Vec<i128>> {
        self.text()?
            .split(' ')
            .map(|field| field.parse().ok())
            .collect()
    }

    /// Picks between two vectors field by field; `self` if they are not alike.
    pub fn fieldwise(&self, other: &Self, pick: fn(i128, i128) -> i128) -> Self {
        match (self.numbers(), other.numbers()) {
            (Some(ours), Some(theirs)) if ours.len() == theirs.len() => {
                Self::from_numbers(ours.into_iter().zip(theirs).map(|(a, b)| pick(a, b)))
            }
            _ => self.clone(),
        }
    }
}

/// A file's contents. The journal, which all can read, holds only the digest.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Content {
    pub sha256: Name,
    /// None for a part of a file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub access: Option<Access>,
    #[serde(skip)]
    pub bytes: Option<Rc<[u8]>>,
}

impl Content {
    pub fn new(bytes: &[u8], access: Option<Access>) -> Self {
        Self {
            sha256: Name::digest(bytes),
            access,
            bytes: Some(bytes.into()),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.sha256 == Name::digest(b"")
    }

    pub(super) fn satisfies(&self, wanted: &Self) -> bool {
        let access = self
            .access
            .zip(wanted.access)
            .is_none_or(|(actual, wanted)| {
                actual.mode == wanted.mode
                    && (wanted.owner.is_none() || actual.owner == wanted.owner)
            });
        self.sha256 == wanted.sha256 && access
    }
}

impl PartialEq for Content {
    fn eq(&self, other: &Self) -> bool {
        (&self.sha256, self.access) == (&other.sha256, other.access)
    }
}

impl Eq for Content {}

/// One part of a path, which cannot lead out of its folder.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Name(String);

impl Name {
    pub fn new(text: &str) -> Option<Self> {
        let plain = !["", ".", ".."].contains(&text)
            && !text.contains(|c: char| c == '/' || c.is_control());
        plain.then(|| Self(text.to_owned()))
    }

    pub fn digest(bytes: &[u8]) -> Self {
        Self(
            Sha256::digest(bytes)
                .iter()
                .fold(String::new(), |mut hex, byte| {
                    _ = write!(hex, "{byte:02x}");
                    hex
                }),
        )
    }
}

impl TryFrom<String> for Name {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        Self::new(&text)
            .ok_or_else(|| Invalid::new(format!("`{text}` is not a plain name"), "leave out any /"))
    }
}

impl std::ops::Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn vectors_ignore_spacing_but_text_does_not() {
        assert_eq!(
            Value::new("4096\t131072\t6291456"),
            Value::new("4096  131072 6291456")
        );
        assert_ne!(Value::new("a  b"), Value::new("a b"));
    }

    #[test]
    fn a_floor_is_taken_field_by_field() {
        let floor = Value::new("4096 87380 268435456");
        assert_eq!(
            floor.fieldwise(&Value::new("4096 131072 6291456"), i128::max),
            Value::new("4096 131072 268435456")
        );
    }
}
