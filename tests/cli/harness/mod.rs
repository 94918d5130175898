//! Runs the real binary on a fixture machine, always under `--root`.

mod fakes;
mod grub;
mod job;
mod lock;
mod machine;
mod others;
mod report;
mod run;
mod snapshot;
mod sweep;

pub use fakes::FAKES;
pub use grub::{GRUB_CFG, GRUB_DROP_IN};
pub use machine::Machine;
pub use report::Report;
pub use run::Run;
pub use snapshot::Snapshot;

pub const JOURNAL: &str = "/var/lib/dgx-tune/journal.json";
pub const ENV_FILE: &str = "/etc/dgx-tune/env";
pub const SHELL_FILE: &str = "/etc/profile.d/dgx-tune.sh";
pub const NCCL_CONF: &str = "/etc/nccl.conf";
pub const LIMITS: &str = "/etc/security/limits.d/zz-dgx-tune.conf";
pub const UNIT: &str = "/etc/systemd/system/dgx-tune.service";
pub const THP: &str = "/sys/kernel/mm/transparent_hugepage/enabled";

/// A profile that gives every tuner something to change on the workstation.
pub const EVERY_TUNER: &str = r#"
[cpu]
governor = "performance"
max_idle_latency_us = 40

[numa]
balancing = false

[hugepages]
transparent = "always"
pools = { "2MiB" = 64 }

[sysctl]
vm.swappiness = 10
vm.dirty_bytes = 1073741824

[gpu]
persistence = true
power_limit = "300W"

[env]
MODEL_CACHE = "/data/models"
NCCL_DEBUG = "WARN"
"#;

/// The workstation, with `toml` as `test.toml`.
pub fn workstation(toml: &str) -> Machine {
    Machine::new(crate::fixtures::platforms::WORKSTATION).with_profile(toml)
}
