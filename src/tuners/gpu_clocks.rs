//! Locks on a GPU's graphics clock and on its memory clock.

use super::gpu::{knob, out_of_range, uuid_of};
use super::spelling::canonical;
use crate::error::Invalid;
use crate::host::nvml::{Call, GpuIdentity};
use crate::knob::kinds::memory_lock::MemoryLock;
use crate::knob::{ClockRange, GpuKnob, Value};
use crate::machine::Machine;
use crate::target::{Obstacle, Rule, Setting};
use crate::units::Megahertz;

/// Holds each GPU at its own highest clock, like `nvidia-smi -lgc` with that one number.
const MAX: &str = "max";

pub fn parse(text: &str) -> Result<String, Invalid> {
    if text.eq_ignore_ascii_case(MAX) {
        return Ok(MAX.to_owned());
    }
    canonical::<ClockRange>(text)
}

pub fn graphics(rule: &Rule, gpu: &GpuIdentity, machine: &Machine) -> Result<Setting, Obstacle> {
    let range = range(rule, gpu, machine, Call::MaxClock)?;
    Ok(rule.set(knob(gpu, GpuKnob::LockedClocks)?, Value::new(range)))
}

pub fn memory(rule: &Rule, gpu: &GpuIdentity, machine: &Machine) -> Result<Setting, Obstacle> {
    let range = range(rule, gpu, machine, Call::MaxMemoryClock)?;
    Ok(rule.set(
        MemoryLock {
            uuid: uuid_of(gpu)?,
        },
        Value::new(range),
    ))
}

/// `highest` is the call that gives the top of this clock.
fn range(
    rule: &Rule,
    gpu: &GpuIdentity,
    machine: &Machine,
    highest: Call,
) -> Result<ClockRange, Obstacle> {
    let top = machine.ask::<Megahertz>(gpu, highest);
    if rule.value == MAX {
        let top = top?;
        return Ok(ClockRange { min: top, max: top });
    }
    let range: ClockRange = rule.value.parse()?;
    if let Ok(top) = top
        && top < range.max
    {
        let name = rule.key.field().trim_start_matches("gpu.");
        let hint = format!("use {name} = \"{top}\" or less");
        return Err(out_of_range(
            gpu,
            &format!("clocks up to {top}"),
            range,
            &hint,
        ));
    }
    Ok(range)
}
