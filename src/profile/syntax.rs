//! Advice for text that is not TOML.

use super::text::Text;
use super::writing::{literal, quoted};
use crate::error::{Failure, Invalid};
use crate::target::is_secret;

pub fn explain(text: &Text, error: &toml::de::Error) -> Failure {
    let span = error.span().unwrap_or_default();
    let number = text.locate(&span).line;
    let line = text.text.lines().nth(number - 1).unwrap_or_default();
    let cause = error.message().lines().next().unwrap_or_default();
    let hint = advice(text.text, line.trim(), error.message());
    let invalid = Invalid::new(format!("this is not TOML: {cause}"), hint);
    text.fail(&span, invalid)
}

/// The parser's errors have no kind, so only its `message` tells of a duplicate.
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
    let (before, after) = line.split_once('=')?;
    // A command may come first, and in sysctl.conf a dash.
    let key = before.split_whitespace().last()?.trim_start_matches('-');
    let uncommented = after.split(" #").next()?;
    let words: Vec<&str> = uncommented.split_whitespace().collect();
    let mut value = words.join(" ");
    if value.is_empty() || value.contains(['"', '\'', '{', '[']) {
        return None;
    }
    if is_secret(key.trim_start_matches("env."), &value) {
        value = "…".to_owned();
    }
    Some(format!("{} = {}", toml_key(key), toml_value(&value)))
}

fn toml_key(key: &str) -> String {
    let is_bare = key
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "._-\"".contains(c));
    if is_bare { key.to_owned() } else { quoted(key) }
}

fn toml_value(value: &str) -> String {
    if let Ok(switch) = value.to_lowercase().parse::<bool>() {
        switch.to_string()
    } else {
        literal(value)
    }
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
