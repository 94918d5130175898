//! What the NVLinks add up to. It is told from the links, never from the product's name.

use schemars::JsonSchema;
use serde::Serialize;

use super::Topology;
use crate::host::nvml::{Details, FarEnd};
use crate::machine::Machine;
use crate::machine::inventory::{Gpu, MemoryKind};

/// Beyond this, trying every ring of a sparse fabric takes too long. No such machine has over 8.
const MOST_FOR_RING_SEARCH: usize = 10;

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
        let details: Vec<Option<&Details>> = topology
            .gpus
            .iter()
            .map(|gpu| {
                inventory
                    .iter()
                    .find(|it| it.address == gpu.address)?
                    .details
                    .as_ref()
            })
            .collect();
        let active = |gpu: usize| details[gpu].into_iter().flat_map(Details::active_links);
        let peer = |address: &Option<String>| {
            topology
                .gpus
                .iter()
                .position(|gpu| Some(&gpu.address) == address.as_ref())
        };
        // In a VM, nothing identifies a switch. A GPU that a cgroup hides is still no switch.
        let to_switch = |gpu| {
            active(gpu)
                .filter(|link| !matches!(link.far_end, FarEnd::Cpu | FarEnd::Gpu))
                .filter(|link| peer(&link.far_address).is_none())
                .count()
        };
        let between = |a, b| {
            if a == b {
                0
            } else {
                active(a)
                    .filter(|link| peer(&link.far_address) == Some(b))
                    .count()
                    + to_switch(a).min(to_switch(b))
            }
        };

        let gpus = 0..details.len();
        let links: Vec<Vec<usize>> = gpus
            .clone()
            .map(|a| gpus.clone().map(|b| between(a, b)).collect())
            .collect();
        let links_up: Vec<usize> = gpus.clone().map(|gpu| active(gpu).count()).collect();
        let switched = gpus.clone().any(|gpu| to_switch(gpu) > 0);
        let known = || details.iter().flatten();
        let clique = known()
            .find_map(|gpu| {
                gpu.fabric
                    .as_ref()
                    .filter(|fabric| fabric.cluster_uuid.is_some())
            })
            .map(|fabric| fabric.clique);
        let ports = known().map(|gpu| gpu.nvlinks.len()).filter(|_| switched);
        Fabric {
            shape: match details.len() {
                0 => Shape::NoGpu,
                _ if known().next().is_none() => Shape::Unknown,
                _ if switched && clique.is_some() => Shape::Clique,
                1 if switched => Shape::Slice,
                1 => Shape::OneGpu,
                _ if switched => Shape::Switched,
                _ => direct_shape(&links),
            },
            links_expected: ports.chain(links_up.iter().copied()).max().unwrap_or(0),
            link_gb_per_s: known()
                .find(|gpu| gpu.active_links().next().is_some())
                .and_then(|gpu| nominal_rate(gpu)),
            ring: best_ring(&links),
            coherent: inventory.iter().any(Gpu::is_superchip),
            unified_memory: self.memory(&inventory).kind == MemoryKind::Unified,
            links,
            links_up,
            clique,
        }
    }
}

/// NVML gives the signalling rate, such as 26.6 GB/s for a link that is sold as 25.
fn nominal_rate(gpu: &Details) -> Option<usize> {
    let measured = gpu.nvlink_mb_per_s.and_then(|speed| {
        [100, 50, 25, 20]
            .into_iter()
            .find(|rate| speed >= *rate as u64 * 1000)
    });
    measured.or(gpu.compute_capability.map(|(major, _)| match major {
        ..=6 => 20,
        7..=9 => 25,
        _ => 50,
    }))
}

/// A shape keeps its name with one pair's links down; the missing ones are pointed out separately.
fn direct_shape(links: &[Vec<usize>]) -> Shape {
    let count = links.len();
    let neighbours: Vec<usize> = links
        .iter()
        .map(|row| row.iter().filter(|links| **links > 0).count())
        .collect();
    let (pairs, most) = (
        neighbours.iter().sum::<usize>() / 2,
        neighbours.iter().copied().max().unwrap_or(0),
    );
    let missing = count * (count - 1) / 2 - pairs;
    match () {
        () if pairs == 0 => Shape::Pcie,
        () if missing == 0 || (missing == 1 && count >= 4) => Shape::FullyConnected,
        () if count == 8 && most == 4 && pairs >= 14 => Shape::CubeMesh,
        () => Shape::Partial,
    }
}

fn best_ring(links: &[Vec<usize>]) -> Option<Ring> {
    let widest = links
        .iter()
        .flatten()
        .copied()
        .max()
        .filter(|_| links.len() > 2)?;
    (1..=widest).rev().find_map(|least| {
        let mut order = vec![0];
        let complete = links
            .iter()
            .all(|row| row.iter().filter(|links| **links >= least).count() + 1 == links.len());
        ((complete || links.len() <= MOST_FOR_RING_SEARCH) && close_ring(links, least, &mut order))
            .then_some(Ring {
                order,
                links: least,
            })
    })
}

fn close_ring(links: &[Vec<usize>], least: usize, order: &mut Vec<usize>) -> bool {
    let from = &links[order[order.len() - 1]];
    if order.len() == links.len() {
        return from[0] >= least;
    }
    for next in (0..links.len()).filter(|next| from[*next] >= least) {
        if !order.contains(&next) {
            order.push(next);
            if close_ring(links, least, order) {
                return true;
            }
            order.pop();
        }
    }
    false
}
