//! Identifies the fabric from its NVLinks, never from the product's name.

use schemars::JsonSchema;
use serde::Serialize;

use super::ring::{Ring, best_ring, neighbours};
use super::{Device, Topology};
use crate::host::nvml::{Details, FarEnd, NvLink};
use crate::machine::Machine;
use crate::machine::inventory::{GpuFacts, MemoryKind};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Shape {
    NoGpu,
    /// NVML did not answer, so only the PCI part is known.
    Unknown,
    OneGpu,
    /// One GPU whose links lead to a switch, with no peer behind it.
    Slice,
    Pcie,
    /// Some pairs are linked, and others are not.
    Partial,
    CubeMesh,
    FullyConnected,
    Switched,
    /// Switched, with more GPUs on other nodes.
    Clique,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Fabric {
    pub shape: Shape,
    /// The number of NVLinks between each pair of GPUs.
    pub links: Vec<Vec<usize>>,
    /// Active ones, for each GPU.
    pub links_up: Vec<usize>,
    /// The GPUs with links whose far end is not known, and which `links` therefore lacks.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub with_unknown_peer: Vec<usize>,
    /// What each GPU should have.
    pub links_expected: usize,
    /// The nominal rate of one link in one direction.
    pub link_gb_per_s: Option<usize>,
    /// Of all rings through every GPU, one whose weakest hop has the most links.
    pub ring: Option<Ring>,
    /// Whether the GPUs are coherent with their CPUs, over C2C.
    pub coherent: bool,
    pub unified_memory: bool,
    pub clique: Option<u32>,
}

impl Machine<'_> {
    pub fn fabric(&self, topology: &Topology) -> Fabric {
        let (inventory, _) = self.gpu_inventory();
        let wiring = Wiring::new(&topology.gpus, &inventory);
        let links = wiring.links_between_pairs();
        Fabric {
            shape: wiring.shape(&links),
            ring: best_ring(&links),
            links,
            links_up: wiring.links_up(),
            with_unknown_peer: wiring.with_unknown_peer(),
            links_expected: wiring.links_expected(),
            link_gb_per_s: wiring.link_rate(),
            coherent: inventory.iter().any(GpuFacts::is_superchip),
            unified_memory: self.memory(&inventory).kind == MemoryKind::Unified,
            clique: wiring.clique(),
        }
    }
}

/// Where each GPU's links lead. A GPU is named by its index in `gpus`.
struct Wiring<'a> {
    gpus: &'a [Device],
    /// For each GPU; none where NVML did not answer.
    details: Vec<Option<&'a Details>>,
}

impl<'a> Wiring<'a> {
    fn new(gpus: &'a [Device], inventory: &'a [GpuFacts]) -> Self {
        let mut details = vec![];
        for device in gpus {
            let gpu = inventory.iter().find(|gpu| gpu.address == device.address);
            details.push(gpu.and_then(|gpu| gpu.details.as_ref()));
        }
        Self { gpus, details }
    }

    fn indexes(&self) -> std::ops::Range<usize> {
        0..self.gpus.len()
    }

    fn known(&self) -> impl Iterator<Item = &Details> {
        self.details.iter().flatten().copied()
    }

    fn active_links(&self, gpu: usize) -> impl Iterator<Item = &NvLink> {
        self.details[gpu]
            .into_iter()
            .flat_map(Details::active_links)
    }

    fn gpu_at_far_end(&self, link: &NvLink) -> Option<usize> {
        let address = link.far_address.as_ref()?;
        self.gpus.iter().position(|gpu| gpu.address == *address)
    }

    /// An A100 with an NVLink bridge may give its own address for its links' far end.
    fn naming_themselves(&self) -> Vec<usize> {
        let mut gpus = vec![];
        for gpu in self.indexes() {
            let mut links = self.active_links(gpu);
            if links.any(|link| self.gpu_at_far_end(link) == Some(gpu)) {
                gpus.push(gpu);
            }
        }
        gpus
    }

    /// Two that name themselves are bridged to each other. Of more, nothing tells the pairs.
    fn peer_of(&self, gpu: usize, link: &NvLink) -> Option<usize> {
        let named = self.gpu_at_far_end(link)?;
        if named != gpu {
            return Some(named);
        }
        match self.naming_themselves()[..] {
            [first, second] if first == gpu => Some(second),
            [first, _] => Some(first),
            _ => None,
        }
    }

    fn with_unknown_peer(&self) -> Vec<usize> {
        let gpus = self.naming_themselves();
        if gpus.len() == 2 { vec![] } else { gpus }
    }

    fn leads_to_switch(&self, link: &NvLink) -> bool {
        match link.far_end {
            // A GPU that a cgroup hides is still no switch.
            FarEnd::Cpu | FarEnd::Gpu => false,
            // In a VM, nothing identifies a switch.
            FarEnd::Switch | FarEnd::Unknown => self.gpu_at_far_end(link).is_none(),
        }
    }

    fn links_to_switches(&self, gpu: usize) -> usize {
        self.active_links(gpu)
            .filter(|link| self.leads_to_switch(link))
            .count()
    }

    fn is_switched(&self) -> bool {
        self.indexes().any(|gpu| self.links_to_switches(gpu) > 0)
    }

    fn links_between(&self, from: usize, to: usize) -> usize {
        if from == to {
            return 0;
        }
        let direct = self
            .active_links(from)
            .filter(|link| self.peer_of(from, link) == Some(to))
            .count();
        let switched = self.links_to_switches(from).min(self.links_to_switches(to));
        direct + switched
    }

    fn links_between_pairs(&self) -> Vec<Vec<usize>> {
        let mut rows = vec![];
        for from in self.indexes() {
            let row = self.indexes().map(|to| self.links_between(from, to));
            rows.push(row.collect());
        }
        rows
    }

    fn links_up(&self) -> Vec<usize> {
        self.indexes()
            .map(|gpu| self.active_links(gpu).count())
            .collect()
    }

    /// A board with switches wires every link. Any other may leave some unwired.
    fn links_expected(&self) -> usize {
        let most = if self.is_switched() {
            self.known().map(|gpu| gpu.nvlinks.len()).max()
        } else {
            self.links_up().into_iter().max()
        };
        most.unwrap_or(0)
    }

    fn link_rate(&self) -> Option<usize> {
        let linked = self.known().find(|gpu| gpu.active_links().count() > 0)?;
        nominal_rate(linked)
    }

    /// Only for a fabric that reaches other nodes.
    fn clique(&self) -> Option<u32> {
        for gpu in self.known() {
            if let Some(fabric) = &gpu.fabric
                && fabric.cluster_uuid.is_some()
            {
                return Some(fabric.clique);
            }
        }
        None
    }

    fn shape(&self, links: &[Vec<usize>]) -> Shape {
        if self.gpus.is_empty() {
            return Shape::NoGpu;
        }
        if self.details.iter().all(Option::is_none) {
            return Shape::Unknown;
        }
        if self.gpus.len() > 1 && !self.with_unknown_peer().is_empty() {
            return Shape::Partial;
        }
        if !self.is_switched() {
            return direct_shape(links);
        }
        if self.clique().is_some() {
            Shape::Clique
        } else if self.gpus.len() == 1 {
            Shape::Slice
        } else {
            Shape::Switched
        }
    }
}

/// In GB/s. NVML gives the signalling rate, such as 26.6 GB/s for a link that is sold as 25.
fn nominal_rate(gpu: &Details) -> Option<usize> {
    let signalled_mb_per_s = gpu.nvlink_mb_per_s.unwrap_or(0);
    for rate in [100, 50, 25, 20] {
        if signalled_mb_per_s >= rate as u64 * 1000 {
            return Some(rate);
        }
    }
    let (major, _) = gpu.compute_capability?;
    match major {
        ..=6 => Some(20),
        7..=9 => Some(25),
        _ => Some(50),
    }
}

/// A shape keeps its name with one pair's links down; the missing ones are pointed out separately.
fn direct_shape(links: &[Vec<usize>]) -> Shape {
    let gpus = links.len();
    if gpus == 1 {
        return Shape::OneGpu;
    }
    let degrees: Vec<usize> = links.iter().map(|row| neighbours(row, 1)).collect();
    let highest_degree = degrees.iter().copied().max().unwrap_or(0);
    let linked_pairs = degrees.iter().sum::<usize>() / 2;
    let unlinked_pairs = gpus * (gpus - 1) / 2 - linked_pairs;

    if linked_pairs == 0 {
        Shape::Pcie
    } else if unlinked_pairs == 0 || (unlinked_pairs == 1 && gpus >= 4) {
        Shape::FullyConnected
    } else if gpus == 8 && highest_degree == 4 && linked_pairs >= 14 {
        Shape::CubeMesh
    } else {
        Shape::Partial
    }
}
