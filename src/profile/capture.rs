//! A machine's present values as a profile, for verifying its siblings.

use std::collections::BTreeMap;

use crate::journal::{Reach, Target};
use crate::knob::{Key, Tuner};
use crate::machine::Machine;
use crate::tuners::{self, Written};

/// Unless someone has set them, the kernel derives these from the exact amount of memory.
const BY_MEMORY: [&str; 3] = ["fs.file-max", "fs.inotify.max_user_watches", "vm.min_free_kbytes"];

/// Variables are no state of the kernel's, so they come from the active profile.
pub fn capture(machine: &Machine, active: Option<&Target>) -> String {
    let mut sections: BTreeMap<Tuner, String> = BTreeMap::new();
    let mut add = |key: &Key, comment: &str, value: String| {
        let name = key.below(key.tuner().name()).unwrap_or(key);
        *sections.entry(key.tuner()).or_default() +=
            &format!("{}{name} = {value}{comment}\n", if comment.is_empty() { "" } else { "# " });
    };
    for (key, values) in tuners::survey(machine) {
        let comment = match &values[..] {
            [_, _, ..] => "  (differs within this machine)",
            _ if BY_MEMORY.contains(&&*key) && active.is_none_or(|active| active.rule(&key).is_none()) => {
                "  (depends on the amount of memory)"
            }
            [value] if tuners::value(&key, &Written::Text(value.clone())).is_ok() => "",
            _ => "  (a profile cannot set this value)",
        };
        add(&key, comment, literal(&values.join(", ")));
    }
    for rule in active.into_iter().flat_map(|active| active.of(Tuner::Env)) {
        let value = literal(&rule.value);
        add(
            &rule.key,
            "",
            if rule.scope == Reach::Job { format!("{{ value = {value}, scope = \"job\" }}") } else { value },
        );
    }
    let description = format!("description = {}\n", literal(format!("Captured from {}", machine.summary()).trim_end()));
    sections.into_iter().fold(description, |text, (tuner, lines)| format!("{text}\n[{}]\n{lines}", tuner.name()))
}

/// On one line, whatever the text holds. A JSON string is a TOML string.
fn literal(text: &str) -> String {
    match text.parse::<i64>() {
        Ok(number) if number.to_string() == text => text.to_owned(),
        _ => serde_json::Value::from(text).to_string(),
    }
}
