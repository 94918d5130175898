//! A GPU's settings, reached through NVML.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{Effect, Fault, Value};
use crate::error::Invalid;
use crate::host::Host;
use crate::host::nvml::{Call, Error};
use crate::units::{Celsius, Megahertz, Milliwatts};

/// NVML's numbers. Its 1, one thread for each GPU, is long gone.
pub const COMPUTE_MODES: [(&str, u32); 3] = [("default", 0), ("prohibited", 2), ("exclusive_process", 3)];

/// The driver rounds a lock to its nearest clock step.
const CLOCK_STEP: u32 = 15;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GpuKnob {
    Persistence,
    PowerLimit,
    LockedClocks,
    ComputeMode,
    TargetTemperature,
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        match error {
            Error::Unsupported(text) => Self::Missing(text),
            Error::Gone => Self::Away(error.to_string()),
            Error::Failed(text) => Self::Failed(text),
        }
    }
}

impl GpuKnob {
    pub const ALL: [Self; 5] =
        [Self::Persistence, Self::PowerLimit, Self::LockedClocks, Self::ComputeMode, Self::TargetTemperature];

    pub fn key(self) -> &'static str {
        match self {
            Self::Persistence => "gpu.persistence",
            Self::PowerLimit => "gpu.power_limit",
            Self::LockedClocks => "gpu.locked_clocks",
            Self::ComputeMode => "gpu.compute_mode",
            Self::TargetTemperature => "gpu.target_temperature",
        }
    }

    pub(super) fn read(self, host: &Host, uuid: &str) -> Result<Value, Fault> {
        let index = host.nvml.find(uuid)?.index;
        let number = |call| Ok(Value::new(host.nvml.ask::<u32>(index, call)?));
        match self {
            Self::Persistence => Ok(Value::new(u8::from(host.nvml.ask::<bool>(index, Call::Persistence)?))),
            Self::PowerLimit => number(Call::PowerLimit),
            Self::ComputeMode => number(Call::ComputeMode),
            Self::TargetTemperature => number(Call::TargetTemperature),
            // NVML has no getter. That the GPU answers at all is what can be learnt.
            Self::LockedClocks => number(Call::Clock).map(|_| Value::Absent),
        }
    }

    pub(super) fn write(self, host: &Host, uuid: &str, value: &Value) -> Result<(), Fault> {
        let number = || value.parse::<u32>().ok_or_else(Fault::unfit);
        let call = match self {
            Self::Persistence => Call::SetPersistence(number()? != 0),
            Self::PowerLimit => Call::SetPowerLimit(Milliwatts(number()?)),
            Self::ComputeMode => Call::SetComputeMode(number()?),
            Self::TargetTemperature => Call::SetTargetTemperature(Celsius(number()?)),
            Self::LockedClocks => {
                value.parse().map_or(Call::UnlockClocks, |ClockRange { min, max }| Call::LockClocks(min, max))
            }
        };
        Ok(host.nvml.ask(host.nvml.find(uuid)?.index, call)?)
    }

    pub(super) fn effect(self, host: &Host, uuid: &str, value: &Value) -> Option<Effect> {
        let index = host.nvml.find(uuid).ok()?.index;
        let fleeting = || {
            (self != Self::Persistence && host.nvml.ask(index, Call::Persistence) == Ok(false)).then(|| {
                Effect::Limited("persistence is off, so it lasts only until the GPU's last program exits".to_owned())
            })
        };
        self.shortfall(host, index, value).or_else(fleeting)
    }

    fn shortfall(self, host: &Host, index: u32, value: &Value) -> Option<Effect> {
        match self {
            Self::PowerLimit => {
                let enforced: Milliwatts = host.nvml.ask(index, Call::EnforcedPowerLimit).ok()?;
                (enforced.0 < value.parse()?)
                    .then(|| Effect::Limited(format!("only {enforced} is enforced, by the BMC or the VBIOS")))
            }
            Self::LockedClocks => {
                let (cap, clock): (_, Megahertz) =
                    (value.parse::<ClockRange>()?.max, host.nvml.ask(index, Call::Clock).ok()?);
                (clock.0 > cap.0.saturating_add(CLOCK_STEP))
                    .then(|| Effect::Lapsed(format!("it runs at {clock}, above the cap")))
            }
            _ => None,
        }
    }
}

/// Whether the driver has handed this GPU's memory to the kernel as a NUMA node, as on Grace.
pub(super) fn has_numa_memory(host: &Host, uuid: &str) -> bool {
    let Ok(gpu) = host.nvml.find(uuid) else { return false };
    let status = format!("/proc/driver/nvidia/gpus/{}/numa_status", gpu.address);
    // Under MIG the file is there but cannot be read.
    match host.text(&status) {
        Ok(text) => text.is_some_and(|text| text.split_whitespace().any(|word| word == "online")),
        Err(_) => true,
    }
}

/// `2200MHz` caps the clock; `1500-2200MHz` gives it a floor too.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ClockRange {
    pub min: Megahertz,
    pub max: Megahertz,
}

impl FromStr for ClockRange {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (min, max) = text.split_once(['-', ',']).unwrap_or(("0", text));
        let range = Self { min: min.parse()?, max: max.parse()? };
        if range.min > range.max || range.max.0 < 100 || (1..100).contains(&range.min.0) {
            let hint = "write a cap like \"2200MHz\", or a range like \"1500-2200MHz\"";
            return Err(Invalid::new(format!("`{text}` is not a range of GPU clocks"), hint));
        }
        Ok(range)
    }
}

impl fmt::Display for ClockRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.min.0 == 0 { write!(f, "{}", self.max) } else { write!(f, "{}-{}", self.min.0, self.max) }
    }
}
