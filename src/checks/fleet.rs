//! How machines differ, from their saved reports.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::units::Bytes;

/// Where an attribute stands in an inspect report. A `*` goes through a list.
const ATTRIBUTES: [(&str, &str); 36] = [
    ("vendor", "provenance/vendor"),
    ("product", "provenance/product"),
    ("BIOS", "provenance/bios"),
    ("hypervisor", "provenance/hypervisor"),
    ("IOMMU", "provenance/iommu"),
    ("clock source", "provenance/clock_source"),
    ("CPU", "cpu/model"),
    ("CPUs", "cpu/count"),
    ("page size", "cpu/page_bytes"),
    ("CPU memory", "memory/cpu_bytes"),
    ("swap", "memory/swap_bytes"),
    ("GPU", "gpus/*/name"),
    ("GPU memory", "gpus/*/memory_bytes"),
    ("VBIOS", "gpus/*/vbios"),
    ("InfoROM", "gpus/*/inforom"),
    ("GSP firmware", "gpus/*/gsp_firmware"),
    ("PCIe width", "gpus/*/pcie/width"),
    ("MIG", "gpus/*/mig"),
    ("confidential computing", "gpus/*/confidential_computing"),
    ("fabric state", "gpus/*/fabric/state"),
    ("NVMe", "nvme/*/model"),
    ("NVMe firmware", "nvme/*/firmware"),
    ("RDMA rate", "rdma/*/rate"),
    ("RDMA state", "rdma/*/state"),
    ("RDMA firmware", "rdma/*/firmware"),
    ("OS", "software/os"),
    ("DGX OS", "software/dgx_os"),
    ("kernel", "software/kernel"),
    ("driver", "software/driver"),
    ("open modules", "software/open_modules"),
    ("CUDA", "software/cuda"),
    ("Secure Boot", "security/secure_boot"),
    ("lockdown", "security/lockdown"),
    ("access control", "security/access_control"),
    ("ASLR", "security/aslr"),
    ("dmesg restricted", "security/dmesg_restricted"),
];

/// A saved report. Fields are looked up by name, so that one from any version opens.
#[derive(Deserialize)]
pub struct Saved {
    #[allow(dead_code, reason = "its presence marks a report as ours")]
    schema: u32,
    pub command: String,
    #[serde(default, rename = "pci")]
    _long_and_unused: serde::de::IgnoredAny,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

pub type Attributes = BTreeMap<String, String>;

fn show(value: &Value, is_size: bool) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        // Two boots of one machine differ by a few pages.
        Value::Number(size) if is_size => size.as_u64().map(|size| {
            Bytes(if size > 1 << 34 {
                size.saturating_add(1 << 29) >> 30 << 30
            } else {
                size
            })
            .rounded()
        }),
        other => Some(other.to_string()),
    }
}

/// One value if all agree, else each with its count: `8 × active, 2 × down`.
fn distinct(values: impl Iterator<Item = String>) -> Option<String> {
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    values.for_each(|value| *counts.entry(value).or_default() += 1);
    let alike = counts.len() == 1;
    let part = |(value, count)| {
        if alike {
            value
        } else {
            format!("{count} × {value}")
        }
    };
    counts
        .into_iter()
        .map(part)
        .reduce(|all, part| format!("{all}, {part}"))
}

impl Saved {
    fn at(&self, path: &str) -> Vec<&Value> {
        let mut parts = path.split('/');
        let first = parts
            .next()
            .and_then(|name| self.rest.get(name))
            .into_iter()
            .collect();
        parts.fold(first, |found: Vec<&Value>, part| match part {
            "*" => found
                .into_iter()
                .filter_map(Value::as_array)
                .flatten()
                .collect(),
            _ => found
                .into_iter()
                .filter_map(|value| value.get(part))
                .collect(),
        })
    }

    pub fn host(&self) -> Option<&str> {
        self.at("provenance/host").first()?.as_str()
    }

    /// None for a report that is no account of a machine.
    pub fn attributes(&self) -> Option<Attributes> {
        let mut found = Attributes::new();
        let mut add = |name: &str, value: Option<String>| {
            found.extend(value.map(|value| (name.to_owned(), value)))
        };
        for metric in self
            .at("metrics/*")
            .into_iter()
            .filter(|_| self.command == "bench")
        {
            let word = |field: &str| metric[field].as_str().unwrap_or_default();
            let measured = metric["value"]
                .as_f64()
                .map(|value| format!("{value:.1} {}", word("unit")));
            let judged = || {
                Some(format!(
                    "{} ({:.3})",
                    word("verdict").replace('_', " "),
                    metric["ratio"].as_f64()?
                ))
            };
            add(
                format!("{} {}", word("name"), word("tuner")).trim_end(),
                measured.or_else(judged),
            );
        }
        if self.command == "bench" {
            return Some(found).filter(|found| !found.is_empty());
        }
        if self.command != "inspect" || self.at("provenance").is_empty() {
            return None;
        }
        for (name, path) in ATTRIBUTES {
            add(
                name,
                distinct(
                    self.at(path)
                        .into_iter()
                        .filter_map(|value| show(value, path.ends_with("_bytes"))),
                ),
            );
        }
        for (name, list) in [
            ("GPUs", "gpus/*"),
            ("NVMe disks", "nvme/*"),
            ("RDMA ports", "rdma/*"),
        ] {
            add(name, Some(self.at(list).len().to_string()));
        }
        let links_up = |links: &Value| {
            Some(
                links
                    .as_array()?
                    .iter()
                    .filter(|link| link["active"] == true)
                    .count()
                    .to_string(),
            )
        };
        add(
            "NVLinks up",
            distinct(self.at("gpus/*/nvlinks").into_iter().filter_map(links_up)),
        );
        for nic in self.at("nics/*") {
            // A name made from a MAC is on no other machine.
            let name = nic["name"].as_str().map(|name| {
                if name.starts_with("enx") {
                    "enx…"
                } else {
                    name
                }
            });
            add(
                &format!("MTU of {}", name.unwrap_or_default()),
                show(&nic["mtu"], false),
            );
        }
        // These name one machine's disks and boot files.
        let shared = |word: &&str| {
            !["UUID", "BOOT_IMAGE", "masked", "root=", "resume", "initrd="]
                .iter()
                .any(|own| word.contains(own))
        };
        let parameters: Vec<&str> = self
            .at("software/boot_parameters/*")
            .into_iter()
            .filter_map(Value::as_str)
            .filter(shared)
            .collect();
        add("boot parameters", Some(parameters.join(" ")));
        let first_python = self.at("software/python/*/packages").into_iter().take(1);
        for map in self
            .at("software/components")
            .into_iter()
            .chain(first_python)
            .chain(self.at("knobs"))
        {
            map.as_object()
                .into_iter()
                .flatten()
                .for_each(|(name, value)| add(name, show(value, false)));
        }
        Some(found)
    }
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Difference {
    pub name: String,
    /// The most common first.
    pub groups: Vec<Group>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Group {
    /// None for machines that lack it.
    pub value: Option<String>,
    pub machines: Vec<String>,
}

/// What differs, and what all have in common.
pub fn compare(machines: &[(String, Attributes)]) -> (Vec<Difference>, Attributes) {
    let names: BTreeSet<&String> = machines
        .iter()
        .flat_map(|(_, attributes)| attributes.keys())
        .collect();
    let (mut differences, mut same) = (vec![], Attributes::new());
    for name in names {
        let mut by_value: BTreeMap<Option<&String>, Vec<&String>> = BTreeMap::new();
        machines.iter().for_each(|(machine, attributes)| {
            by_value
                .entry(attributes.get(name))
                .or_default()
                .push(machine)
        });
        if by_value.len() == 1 {
            same.extend(
                by_value
                    .into_keys()
                    .flatten()
                    .map(|value| (name.clone(), value.clone())),
            );
            continue;
        }
        let group = |(value, machines): (Option<&String>, Vec<&String>)| Group {
            value: value.cloned(),
            machines: machines.into_iter().cloned().collect(),
        };
        let mut groups: Vec<Group> = by_value.into_iter().map(group).collect();
        groups.sort_by_key(|group| std::cmp::Reverse(group.machines.len()));
        differences.push(Difference {
            name: name.clone(),
            groups,
        });
    }
    differences.sort_by_key(|it| {
        (
            ATTRIBUTES
                .iter()
                .position(|(name, _)| *name == it.name)
                .unwrap_or(usize::MAX),
            it.name.contains('.'),
        )
    });
    (differences, same)
}
