//! The CPUs and memory nodes for a process, from its GPU.

use super::Launcher;
use super::numbering::{Numbering, Uncounted};
use crate::error::{Failure, FailureKind};
use crate::host::Reading;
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
    pub warnings: Vec<String>,
}

impl Placement {
    /// With no GPU named and no rank, a process is placed near all the GPUs that it may use.
    /// Without a `launcher`, `gpu` counts as nvidia-smi and Docker do, and not as CUDA does.
    pub fn new(
        machine: &Machine,
        topology: impl FnOnce() -> Reading<Topology>,
        launcher: Option<&Launcher>,
        gpu: Option<usize>,
        cores: CoreChoice,
    ) -> Result<Self, Failure> {
        let mut placement = Self::default();
        // On one node there is nothing to choose, so the driver is woken only to check a choice.
        let has_one_node = machine.cpu_nodes().is_ok_and(|nodes| nodes.len() <= 1);
        if gpu.is_some() || !has_one_node {
            placement = match topology() {
                Ok(topology) => Self::by_gpu(machine, &topology, launcher, gpu)?,
                Err(unreadable) => Self::anywhere(&unreadable.to_string()),
            };
        }
        if cores == CoreChoice::All {
            return Ok(placement);
        }

        let mut cpus = cores.cpus(machine.core_types()?);
        if let Some(near) = &placement.cpus {
            cpus = cpus.intersection(near).copied().collect();
        }
        if cpus.is_empty() {
            return Err(Failure::new(
                FailureKind::Usage,
                "there are no such cores here, or none near that GPU",
                "leave out --cores; `inspect` lists the kinds",
            ));
        }
        placement.cpus = Some(cpus);
        Ok(placement)
    }

    fn by_gpu(
        machine: &Machine,
        topology: &Topology,
        launcher: Option<&Launcher>,
        gpu: Option<usize>,
    ) -> Result<Self, Failure> {
        let all: Vec<&Device> = topology.gpus.iter().collect();
        let is_chosen = launcher.is_some_and(Launcher::chooses_gpus) || gpu.is_some();
        let mut visible = all.clone();
        if is_chosen && let Some(launcher) = launcher {
            let numbering = Numbering::new(machine, &topology.gpus, launcher);
            match numbering.and_then(|numbering| numbering.visible()) {
                Ok(gpus) => visible = gpus,
                Err(why) => return Ok(Self::uncounted(&why, &all, topology)),
            }
        }
        let hides_all = visible.is_empty() && !all.is_empty();
        let gpus = gpus_to_stay_near(visible, all.len(), launcher, gpu)?;
        let mut placement = Self::near(&gpus, topology);
        if hides_all {
            let warning =
                "CUDA_VISIBLE_DEVICES leaves no GPU visible to the job; `topo` lists them";
            placement.warnings.push(warning.to_owned());
        }
        let is_from_bus = all.iter().any(|gpu| gpu.uuid.is_none());
        if is_chosen && is_from_bus && placement.cpus.is_some() {
            let warning = "NVML does not answer, so the GPUs are counted as the PCI bus shows them";
            placement.warnings.push(warning.to_owned());
        }
        Ok(placement)
    }

    /// Where all GPUs are on one node, it does not matter which of them is meant.
    fn uncounted(why: &Uncounted, all: &[&Device], topology: &Topology) -> Self {
        if all.iter().all(|gpu| gpu.node == all[0].node) {
            return Self::near(all, topology);
        }
        Self::anywhere(&format!("cannot count the GPUs as CUDA does: {why}"))
    }

    fn anywhere(why: &str) -> Self {
        Self {
            warnings: vec![format!("{why}; the job is bound to no GPU's node")],
            ..Self::default()
        }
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
            warnings: vec![],
        }
    }
}

fn gpus_to_stay_near<'a>(
    visible: Vec<&'a Device>,
    all: usize,
    launcher: Option<&Launcher>,
    gpu: Option<usize>,
) -> Result<Vec<&'a Device>, Failure> {
    let count = visible.len();
    if let Some(index) = gpu {
        if index >= count {
            return Err(no_such_gpu(index, count, launcher));
        }
        return Ok(vec![visible[index]]);
    }
    if let Some(rank) = launcher.and_then(|launcher| launcher.local_rank)
        && count > 0
    {
        return Ok(vec![visible[rank % count]]);
    }
    // Some nodes have no GPU, as on a DGX A100. A job with every GPU gets those too.
    if count > 1 && count == all {
        return Ok(vec![]);
    }
    Ok(visible)
}

fn no_such_gpu(index: usize, visible: usize, launcher: Option<&Launcher>) -> Failure {
    let hint = if launcher.is_some_and(|launcher| launcher.visible_devices.is_some()) {
        "--gpu counts from 0, within CUDA_VISIBLE_DEVICES"
    } else {
        "`topo` lists them"
    };
    Failure::new(
        FailureKind::Usage,
        format!("there is no GPU {index} among the {visible} visible"),
        hint,
    )
}
