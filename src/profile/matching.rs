//! Whether a `[[match]]` table fits: from PCI ids, DMI, CPU parts and the NUMA layout alone.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use wildmatch::WildMatch;

use crate::host::Reading;
use crate::knob::Name;
use crate::machine::{Machine, PciId};

/// One `[[match]]` table. All of its conditions must hold, each through any one of its values.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Match {
    #[serde(default = "above_built_in")]
    pub priority: u32,
    #[serde(default)]
    pci: Vec<PciId>,
    min_gpus: Option<usize>,
    #[serde(default)]
    dmi: BTreeMap<Name, Vec<String>>,
    #[serde(default)]
    cpu_part: Vec<String>,
    cpu_nodes: Option<usize>,
    cpuless_nodes: Option<bool>,
}

fn above_built_in() -> u32 {
    1000
}

impl Match {
    /// What was seen, if every condition holds.
    pub fn evidence(&self, machine: &Machine) -> Reading<Option<String>> {
        let mut seen = vec![];
        for (field, patterns) in &self.dmi {
            let Some(value) = machine.dmi(field)? else {
                return Ok(None);
            };
            if !patterns.iter().any(|pattern| dmi_matches(pattern, &value)) {
                return Ok(None);
            }
            seen.push(format!("DMI {field} is \"{value}\""));
        }
        if !self.pci.is_empty() {
            let devices = machine.pci_devices()?;
            let Some(device) = devices.iter().find(|device| self.pci.contains(&device.id)) else {
                return Ok(None);
            };
            seen.push(format!("PCI id {}", device.id));
        }
        if let Some(least) = self.min_gpus {
            let count = machine.pci_gpus()?.len();
            if count < least {
                return Ok(None);
            }
            let plural = if count == 1 { "" } else { "s" };
            seen.push(format!("{count} NVIDIA GPU{plural}"));
        }
        if !self.cpu_part.is_empty() {
            let mut parts = machine.cpu_parts()?.into_values();
            let Some(part) = parts.find(|part| self.names_cpu_part(part)) else {
                return Ok(None);
            };
            seen.push(format!("CPU part {part}"));
        }
        if let Some(count) = self.cpu_nodes {
            if machine.cpu_nodes()?.len() != count {
                return Ok(None);
            }
            seen.push(format!("{count} NUMA nodes with CPUs"));
        }
        if let Some(wanted) = self.cpuless_nodes {
            let has_cpuless_nodes = machine.nodes()?.len() > machine.cpu_nodes()?.len();
            if has_cpuless_nodes != wanted {
                return Ok(None);
            }
            let no = if wanted { "" } else { "no " };
            seen.push(format!("{no}NUMA nodes without CPUs"));
        }
        if seen.is_empty() {
            return Ok(Some("no other profile matches".to_owned()));
        }
        Ok(Some(seen.join(", ")))
    }

    fn names_cpu_part(&self, part: &str) -> bool {
        self.cpu_part.iter().any(|it| it.eq_ignore_ascii_case(part))
    }
}

fn dmi_matches(pattern: &str, value: &str) -> bool {
    WildMatch::new(&normalise(pattern)).matches(&normalise(value))
}

/// Case does not count, and an underscore is the same as a space.
fn normalise(text: &str) -> String {
    text.to_lowercase().replace('_', " ")
}
