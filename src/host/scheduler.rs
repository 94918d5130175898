//! Whether this process is part of a Slurm job, whose cgroup may keep GPUs from it.

use std::env;

use super::Host;

#[derive(Debug, Clone, Copy)]
pub struct SlurmJob {
    /// How many GPUs, or MIG instances, it was given on this node, if it says.
    pub gpus: Option<usize>,
}

impl Host {
    /// This holds under `--root` too, since it is this process that loads NVML.
    pub fn slurm_job(&self) -> Option<SlurmJob> {
        // slurmd gives its prolog and epilog the job's variables, but runs them outside the job.
        if env::var("SLURM_SCRIPT_CONTEXT").is_ok_and(|context| context.ends_with("_slurmd")) {
            return None;
        }
        if env::var_os("SLURM_JOB_ID").is_none() && !self.is_in_a_jobs_cgroup() {
            return None;
        }
        Some(SlurmJob { gpus: gpus_given() })
    }

    /// sudo drops a job's variables, and an adopted ssh session never has them.
    fn is_in_a_jobs_cgroup(&self) -> bool {
        let Ok(Some(cgroups)) = self.text("/proc/self/cgroup") else {
            return false;
        };
        cgroups
            .lines()
            .any(|path| path.contains("slurm") && path.contains("/step_"))
    }
}

fn gpus_given() -> Option<usize> {
    if let Ok(count) = env::var("SLURM_GPUS_ON_NODE") {
        return count.parse().ok();
    }
    let indexes = env::var("SLURM_STEP_GPUS").ok()?;
    Some(indexes.split_terminator(',').count())
}
