//! A DGX Spark whose GPU is stuck at a low clock, as owners have reported.

use super::gpu::throttle;
use super::{Check, Facts, Verdict};
use crate::host::nvml::{Load, Query};
use crate::machine::inventory::{GpuFacts, MemoryKind};

/// A GPU runs some tens of MHz below its cap.
const BELOW_A_CAP: u32 = 100;
const HEAT_OR_POWER: u64 = throttle::HARDWARE_SLOWDOWN
    | throttle::SOFTWARE_THERMAL
    | throttle::HARDWARE_THERMAL
    | throttle::POWER_BRAKE;

pub const CHECKS: &[Check] = &[("spark.low_power", |facts| on_spark(facts, low_power))];

pub(super) fn on_spark(facts: &Facts, check: fn(&Facts) -> Verdict) -> Verdict {
    if facts.machine.memory.kind == MemoryKind::Unified {
        check(facts)
    } else {
        Verdict::not_applicable("not a Spark")
    }
}

/// This goes by the clock under load. Healthy units also show low watts, and the power cap among
/// their throttle reasons.
fn low_power(facts: &Facts) -> Verdict {
    facts.each_gpu(&[Query::ClockInfo], |gpu, details| {
        clock_under_load(facts, gpu, &details.load)
    })
}

fn clock_under_load(facts: &Facts, gpu: &GpuFacts, load: &Load) -> Option<Verdict> {
    let clock = load.clock_mhz?;
    let reasons = load.throttle_reasons.unwrap_or(0);
    let is_throttled = reasons & HEAT_OR_POWER != 0;
    let caps = facts.clock_caps.iter();
    let caps = caps.filter(|cap| gpu.uuid.as_ref() == Some(&cap.uuid));
    // A cap of unknown size comes first, and explains any clock.
    let is_capped = match caps.map(|cap| cap.max).min() {
        Some(lowest) => lowest.is_none_or(|cap| clock.0 + BELOW_A_CAP >= cap.0),
        None => reasons & throttle::CLOCK_SETTING != 0,
    };
    let verdict = if !load.is_busy() {
        Verdict::not_applicable("the GPU is idle, and this shows only under load")
    } else if !load.is_crawling() {
        Verdict::ok(format!("{clock} under load"))
    } else if is_throttled || is_capped {
        Verdict::ok(format!("{clock}, from a clock cap or a throttle reason"))
    } else {
        Verdict::fail(
            format!("stuck at {clock} under load, with no throttle reason"),
            "unless it was capped by hand, shut down and unplug the power supply for a minute",
        )
    };
    Some(verdict)
}
