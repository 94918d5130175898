//! Places in a profile's text, and advice for what is not TOML.

use std::ops::Range;

use crate::error::{Failure, Invalid, Location};
use crate::tuners::is_secret;

pub struct Text<'a> {
    pub file: String,
    pub text: &'a str,
    line_starts: Vec<usize>,
}

impl<'a> Text<'a> {
    pub fn new(file: String, text: &'a str) -> Self {
        let line_starts = std::iter::once(0)
            .chain(text.match_indices('\n').map(|(at, _)| at + 1))
            .collect();
        Self {
            file,
            text,
            line_starts,
        }
    }

    pub fn locate(&self, span: &Range<usize>) -> Location {
        let line = self
            .line_starts
            .partition_point(|start| *start <= span.start);
        let before = self
            .text
            .get(self.line_starts[line - 1]..span.start)
            .unwrap_or_default();
        Location {
            file: self.file.clone(),
            line,
            column: before.chars().count() + 1,
        }
    }

    pub fn fail(&self, span: &Range<usize>, invalid: Invalid) -> Failure {
        invalid.at(Some(self.locate(span)))
    }

    pub fn explain(&self, error: &toml::de::Error) -> Failure {
        let span = error.span().unwrap_or_default();
        let line = self
            .text
            .lines()
            .nth(self.locate(&span).line - 1)
            .unwrap_or_default()
            .trim();
        let message = format!(
            "this is not TOML: {}",
            error.message().lines().next().unwrap_or_default()
        );
        self.fail(
            &span,
            Invalid::new(message, advice(self.text, line, error.message())),
        )
    }
}

fn advice(text: &str, line: &str, message: &str) -> String {
    if text.contains('\0') {
        "it has NUL bytes, like UTF-16 without a byte order mark: save it as UTF-8".to_owned()
    } else if message.contains("duplicate") {
        "give each key and each section once".to_owned()
    } else if line.contains(['“', '”', '‘', '’', '\u{a0}']) {
        "retype the curly quotes and no-break spaces on this line as plain ones".to_owned()
    } else if line.starts_with("```") {
        "remove the ``` lines that came with the text".to_owned()
    } else if line.starts_with(';') || line.starts_with("//") {
        "start a comment with #".to_owned()
    } else if let Some(spelling) = respell(line) {
        format!("in TOML, write: {spelling}")
    } else {
        "write `key = value` lines under [section] headers, with text in double quotes".to_owned()
    }
}

/// A line from sysctl.conf or a shell script, in TOML.
fn respell(line: &str) -> Option<String> {
    let (key, value) = line.split_once('=')?;
    let key = key.split_whitespace().last()?.trim_start_matches('-');
    let value = value
        .split(" #")
        .next()?
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    if value.is_empty() || value.contains(['"', '\'', '{', '[']) {
        return None;
    }
    let value = if is_secret(key.trim_start_matches("env."), &value) {
        "…".to_owned()
    } else {
        value
    };
    let quoted = |text: &str| toml::Value::from(text).to_string();
    let bare = key
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "._-\"".contains(c));
    let value = value
        .to_lowercase()
        .parse::<bool>()
        .map(|on| on.to_string())
        .unwrap_or(value);
    let plain = value.parse::<bool>().is_ok()
        || value
            .parse::<i64>()
            .is_ok_and(|number| number.to_string() == value);
    Some(format!(
        "{} = {}",
        if bare { key.to_owned() } else { quoted(key) },
        if plain { value } else { quoted(&value) }
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pasted_line_gets_its_toml_spelling() {
        for (pasted, toml) in [
            (
                "net.ipv4.tcp_rmem = 4096\t87380 6291456",
                r#"net.ipv4.tcp_rmem = "4096 87380 6291456""#,
            ),
            (
                "sudo sysctl -w net/core/default_qdisc=fq",
                r#""net/core/default_qdisc" = "fq""#,
            ),
            ("export NCCL_PXN_DISABLE=1", "NCCL_PXN_DISABLE = 1"),
            ("persistence = True", "persistence = true"),
        ] {
            assert_eq!(respell(pasted).as_deref(), Some(toml));
        }
    }
}
