//! Where GPUs and NICs sit, and what joins them.

mod addressing;
mod binding;
mod cable;
mod fabric;
mod file;
mod locating;
mod nics;
mod ring;
mod syntax;
mod variable;

use schemars::JsonSchema;
use serde::Serialize;

use crate::units::IdSet;

pub use addressing::{InterfacePlan, PlannedAddresses};
pub use cable::{Cable, CableHalf, HalfFault};
pub use fabric::{Fabric, Shape};
pub use file::{ListedCpu, ListedDevice, TopologyFile};
pub use nics::Outage;
pub use syntax::Flaw;
pub use variable::own_nccl_conf;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Topology {
    pub nodes: Vec<CpuNode>,
    pub gpus: Vec<Device>,
    pub nics: Vec<Device>,
    /// Those of a Spark, to another.
    pub cables: Vec<Cable>,
    #[serde(skip)]
    pub cannot_see_cables: bool,
    /// The NCCL topology file that stands in for sysfs, if one does.
    pub source_file: Option<String>,
    #[serde(skip)]
    pub offline_cpus: IdSet,
    /// The addresses of the GPUs on the bus that `gpus` lacks, because NVML does.
    #[serde(skip)]
    pub unlisted_gpus: Vec<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct CpuNode {
    pub id: u32,
    pub cpus: IdSet,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Device {
    /// A GPU's model, or a NIC's RDMA device or interface.
    pub name: String,
    pub address: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uuid: Option<String>,
    /// The nearest node with CPUs, if anything tells.
    pub node: Option<u32>,
    pub cpus: IdSet,
    /// Why a NIC can carry no traffic.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outage: Option<Outage>,
    /// From the host bridge down to its own port.
    #[serde(skip)]
    pub bridges: Vec<String>,
}

/// The way between two devices in nvidia-smi's words, shortest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Route {
    Pix,
    Pxb,
    Phb,
    Node,
    Sys,
}

impl std::fmt::Display for Route {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Pix => "PIX",
            Self::Pxb => "PXB",
            Self::Phb => "PHB",
            Self::Node => "NODE",
            Self::Sys => "SYS",
        })
    }
}

impl Device {
    pub fn route_to(&self, other: &Self) -> Route {
        let shared = self
            .bridges
            .iter()
            .zip(&other.bridges)
            .take_while(|(a, b)| a == b)
            .count();
        let deepest = self.bridges.len().max(other.bridges.len());
        match shared {
            0 if self.node.is_some() && self.node == other.node => Route::Node,
            0 => Route::Sys,
            1 => Route::Phb,
            // Below the shared part, each has only its own port of that one switch.
            2.. if deepest <= shared + 1 => Route::Pix,
            2.. => Route::Pxb,
        }
    }
}

impl Topology {
    /// For each GPU. Among live NICs that are equally near, GPUs take turns.
    pub fn nearest_nics(&self) -> Vec<Option<&Device>> {
        let mut users = vec![0; self.nics.len()];
        let mut nearest = vec![];
        for gpu in &self.gpus {
            let nics = (0..self.nics.len()).filter(|&nic| self.nics[nic].outage.is_none());
            let best = nics.min_by_key(|&nic| (gpu.route_to(&self.nics[nic]), users[nic]));
            if let Some(best) = best {
                users[best] += 1;
            }
            nearest.push(best.map(|best| &self.nics[best]));
        }
        nearest
    }

    /// Whether nothing tells the GPUs' nodes apart: a VM gives them none, or all the same one.
    pub fn is_flat(&self) -> bool {
        let same = self.gpus.len() > 1 && self.gpus.iter().all(|gpu| gpu.node == self.gpus[0].node);
        self.nodes.len() > 1 && (same || self.gpus.iter().any(|gpu| gpu.node.is_none()))
    }

    /// Whether sysfs hides nodes or switches, and the file lists every GPU.
    fn is_improved_by(&self, file: &TopologyFile) -> bool {
        // The first two bridges are the host bridge and the root port.
        let shows_no_switch = self.gpus.iter().all(|gpu| gpu.bridges.len() <= 2);
        let lists_every_gpu = self
            .gpus
            .iter()
            .all(|gpu| file.device(&gpu.address).is_some());
        !self.gpus.is_empty() && lists_every_gpu && (self.is_flat() || shows_no_switch)
    }

    fn fill_in_from(&mut self, file: &TopologyFile) {
        let is_flat = self.is_flat();
        for device in self.gpus.iter_mut().chain(&mut self.nics) {
            let Some(listed) = file.device(&device.address) else {
                continue;
            };
            device.bridges.clone_from(&listed.bridges);
            let node = self.nodes.iter().find(|node| Some(node.id) == listed.node);
            if is_flat && let Some(node) = node {
                device.node = Some(node.id);
                // The CPUs come from the node itself, since a file's masks have been wrong before.
                device.cpus = node.cpus.clone();
            }
        }
    }
}
