//! The local rank and the visible GPUs, as torchrun, Open MPI or Slurm gave them.

use crate::machine::topology::Device;

/// What a launcher has told this process.
#[derive(Debug, Default)]
pub struct Launcher {
    pub local_rank: Option<usize>,
    pub visible_devices: Option<String>,
}

impl Launcher {
    pub fn from_environment(variable: impl Fn(&str) -> Option<String>) -> Self {
        let rank = |name| variable(name)?.trim().parse::<usize>().ok();
        // A node's only task is itself a launcher, and needs all of its GPUs.
        let alone_in_mpi = variable("OMPI_COMM_WORLD_LOCAL_SIZE").is_some_and(|size| size == "1");
        let alone_in_slurm = match variable("SLURM_STEP_TASKS_PER_NODE") {
            // As in `2(x3),1`.
            Some(counts) => counts
                .split(',')
                .all(|count| count.split('(').next() == Some("1")),
            // The batch script itself, which Slurm also calls rank 0.
            None => variable("SLURM_JOB_ID").is_some(),
        };
        let innermost_first = [
            ("LOCAL_RANK", false),
            ("OMPI_COMM_WORLD_LOCAL_RANK", alone_in_mpi),
            ("SLURM_LOCALID", alone_in_slurm),
        ];
        let local_rank = innermost_first
            .into_iter()
            .find_map(|(name, alone)| Some((rank(name)?, alone)))
            .and_then(|(rank, alone)| (rank > 0 || !alone).then_some(rank));
        Self {
            local_rank,
            visible_devices: variable("CUDA_VISIBLE_DEVICES"),
        }
    }

    /// As CUDA reads the list: indexes or the starts of UUIDs, up to the first entry that is neither.
    pub(super) fn visible<'a>(&self, gpus: &'a [Device]) -> Vec<&'a Device> {
        let Some(list) = &self.visible_devices else {
            return gpus.iter().collect();
        };
        let find = |entry: &str| match entry.parse::<usize>() {
            Ok(index) => gpus.get(index),
            Err(_) => gpus.iter().find(|gpu| {
                entry.len() > "GPU-".len()
                    && gpu
                        .uuid
                        .as_ref()
                        .is_some_and(|uuid| uuid.starts_with(entry))
            }),
        };
        list.split(',')
            .map_while(|entry| find(entry.trim()))
            .collect()
    }
}
