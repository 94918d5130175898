//! The table that describes one setting: `{ at_least = 10, why = "…" }`.

use toml::de::DeTable;

use super::text::{Item, Span, Text};
use crate::error::{Failure, Invalid};
use crate::target::{Bound, Reach, Rule, Tuner};

/// A table has exactly one of these,
pub const DIRECTIVES: [&str; 4] = ["value", "at_least", "at_most", "unset"];
/// and any of these.
pub const NOTES: [&str; 5] = ["required", "scope", "why", "cost", "evidence"];

pub enum Directive<'a> {
    Set { bound: Bound, value: &'a Item<'a> },
    Unset,
}

pub fn is_attribute(key: &str) -> bool {
    DIRECTIVES.contains(&key) || NOTES.contains(&key)
}

/// Whether `table` holds attributes, and is not a group of settings.
pub fn describes_a_setting(table: &DeTable, in_braces: bool) -> bool {
    for (key, item) in table {
        let key: &str = key.get_ref();
        if is_attribute(key) {
            return true;
        }
        // Or `{ atleast = 1 }` would pass as a sysctl that the machine lacks.
        if in_braces && !item.get_ref().is_table() && is_near_miss(key) {
            return true;
        }
    }
    false
}

fn is_near_miss(key: &str) -> bool {
    // The name of a limit, which is two letters from `scope`.
    if key == "core" {
        return false;
    }
    for known in DIRECTIVES.into_iter().chain(NOTES) {
        if known.len() > 4 && strsim::damerau_levenshtein(known, key) <= 2 {
            return true;
        }
    }
    ["min", "max", "floor", "val"].contains(&key)
}

/// Takes out the tables that describe parts of the setting, like `X925 = { value = "3GHz" }`.
pub fn take_parts<'a>(table: &mut DeTable<'a>) -> DeTable<'a> {
    let mut parts = DeTable::new();
    for (key, item) in std::mem::take(table) {
        if item.get_ref().is_table() && !is_attribute(key.get_ref()) {
            parts.insert(key, item);
        } else {
            table.insert(key, item);
        }
    }
    parts
}

/// Puts the table's notes into `rule`, and returns its directive. `span` is the setting's key.
pub fn read<'a>(
    text: &Text,
    span: &Span,
    table: &'a DeTable,
    rule: &mut Rule,
) -> Result<Directive<'a>, Failure> {
    let mut directives = vec![];
    for (key, item) in table {
        match key.get_ref().as_ref() {
            "value" => directives.push(set(Bound::Exactly, item)),
            "at_least" => directives.push(set(Bound::AtLeast, item)),
            "at_most" => directives.push(set(Bound::AtMost, item)),
            "unset" => {
                if text.switch(item)? {
                    directives.push(Directive::Unset);
                }
            }
            "required" => rule.required = text.switch(item)?,
            "why" => rule.about.why = Some(text.string(item)?),
            "cost" => rule.about.cost = Some(text.string(item)?),
            "evidence" => rule.about.evidence = Some(text.string(item)?),
            "scope" => rule.reach = scope(text, &key.span(), item, rule.key.tuner())?,
            other => {
                let known = [DIRECTIVES.as_slice(), NOTES.as_slice()].concat();
                return Err(text.fail(&key.span(), Invalid::unknown("key", other, &known)));
            }
        }
    }
    if directives.len() != 1 {
        let key = &rule.key;
        let invalid = Invalid::new(
            format!("{key} needs exactly one of value, at_least, at_most and unset = true"),
            "write it like { value = 10, why = \"…\" }",
        );
        return Err(text.fail(span, invalid));
    }
    Ok(directives.remove(0))
}

fn set<'a>(bound: Bound, value: &'a Item) -> Directive<'a> {
    Directive::Set { bound, value }
}

fn scope(text: &Text, span: &Span, item: &Item, tuner: Tuner) -> Result<Reach, Failure> {
    if tuner != Tuner::Env {
        let invalid = Invalid::new("only a variable has a scope", "remove it");
        return Err(text.fail(span, invalid));
    }
    match text.string(item)?.to_lowercase().as_str() {
        "host" => Ok(Reach::Host),
        "job" => Ok(Reach::Job),
        other => Err(text.fail(span, Invalid::unknown("scope", other, &["host", "job"]))),
    }
}
