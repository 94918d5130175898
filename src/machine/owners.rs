//! What else on this machine sets the same knobs.

use std::collections::BTreeMap;

use super::Machine;
use crate::config::limits::{self, SoftOrHard};
use crate::config::{nvidia_smi, systemd};
use crate::knob::{GpuKnob, ManagedFile, NcclConf, SysctlKey};

/// Later folders hide files of the same name in earlier ones.
const SYSCTL_D: [&str; 5] = [
    "/lib/sysctl.d",
    "/usr/lib/sysctl.d",
    "/usr/local/lib/sysctl.d",
    "/run/sysctl.d",
    "/etc/sysctl.d",
];
const TUNED: [&str; 4] = [
    "/etc/tuned/profiles",
    "/etc/tuned",
    "/usr/lib/tuned/profiles",
    "/usr/lib/tuned",
];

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

/// A `name = value` line under its `[section]`.
struct Assignment<'a> {
    section: &'a str,
    name: &'a str,
    value: &'a str,
    line: usize,
}

fn assignments(text: &str) -> Vec<Assignment<'_>> {
    let (mut found, mut section) = (vec![], "");
    for (index, line) in text
        .trim_start_matches('\u{feff}')
        .lines()
        .map(str::trim)
        .enumerate()
    {
        if let Some(header) = line.strip_prefix('[') {
            section = header.trim_end_matches(']');
        } else if let Some((name, value)) = line
            .split_once('=')
            .filter(|_| !line.starts_with(['#', ';']))
        {
            let value = value
                .split('#')
                .next()
                .unwrap_or(value)
                .trim()
                .trim_matches('"');
            found.push(Assignment {
                section,
                name: name.trim(),
                value,
                line: index + 1,
            });
        }
    }
    found
}

fn sysctl_name(written: &str) -> String {
    let written = written.trim_start_matches('-');
    written
        .parse::<SysctlKey>()
        .map_or_else(|_| written.replace('/', "."), |key| key.name().to_owned())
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
        let in_folder = |folder: &'static str| {
            self.names(folder)
                .into_iter()
                .map(move |name| (name.clone(), format!("{folder}/{name}")))
        };
        let by_name: BTreeMap<String, String> = SYSCTL_D
            .into_iter()
            .flat_map(in_folder)
            .filter(|(name, _)| name.ends_with(".conf"))
            .collect();
        // Debian links sysctl.conf into sysctl.d.
        let files = by_name
            .into_values()
            .filter(|path| self.host.link_name(path).as_deref() != Some("sysctl.conf"));
        let mut claims = vec![];
        for path in files.chain(["/etc/sysctl.conf".to_owned()]) {
            for Assignment {
                name, value, line, ..
            } in assignments(&self.text(&path))
            {
                claims.push(Claim {
                    key: sysctl_name(name),
                    value: value.to_owned(),
                    source: format!("{path}:{line}"),
                });
            }
        }
        claims
    }

    /// What the active TuneD profile sets, through all that it includes.
    fn tuned_claims(&self) -> Vec<Claim> {
        let active = self.text("/etc/tuned/active_profile");
        let mut ahead: Vec<String> = active.split_whitespace().map(str::to_owned).collect();
        let (mut seen, mut claims) = (vec![], BTreeMap::new());
        while let Some(profile) = ahead.pop() {
            let mut files = TUNED
                .iter()
                .map(|folder| format!("{folder}/{profile}/tuned.conf"));
            let Some(path) = files.find(|path| !seen.contains(path) && self.has(path)) else {
                continue;
            };
            for Assignment {
                section,
                name,
                value,
                line,
            } in assignments(&self.text(&path))
            {
                let key = match (section, name) {
                    ("main", "include") => {
                        ahead.extend(
                            value
                                .split([',', ';'])
                                .map(|parent| parent.trim().to_owned()),
                        );
                        continue;
                    }
                    ("sysctl", _) => sysctl_name(name),
                    ("cpu", "governor" | "boost") => format!("cpu.{name}"),
                    ("cpu", "energy_performance_preference") => "cpu.energy_preference".to_owned(),
                    ("vm", "transparent_hugepages" | "transparent_hugepage") => {
                        "hugepages.transparent".to_owned()
                    }
                    ("vm", "transparent_hugepage.defrag") => "hugepages.defrag".to_owned(),
                    ("vm", _) => format!("vm.{name}"),
                    _ => continue,
                };
                // Of `a|b`, TuneD takes the first that the machine offers.
                let value = value.split('|').next().unwrap_or(value).to_owned();
                let source = format!("{path}:{line} (TuneD profile {active})");
                claims
                    .entry(key.clone())
                    .or_insert(Claim { key, value, source });
            }
            seen.push(path);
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
        let bytes = self.host.read_bytes(NcclConf::PATH).unwrap_or_default();
        let theirs = NcclConf::new(&bytes)
            .definitions()
            .into_iter()
            .filter(|line| !line.ours);
        theirs
            .map(|it| Claim {
                key: format!("env.{}", it.name),
                value: it.value,
                source: format!("{}:{}", NcclConf::PATH, it.line),
            })
            .collect()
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_assignment_is_found_however_it_is_spaced(
            above in prop::collection::vec("([#;][ -~]*)?", 0..5),
            space in "[ \t]{0,2}",
            end in "( # why)?\r?",
        ) {
            let text = above.iter().map(|line| format!("{line}\n")).collect::<String>()
                + &format!("{space}vm.swappiness{space}={space}60{end}\n");
            let found: Vec<_> = assignments(&text).iter().map(|it| (it.name, it.value, it.line)).collect();
            prop_assert_eq!(found, [("vm.swappiness", "60", above.len() + 1)]);
        }
    }
}
