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
        let gpus = env::var("SLURM_GPUS_ON_NODE").unwrap_or_default();
        Some(SlurmJob {
            gpus: gpus.parse().ok(),
        })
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
