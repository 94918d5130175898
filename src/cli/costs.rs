//! What the changes of a plan cost, in the profile's words or else in those of their kind.

use std::collections::{BTreeMap, BTreeSet};

use super::Context;
use crate::engine::Row;
use crate::knob::Cost;
use crate::report::View;
use crate::target::{Key, Rule, Target};
use crate::units::Bytes;

/// The lines for each setting that `rows` would change. `active` is in force already.
pub fn of(
    context: &Context,
    rows: &[Row],
    target: &Target,
    active: Option<&Target>,
) -> BTreeMap<Key, Vec<String>> {
    let mut settings: BTreeMap<&Key, Vec<&Row>> = BTreeMap::new();
    let mut new_rules: Vec<&Rule> = target.rules.iter().collect();
    new_rules.retain(|rule| !active.is_some_and(|active| active.has_rule(rule)));
    for row in rows {
        if View::Preview.is_planned(row) {
            settings.entry(&row.setting).or_default().push(row);
        } else if row.knob.is_none() {
            // Such a rule goes into no file, as a boot parameter that the kernel has anyway.
            new_rules.retain(|rule| rule.key != row.setting);
        }
    }
    let mut costs = BTreeMap::new();
    for (key, rows) in settings {
        let mut memory = vec![];
        let mut others = BTreeSet::new();
        for cost in rows.iter().copied().filter_map(cost_of_kind) {
            match cost {
                Cost::Memory(bytes) => memory.push(bytes),
                Cost::Other(words) => {
                    others.insert(format!("cost: {words}"));
                }
            }
        }
        let mut lines = vec![];
        if !memory.is_empty() {
            lines.push(memory_taken(context, memory.into_iter().sum()));
        }
        if rows.iter().any(|row| !row.is_undo) {
            let stated = from_profile(key, target, &new_rules, &rows);
            if stated.is_empty() {
                lines.extend(others);
            }
            lines.extend(stated);
        }
        costs.insert(key.clone(), lines);
    }
    costs
}

fn cost_of_kind(row: &Row) -> Option<Cost> {
    let now = row.actual.as_ref()?.value.as_ref()?;
    let wanted = row.wanted.as_ref()?.value.as_ref()?;
    row.knob.as_ref()?.cost(now, wanted)
}

fn memory_taken(context: &Context, memory: Bytes) -> String {
    let from = context.machine.who_loses_memory();
    format!("cost: takes {} from {from}", memory.rounded())
}

fn from_profile(key: &Key, target: &Target, new_rules: &[&Rule], rows: &[&Row]) -> Vec<String> {
    let mut lines = vec![];
    if let Some(cost) = own_rule(key, target).and_then(|rule| rule.about.cost.as_ref()) {
        lines.push(format!("cost: {cost}"));
    }
    // A file holds many rules, and only the new ones are what changes.
    for rule in new_rules {
        if let Some(cost) = &rule.about.cost
            && rule.key.shared_file().as_ref() == Some(key)
            && !is_in_detail(cost, rows)
        {
            let name = rule.key.below(key).unwrap_or(&rule.key);
            lines.push(format!("cost of {name}: {cost}"));
        }
    }
    lines
}

/// A row gives the known costs of boot parameters by itself, which a profile may repeat.
fn is_in_detail(cost: &str, rows: &[&Row]) -> bool {
    let mut remarks = rows.iter().flat_map(|row| row.remarks());
    remarks.any(|remark| remark.ends_with(cost))
}

/// The rule for `key`, or else the pattern that has matched it.
fn own_rule<'a>(key: &Key, target: &'a Target) -> Option<&'a Rule> {
    if let Some(rule) = target.rule(key) {
        return Some(rule);
    }
    let mut patterns: Vec<&Rule> = target.rules.iter().collect();
    patterns.retain(|rule| rule.key.is_pattern() && rule.key.covers(key));
    patterns.into_iter().max_by_key(|rule| rule.precedence)
}
