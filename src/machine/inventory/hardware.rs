//! Where the machine comes from, its processors, and how locked down it is.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Serialize;

use crate::knob::CPU;
use crate::machine::Machine;
use crate::units::{Bytes, IdSet, Megahertz};

pub const SERIAL: &str = "/sys/class/dmi/id/product_serial";
const SECURE_BOOT: &str =
    "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c";

/// A word in the DMI vendor or product, and the hypervisor that it gives away.
const HYPERVISORS: [(&str, &str); 9] = [
    ("QEMU", "KVM (QEMU)"),
    ("KVM", "KVM"),
    ("OpenStack", "KVM (OpenStack)"),
    ("Cloud Hypervisor", "Cloud Hypervisor"),
    ("Microsoft Corporation Virtual Machine", "Hyper-V"),
    ("VMware", "VMware"),
    ("Xen", "Xen"),
    ("Amazon EC2", "Nitro"),
    ("Google Compute Engine", "KVM (Google)"),
];

#[derive(Debug, Serialize, JsonSchema)]
pub struct Provenance {
    pub host: Option<String>,
    pub vendor: Option<String>,
    pub product: Option<String>,
    pub family: Option<String>,
    pub bios: Option<String>,
    pub serial: Option<String>,
    /// None on bare metal.
    pub hypervisor: Option<String>,
    pub container: bool,
    /// Of all CPU time since boot.
    pub steal_percent: Option<f64>,
    pub clock_source: Option<String>,
    /// `off`, `passthrough` or `translated`.
    pub iommu: Option<&'static str>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Cpu {
    pub model: Option<String>,
    pub architecture: Option<String>,
    pub count: usize,
    /// Fastest first.
    pub core_types: Vec<CoreGroup>,
    pub caches: Vec<Cache>,
    pub nodes: Vec<Node>,
    pub page_bytes: Option<Bytes>,
}

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Cores")]
pub struct CoreGroup {
    pub name: Option<&'static str>,
    pub part: Option<String>,
    pub cpus: IdSet,
    pub max_mhz: Option<Megahertz>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Cache {
    /// `L1d`, `L2`.
    pub name: String,
    pub bytes: Bytes,
    pub count: usize,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Node {
    pub id: u32,
    pub cpus: IdSet,
    pub memory_bytes: Option<Bytes>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Security {
    pub secure_boot: Option<bool>,
    pub lockdown: Option<String>,
    /// `AppArmor`, or `SELinux` with its mode.
    pub access_control: Option<String>,
    /// The kernel's level, 0 to 2.
    pub aslr: Option<u8>,
    pub dmesg_restricted: Option<bool>,
}

fn cpuinfo_field<'a>(cpuinfo: &'a str, name: &str) -> Option<&'a str> {
    cpuinfo
        .lines()
        .filter_map(|line| line.split_once(':'))
        .find(|(field, _)| field.trim() == name)
        .map(|(_, value)| value.trim())
}

impl Machine<'_> {
    pub(super) fn provenance(&self) -> Provenance {
        Provenance {
            host: self
                .word("/proc/sys/kernel/hostname")
                .or_else(|| self.word("/etc/hostname")),
            vendor: self.or_gap(self.dmi("sys_vendor")),
            product: self.or_gap(self.dmi("product_name")),
            family: self.or_gap(self.dmi("product_family")),
            bios: self.or_gap(self.dmi("bios_version")).map(|version| {
                self.or_gap(self.dmi("bios_date"))
                    .map_or(version.clone(), |date| format!("{version} ({date})"))
            }),
            serial: self
                .host
                .text(SERIAL)
                .unwrap_or_default()
                .map(|it| it.trim().to_owned())
                .filter(|it| !it.is_empty()),
            hypervisor: self.hypervisor(),
            container: self.host.looks_like_container(),
            steal_percent: self.steal_percent(),
            clock_source: self
                .word("/sys/devices/system/clocksource/clocksource0/current_clocksource"),
            iommu: (self.host.is_complete() || self.has("/sys/kernel/iommu_groups"))
                .then(|| self.iommu()),
        }
    }

    pub fn hypervisor(&self) -> Option<String> {
        let dmi = format!(
            "{} {}",
            self.or_gap(self.dmi("sys_vendor")).unwrap_or_default(),
            self.or_gap(self.dmi("product_name")).unwrap_or_default()
        );
        // EC2 keeps its name on bare-metal instances.
        let by_dmi = HYPERVISORS
            .iter()
            .find(|(sign, _)| dmi.contains(sign) && !dmi.contains(".metal"))
            .map(|(_, name)| (*name).to_owned());
        let flagged = || {
            cpuinfo_field(self.or_gap(self.cpuinfo()), "flags")
                .is_some_and(|flags| flags.split(' ').any(|flag| flag == "hypervisor"))
        };
        by_dmi
            .or_else(|| self.word("/sys/hypervisor/type"))
            .or_else(|| {
                let clocks = self
                    .word("/sys/devices/system/clocksource/clocksource0/available_clocksource")
                    .unwrap_or_default();
                let board = self
                    .word("/sys/firmware/devicetree/base/compatible")
                    .unwrap_or_default();
                let kvm = clocks
                    .contains("kvm-clock")
                    .then_some("KVM")
                    .or(board.contains("dummy-virt").then_some("QEMU"));
                kvm.or_else(|| flagged().then_some("an unnamed hypervisor"))
                    .map(str::to_owned)
            })
    }

    fn steal_percent(&self) -> Option<f64> {
        let stat = self.word("/proc/stat")?;
        // Steal is the eighth field; the two after it are counted in the first ones already.
        let ticks: Vec<f64> = stat
            .lines()
            .next()?
            .split_whitespace()
            .skip(1)
            .take(8)
            .filter_map(|n| n.parse().ok())
            .collect();
        let total = Some(ticks.iter().sum::<f64>()).filter(|total| *total > 0.0)?;
        Some((ticks.get(7)? / total * 10_000.0).round() / 100.0)
    }

    fn iommu(&self) -> &'static str {
        let groups = self.names("/sys/kernel/iommu_groups");
        let types: Vec<String> = groups
            .iter()
            .filter_map(|group| self.word(&format!("/sys/kernel/iommu_groups/{group}/type")))
            .collect();
        // Some devices are translated whatever the default.
        match types.iter().filter(|kind| *kind == "identity").count() {
            _ if groups.is_empty() => "off",
            identity if identity * 2 > types.len() => "passthrough",
            _ => "translated",
        }
    }

    pub(super) fn cpu(&self) -> Cpu {
        let cores = |kind: &crate::machine::CoreType| CoreGroup {
            name: kind.name,
            part: kind.part.clone(),
            cpus: kind.cpus.clone(),
            max_mhz: kind.top,
        };
        let designs = self
            .or_gap(self.core_types())
            .iter()
            .filter_map(|kind| kind.name.or(kind.part.as_deref()))
            .map(str::to_owned);
        let named = ["model name", "cpu"]
            .into_iter()
            .find_map(|field| cpuinfo_field(self.or_gap(self.cpuinfo()), field))
            .map(str::to_owned);
        let node = |id: &u32| Node {
            id: *id,
            cpus: self.or_gap(self.node_cpus(*id)),
            memory_bytes: self.or_gap(self.node_meminfo(*id, "MemTotal")),
        };
        Cpu {
            model: named.or_else(|| {
                designs
                    .reduce(|all, name| format!("{all} + {name}"))
                    .map(|names| format!("Arm {names}"))
            }),
            architecture: self
                .word("/proc/sys/kernel/arch")
                .or_else(|| self.host.native_architecture().map(str::to_owned)),
            count: self.or_gap(self.online_cpus()).len(),
            core_types: self.or_gap(self.core_types()).iter().map(cores).collect(),
            caches: self.caches(),
            nodes: self.or_gap(self.nodes()).iter().map(node).collect(),
            page_bytes: self.page_size(),
        }
    }

    pub fn caches(&self) -> Vec<Cache> {
        let mut sharers: BTreeMap<(String, Bytes), BTreeSet<String>> = BTreeMap::new();
        for cpu in self.or_gap(self.online_cpus()).iter() {
            for index in self.numbered(&format!("{CPU}/cpu{cpu}/cache"), "index") {
                let file = |name| self.word(&format!("{CPU}/cpu{cpu}/cache/index{index}/{name}"));
                let (Some(level), Some(size)) = (
                    file("level"),
                    file("size").and_then(|size| size.parse().ok()),
                ) else {
                    continue;
                };
                let kind = match file("type").as_deref() {
                    Some("Data") => "d",
                    Some("Instruction") => "i",
                    _ => "",
                };
                sharers
                    .entry((format!("L{level}{kind}"), size))
                    .or_default()
                    .insert(file("shared_cpu_list").unwrap_or_else(|| cpu.to_string()));
            }
        }
        sharers
            .into_iter()
            .map(|((name, bytes), groups)| Cache {
                name,
                bytes,
                count: groups.len(),
            })
            .collect()
    }

    /// A tree does not say, but its default huge page does.
    pub fn page_size(&self) -> Option<Bytes> {
        if let Some(size) = self.host.native_page_size() {
            return Some(size);
        }
        let large = self
            .or_gap(self.pools())
            .iter()
            .any(|pool| pool.page == Bytes(512 << 20))
            || self
                .word("/proc/sys/kernel/osrelease")
                .is_some_and(|it| it.ends_with("64k"));
        let power = cpuinfo_field(self.or_gap(self.cpuinfo()), "cpu").is_some();
        match self.or_gap(self.meminfo("Hugepagesize")) {
            _ if large => Some(Bytes(64 << 10)),
            Some(Bytes(0x20_0000)) if !power => Some(Bytes(4 << 10)),
            _ => None,
        }
    }

    pub(super) fn security(&self) -> Security {
        let selinux = self.word("/sys/fs/selinux/enforce").map(|mode| {
            format!(
                "SELinux ({})",
                if mode == "1" {
                    "enforcing"
                } else {
                    "permissive"
                }
            )
        });
        let apparmor = self
            .word("/sys/module/apparmor/parameters/enabled")
            .filter(|on| on == "Y")
            .map(|_| "AppArmor".to_owned());
        let lockdown = self.word("/sys/kernel/security/lockdown");
        Security {
            // Four bytes of attributes come before the value.
            secure_boot: self
                .host
                .read_bytes(SECURE_BOOT)
                .ok()
                .and_then(|bytes| Some(*bytes.get(4)? == 1)),
            lockdown: lockdown
                .and_then(|modes| Some(modes.split_once('[')?.1.split_once(']')?.0.to_owned())),
            access_control: selinux.or(apparmor),
            aslr: self.value("/proc/sys/kernel/randomize_va_space"),
            dmesg_restricted: self
                .word("/proc/sys/kernel/dmesg_restrict")
                .map(|on| on == "1"),
        }
    }
}
