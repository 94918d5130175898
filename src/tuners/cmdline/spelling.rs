//! The keys and values of `[cmdline]`. They end up in a script that root runs, so they are plain.

use super::policy;
use crate::config::cmdline::BootParameter;
use crate::error::Invalid;
use crate::target::{Key, Rule, Tuner};
use crate::tuners::Written;

/// The value of a parameter that has none.
const FLAG: &str = "true";
const PUNCTUATION: &str = "_-.,:=/+@%^;";

pub fn key(path: &[&str]) -> Result<Key, Invalid> {
    let written = path.join(".");
    let name = written.replace('-', "_");
    if !name.split('.').all(is_word) {
        return Err(Invalid::new(
            format!("`{written}` is not the name of a boot parameter"),
            "write the name on the left and its value on the right, like iommu = \"pt\"",
        ));
    }
    policy::require_harmless_name(&name)?;
    Ok(Key::new(format!("{}.{name}", Tuner::Cmdline.name())))
}

fn is_word(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

pub fn name(key: &Key) -> &str {
    key.below(Tuner::Cmdline.name()).unwrap_or_default()
}

/// A list is spelt `[a, b]`, since a comma alone can be part of a value.
pub fn value(key: &Key, written: &Written) -> Result<String, Invalid> {
    let name = name(key);
    if name.is_empty() {
        return Err(Invalid::new(
            "cmdline is a section",
            "write it as [cmdline]",
        ));
    }
    let items = match written {
        Written::List(items) => items.clone(),
        Written::Text(_) | Written::Bool(_) => items_of(written.to_string().trim()),
    };
    let mut parameters = vec![];
    for item in &items {
        require_plain(name, item)?;
        parameters.push(parameter(name, item));
    }
    policy::require_harmless_values(name, &parameters)?;
    match &items[..] {
        [] => Err(nothing(name)),
        [item] => Ok(item.clone()),
        _ => Ok(format!("[{}]", items.join(", "))),
    }
}

pub fn parameters(rule: &Rule) -> Vec<BootParameter> {
    let items = items_of(&rule.value).into_iter();
    items
        .map(|item| parameter(name(&rule.key), &item))
        .collect()
}

fn items_of(text: &str) -> Vec<String> {
    let list = text
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'));
    match list {
        Some(list) => list.split(", ").map(str::to_owned).collect(),
        None => vec![text.to_owned()],
    }
}

fn parameter(name: &str, item: &str) -> BootParameter {
    if item == FLAG {
        return BootParameter::parse(name);
    }
    BootParameter::parse(&format!("{name}={item}"))
}

fn require_plain(name: &str, item: &str) -> Result<(), Invalid> {
    if item.is_empty() || item == "false" {
        return Err(nothing(name));
    }
    for c in item.chars() {
        if !c.is_ascii_alphanumeric() && !PUNCTUATION.contains(c) {
            return Err(Invalid::new(
                format!("the value of {name} has the character {c:?}"),
                format!("use only letters, digits and {PUNCTUATION} and a list to repeat it"),
            ));
        }
    }
    Ok(())
}

fn nothing(name: &str) -> Invalid {
    Invalid::new(
        format!("{name} needs a value as the kernel spells it, or true for a bare flag"),
        "write a value like 0 or \"off\"; { unset = true } drops it from an earlier profile",
    )
}
