//! Rules that come from no file, and how they lie on top of a target.

use std::collections::BTreeMap;

use super::Layer;
use super::layers::lay_over;
use crate::target::{Key, Rule, Target};
use crate::tuners;

/// What an overlay would hold.
#[derive(Debug, Clone, Default)]
pub struct Assignment {
    pub rules: Vec<Rule>,
    pub unset: Vec<Key>,
}

impl Assignment {
    /// Adds more lines to the same overlay. Where both speak of one knob, `later` wins.
    pub fn add(&mut self, later: Self) {
        let keys = later.rules.iter().map(|rule| &rule.key);
        for key in keys.chain(&later.unset) {
            self.rules.retain(|rule| !rule.key.is_same_knob(key));
            self.unset.retain(|unset| unset != key);
        }
        self.rules.extend(later.rules);
        self.unset.extend(later.unset);
    }

    /// `base` with this as its last overlay. Its name and its sources stay as they are.
    pub fn on_top_of(&self, base: &Target) -> Target {
        let mut rules = BTreeMap::new();
        for rule in &base.rules {
            rules.insert(rule.key.clone(), rule.clone());
        }
        self.lay_over(&mut rules);
        let mut target = base.clone();
        target.rules = rules.into_values().collect();
        for rule in &self.rules {
            target.readmit(&rule.key);
        }
        target
    }

    pub(super) fn lay_over(&self, rules: &mut BTreeMap<Key, Rule>) {
        let layer = Layer {
            rules: self.rules.clone(),
            unset: self.unset.clone(),
            ..Layer::default()
        };
        lay_over(rules, layer);
        // A precedence takes the journal to format 2, so it stays only where it decides something.
        for own in &self.rules {
            if let Some(whole) = tuners::narrowable(&own.key)
                && !self.needs_precedence(&whole, rules)
                && let Some(laid) = rules.get_mut(&own.key)
            {
                laid.precedence = 0;
            }
        }
    }

    /// Whether an earlier layer's rule for a part of `whole` could otherwise win over one of these.
    fn needs_precedence(&self, whole: &Key, rules: &BTreeMap<Key, Rule>) -> bool {
        for earlier in rules.values() {
            let is_own = self.rules.iter().any(|own| own.key == earlier.key);
            if is_own || !whole.covers(&earlier.key) {
                continue;
            }
            for own in &self.rules {
                let may_lose =
                    earlier.precedence > 0 || tuners::may_be_closer(&earlier.key, &own.key);
                if may_lose && whole.covers(&own.key) {
                    return true;
                }
            }
        }
        false
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::profile::Sets;
    use crate::profile::argument::tests::with_library;

    pub fn assignment(arguments: &[&str]) -> Assignment {
        let sets = Sets(arguments.iter().map(ToString::to_string).collect());
        with_library(|library| library.assignment_of(&sets)).unwrap()
    }

    fn stacked(below: &[&str], above: &[&str]) -> Target {
        assignment(above).on_top_of(&assignment(below).on_top_of(&Target::default()))
    }

    #[test]
    fn it_replaces_unsets_and_keeps_as_an_overlay_does() {
        let target = stacked(
            &[
                "gpu.0.power_limit=max",
                "vm.dirty_ratio=5",
                "env.A=1",
                "env.B=2",
            ],
            &[
                "gpu.power_limit=80%",
                "vm.dirty_bytes=65536",
                "env.A={ unset = true }",
            ],
        );
        let keys: Vec<&str> = target.rules.iter().map(|rule| &*rule.key).collect();
        assert_eq!(keys, ["env.B", "gpu.power_limit", "vm.dirty_bytes"]);
    }

    #[test]
    fn it_readmits_its_own_keys() {
        let base = Target {
            excluded: vec![Key::new("cpu"), Key::new("vm.swappiness")],
            ..Target::default()
        };
        let target = assignment(&["vm.swappiness=1"]).on_top_of(&base);
        assert_eq!(target.excluded, [Key::new("cpu")]);
    }

    #[test]
    fn it_wins_over_a_closer_name_and_has_a_precedence_only_then() {
        let names = ["GPU-a", "0", "H100"];
        for (below, above, precedence) in [
            ("0", "H100", 1),
            ("GPU-a", "0", 1),
            ("H100", "0", 0),
            ("1", "0", 0),
            ("0", "GPU-a", 0),
        ] {
            let target = stacked(
                &[&format!("gpu.{below}.power_limit=max")],
                &[&format!("gpu.{above}.power_limit=80%")],
            );
            let rule = target.rule(&format!("gpu.power_limit.{above}")).unwrap();
            assert!(target.is_rule_for(rule, names), "{above} over {below}");
            assert_eq!(rule.precedence, precedence, "{above} over {below}");
        }
    }
}
