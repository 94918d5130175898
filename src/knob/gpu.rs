//! A GPU's settings, reached through NVML.

use serde::{Deserialize, Serialize};

use super::{Effect, Fault, Value, clock_lock};
use crate::host::Host;
use crate::host::nvml::{Call, Error, GpuIdentity, PowerRange};
use crate::units::{Celsius, Milliwatts};

/// NVML's numbers. Its 1, one thread for each GPU, is long gone.
pub const COMPUTE_MODES: [(&str, u32); 3] =
    [("default", 0), ("prohibited", 2), ("exclusive_process", 3)];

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
            Error::Failed(error) => Self::Failed(error.to_string()),
        }
    }
}

impl GpuKnob {
    pub const ALL: [Self; 5] = [
        Self::Persistence,
        Self::PowerLimit,
        Self::LockedClocks,
        Self::ComputeMode,
        Self::TargetTemperature,
    ];

    /// Without persistence, the driver forgets these when the GPU's last program exits.
    pub(super) const NEED_PERSISTENCE: [Self; 3] =
        [Self::PowerLimit, Self::LockedClocks, Self::ComputeMode];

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
            Self::Persistence => Ok(Value::new(u8::from(
                host.nvml.ask::<bool>(index, Call::Persistence)?,
            ))),
            Self::PowerLimit => number(Call::PowerLimit),
            Self::ComputeMode => number(Call::ComputeMode),
            Self::TargetTemperature => number(Call::TargetTemperature),
            // NVML has no getter. That the GPU answers at all is what can be learnt.
            Self::LockedClocks => number(Call::Clock).map(|_| Value::Absent),
        }
    }

    pub(super) fn write(self, host: &Host, uuid: &str, value: &Value) -> Result<(), Fault> {
        let gpu = host.nvml.find(uuid)?;
        let number = || value.parse::<u32>().ok_or_else(Fault::unfit);
        let call = match self {
            Self::Persistence => Call::SetPersistence(number()? != 0),
            Self::PowerLimit => Call::SetPowerLimit(Milliwatts(number()?)),
            Self::ComputeMode => Call::SetComputeMode(number()?),
            Self::TargetTemperature => Call::SetTargetTemperature(Celsius(number()?)),
            Self::LockedClocks => clock_lock::call_for(host, gpu, value),
        };
        Ok(host.nvml.ask(gpu.index, call)?)
    }

    pub(super) fn differs_from_default(self, host: &Host, uuid: &str, value: &Value) -> bool {
        let Ok(gpu) = host.nvml.find(uuid) else {
            return false;
        };
        match self {
            Self::PowerLimit => {
                let range = host.nvml.ask::<PowerRange>(gpu.index, Call::PowerRange);
                range.is_ok_and(|range| *value != Value::new(range.default.0))
            }
            Self::ComputeMode => *value != Value::new(0),
            Self::LockedClocks => {
                *value != Value::Absent || clock_lock::owners_lock(host, gpu).is_some()
            }
            Self::Persistence | Self::TargetTemperature => false,
        }
    }

    pub(super) fn effect(self, host: &Host, uuid: &str, value: &Value) -> Option<Effect> {
        let gpu = host.nvml.find(uuid).ok()?;
        let fleeting = || {
            (self != Self::Persistence && host.nvml.ask(gpu.index, Call::Persistence) == Ok(false))
                .then(|| {
                    Effect::Limited(
                        "persistence is off, so it lasts only until the GPU's last program exits"
                            .to_owned(),
                    )
                })
        };
        self.shortfall(host, gpu, value).or_else(fleeting)
    }

    fn shortfall(self, host: &Host, gpu: &GpuIdentity, value: &Value) -> Option<Effect> {
        match self {
            Self::PowerLimit => {
                let enforced: Milliwatts =
                    host.nvml.ask(gpu.index, Call::EnforcedPowerLimit).ok()?;
                (enforced.0 < value.parse()?).then(|| {
                    Effect::Limited(format!(
                        "only {enforced} is enforced, by the BMC or the VBIOS"
                    ))
                })
            }
            Self::LockedClocks => clock_lock::effect(host, gpu, value.parse()?),
            _ => None,
        }
    }
}

/// Whether the driver has handed this GPU's memory to the kernel as a NUMA node, as on Grace.
pub(super) fn has_numa_memory(host: &Host, uuid: &str) -> bool {
    let Ok(gpu) = host.nvml.find(uuid) else {
        return false;
    };
    let status = format!("/proc/driver/nvidia/gpus/{}/numa_status", gpu.address);
    // Under MIG the file is there but cannot be read.
    match host.text(&status) {
        Ok(text) => text.is_some_and(|text| text.split_whitespace().any(|word| word == "online")),
        Err(_) => true,
    }
}
