//! A lock on a GPU's clock. The driver cannot show one, so an owner's own is known only from the unit that sets it.

use std::fmt;
use std::str::FromStr;

use super::{Effect, Value};
use crate::config::nvidia_smi::{self, SmiOption};
use crate::error::Invalid;
use crate::host::Host;
use crate::host::nvml::{Call, GpuIdentity};
use crate::units::Megahertz;

/// The driver rounds a lock to its nearest clock step.
const CLOCK_STEP: u32 = 15;

pub(super) struct OwnersLock {
    pub unit: String,
    pub range: ClockRange,
}

/// The lowest one that a unit sets on this GPU. Owners set it to keep the machine from powering off.
pub(super) fn owners_lock(host: &Host, gpu: &GpuIdentity) -> Option<OwnersLock> {
    let mut locks = vec![];
    for call in nvidia_smi::calls(host) {
        // To nvidia-smi, a single number is both ends of the range.
        let (min, max) = call
            .value
            .split_once(',')
            .unwrap_or((&call.value, &call.value));
        if let (Ok(min), Ok(max)) = (min.parse(), max.parse())
            && min <= max
            && call.setting == SmiOption::LockedClocks
            && call.reaches(gpu)
        {
            locks.push(OwnersLock {
                range: ClockRange {
                    min: Megahertz(min),
                    max: Megahertz(max),
                },
                unit: call.unit,
            });
        }
    }
    locks.into_iter().min_by_key(|lock| lock.range.max)
}

/// No lock of ours goes above the owner's, and taking ours away puts theirs back.
pub(super) fn call_for(host: &Host, gpu: &GpuIdentity, value: &Value) -> Call {
    let theirs = owners_lock(host, gpu).map(|lock| lock.range);
    let range = match (value.parse::<ClockRange>(), theirs) {
        (Some(ours), Some(theirs)) if ours.max >= theirs.max => ClockRange {
            min: ours.min.clamp(theirs.min, theirs.max),
            max: theirs.max,
        },
        (Some(range), _) | (None, Some(range)) => range,
        (None, None) => return Call::UnlockClocks,
    };
    Call::LockClocks(range.min, range.max)
}

pub(super) fn effect(host: &Host, gpu: &GpuIdentity, ours: ClockRange) -> Option<Effect> {
    let clock: Megahertz = host.nvml.ask(gpu.index, Call::Clock).ok()?;
    if clock.0 > ours.max.0.saturating_add(CLOCK_STEP) {
        return Some(Effect::Lapsed(format!("it runs at {clock}, above the cap")));
    }
    let theirs = owners_lock(host, gpu).filter(|theirs| theirs.range.max < ours.max)?;
    Some(Effect::Limited(format!(
        "{} caps it at {}, and that lower cap stays",
        theirs.unit, theirs.range.max
    )))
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
        let range = Self {
            min: min.parse()?,
            max: max.parse()?,
        };
        if range.min > range.max || range.max.0 < 100 || (1..100).contains(&range.min.0) {
            let hint = "write a cap like \"2200MHz\", or a range like \"1500-2200MHz\"";
            return Err(Invalid::new(
                format!("`{text}` is not a range of GPU clocks"),
                hint,
            ));
        }
        Ok(range)
    }
}

impl fmt::Display for ClockRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.min.0 == 0 {
            write!(f, "{}", self.max)
        } else {
            write!(f, "{}-{}", self.min.0, self.max)
        }
    }
}
