//! The CPUs and memory nodes for a process, from its GPU.

use super::Launcher;
use crate::error::Invalid;
use crate::machine::Machine;
use crate::machine::topology::Topology;
use crate::units::IdSet;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum CoreChoice {
    All,
    /// The fastest kind
    Performance,
    /// The others
    Efficiency,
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
        // On one node there is nothing to choose, and no reason to wake the driver.
        let near = if gpu.is_some() || machine.or_gap(machine.cpu_nodes()).len() > 1 {
            Self::near(&topology(), launcher, gpu)?
        } else {
            Self::default()
        };
        if cores == CoreChoice::All {
            return Ok(near);
        }
        let kinds = machine
            .or_gap(machine.core_types())
            .iter()
            .enumerate()
            .filter(|(rank, _)| (*rank == 0) == (cores == CoreChoice::Performance));
        let chosen = kinds.flat_map(|(_, kind)| kind.cpus.iter().copied());
        let cpus: IdSet = chosen
            .filter(|cpu| near.cpus.as_ref().is_none_or(|near| near.contains(cpu)))
            .collect();
        if cpus.is_empty() {
            return Err(Invalid::new(
                "there are no such cores here, or none near that GPU",
                "leave out --cores; `inspect` lists the kinds",
            ));
        }
        Ok(Self {
            cpus: Some(cpus),
            ..near
        })
    }

    fn near(topology: &Topology, launcher: &Launcher, gpu: Option<usize>) -> Result<Self, Invalid> {
        let visible = launcher.visible(&topology.gpus);
        let chosen = match (gpu, launcher.local_rank) {
            (Some(index), _) => visible.get(index..=index).ok_or_else(|| {
                let hint = if launcher.visible_devices.is_some() {
                    "--gpu counts from 0, within CUDA_VISIBLE_DEVICES"
                } else {
                    "`topo` lists them"
                };
                Invalid::new(
                    format!(
                        "there is no GPU {index} among the {} visible",
                        visible.len()
                    ),
                    hint,
                )
            })?,
            (None, Some(rank)) if !visible.is_empty() => {
                std::slice::from_ref(&visible[rank % visible.len()])
            }
            // Some nodes have no GPU, as on a DGX A100. A job with every GPU gets those too.
            (None, _) if visible.len() > 1 && visible.len() == topology.gpus.len() => &[],
            (None, _) => &visible,
        };
        let nodes: Option<IdSet> = chosen.iter().map(|gpu| gpu.node).collect();
        Ok(
            match nodes.filter(|nodes| !nodes.is_empty() && nodes.len() < topology.nodes.len()) {
                Some(nodes) => Self {
                    cpus: Some(
                        chosen
                            .iter()
                            .flat_map(|gpu| gpu.cpus.iter().copied())
                            .collect(),
                    ),
                    nodes: Some(nodes),
                },
                None => Self::default(),
            },
        )
    }
}
