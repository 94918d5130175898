//! What the fake driver knows. It lives in a JSON file, so that it outlasts a process.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// The variable that names the state file.
pub const STATE_VARIABLE: &str = "FAKE_NVML_STATE";

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Driver {
    pub version: String,
    /// As NVML gives it: 13000 is CUDA 13.0.
    pub cuda_version: i32,
    /// Every setter answers `NoPermission`, as it does for an ordinary user.
    pub unprivileged: bool,
    pub confidential_computing: bool,
    pub gpus: Vec<Gpu>,
    pub faults: Vec<Fault>,
}

/// A `None` is a feature that this GPU answers with `NotSupported`.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Gpu {
    pub uuid: String,
    pub name: String,
    /// As in sysfs: `0000:18:00.0`.
    pub address: String,
    pub device_id: u16,
    pub compute_capability: Option<(i32, i32)>,
    pub serial: Option<String>,
    pub vbios: Option<String>,
    pub inforom: Option<String>,
    pub gsp_firmware: Option<String>,
    pub memory_mib: Option<u64>,
    /// The NUMA node that holds the GPU's own memory, as on Grace.
    pub numa_node: Option<u32>,
    pub persistence: bool,
    /// What it adds to `nvmlInit` while it is neither persistent nor in use.
    pub cold_start_ms: u64,
    pub power: Option<Power>,
    pub compute_mode: u32,
    pub mig: Option<bool>,
    pub clock_mhz: u32,
    pub max_clock_mhz: u32,
    pub locked_clocks_mhz: Option<(u32, u32)>,
    /// Some GB10s accept a lock and run as before.
    pub ignores_clock_lock: bool,
    pub memory_clock: Option<MemoryClock>,
    pub workload_profiles: Option<WorkloadProfiles>,
    pub target_temperature: Option<TargetTemperature>,
    pub slowdown_celsius: Option<u32>,
    pub load: Load,
    /// Since the driver was loaded. Only a test, or its job, adds to it.
    pub energy_mj: Option<u64>,
    pub pcie: Option<Pcie>,
    pub c2c: Option<bool>,
    /// Every link that the chip has, wired or not.
    pub nvlinks: Vec<NvLink>,
    pub nvlink_mb_per_s: u32,
    pub fabric: Option<Fabric>,
    pub ecc: Option<Ecc>,
    /// As after `nvidia-smi -e 0` and a reset: there is a mode, and there are no counters.
    pub ecc_off: bool,
    pub retired_pages: Option<RetiredPages>,
    pub remapped_rows: Option<RemappedRows>,
    /// 0 is none, 1 a reset, 2 a reboot, 3 draining peer traffic, 4 draining and a reset.
    pub recovery_action: u32,
    /// The pid of each process that computes, and its memory in MiB.
    pub processes: Vec<(u32, u64)>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Load {
    pub used_mib: u64,
    pub celsius: u32,
    pub draw_mw: u32,
    pub busy_percent: u32,
    pub performance_state: u32,
    /// NVML's bit mask.
    pub throttle_reasons: u64,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Pcie {
    pub generation: u32,
    pub max_generation: u32,
    pub width: u32,
    pub max_width: u32,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct NvLink {
    /// None while the link is down.
    pub far_end: Option<FarEnd>,
    pub errors: u64,
    pub recoveries: u64,
}

/// With its PCI address, where it has one.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FarEnd {
    Gpu(String),
    Switch(Option<String>),
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Fabric {
    /// 1 is not started, 2 in progress, 3 completed.
    pub state: u8,
    /// The `nvmlReturn_t` that registration ended with.
    pub status: u32,
    pub clique: u32,
    /// 0 where the fabric ends at this machine.
    pub cluster: u128,
    pub degraded: bool,
    /// NVML's whole mask, which takes the place of `degraded`.
    pub health_mask: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Ecc {
    pub corrected: u64,
    pub uncorrected: u64,
    /// Of each kind. Only the lifetime counters show them.
    pub before_this_boot: u64,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct RetiredPages {
    pub single_bit: u32,
    pub double_bit: u32,
    pub pending: bool,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct RemappedRows {
    pub correctable: u32,
    pub uncorrectable: u32,
    pub pending: bool,
    pub failed: bool,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Power {
    pub limit_mw: u32,
    pub default_mw: u32,
    pub min_mw: u32,
    pub max_mw: u32,
    /// A cap set by the BMC, which only the enforced limit shows.
    pub out_of_band_mw: Option<u32>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct TargetTemperature {
    pub celsius: u32,
    pub min: u32,
    pub max: u32,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct MemoryClock {
    pub min_mhz: u32,
    pub max_mhz: u32,
    pub locked_mhz: Option<(u32, u32)>,
    /// The lock and its reset answer `NotSupported`, as on Hopper.
    pub refuses_lock: bool,
    /// The field that only the newest drivers have: 0 is never, 1 deferred, 2 at run time.
    pub switch_type: Option<u32>,
}

/// Each is a set of profile ids.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct WorkloadProfiles {
    pub offered: BTreeSet<u32>,
    pub requested: BTreeSet<u32>,
    /// What the BMC requests, which only the enforced mask shows.
    pub out_of_band: BTreeSet<u32>,
    pub conflicts: Vec<(u32, u32)>,
}

/// Strikes the calls that match both filters. An absent filter matches every call.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Fault {
    /// A C name without its version suffix: `nvmlInit`, `nvmlDeviceSetPersistenceMode`.
    pub function: Option<String>,
    pub gpu: Option<usize>,
    pub effect: Effect,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Hang,
    GpuLost,
    ResetRequired,
    DriverNotLoaded,
    VersionMismatch,
    FunctionNotFound,
}

impl Driver {
    /// Runs `change` on the state in `path`, under a lock, and stores what it changed.
    pub fn update<T>(path: &Path, change: impl FnOnce(&mut Self) -> T) -> io::Result<T> {
        let writable = File::options().read(true).write(true).open(path);
        let file = writable.or_else(|_| File::open(path))?;
        file.lock()?;
        let text = io::read_to_string(&file)?;
        let before: Self = serde_json::from_str(&text)?;

        let mut after = before.clone();
        let result = change(&mut after);
        if after != before {
            // Padded, not truncated: a kill between two calls would leave half a file.
            let (json, width) = (serde_json::to_string(&after)?, text.len());
            file.write_all_at(format!("{json:width$}").as_bytes(), 0)?;
        }
        Ok(result)
    }

    /// With no client left, a GPU that is not persistent shuts down and forgets its settings.
    pub fn release_gpus(&mut self) {
        for gpu in self.gpus.iter_mut().filter(|gpu| !gpu.persistence) {
            gpu.compute_mode = 0;
            gpu.locked_clocks_mhz = None;
            if let Some(memory) = &mut gpu.memory_clock {
                memory.locked_mhz = None;
            }
            if let Some(profiles) = &mut gpu.workload_profiles {
                profiles.requested.clear();
            }
            if let Some(power) = &mut gpu.power {
                power.limit_mw = power.default_mw;
            }
        }
    }
}

/// Every init and setter call, one a line: `nvmlDeviceSetPersistenceMode gpu0 1`.
pub fn log_path(state: &Path) -> PathBuf {
    state.with_extension("log")
}
