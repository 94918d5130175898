//! Everything about a machine at one moment, as plain data: what inspect shows and doctor judges.
//!
//! It all comes from files and NVML. No program is run and nothing is imported.

mod capacity;
mod gpus;
mod hardware;
mod health;
mod io;
mod python;
mod software;
mod variables;

use schemars::JsonSchema;
use serde::Serialize;

use super::Machine;

pub use capacity::{Fits, HugePages, Memory, MemoryKind};
pub use gpus::Gpu;
pub use hardware::{Cpu, Node, Provenance, Security};
pub use health::{Health, Zone};
pub use io::{Disk, Nic, Pci, RdmaPort};
pub use python::{Python, Torch};
pub use software::{Software, Version};
pub use variables::Variable;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Inventory {
    pub provenance: Provenance,
    pub cpu: Cpu,
    pub memory: Memory,
    pub gpus: Vec<Gpu>,
    /// Why NVML does not work, although there is a GPU.
    pub nvml_error: Option<String>,
    pub pci: Vec<Pci>,
    pub nvme: Vec<Disk>,
    pub nics: Vec<Nic>,
    pub rdma: Vec<RdmaPort>,
    pub software: Software,
    pub security: Security,
    pub not_checked: Vec<NotChecked>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct NotChecked {
    pub what: String,
    pub reason: String,
}

impl Machine<'_> {
    pub fn inventory(&self) -> Inventory {
        let (gpus, nvml_error) = self.gpu_inventory();
        let mut inventory = Inventory {
            provenance: self.provenance(),
            cpu: self.cpu(),
            memory: self.memory(&gpus),
            software: self.software(!gpus.is_empty() && nvml_error.is_none()),
            gpus,
            nvml_error,
            pci: self.pci_inventory(),
            nvme: self.disks(),
            nics: self.nics(),
            rdma: self.rdma_ports(),
            security: self.security(),
            not_checked: vec![],
        };
        if self.host.text(hardware::SERIAL).is_err() {
            let reason = "only root can read it".to_owned();
            inventory.not_checked.push(NotChecked {
                what: "DMI serial number".to_owned(),
                reason,
            });
        }
        inventory
            .not_checked
            .extend(self.gaps().into_iter().map(|gap| NotChecked {
                what: gap.path,
                reason: gap.cause,
            }));
        inventory
    }
}

impl Inventory {
    /// Hides what identifies this one machine: serial numbers, UUIDs, MACs and the host name.
    pub fn mask(&mut self) {
        const MASKED: &str = "masked";
        let gpus = self.gpus.iter_mut().flat_map(|gpu| {
            let details = gpu.details.iter_mut();
            details
                .flat_map(|it| {
                    [
                        Some(&mut it.serial),
                        it.fabric.as_mut().map(|fabric| &mut fabric.cluster_uuid),
                    ]
                })
                .flatten()
                .chain([&mut gpu.uuid])
        });
        let others = self
            .nvme
            .iter_mut()
            .map(|disk| &mut disk.serial)
            .chain(self.nics.iter_mut().map(|nic| &mut nic.mac));

        for secret in gpus
            .chain(others)
            .chain([&mut self.provenance.host, &mut self.provenance.serial])
            .flatten()
        {
            MASKED.clone_into(secret);
        }
        // A USB interface is named after its MAC.
        let names = self.nics.iter_mut().map(|nic| &mut nic.name).chain(
            self.rdma
                .iter_mut()
                .filter_map(|port| port.interface.as_mut()),
        );
        for name in names.filter(|name| name.starts_with("enx") || name.starts_with("wlx")) {
            name.replace_range(3.., MASKED);
        }
        // Any other value may name a disk, a MAC or the host.
        let harmless = |name: &str| {
            [
                "iommu", "pci", "huge", "numa", "init_on", "nvidia", "nohz", "isolcpus", "mem",
                "kho", "acpi",
            ]
            .iter()
            .any(|word| name.contains(word))
        };
        for parameter in &mut self.software.boot_parameters {
            if let Some((name, _)) = parameter
                .split_once('=')
                .filter(|(name, value)| !harmless(name) && value.len() > 3)
            {
                *parameter = format!("{name}={MASKED}");
            }
        }
    }
}
