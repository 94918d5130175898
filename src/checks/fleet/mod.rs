//! How machines differ, from their saved reports.

mod saved;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Serialize;

use saved::ATTRIBUTES;
pub use saved::{Attributes, Saved};

#[derive(Debug, Serialize, JsonSchema)]
pub struct Difference {
    pub name: String,
    /// The most common first.
    pub groups: Vec<Group>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Group {
    /// None for machines that lack it.
    pub value: Option<String>,
    pub machines: Vec<String>,
}

/// What differs, and what all have in common.
pub fn compare(machines: &[(String, Attributes)]) -> (Vec<Difference>, Attributes) {
    let mut names = BTreeSet::new();
    for (_, attributes) in machines {
        names.extend(attributes.keys());
    }
    let mut differences = vec![];
    let mut same = Attributes::new();
    for name in names {
        let groups = group_by_value(machines, name);
        if let [only] = groups.as_slice()
            && let Some(value) = &only.value
        {
            same.insert(name.clone(), value.clone());
        } else {
            let name = name.clone();
            differences.push(Difference { name, groups });
        }
    }
    differences.sort_by_key(|difference| position_in_report(&difference.name));
    (differences, same)
}

fn group_by_value(machines: &[(String, Attributes)], name: &str) -> Vec<Group> {
    let mut by_value: BTreeMap<Option<&String>, Vec<&String>> = BTreeMap::new();
    for (machine, attributes) in machines {
        let value = attributes.get(name);
        by_value.entry(value).or_default().push(machine);
    }
    let mut groups = vec![];
    for (value, members) in by_value {
        groups.push(Group {
            value: value.cloned(),
            machines: members.into_iter().cloned().collect(),
        });
    }
    groups.sort_by_key(|group| Reverse(group.machines.len()));
    groups
}

/// First the table's attributes in its order, then the others, and last those with a dot in their
/// name, such as knobs.
fn position_in_report(name: &str) -> usize {
    match ATTRIBUTES.iter().position(|(listed, _)| *listed == name) {
        Some(position) => position,
        None if name.contains('.') => ATTRIBUTES.len() + 1,
        None => ATTRIBUTES.len(),
    }
}
