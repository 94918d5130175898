//! Other owners that want something else of the same knobs. They are named, never overruled.

use schemars::JsonSchema;
use serde::Serialize;
use wildmatch::WildMatch;

use super::Written;
use crate::knob::{NcclConf, Value};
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
    let rules: Vec<&Rule> = target
        .rules
        .iter()
        .filter(|rule| scope.includes(&rule.key))
        .collect();
    let contests = |claim: &Claim| rules.iter().any(|rule| contests(claim, rule, machine));
    machine
        .claims()
        .into_iter()
        .filter(contests)
        .map(|Claim { key, value, source }| Rival {
            knob: key,
            source,
            value,
        })
        .collect()
}

fn contests(claim: &Claim, rule: &Rule, machine: &Machine) -> bool {
    let key = match claim.key.as_str() {
        NcclConf::PATH => return rule.key.starts_with("env.NCCL_") && rule.scope == Reach::Host,
        "vm.nr_hugepages" => {
            super::sysctl::key(&[&claim.key], machine).unwrap_or_else(|_| rule.key.clone())
        }
        pattern if pattern.contains('*') && WildMatch::new(pattern).matches(&rule.key) => {
            rule.key.clone()
        }
        key => Key::new(key),
    };
    if !key.covers(&rule.key) {
        return false;
    }
    if key != rule.key && key.is_same_knob(&rule.key) {
        return claim.value != "0";
    }
    // Azure's image names its topology file through a link.
    if claim.value.starts_with('/') && machine.is_same_file(&claim.value, &rule.value) {
        return false;
    }
    // nvidia-smi takes its watts without a unit.
    let spellings = [claim.value.clone(), format!("{} W", claim.value)];
    let theirs = spellings
        .into_iter()
        .find_map(|text| super::value(&rule.key, &Written::Text(text)).ok());
    theirs.is_none_or(|theirs| {
        rule.bound
            .resolve(&Value::new(&rule.value), &Value::new(&theirs))
            != Value::new(theirs)
    })
}
