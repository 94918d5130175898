//! Which profile fits this machine: from PCI ids, DMI, CPU parts and the NUMA layout alone.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::source::Source;
use super::{Library, Trust};
use crate::error::{Failure, FailureKind};
use crate::host::Reading;
use crate::knob::Name;
use crate::machine::{Machine, PciId};

/// One `[[match]]` table. All of its conditions must hold, each through any one of its values.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Match {
    #[serde(default = "above_built_in")]
    priority: u32,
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
    fn evidence(&self, machine: &Machine) -> Reading<Option<String>> {
        let mut seen = vec![];
        for (field, patterns) in &self.dmi {
            let Some(value) = machine.dmi(field)? else {
                return Ok(None);
            };
            if !patterns
                .iter()
                .any(|pattern| WildMatch::new(&fold(pattern)).matches(&fold(&value)))
            {
                return Ok(None);
            }
            seen.push(format!("DMI {field} is \"{value}\""));
        }
        if !self.pci.is_empty() {
            let Some(device) = machine
                .pci_devices()?
                .iter()
                .find(|device| self.pci.contains(&device.id))
            else {
                return Ok(None);
            };
            seen.push(format!("PCI id {}", device.id));
        }
        if let Some(least) = self.min_gpus {
            let count = machine.pci_gpus()?.len();
            if count < least {
                return Ok(None);
            }
            seen.push(format!(
                "{count} NVIDIA GPU{}",
                if count == 1 { "" } else { "s" }
            ));
        }
        if !self.cpu_part.is_empty() {
            let mut parts = machine.cpu_parts()?.into_values();
            let Some(part) =
                parts.find(|part| self.cpu_part.iter().any(|it| it.eq_ignore_ascii_case(part)))
            else {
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
            if (machine.nodes()?.len() > machine.cpu_nodes()?.len()) != wanted {
                return Ok(None);
            }
            seen.push(format!(
                "{}NUMA nodes without CPUs",
                if wanted { "" } else { "no " }
            ));
        }
        Ok(Some(if seen.is_empty() {
            "no other profile matches".to_owned()
        } else {
            seen.join(", ")
        }))
    }
}

fn fold(text: &str) -> String {
    text.to_lowercase().replace('_', " ")
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Listed {
    pub name: String,
    pub description: String,
    pub source: String,
    pub overlay: bool,
    /// Whether `auto` means this one.
    pub matches: bool,
    /// What made it the match.
    pub reason: Option<String>,
    pub error: Option<Failure>,
}

impl Library<'_> {
    pub(super) fn auto(&self) -> Result<Source, Failure> {
        Ok(self.best_match()?.0)
    }

    fn best_match(&self) -> Result<(Source, String), Failure> {
        let mut best: Option<(u32, Source, String)> = None;
        for source in self.all()? {
            // A broken file stops `auto` only if it could have been the match.
            let own = match self.layer(&source, Trust::Named) {
                Ok(layer) => layer.matches,
                Err(failure) if self.read(&source, Trust::Named)?.text.contains("[match") => {
                    return Err(failure);
                }
                Err(_) => vec![],
            };
            // A profile that hides a built-in one takes its place, unless it brings rules of its own.
            let hidden = self
                .find(&source.name(), Some(&source))
                .ok()
                .filter(|hidden| own.is_empty() && *hidden != source);
            for rule in hidden.map_or(Ok(own), |hidden| {
                self.layer(&hidden, Trust::Named).map(|layer| layer.matches)
            })? {
                if best
                    .as_ref()
                    .is_none_or(|(priority, ..)| rule.priority > *priority)
                    && let Some(evidence) = rule.evidence(self.machine)?
                {
                    best = Some((rule.priority, source.clone(), evidence));
                }
            }
        }
        best.map(|(_, source, evidence)| (source, evidence))
            .ok_or_else(|| {
                Failure::new(
                    FailureKind::Profile,
                    "no profile matches this machine",
                    "name one with -p",
                )
            })
    }

    pub fn list(&self) -> Result<Vec<Listed>, Failure> {
        let best = self.best_match().ok();
        let listed = |source: Source| {
            let layer = self.layer(&source, Trust::Named);
            let reason = best
                .as_ref()
                .filter(|(best, _)| *best == source)
                .map(|(_, evidence)| evidence.clone());
            Listed {
                name: source.name(),
                description: layer
                    .as_ref()
                    .map(|layer| layer.description.clone())
                    .unwrap_or_default(),
                source: if matches!(source, Source::BuiltIn(_)) {
                    "built in".to_owned()
                } else {
                    source.file()
                },
                overlay: layer.as_ref().is_ok_and(|layer| layer.overlay),
                matches: reason.is_some(),
                reason,
                error: layer.err(),
            }
        };
        Ok(self.all()?.into_iter().map(listed).collect())
    }
}
