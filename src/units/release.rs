//! The version of a driver, a kernel or a firmware: `570.133.20`, `6.8.0-45-generic`, `96.00.CF`.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use crate::error::Invalid;

const SEPARATORS: [char; 5] = ['.', '-', '_', '+', '~'];

#[derive(Debug, Clone)]
pub struct Release(pub String);

/// A word, such as `rc1`, comes before any number.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Token {
    Word(String),
    Number(u128),
}

impl Token {
    /// A VBIOS counts in hex. Decimal numbers keep their order when they are read that way too.
    fn of(text: &str) -> Self {
        match u128::from_str_radix(text, 16) {
            Ok(number) => Self::Number(number),
            Err(_) => Self::Word(text.to_lowercase()),
        }
    }
}

impl Release {
    /// Compares only as far as `prefix` goes, so that 570.133.20 is equal to 570.
    pub fn compare_to_prefix(&self, prefix: &Self) -> Ordering {
        let prefix = prefix.tokens();
        let mut own = self.tokens();
        own.truncate(prefix.len());
        own.cmp(&prefix)
    }

    fn tokens(&self) -> Vec<Token> {
        let pieces = self.0.split(SEPARATORS).filter(|piece| !piece.is_empty());
        pieces.map(Token::of).collect()
    }
}

impl FromStr for Release {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let release = Self(text.trim().to_owned());
        let is_plain = release
            .0
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || SEPARATORS.contains(&c));
        let starts_with_number = matches!(release.tokens().first(), Some(Token::Number(_)));
        if is_plain && starts_with_number {
            return Ok(release);
        }
        Err(Invalid::new(
            format!("`{text}` is not a version"),
            "write it, or its start, like \"570.133\"; for a floor, { at_least = \"570.133\" }",
        ))
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_compare_as_numbers_and_as_far_as_the_prefix_goes() {
        for (found, prefix, expected) in [
            ("570.133.20", "570", Ordering::Equal),
            ("570.133.20", "570.13", Ordering::Greater),
            ("570.86.15", "570.133", Ordering::Less),
            ("580.95.05", "580.95.5", Ordering::Equal),
            ("570.133", "570.133.20", Ordering::Less),
            ("6.11.0-1016-nvidia", "6.8", Ordering::Greater),
            ("6.8.0-101-generic", "6.8.0-45", Ordering::Greater),
            ("6.8.0-rc1", "6.8.0-45", Ordering::Less),
            ("6.8.0-45-generic", "6.8.0-45-nvidia", Ordering::Less),
            ("96.00.CF.00.01", "96.00.9f", Ordering::Greater),
            ("96.00.9F.00.01", "96.00.99", Ordering::Greater),
            ("96.00.9F.00.01", "96.00.9f.00.01", Ordering::Equal),
        ] {
            let found: Release = found.parse().unwrap();
            let order = found.compare_to_prefix(&prefix.parse().unwrap());
            assert_eq!(order, expected, "{found} to {prefix}");
        }
    }

    #[test]
    fn a_pattern_or_a_word_is_no_version() {
        for text in ["", ".", "latest", ">=570", "570.*", "R570", "570, 580"] {
            assert!(text.parse::<Release>().is_err(), "{text}");
        }
    }
}
