//! A machine's present values as a profile, for verifying its siblings.

use std::collections::BTreeMap;

use super::writing::{dotted, literal, request_attributes};
use crate::engine::{self, Row, Status};
use crate::journal::Journal;
use crate::machine::Machine;
use crate::target::{Bound, Key, Rule, Scope, Target, Tuner};
use crate::tuners::{self, PresentHardware, Written};

/// Unless someone has set them, the kernel derives these from the exact amount of memory.
const BY_MEMORY: [&str; 3] = [
    "fs.file-max",
    "fs.inotify.max_user_watches",
    "vm.min_free_kbytes",
];

/// What the survey does not read, such as variables and limits, comes from the active profile.
pub fn capture(machine: &Machine, journal: &Journal, hardware: &PresentHardware) -> String {
    let active = journal.active();
    let mut sections = Sections::default();
    let survey = tuners::survey(machine);
    for (key, values) in &survey {
        let value = literal(&values.join(", "));
        sections.add(key, &value, why_not_copied(key, values, active));
    }

    let mut unsurveyed: Vec<&Rule> = vec![];
    if let Some(active) = active {
        for rule in &active.rules {
            if !survey.keys().any(|key| key.covers(&rule.key)) {
                unsurveyed.push(rule);
            }
        }
    }
    unsurveyed.sort_by_key(|rule| rule.pattern_rank());
    let unsupported = unsupported_rows(machine, journal);
    for rule in &unsurveyed {
        // TOML cannot give one key both a value and parts.
        let is_part = unsurveyed
            .iter()
            .any(|whole| rule.key.below(&whole.key).is_some());
        let left_out = if is_part && !rule.key.is_one_name() {
            Some("an exception to the line above".to_owned())
        } else {
            why_unsupported(rule, &unsupported)
        };
        sections.add(&rule.key, &request(rule), left_out.as_deref());
    }

    for rule in &hardware.rules {
        sections.add(&rule.key, &request(rule), None);
    }

    let description = format!("Captured from {}", machine.summary());
    let mut text = format!("description = {}\n", literal(description.trim_end()));
    for (tuner, lines) in sections.0 {
        text += &format!("\n[{}]\n{lines}", tuner.name());
    }
    text
}

/// What `verify --strict` would fail as unsupported in the active profile.
fn unsupported_rows(machine: &Machine, journal: &Journal) -> Vec<Row> {
    let Some(active) = journal.active() else {
        return vec![];
    };
    let settings = tuners::settings(active, machine, &Scope::default());
    let mut rows = engine::compare(machine.host, journal, &settings);
    rows.retain(|row| row.status == Status::Unsupported);
    rows
}

/// On one line, since it goes into a comment.
fn why_unsupported(rule: &Rule, unsupported: &[Row]) -> Option<String> {
    let row = unsupported.iter().find(|row| row.setting == rule.key)?;
    let why = match &row.detail {
        Some(detail) => format!("unsupported here: {detail}"),
        None => "unsupported here".to_owned(),
    };
    Some(why.replace(char::is_control, " "))
}

/// The lines of each section.
#[derive(Default)]
struct Sections(BTreeMap<Tuner, String>);

impl Sections {
    /// With a reason to leave it out, the line becomes a comment.
    fn add(&mut self, key: &Key, value: &str, left_out: Option<&str>) {
        let name = name_in_section(key);
        let line = match left_out {
            Some(reason) => format!("# {name} = {value}  ({reason})\n"),
            None => format!("{name} = {value}\n"),
        };
        self.0.entry(key.tuner()).or_default().push_str(&line);
    }
}

/// Why a sibling machine should not be held to what was found here, if it should not.
fn why_not_copied(key: &Key, values: &[String], active: Option<&Target>) -> Option<&'static str> {
    if values.len() > 1 {
        return Some("differs within this machine");
    }
    let name: &str = key;
    let is_set = active.is_some_and(|active| active.rule(key).is_some());
    if BY_MEMORY.contains(&name) && !is_set {
        return Some("depends on the amount of memory");
    }
    if let [value] = values
        && tuners::value(key, &Written::Text(value.clone())).is_ok()
    {
        return None;
    }
    Some("a profile cannot set this value")
}

fn name_in_section(key: &Key) -> String {
    let name = key.below(key.tuner().name()).unwrap_or(key);
    if key.is_one_name() {
        return dotted([name]);
    }
    dotted(name.split('.'))
}

/// The right-hand side that gives this rule.
fn request(rule: &Rule) -> String {
    let is_switch = !rule.is_setting() && rule.value.parse::<bool>().is_ok();
    let value = if is_switch {
        rule.value.clone()
    } else {
        literal(&rule.value)
    };
    let attributes = request_attributes(rule, &value);
    if rule.bound == Bound::Exactly && attributes.len() == 1 {
        return value;
    }
    format!("{{ {} }}", attributes.join(", "))
}
