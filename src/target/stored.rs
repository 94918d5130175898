//! A target as the journal stores it. What a later version wrote is kept as it is.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serializer};
use serde_json::json;

use super::{Rule, Target};

pub type UnknownFields = serde_json::Map<String, serde_json::Value>;

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A boot program that this version lacks is kept as an unknown field.
pub fn target<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Target, D::Error> {
    let mut fields = UnknownFields::deserialize(deserializer)?;
    if let Ok(target) = Target::deserialize(&fields) {
        return Ok(target);
    }
    let boot = fields.remove_entry("boot");
    let mut target = Target::deserialize(&fields).map_err(D::Error::custom)?;
    target.unknown.extend(boot);
    Ok(target)
}

/// Expectations are only read, and so they are never stored.
pub fn settings<S: Serializer>(rules: &[Rule], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(rules.iter().filter(|rule| rule.is_setting()))
}

/// A rule with a bound or a scope that this version lacks keeps all but its key and its value as
/// unknown fields.
pub fn rules<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Rule>, D::Error> {
    let mut rules = vec![];
    for mut fields in Vec::<UnknownFields>::deserialize(deserializer)? {
        if let Ok(rule) = Rule::deserialize(&fields) {
            rules.push(rule);
        } else {
            let bare = json!({"key": fields.remove("key"), "value": fields.remove("value")});
            rules.push(Rule {
                unknown: fields,
                ..Rule::deserialize(bare).map_err(D::Error::custom)?
            });
        }
    }
    Ok(rules)
}
