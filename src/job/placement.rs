//! The CPUs and memory nodes for a process, from its GPU.

use crate::error::Invalid;
use crate::machine::Machine;
use crate::machine::topology::{Device, Topology};
use crate::units::IdSet;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Cores {
    All,
    /// The fastest kind
    Performance,
    /// The others
    Efficiency,
}

/// What a launcher has told this process.
#[derive(Debug, Default)]
pub struct Launcher {
    pub local_rank: Option<usize>,
    pub visible_devices: Option<String>,
}

/// None leaves that part as it is.
#[derive(Debug, Default)]
pub struct Placement {
    pub cpus: Option<IdSet>,
    pub nodes: Option<IdSet>,
}

impl Launcher {
    pub fn from_environment(variable: impl Fn(&str) -> Option<String>) -> Self {
        // The innermost launcher comes first. A node's only task is itself one, and needs all of its GPUs.
        let sole =
            |tasks: Option<String>| tasks.is_some_and(|tasks| tasks.split('(').next() == Some("1"));
        let launchers = [
            ("LOCAL_RANK", ""),
            ("OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"),
            ("SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE"),
        ];
        let innermost = launchers
            .into_iter()
            .find_map(|(rank, tasks)| Some((variable(rank)?.trim().parse().ok()?, tasks)));
        Self {
            local_rank: innermost
                .filter(|(_, tasks)| tasks.is_empty() || !sole(variable(tasks)))
                .map(|(rank, _)| rank),
            visible_devices: variable("CUDA_VISIBLE_DEVICES"),
        }
    }

    /// As CUDA reads the list: indexes or the starts of UUIDs, up to the first entry that is neither.
    fn visible<'a>(&self, gpus: &'a [Device]) -> Vec<&'a Device> {
        let Some(list) = &self.visible_devices else { return gpus.iter().collect() };
        let find = |entry: &str| match entry.parse::<usize>() {
            Ok(index) => gpus.get(index),
            Err(_) => gpus.iter().find(|gpu| {
                entry.len() > "GPU-".len()
                    && gpu.uuid.as_ref().is_some_and(|uuid| uuid.starts_with(entry))
            }),
        };
        list.split(',').map_while(|entry| find(entry.trim())).collect()
    }
}

impl Placement {
    /// With no GPU named and no rank, a process may use every visible GPU, and is placed near them all.
    pub fn new(
        machine: &Machine,
        topology: impl FnOnce() -> Topology,
        launcher: &Launcher,
        gpu: Option<usize>,
        cores: Cores,
    ) -> Result<Self, Invalid> {
        // On one node there is nothing to choose, and no reason to wake the driver.
        let near = if gpu.is_some() || machine.cpu_nodes().len() > 1 {
            Self::near(&topology(), launcher, gpu)?
        } else {
            Self::default()
        };
        if cores == Cores::All {
            return Ok(near);
        }
        let kinds = machine
            .core_types()
            .iter()
            .enumerate()
            .filter(|(rank, _)| (*rank == 0) == (cores == Cores::Performance));
        let chosen = kinds.flat_map(|(_, kind)| kind.cpus.iter().copied());
        let cpus: IdSet =
            chosen.filter(|cpu| near.cpus.as_ref().is_none_or(|near| near.contains(cpu))).collect();
        if cpus.is_empty() {
            return Err(Invalid::new(
                "there are no such cores here, or none near that GPU",
                "leave out --cores; `dgx-tune inspect` lists the kinds",
            ));
        }
        Ok(Self { cpus: Some(cpus), ..near })
    }

    fn near(topology: &Topology, launcher: &Launcher, gpu: Option<usize>) -> Result<Self, Invalid> {
        let visible = launcher.visible(&topology.gpus);
        let chosen = match (gpu, launcher.local_rank) {
            (Some(index), _) => visible.get(index..=index).ok_or_else(|| {
                let hint = if launcher.visible_devices.is_some() {
                    "--gpu counts from 0, within CUDA_VISIBLE_DEVICES"
                } else {
                    "`dgx-tune topo` lists them"
                };
                Invalid::new(
                    format!("there is no GPU {index}: {} are visible", visible.len()),
                    hint,
                )
            })?,
            (None, Some(rank)) if !visible.is_empty() => {
                std::slice::from_ref(&visible[rank % visible.len()])
            }
            (None, _) => &visible,
        };
        let nodes: Option<IdSet> = chosen.iter().map(|gpu| gpu.node).collect();
        Ok(match nodes.filter(|nodes| !nodes.is_empty() && nodes.len() < topology.nodes.len()) {
            Some(nodes) => Self {
                cpus: Some(chosen.iter().flat_map(|gpu| gpu.cpus.iter().copied()).collect()),
                nodes: Some(nodes),
            },
            None => Self::default(),
        })
    }
}
