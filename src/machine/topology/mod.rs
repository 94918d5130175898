//! Where GPUs and NICs sit, and what joins them.

mod binding;
mod fabric;
mod file;
mod syntax;

use schemars::JsonSchema;
use serde::Serialize;

use super::{Machine, PciDevice};
use crate::units::IdSet;

pub use fabric::{Fabric, Shape};
pub use file::{ListedCpu, ListedDevice, TopologyFile};
pub use syntax::Flaw;

/// What NCCL tries when NCCL_TOPO_FILE is not set.
const DEFAULT_FILE: &str = "/var/run/nvidia-topologyd/virtualTopology.xml";

#[derive(Debug, Serialize, JsonSchema)]
pub struct Topology {
    pub nodes: Vec<CpuNode>,
    pub gpus: Vec<Device>,
    pub nics: Vec<Device>,
    /// The NCCL topology file that stands in for sysfs, if one does.
    pub source_file: Option<String>,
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
        f.write_str(&format!("{self:?}").to_uppercase())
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
        match shared {
            0 if self.node.is_some() && self.node == other.node => Route::Node,
            0 => Route::Sys,
            1 => Route::Phb,
            // Below the shared part, each has only its own port of that one switch.
            _ if self.bridges.len().max(other.bridges.len()) <= shared + 1 => Route::Pix,
            _ => Route::Pxb,
        }
    }
}

impl Topology {
    /// For each GPU. Among NICs that are equally near, GPUs take turns.
    pub fn nearest_nics(&self) -> Vec<Option<&Device>> {
        let mut takers = vec![0; self.nics.len()];
        let mut nearest = |gpu: &Device| {
            let best = (0..self.nics.len())
                .min_by_key(|nic| (gpu.route_to(&self.nics[*nic]), takers[*nic]))?;
            takers[best] += 1;
            self.nics.get(best)
        };
        self.gpus.iter().map(&mut nearest).collect()
    }

    /// Whether nothing tells the GPUs' nodes apart: a VM gives them none, or puts them all on the first.
    pub fn is_flat(&self) -> bool {
        let same = self.gpus.len() > 1 && self.gpus.iter().all(|gpu| gpu.node == self.gpus[0].node);
        self.nodes.len() > 1 && (same || self.gpus.iter().any(|gpu| gpu.node.is_none()))
    }
}

impl Machine<'_> {
    /// In a VM, the file that NCCL would use fills in what sysfs hides. `wanted` is the profile's.
    pub fn topology(&self, wanted: Option<&str>) -> Topology {
        let mut topology = self.topology_from_sysfs();
        let path = self
            .topology_path(wanted)
            .filter(|_| self.hypervisor().is_some());
        let Some((path, file)) =
            path.and_then(|path| Some((path.clone(), self.topology_file(&path).ok()?)))
        else {
            return topology;
        };
        let (flat, no_switches) = (
            topology.is_flat(),
            topology.gpus.iter().all(|gpu| gpu.bridges.len() <= 2),
        );
        if !(flat || no_switches)
            || topology.gpus.is_empty()
            || topology
                .gpus
                .iter()
                .any(|gpu| file.device(&gpu.address).is_none())
        {
            return topology;
        }
        for device in topology.gpus.iter_mut().chain(&mut topology.nics) {
            let Some(listed) = file.device(&device.address) else {
                continue;
            };
            device.bridges.clone_from(&listed.bridges);
            // The CPUs come from the node itself, since a file's masks have been wrong before.
            if let Some(node) = topology
                .nodes
                .iter()
                .find(|node| flat && Some(node.id) == listed.node)
            {
                (device.node, device.cpus) = (Some(node.id), node.cpus.clone());
            }
        }
        Topology {
            source_file: Some(path),
            ..topology
        }
    }

    pub fn topology_from_sysfs(&self) -> Topology {
        let nodes: Vec<CpuNode> = self
            .or_gap(self.cpu_nodes())
            .iter()
            .map(|id| CpuNode {
                id: *id,
                cpus: self.or_gap(self.node_cpus(*id)),
            })
            .collect();
        let place = |name: String, address: &str, uuid| {
            let device = self
                .or_gap(self.pci_devices())
                .iter()
                .find(|device| *device.address == *address);
            let node = device
                .and_then(|device| self.node_of(device, &nodes))
                .or(nodes.first().filter(|_| nodes.len() == 1));
            let cpus =
                node.map_or_else(|| self.or_gap(self.online_cpus()), |node| node.cpus.clone());
            let bridges = device
                .map(|device| self.bridges_above(device))
                .unwrap_or_default();
            Device {
                name,
                address: address.to_owned(),
                uuid,
                node: node.map(|node| node.id),
                cpus,
                bridges,
            }
        };
        // NVML's order is the bus's, less the GPUs that a cgroup hides.
        let listed = self
            .may_have_gpus()
            .then(|| self.host.nvml.gpus().as_ref().ok())
            .flatten();
        let gpus =
            match listed.filter(|listed| !listed.is_empty() && listed.iter().all(Result::is_ok)) {
                Some(listed) => listed
                    .iter()
                    .flatten()
                    .map(|gpu| place(gpu.name.clone(), &gpu.address, Some(gpu.uuid.clone())))
                    .collect(),
                None => self
                    .or_gap(self.pci_gpus())
                    .into_iter()
                    .map(|gpu| place(gpu.id.model(), &gpu.address, None))
                    .collect(),
            };
        let nics = self
            .fast_nics()
            .into_iter()
            .map(|(name, address)| place(name, &address, None))
            .collect();
        Topology {
            nodes,
            gpus,
            nics,
            source_file: None,
        }
    }

    fn node_of<'a>(&self, device: &PciDevice, nodes: &'a [CpuNode]) -> Option<&'a CpuNode> {
        let id: Option<u32> = self.value(&device.file("numa_node"));
        nodes.iter().find(|node| Some(node.id) == id).or_else(|| {
            let local: IdSet = self.value(&device.file("local_cpulist"))?;
            nodes
                .iter()
                .find(|node| !local.is_empty() && local.is_subset(&node.cpus))
        })
    }

    /// Names and addresses: the RDMA devices, or where there are none, every network controller.
    fn fast_nics(&self) -> Vec<(String, String)> {
        let mut rdma: Vec<(String, String)> = self
            .rdma_ports()
            .into_iter()
            .filter_map(|port| Some((port.device, port.address?)))
            .collect();
        rdma.dedup();
        rdma.sort_by(|a, b| a.1.cmp(&b.1));
        let named = |device: &PciDevice| {
            (
                self.names(&device.file("net"))
                    .pop()
                    .unwrap_or_else(|| device.address.to_string()),
                device.address.to_string(),
            )
        };
        if rdma.is_empty() {
            self.or_gap(self.pci_devices())
                .iter()
                .filter(|device| [0x0200, 0x0207].contains(&device.class))
                .map(named)
                .collect()
        } else {
            rdma
        }
    }

    /// The file that NCCL would read here.
    pub fn topology_path(&self, wanted: Option<&str>) -> Option<String> {
        let own = self
            .host
            .callers_variable("NCCL_TOPO_FILE")
            .filter(|path| path.starts_with('/'));
        let system = || {
            self.variables()
                .into_iter()
                .find(|variable| variable.name == "NCCL_TOPO_FILE")
                .map(|variable| variable.value)
        };
        own.or(wanted.map(str::to_owned))
            .or_else(system)
            .or_else(|| self.has(DEFAULT_FILE).then(|| DEFAULT_FILE.to_owned()))
    }
}
