//! The CPUs and memory nodes for a process, from its GPU.

use super::Launcher;
use crate::error::Invalid;
use crate::machine::topology::{Device, Topology};
use crate::machine::{CoreType, Machine};
use crate::units::IdSet;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum CoreChoice {
    All,
    /// The fastest kind
    Performance,
    /// The others
    Efficiency,
}

impl CoreChoice {
    /// `types` has the fastest first.
    fn cpus(self, types: &[CoreType]) -> IdSet {
        let Some((fastest, others)) = types.split_first() else {
            return IdSet::default();
        };
        let chosen = match self {
            Self::All => types,
            Self::Performance => std::slice::from_ref(fastest),
            Self::Efficiency => others,
        };
        IdSet::union_of(chosen.iter().map(|core_type| &core_type.cpus))
    }
}

/// None leaves that part as it is.
#[derive(Debug, Default)]
pub struct Placement {
    pub cpus: Option<IdSet>,
    pub nodes: Option<IdSet>,
}

impl Placement {
    /// With no GPU named and no rank, a process is placed near all the GPUs that it may use.
    pub fn new(
        machine: &Machine,
        topology: impl FnOnce() -> Topology,
        launcher: &Launcher,
        gpu: Option<usize>,
        cores: CoreChoice,
    ) -> Result<Self, Invalid> {
        let mut placement = Self::default();
        // On one node there is nothing to choose, and no reason to wake the driver.
        if gpu.is_some() || machine.or_gap(machine.cpu_nodes()).len() > 1 {
            let topology = topology();
            let gpus = gpus_to_stay_near(&topology, launcher, gpu)?;
            placement = Self::near(&gpus, &topology);
        }
        if cores == CoreChoice::All {
            return Ok(placement);
        }

        let mut cpus = cores.cpus(machine.or_gap(machine.core_types()));
        if let Some(near) = &placement.cpus {
            cpus = cpus.intersection(near).copied().collect();
        }
        if cpus.is_empty() {
            return Err(Invalid::new(
                "there are no such cores here, or none near that GPU",
                "leave out --cores; `inspect` lists the kinds",
            ));
        }
        placement.cpus = Some(cpus);
        Ok(placement)
    }

    /// Binds nothing unless the GPUs are known to be on only some of the nodes.
    fn near(gpus: &[&Device], topology: &Topology) -> Self {
        let nodes: Option<IdSet> = gpus.iter().map(|gpu| gpu.node).collect();
        let Some(nodes) = nodes else {
            return Self::default();
        };
        if nodes.is_empty() || nodes.len() >= topology.nodes.len() {
            return Self::default();
        }
        Self {
            cpus: Some(IdSet::union_of(gpus.iter().map(|gpu| &gpu.cpus))),
            nodes: Some(nodes),
        }
    }
}

fn gpus_to_stay_near<'a>(
    topology: &'a Topology,
    launcher: &Launcher,
    gpu: Option<usize>,
) -> Result<Vec<&'a Device>, Invalid> {
    let visible = launcher.visible(&topology.gpus);
    let count = visible.len();
    if let Some(index) = gpu {
        if index >= count {
            return Err(no_such_gpu(index, count, launcher));
        }
        return Ok(vec![visible[index]]);
    }
    if let Some(rank) = launcher.local_rank
        && count > 0
    {
        return Ok(vec![visible[rank % count]]);
    }
    // Some nodes have no GPU, as on a DGX A100. A job with every GPU gets those too.
    if count > 1 && count == topology.gpus.len() {
        return Ok(vec![]);
    }
    Ok(visible)
}

fn no_such_gpu(index: usize, visible: usize, launcher: &Launcher) -> Invalid {
    let hint = if launcher.visible_devices.is_some() {
        "--gpu counts from 0, within CUDA_VISIBLE_DEVICES"
    } else {
        "`topo` lists them"
    };
    Invalid::new(
        format!("there is no GPU {index} among the {visible} visible"),
        hint,
    )
}
