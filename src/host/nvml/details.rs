//! All that NVML reports of one GPU. A field is `None` if it is unsupported, or is in `errors`.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use super::fabric::FabricRegistration;
use super::query::FailedQuery;
use crate::units::{Bytes, Celsius, Megahertz, Milliwatts};

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Details {
    /// Major and minor.
    pub compute_capability: Option<(u32, u32)>,
    pub memory_bytes: Option<Bytes>,
    pub free_memory_bytes: Option<Bytes>,
    pub vbios: Option<String>,
    pub inforom: Option<String>,
    pub gsp_firmware: Option<String>,
    pub serial: Option<String>,
    pub persistence: Option<bool>,
    pub power_limit_mw: Option<Milliwatts>,
    pub enforced_power_limit_mw: Option<Milliwatts>,
    pub slowdown_celsius: Option<Celsius>,
    #[serde(flatten)]
    pub load: Load,
    pub pcie: Option<Pcie>,
    pub c2c: Option<bool>,
    pub mig: Option<bool>,
    pub confidential_computing: Option<bool>,
    pub fabric: Option<FabricRegistration>,
    pub nvlinks: Vec<NvLink>,
    /// Of one link, in one direction.
    pub nvlink_mb_per_s: Option<u64>,
    /// The mode in force, not the one that the next reset brings.
    pub ecc_enabled: Option<bool>,
    pub ecc: Option<Ecc>,
    pub retired_pages: Option<RetiredPages>,
    pub remapped_rows: Option<RemappedRows>,
    pub recovery_action: Option<RecoveryAction>,
    /// The calls that failed.
    #[serde(serialize_with = "as_messages", skip_deserializing)]
    #[schemars(with = "BTreeSet<String>", !skip_deserializing)]
    pub errors: BTreeSet<FailedQuery>,
}

fn as_messages<S: Serializer>(errors: &BTreeSet<FailedQuery>, to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(errors.iter().map(FailedQuery::to_string))
}

/// What changes from one moment to the next.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Load {
    pub clock_mhz: Option<Megahertz>,
    pub celsius: Option<Celsius>,
    pub power_mw: Option<Milliwatts>,
    pub utilization_percent: Option<u32>,
    pub performance_state: Option<u32>,
    /// NVML's bit mask.
    pub throttle_reasons: Option<u64>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub struct Pcie {
    pub generation: u32,
    pub max_generation: u32,
    pub width: u32,
    pub max_width: u32,
}

/// What the driver asks for before this GPU is given new work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RecoveryAction {
    None,
    ResetGpu,
    Reboot,
    DrainPeerTraffic,
    DrainAndReset,
    /// One that is newer than this program.
    Other,
}

impl RecoveryAction {
    /// NVML's field and Xid 154 use the same numbers.
    pub fn numbered(number: u64) -> Self {
        match number {
            0 => Self::None,
            1 => Self::ResetGpu,
            2 => Self::Reboot,
            3 => Self::DrainPeerTraffic,
            4 => Self::DrainAndReset,
            5.. => Self::Other,
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct NvLink {
    pub index: u32,
    pub active: bool,
    pub far_end: FarEnd,
    /// The far end's PCI address, where it has one.
    pub far_address: Option<String>,
    /// Packets that were damaged or sent again.
    pub errors: Option<u64>,
    /// Times that the link had to be retrained.
    pub recoveries: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FarEnd {
    Gpu,
    Cpu,
    Switch,
    Unknown,
}

/// Since the driver was loaded.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub struct Ecc {
    pub corrected: u64,
    pub uncorrected: u64,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub struct RetiredPages {
    pub count: usize,
    pub pending: bool,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub struct RemappedRows {
    pub correctable: u32,
    pub uncorrectable: u32,
    pub pending: bool,
    pub failed: bool,
}

impl Details {
    pub fn active_links(&self) -> impl Iterator<Item = &NvLink> {
        self.nvlinks.iter().filter(|link| link.active)
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Versions {
    pub driver: Option<String>,
    /// The newest CUDA that the driver can run.
    pub cuda: Option<String>,
}
