//! Identifies the fabric from its NVLinks, never from the product's name.

use schemars::JsonSchema;
use serde::Serialize;

use super::{Device, Topology};
use crate::host::nvml::{Details, FarEnd, NvLink};
use crate::machine::Machine;
use crate::machine::inventory::{GpuFacts, MemoryKind};

/// Beyond this, trying every ring of a sparse fabric takes too long. No such machine has over 8.
const MAX_GPUS_FOR_RING_SEARCH: usize = 10;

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

#[derive(Debug, Serialize, JsonSchema)]
pub struct Ring {
    pub order: Vec<usize>,
    pub links: usize,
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
            .filter(|link| self.gpu_at_far_end(link) == Some(to))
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

/// How many GPUs one GPU reaches over at least `width` links each.
fn neighbours(row: &[usize], width: usize) -> usize {
    row.iter().filter(|links| **links >= width).count()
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

fn best_ring(links: &[Vec<usize>]) -> Option<Ring> {
    let gpus = links.len();
    if gpus <= 2 {
        return None;
    }
    let widest = links.iter().flatten().copied().max()?;
    for width in (1..=widest).rev() {
        let is_sparse = links.iter().any(|row| neighbours(row, width) + 1 != gpus);
        if is_sparse && gpus > MAX_GPUS_FOR_RING_SEARCH {
            continue;
        }
        let mut order = vec![0];
        if close_ring(links, width, &mut order) {
            return Some(Ring {
                order,
                links: width,
            });
        }
    }
    None
}

/// Extends `order`, by backtracking, to a ring with at least `width` links on every hop.
fn close_ring(links: &[Vec<usize>], width: usize, order: &mut Vec<usize>) -> bool {
    let links_from_last = &links[order[order.len() - 1]];
    if order.len() == links.len() {
        return links_from_last[0] >= width;
    }
    for (next, count) in links_from_last.iter().enumerate() {
        if *count < width || order.contains(&next) {
            continue;
        }
        order.push(next);
        if close_ring(links, width, order) {
            return true;
        }
        order.pop();
    }
    false
}
