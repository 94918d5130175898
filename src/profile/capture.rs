//! A machine's present values as a profile, for verifying its siblings.

use std::collections::BTreeMap;

use crate::machine::Machine;
use crate::target::{Bound, Key, Reach, Rule, Target, Tuner};
use crate::tuners::{self, Written};

/// Unless someone has set them, the kernel derives these from the exact amount of memory.
const BY_MEMORY: [&str; 3] = [
    "fs.file-max",
    "fs.inotify.max_user_watches",
    "vm.min_free_kbytes",
];

/// What the survey does not read, such as variables and limits, comes from the active profile.
pub fn capture(machine: &Machine, active: Option<&Target>) -> String {
    let mut sections: BTreeMap<Tuner, String> = BTreeMap::new();
    let mut add = |key: &Key, comment: &str, value: String| {
        let name = key.below(key.tuner().name()).unwrap_or(key);
        let bare = |part: &str| {
            part.chars()
                .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
        };
        let part = |part: &str| {
            if bare(part) {
                part.to_owned()
            } else {
                serde_json::Value::from(part).to_string()
            }
        };
        let name = name.split('.').map(part).collect::<Vec<_>>().join(".");
        *sections.entry(key.tuner()).or_default() += &format!(
            "{}{name} = {value}{comment}\n",
            if comment.is_empty() { "" } else { "# " }
        );
    };
    let survey = tuners::survey(machine);
    for (key, values) in &survey {
        let comment = match &values[..] {
            [_, _, ..] => "  (differs within this machine)",
            _ if BY_MEMORY.contains(&&**key)
                && active.is_none_or(|active| active.rule(key).is_none()) =>
            {
                "  (depends on the amount of memory)"
            }
            [value] if tuners::value(key, &Written::Text(value.clone())).is_ok() => "",
            _ => "  (a profile cannot set this value)",
        };
        add(key, comment, literal(&values.join(", ")));
    }
    let surveyed = |rule: &&Rule| survey.keys().any(|key| key.covers(&rule.key));
    let rest: Vec<&Rule> = active
        .into_iter()
        .flat_map(|active| &active.rules)
        .filter(|rule| !surveyed(rule))
        .collect();
    for rule in &rest {
        let value = literal(&rule.value);
        // TOML cannot give one key both a value and parts.
        let comment = if rest
            .iter()
            .any(|whole| rule.key.below(&whole.key).is_some())
        {
            "  (an exception to the line above)"
        } else {
            ""
        };
        add(
            &rule.key,
            comment,
            match (rule.bound, rule.scope) {
                (Bound::AtLeast, _) => format!("{{ at_least = {value} }}"),
                (Bound::AtMost, _) => format!("{{ at_most = {value} }}"),
                (Bound::Exactly, Reach::Job) => format!("{{ value = {value}, scope = \"job\" }}"),
                (Bound::Exactly, Reach::Host) => value,
            },
        );
    }
    let description = format!(
        "description = {}\n",
        literal(format!("Captured from {}", machine.summary()).trim_end())
    );
    sections
        .into_iter()
        .fold(description, |text, (tuner, lines)| {
            format!("{text}\n[{}]\n{lines}", tuner.name())
        })
}

/// On one line, whatever the text holds. A JSON string is a TOML string.
fn literal(text: &str) -> String {
    match text.parse::<i64>() {
        Ok(number) if number.to_string() == text => text.to_owned(),
        _ => serde_json::Value::from(text).to_string(),
    }
}
