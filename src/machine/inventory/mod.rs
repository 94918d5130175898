//! Everything about a machine at one moment, as plain data: what inspect shows and doctor judges.
//!
//! It all comes from files and NVML. No program is run and nothing is imported.

mod acs;
mod capacity;
mod components;
mod docker;
mod gpus;
mod health;
mod io;
mod kernel_log;
mod mask;
mod memlock;
mod pci_links;
mod pressure;
mod processors;
mod provenance;
mod python;
mod rdma;
mod rdma_errors;
mod rdma_missing;
mod security;
mod software;
mod spark_boot;
mod switch_ports;
mod variables;

use schemars::JsonSchema;
use serde::Serialize;

use super::Machine;
use crate::host::nvml;

pub use capacity::{Fits, HugePages, Memory, MemoryKind};
pub use components::{CONTAINER_TOOLKIT, DOCKER, FABRIC_MANAGER, NVLSM};
pub use gpus::GpuFacts;
pub use health::{Health, Zone};
pub use io::{Disk, Nic, Pci};
pub use kernel_log::{KernelLog, LogLine};
pub use mask::MASKED;
pub use memlock::{Memlock, MemlockHolder};
pub use pci_links::{LinkTo, PciLink};
pub use processors::{Cpu, Node};
pub use provenance::{Iommu, Provenance};
pub use python::{Python, Torch};
pub use rdma::{PortSetup, RdmaLink, RdmaPort, parse_rate};
pub use rdma_errors::{PortErrors, RdmaErrors};
pub use security::Security;
pub use software::{Software, Version};
pub use variables::Variable;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Inventory {
    pub provenance: Provenance,
    pub cpu: Cpu,
    pub memory: Memory,
    pub gpus: Vec<GpuFacts>,
    /// Why NVML does not work, although there is a GPU.
    #[serde(serialize_with = "gpus::as_message")]
    #[schemars(with = "Option<String>")]
    pub nvml_error: Option<nvml::Error>,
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
        let nvml_works = !gpus.is_empty() && nvml_error.is_none();
        Inventory {
            provenance: self.provenance(),
            cpu: self.cpu(),
            memory: self.memory(&gpus),
            software: self.software(nvml_works),
            gpus,
            nvml_error,
            pci: self.pci_inventory(),
            nvme: self.disks(),
            nics: self.nics(),
            rdma: self.rdma_ports(),
            security: self.security(),
            // This comes last, to name the gaps that the others have met.
            not_checked: self.not_checked(),
        }
    }

    fn not_checked(&self) -> Vec<NotChecked> {
        let mut not_checked = vec![];
        if self.host.text(provenance::SERIAL).is_err() {
            not_checked.push(NotChecked {
                what: "DMI serial number".to_owned(),
                reason: "only root can read it".to_owned(),
            });
        }
        for gap in self.gaps() {
            not_checked.push(NotChecked {
                what: gap.path,
                reason: gap.cause,
            });
        }
        not_checked
    }
}
