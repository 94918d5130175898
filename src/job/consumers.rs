//! The programs that `env` writes for.

use schemars::JsonSchema;
use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, clap::ValueEnum, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Consumer {
    /// `export` lines, for eval
    Shell,
    /// Options for `docker run`
    Docker,
    /// A drop-in for a service
    Systemd,
    /// `export` lines, and in DGX_TUNE_SRUN the options for srun with pyxis
    Slurm,
    /// `export` lines, and in DGX_TUNE_SRUN the options for srun without pyxis
    Srun,
    /// A container's `env:` list, and the volumes that it needs
    Kubernetes,
}
