//! The local rank and the visible GPUs, as torchrun, Open MPI or Slurm gave them.

/// What a launcher has told this process.
#[derive(Debug)]
pub struct Launcher {
    pub local_rank: Option<usize>,
    pub visible_devices: Option<String>,
    pub device_order: Option<String>,
}

impl Launcher {
    pub fn from_environment(variable: impl Fn(&str) -> Option<String>) -> Self {
        Self {
            local_rank: local_rank(&variable),
            visible_devices: variable("CUDA_VISIBLE_DEVICES"),
            device_order: variable("CUDA_DEVICE_ORDER"),
        }
    }

    /// Whether the process is meant for only some of the GPUs.
    pub(super) fn chooses_gpus(&self) -> bool {
        self.local_rank.is_some() || self.visible_devices.is_some()
    }
}

/// The innermost launcher decides. A node's only task gets no rank: it is itself a launcher, and
/// needs all of the GPUs.
fn local_rank(variable: &impl Fn(&str) -> Option<String>) -> Option<usize> {
    if let Some(rank) = number(variable("LOCAL_RANK")) {
        return Some(rank);
    }
    if let Some(rank) = number(variable("OMPI_COMM_WORLD_LOCAL_RANK")) {
        let is_only_task = variable("OMPI_COMM_WORLD_LOCAL_SIZE").as_deref() == Some("1");
        if rank == 0 && is_only_task {
            return None;
        }
        return Some(rank);
    }
    let rank = number(variable("SLURM_LOCALID"))?;
    if rank == 0 && is_only_slurm_task(variable) {
        return None;
    }
    Some(rank)
}

fn number(value: Option<String>) -> Option<usize> {
    value?.trim().parse().ok()
}

fn is_only_slurm_task(variable: &impl Fn(&str) -> Option<String>) -> bool {
    match variable("SLURM_STEP_TASKS_PER_NODE") {
        // As in `2(x3),1`.
        Some(counts) => counts
            .split(',')
            .all(|count| count == "1" || count.starts_with("1(")),
        // The batch script itself, which Slurm also calls rank 0.
        None => variable("SLURM_JOB_ID").is_some(),
    }
}
