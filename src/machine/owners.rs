//! What else on this machine sets the same knobs.

use std::collections::BTreeMap;

use super::Machine;
use crate::config::limits::{self, SoftOrHard};
use crate::config::nccl::NcclConf;
use crate::config::{Assignment, nvidia_smi, sysctl_d, systemd, tuned};
use crate::knob::{GpuKnob, ManagedFile, SysctlKey};

/// Units known by name, with the key and value that each sets.
const VENDOR_UNITS: [(&str, &str, &str); 4] = [
    ("nv-cpu-governor.service", "cpu.governor", "performance"),
    ("ondemand.service", "cpu.governor", "ondemand"),
    (
        "nvidia-disable-numa-balancing.service",
        "numa.balancing",
        "0",
    ),
    (
        "sku-customizations.service",
        NcclConf::PATH,
        "its own contents, at boot and at stop",
    ),
];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Claim {
    /// A setting's key. In sysctl.d it may hold a `*`.
    pub key: String,
    pub value: String,
    /// `file:line`, or a unit.
    pub source: String,
}

fn sysctl_name(written: &str) -> String {
    // A leading minus only says that a failure is to be ignored.
    let written = written.trim_start_matches('-');
    match written.parse::<SysctlKey>() {
        Ok(key) => key.name().to_owned(),
        Err(_) => written.replace('/', "."),
    }
}

/// Our key for one of TuneD's settings.
fn tuned_key(assignment: &Assignment) -> Option<String> {
    let name = assignment.name.as_str();
    let key = match (assignment.section.as_str(), name) {
        ("sysctl", _) => sysctl_name(name),
        ("cpu", "governor" | "boost") => format!("cpu.{name}"),
        ("cpu", "energy_performance_preference") => "cpu.energy_preference".to_owned(),
        ("vm", "transparent_hugepages" | "transparent_hugepage") => {
            "hugepages.transparent".to_owned()
        }
        ("vm", "transparent_hugepage.defrag") => "hugepages.defrag".to_owned(),
        ("vm", _) => format!("vm.{name}"),
        _ => return None,
    };
    Some(key)
}

impl Machine<'_> {
    pub fn claims(&self) -> Vec<Claim> {
        [
            self.sysctl_claims(),
            self.tuned_claims(),
            self.unit_claims(),
            self.nccl_claims(),
            self.limit_claims(),
        ]
        .concat()
    }

    fn sysctl_claims(&self) -> Vec<Claim> {
        let mut claims = vec![];
        for assignment in sysctl_d::read(&self.files) {
            claims.push(Claim {
                key: sysctl_name(&assignment.name),
                source: assignment.source(),
                value: assignment.value,
            });
        }
        claims
    }

    /// What the active TuneD profile sets, through all that it includes.
    fn tuned_claims(&self) -> Vec<Claim> {
        let profile = tuned::active_profile(&self.files);
        let mut claims = BTreeMap::new();
        for assignment in &profile.assignments {
            let Some(key) = tuned_key(assignment) else {
                continue;
            };
            // Of `a|b`, TuneD takes the first that the machine offers.
            let first_choice = assignment.value.split('|').next().unwrap_or_default();
            claims.entry(key.clone()).or_insert(Claim {
                key,
                value: first_choice.to_owned(),
                source: format!("{} (TuneD profile {})", assignment.source(), profile.name),
            });
        }
        claims.into_values().collect()
    }

    fn unit_claims(&self) -> Vec<Claim> {
        let mut claims = vec![];
        let in_use = self.or_gap(systemd::services_in_use(self.host));
        for (unit, key, value) in VENDOR_UNITS {
            if in_use.contains(unit) {
                claims.push(Claim {
                    key: key.into(),
                    value: value.into(),
                    source: unit.into(),
                });
            }
        }
        for call in nvidia_smi::calls(self.host) {
            let knob = match call.setting {
                nvidia_smi::SmiOption::LockedClocks => GpuKnob::LockedClocks,
                nvidia_smi::SmiOption::PowerLimit => GpuKnob::PowerLimit,
                nvidia_smi::SmiOption::Persistence => GpuKnob::Persistence,
            };
            claims.push(Claim {
                key: knob.key().into(),
                value: call.value,
                source: call.unit,
            });
        }
        claims
    }

    fn nccl_claims(&self) -> Vec<Claim> {
        let mut claims = vec![];
        for variable in self.nccl_variables() {
            if !variable.ours {
                claims.push(Claim {
                    key: format!("env.{}", variable.name),
                    value: variable.value,
                    source: format!("{}:{}", variable.file, variable.line),
                });
            }
        }
        claims
    }

    fn limit_claims(&self) -> Vec<Claim> {
        let mut claims = vec![];
        for limit in self.or_gap(limits::read(self.host)) {
            if limit.domain == "*"
                && limit.side == SoftOrHard::Soft
                && !ManagedFile::is_ours(&limit.file)
            {
                let key = format!("devices.limits.{}", limit.item);
                claims.push(Claim {
                    key,
                    value: limit.amount.to_string(),
                    source: limit.source(),
                });
            }
        }
        claims
    }
}
