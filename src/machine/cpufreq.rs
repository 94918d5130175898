//! cpufreq policies: groups of CPUs that share a clock.

use nix::errno::Errno;

use super::{Machine, once};
use crate::host::Reading;
use crate::knob::kinds::boost::Boost;
use crate::knob::kinds::energy_preference::EnergyPreference;
use crate::knob::kinds::no_turbo::NoTurbo;
use crate::knob::{CPU, Knob};
use crate::units::{IdSet, Megahertz};

#[derive(Debug, Clone)]
pub struct Policy {
    pub cpus: IdSet,
    pub top: Option<Megahertz>,
    pub id: u32,
}

#[derive(Default)]
pub struct BoostSwitches {
    pub knobs: Vec<Knob>,
    /// Whether 1 means off.
    pub is_inverted: bool,
}

impl Machine<'_> {
    pub fn policy_ids(&self) -> Reading<Vec<u32>> {
        self.host.numbered(&format!("{CPU}/cpufreq"), "policy")
    }

    pub fn policies(&self) -> Reading<&[Policy]> {
        once(&self.policies, || self.read_policies()).map(Vec::as_slice)
    }

    fn read_policies(&self) -> Reading<Vec<Policy>> {
        let mut policies = vec![];
        for id in self.policy_ids()? {
            let top = self.policy_khz(id, "cpuinfo_max_freq")?;
            policies.push(Policy {
                id,
                cpus: self.policy_cpus(id)?,
                top: top.first().copied().map(Megahertz::from_khz),
            });
        }
        Ok(policies)
    }

    /// Where no list says more, a policy has the CPU that it is named after.
    fn policy_cpus(&self, policy: u32) -> Reading<IdSet> {
        let path = format!("{CPU}/cpufreq/policy{policy}/related_cpus");
        match self.host.parsed::<IdSet>(&path) {
            Ok(Some(cpus)) if !cpus.is_empty() => Ok(cpus),
            Err(unreadable) if unreadable.errno != Some(Errno::EBUSY) => Err(unreadable),
            Ok(_) | Err(_) => Ok(IdSet::from_iter([policy])),
        }
    }

    /// None too while all of the policy's CPUs are offline.
    pub fn policy_text(&self, policy: u32, file: &str) -> Reading<Option<String>> {
        let path = format!("{CPU}/cpufreq/policy{policy}/{file}");
        match self.host.text(&path) {
            Err(unreadable) if unreadable.errno == Some(Errno::EBUSY) => Ok(None),
            other => other,
        }
    }

    pub fn policy_khz(&self, policy: u32, file: &str) -> Reading<Vec<u64>> {
        let text = self.policy_text(policy, file)?.unwrap_or_default();
        Ok(text
            .split_whitespace()
            .filter_map(|khz| khz.parse().ok())
            .collect())
    }

    /// The one switch for all CPUs where there is one, else a switch for each policy.
    pub fn boost_switches(&self) -> Reading<BoostSwitches> {
        let for_all = Boost { policy: None };
        if for_all.attribute().exists(self.host)? {
            return Ok(BoostSwitches {
                knobs: vec![for_all.into()],
                is_inverted: false,
            });
        }
        let no_turbo = NoTurbo {};
        if no_turbo.attribute().exists(self.host)? {
            return Ok(BoostSwitches {
                knobs: vec![no_turbo.into()],
                is_inverted: true,
            });
        }
        let mut knobs = vec![];
        for id in self.policy_ids()? {
            let boost = Boost { policy: Some(id) };
            if boost.attribute().exists(self.host)? {
                knobs.push(boost.into());
            }
        }
        Ok(BoostSwitches {
            knobs,
            is_inverted: false,
        })
    }

    pub fn energy_preferences(&self) -> Reading<Vec<Knob>> {
        let mut knobs = vec![];
        for policy in self.policy_ids()? {
            let preference = EnergyPreference { policy };
            if preference.attribute().exists(self.host)? {
                knobs.push(preference.into());
            }
        }
        Ok(knobs)
    }
}
