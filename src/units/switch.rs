//! On or off, in any of its spellings.

use std::fmt::{self, Display};
use std::str::FromStr;

use crate::error::Invalid;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Switch(pub bool);

impl FromStr for Switch {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.trim().to_lowercase().as_str() {
            "true" | "on" | "yes" | "1" | "enabled" => Ok(Self(true)),
            "false" | "off" | "no" | "0" | "disabled" => Ok(Self(false)),
            _ => Err(Invalid::new(
                format!("`{text}` is neither on nor off"),
                "write true or false",
            )),
        }
    }
}

impl Display for Switch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0)
    }
}
