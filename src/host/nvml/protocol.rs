//! What the NVML worker is asked, and what it answers: one JSON value a line.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::details::Details;
use super::error::Error;
use super::query::FailedQuery;
use super::workload::ProfileMask;
use crate::units::{Bytes, Celsius, Megahertz, Milliwatts};

#[derive(Debug, Serialize, Deserialize)]
pub enum Question {
    Count,
    Versions,
    Gpu(u32, Call),
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Call {
    Identity,
    Details,
    Load,
    /// Millijoules since the driver was loaded, from Volta on.
    Energy,
    Processes,
    Persistence,
    SetPersistence(bool),
    PowerRange,
    PowerLimit,
    EnforcedPowerLimit,
    SetPowerLimit(Milliwatts),
    Clock,
    MaxClock,
    LockClocks(Megahertz, Megahertz),
    UnlockClocks,
    MemoryClock,
    MaxMemoryClock,
    CanLockMemoryClock,
    LockMemoryClock(Megahertz, Megahertz),
    UnlockMemoryClock,
    CurrentProfiles,
    ProfileConflicts,
    RequestProfiles(ProfileMask),
    ClearProfiles(ProfileMask),
    ComputeMode,
    SetComputeMode(u32),
    MigEnabled,
    TargetTemperature,
    TargetTemperatureRange,
    SetTargetTemperature(Celsius),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Message {
    /// Sent when nvmlInit has returned, which has a deadline of its own.
    Started,
    /// Sent before each call into the library, so that a hang has a name.
    Calling(String),
    Done(Result<serde_json::Value, Error>),
}

/// The answer to [`Call::Details`]. The failures travel beside the details, whose own JSON is the
/// report's and holds only their messages.
#[derive(Debug, Serialize, Deserialize)]
pub struct Surveyed {
    pub details: Details,
    pub failures: BTreeSet<FailedQuery>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct GpuIdentity {
    pub index: u32,
    pub uuid: String,
    pub name: String,
    /// As sysfs spells it: `000f:01:00.0`.
    pub address: String,
    /// Vendor and device: `10de:2e12`.
    pub pci_id: String,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct PowerRange {
    pub min: Milliwatts,
    pub default: Milliwatts,
    pub max: Milliwatts,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct GpuProcess {
    /// In the host's PID namespace.
    pub pid: u32,
    pub memory: Bytes,
}
