//! cpufreq policies: groups of CPUs that share a clock.

use super::Machine;
use crate::knob::{CPU, Knob};
use crate::units::{IdSet, Megahertz};

#[derive(Debug, Clone)]
pub struct Policy {
    pub cpus: IdSet,
    pub top: Option<Megahertz>,
    pub id: u32,
}

impl Machine<'_> {
    pub fn policy_ids(&self) -> Vec<u32> {
        self.host.numbered(&format!("{CPU}/cpufreq"), "policy")
    }

    pub fn policies(&self) -> &[Policy] {
        self.policies.get_or_init(|| {
            let policy = |id| Policy {
                id,
                cpus: self
                    .policy_text(id, "related_cpus")
                    .and_then(|cpus| cpus.parse().ok())
                    .unwrap_or_else(|| IdSet::from_iter([id])),
                top: self.policy_khz(id, "cpuinfo_max_freq").first().copied().map(Megahertz::from_khz),
            };
            self.policy_ids().into_iter().map(policy).collect()
        })
    }

    /// None too while all of the policy's CPUs are offline.
    pub fn policy_text(&self, policy: u32, file: &str) -> Option<String> {
        self.host.text(&format!("{CPU}/cpufreq/policy{policy}/{file}"))
    }

    pub fn policy_khz(&self, policy: u32, file: &str) -> Vec<u64> {
        self.policy_text(policy, file)
            .unwrap_or_default()
            .split_whitespace()
            .filter_map(|khz| khz.parse().ok())
            .collect()
    }

    /// The one switch for all CPUs where there is one, else a switch for each policy.
    pub fn boost_switches(&self) -> Vec<Knob> {
        let exists = |knob: &Knob| knob.path().is_some_and(|path| self.has(&path));
        match [Knob::Boost { policy: None }, Knob::NoTurbo].into_iter().find(exists) {
            Some(global) => vec![global],
            None => self.policy_ids().into_iter().map(|id| Knob::Boost { policy: Some(id) }).filter(exists).collect(),
        }
    }
}
