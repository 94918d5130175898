//! What the NVML worker is asked, and what it answers: one JSON value a line.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::units::{Celsius, Megahertz, Milliwatts};

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    Count,
    Versions,
    Gpu(u32, Call),
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Call {
    Identity,
    Details,
    Load,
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

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Error {
    /// This GPU or this driver has no such feature.
    Unsupported(String),
    /// NVML works, but lists no GPU with that UUID.
    Gone,
    Failed(String),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unsupported(text) | Self::Failed(text) => f.write_str(text),
            Self::Gone => f.write_str("the driver no longer lists this GPU"),
        }
    }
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
