//! Other owners that want something else of the same knobs. They are named, never overruled.

use schemars::JsonSchema;
use serde::Serialize;
use wildmatch::WildMatch;

use super::Written;
use crate::config::nccl::NcclConf;
use crate::knob::Value;
use crate::machine::{Claim, Machine};
use crate::target::{Key, Reach, Rule, Scope, Target};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Rival {
    pub knob: String,
    /// `file:line`, or a unit.
    pub source: String,
    pub value: String,
}

pub fn rivals(target: &Target, machine: &Machine, scope: &Scope) -> Vec<Rival> {
    let mut rivals = vec![];
    for claim in machine.claims() {
        let mut rules = target.rules.iter().filter(|rule| scope.includes(&rule.key));
        if rules.any(|rule| disagrees(&claim, rule, machine)) {
            rivals.push(Rival {
                knob: claim.key,
                source: claim.source,
                value: claim.value,
            });
        }
    }
    rivals
}

fn disagrees(claim: &Claim, rule: &Rule, machine: &Machine) -> bool {
    // Someone else writes that whole file, and with it our block.
    if claim.key == NcclConf::PATH {
        return rule.key.below("env").is_some_and(NcclConf::takes) && rule.reach == Reach::Host;
    }
    let key = claimed_key(claim, rule, machine);
    if !key.covers(&rule.key) {
        return false;
    }
    // They set the twin of our sysctl, which clears ours unless they set it to 0.
    if key != rule.key && key.is_same_knob(&rule.key) {
        return claim.value != "0";
    }
    // Azure's image names its topology file through a link.
    if claim.value.starts_with('/') && machine.is_same_file(&claim.value, &rule.value) {
        return false;
    }
    match claimed_value(claim, rule) {
        Some(theirs) => rule.bound.resolve(&Value::new(&rule.value), &theirs) != theirs,
        None => true,
    }
}

/// The key that a profile would use for what is claimed.
fn claimed_key(claim: &Claim, rule: &Rule, machine: &Machine) -> Key {
    let name = claim.key.as_str();
    if name == "vm.nr_hugepages" {
        return super::sysctl::key(&[name], machine).unwrap_or_else(|_| rule.key.clone());
    }
    if name.contains('*') && WildMatch::new(name).matches(&rule.key) {
        return rule.key.clone();
    }
    Key::new(name)
}

/// Their value as the rule would spell it.
fn claimed_value(claim: &Claim, rule: &Rule) -> Option<Value> {
    // nvidia-smi takes its watts without a unit.
    for text in [claim.value.clone(), format!("{} W", claim.value)] {
        if let Ok(value) = super::value(&rule.key, &Written::Text(text)) {
            return Some(Value::new(value));
        }
    }
    None
}
