//! Turns the patterns of `[sysctl]` into one rule for each key that they match on this machine.
//!
//! The engine and the journal see only those keys, so a match is undone like any other sysctl.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::spelling::Written;
use super::sysctl;
use crate::error::Invalid;
use crate::knob::SysctlPattern;
use crate::knob::kinds::twins::Pair;
use crate::machine::Machine;
use crate::target::{About, Bound, Key, Obstacle, Rule, Setting, Target, Tuner};

#[derive(Default)]
pub struct Sysctls {
    /// Each is for one key, and no two are for the same knob.
    pub rules: Vec<Rule>,
    /// The patterns that come to no rules.
    pub blocked: Vec<Setting>,
}

pub fn resolve(target: &Target, machine: &Machine) -> Sysctls {
    let mut sysctls = Sysctls::default();
    let mut patterns = vec![];
    let mut taken = vec![];
    for rule in target.of(Tuner::Sysctl) {
        if rule.key.is_pattern() {
            patterns.push(rule);
            continue;
        }
        taken.push(rule.key.clone());
        if !sysctl::is_kept(rule) {
            sysctls.rules.push(rule.clone());
        }
    }
    patterns.sort_by_key(|rule| Reverse(rule.precedence));
    for pattern in patterns {
        if !sysctl::is_kept(pattern) {
            match rules_of(pattern, &taken, target, machine) {
                Ok(rules) => sysctls.rules.extend(rules),
                Err(obstacle) => sysctls.blocked.push(pattern.blocked(obstacle)),
            }
        }
        taken.push(pattern.key.clone());
    }
    sysctls.rules.sort_by(|a, b| a.key.cmp(&b.key));
    sysctls
}

/// `taken` are the keys and patterns that win over this one.
fn rules_of(
    rule: &Rule,
    taken: &[Key],
    target: &Target,
    machine: &Machine,
) -> Result<Vec<Rule>, Obstacle> {
    let pattern: SysctlPattern = rule.key.parse()?;
    if let Err(fault) = pattern.example()?.require_host_value(machine.host) {
        return Err(Obstacle::Unknown(fault.to_string()));
    }
    let names = pattern.matches(machine.host)?;
    if names.is_empty() {
        return Err(Obstacle::unsupported("it matches no sysctl of this kernel"));
    }
    // What --skip has left out has lost its own rule, and must not fall to the pattern.
    let mut left_out = taken.to_vec();
    for excluded in &target.excluded {
        if !excluded.covers(&rule.key) {
            left_out.push(excluded.clone());
        }
    }
    let mut rules: Vec<Rule> = vec![];
    for name in names {
        let key = Key::new(name);
        if key.is_within(&left_out) || has_rule_by_another_name(&key, target, machine) {
            continue;
        }
        match rule_for(&key, rule, &rules, machine) {
            Ok(own) => rules.push(own),
            Err(Invalid { message, .. }) => {
                return Err(Obstacle::refused(
                    format!("{pattern} matches {key}, but {message}"),
                    "narrow the pattern, so that it leaves that key out",
                ));
            }
        }
    }
    Ok(rules)
}

fn has_rule_by_another_name(key: &Key, target: &Target, machine: &Machine) -> bool {
    sysctl::key(&[key], machine).is_ok_and(|other| other != *key && target.rule(&other).is_some())
}

/// A match goes through all the checks of a key that is written out. `earlier` are its siblings.
fn rule_for(key: &Key, rule: &Rule, earlier: &[Rule], machine: &Machine) -> Result<Rule, Invalid> {
    let canonical = sysctl::key(&[key], machine)?;
    if canonical != *key {
        return Err(Invalid::new(format!("that is set as {canonical}"), ""));
    }
    if let Some([ratio, amount]) = Pair::of(key).map(Pair::names)
        && earlier.iter().any(|other| other.key.is_same_knob(key))
    {
        let message = format!("{ratio} and {amount} zero each other");
        return Err(Invalid::new(message, ""));
    }
    let value = sysctl::value(key, &Written::Text(rule.value.clone()))?;
    if rule.bound != Bound::Exactly && !sysctl::is_ordered(key, &value) {
        return Err(Invalid::new("that cannot take at_least or at_most", ""));
    }
    Ok(Rule {
        key: key.clone(),
        value,
        ..rule.clone()
    })
}

/// Gives each pattern of a layer its precedence: over those `below`, and over earlier lines.
pub fn rank_patterns(layer: &mut [Rule], below: &BTreeMap<Key, Rule>) {
    let mut next = 0;
    for rule in below.values().filter(|rule| rule.key.is_pattern()) {
        next = next.max(rule.precedence + 1);
    }
    let mut patterns: Vec<&mut Rule> = layer.iter_mut().collect();
    patterns.retain(|rule| rule.key.is_pattern());
    // TOML gathers dotted keys by their first parts, so their order is not that of the lines.
    patterns.sort_by_key(|rule| rule.about.location.as_ref().map(|place| place.line));
    for (rule, precedence) in patterns.into_iter().zip(next..) {
        rule.precedence = precedence;
    }
}

/// To unset a key that a pattern would set is to keep it, like `-key` in sysctl.d.
pub fn keep_unset_keys(rules: &mut BTreeMap<Key, Rule>, unset: &[Key]) {
    for key in unset {
        if key.is_pattern() || rules.keys().any(|own| own.is_same_knob(key)) {
            continue;
        }
        if let Some(pattern) = pattern_around(key, rules.values()) {
            let about = About {
                layer: "unset".to_owned(),
                why: Some(format!("{pattern} would set it otherwise")),
                ..About::default()
            };
            let mut rule = Rule::new(key.clone(), about);
            rule.value = sysctl::KEEP.to_owned();
            rules.insert(key.clone(), rule);
        }
    }
}

/// A pattern among `rules` that may set what `key` names, and other keys too.
pub fn pattern_around<'a>(key: &Key, rules: impl IntoIterator<Item = &'a Rule>) -> Option<&'a Key> {
    for rule in rules {
        if let Some(pattern) = rule.key.pattern()
            && pattern.may_reach(key)
            && !key.covers(&rule.key)
            && !sysctl::is_kept(rule)
        {
            return Some(&rule.key);
        }
    }
    None
}
