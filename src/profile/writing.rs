//! Keys, values and requests as a profile spells them.

use toml_writer::{ToTomlKey, ToTomlValue, TomlKeyBuilder, TomlStringBuilder};

use crate::target::{Bound, Reach, Rule};

/// The `name = value` pairs that say what `rule` asks for. `value` is its value in TOML.
pub fn request_attributes(rule: &Rule, value: &str) -> Vec<String> {
    let directive = match rule.bound {
        Bound::Exactly => "value",
        Bound::AtLeast => "at_least",
        Bound::AtMost => "at_most",
    };
    let mut attributes = vec![format!("{directive} = {value}")];
    if rule.reach == Reach::Job {
        attributes.push("scope = \"job\"".to_owned());
    }
    attributes
}

/// A dotted key, in which only the parts that need quotes have them.
pub fn dotted<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    let mut keys = vec![];
    for part in parts {
        keys.push(TomlKeyBuilder::new(part).as_default().to_toml_key());
    }
    keys.join(".")
}

/// A number if TOML would spell it the same, which it would not for `007` and `+7`. Else a string.
pub fn literal(text: &str) -> String {
    if text
        .parse::<i64>()
        .is_ok_and(|number| number.to_string() == text)
    {
        text.to_owned()
    } else {
        quoted(text)
    }
}

/// On one line, whatever the text holds.
pub fn quoted(text: &str) -> String {
    let string = TomlStringBuilder::new(text).as_basic().to_toml_value();
    // The reader takes the bare character for a sign of a wrong encoding.
    string.replace(char::REPLACEMENT_CHARACTER, "\\uFFFD")
}
