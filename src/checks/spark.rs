//! Faults that owners of a DGX Spark have reported.

use super::gpu::throttle;
use super::{Check, Facts, Verdict};
use crate::host::nvml::{Load, Query};
use crate::machine::inventory::{GpuFacts, MemoryKind, POWER_WRAP};

pub(super) const KHO_OFF: &str = "install nvidia-spark-grub-kho, which boots with kho=off";
/// A GPU runs some tens of MHz below its cap.
const BELOW_A_CAP: u32 = 100;
const EXPLAINS_A_SLOW_CLOCK: u64 = throttle::CLOCK_SETTING
    | throttle::HARDWARE_SLOWDOWN
    | throttle::SOFTWARE_THERMAL
    | throttle::HARDWARE_THERMAL
    | throttle::POWER_BRAKE;

pub const CHECKS: &[Check] = &[
    ("spark.low_power", |facts| on_spark(facts, low_power)),
    ("spark.kernel", |facts| on_spark(facts, kernel)),
];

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
    let is_throttled = load.throttle_reasons.unwrap_or(0) & EXPLAINS_A_SLOW_CLOCK != 0;
    let is_capped = facts
        .clock_caps
        .iter()
        .any(|cap| gpu.uuid.as_ref() == Some(&cap.uuid) && clock.0 + BELOW_A_CAP >= cap.max.0);
    let verdict = if !load.is_busy() {
        Verdict::not_applicable("the GPU is idle, and this shows only under load")
    } else if !load.is_crawling() {
        Verdict::ok(format!("{clock} under load"))
    } else if is_throttled || is_capped {
        Verdict::ok(format!("{clock}, from a clock cap or a throttle reason"))
    } else {
        Verdict::fail(
            format!("stuck at {clock} under load, with no throttle reason"),
            "shut down and unplug the power supply for a minute or more",
        )
    };
    Some(verdict)
}

fn kernel(facts: &Facts) -> Verdict {
    let mut problems = vec![];
    problems.extend(handover(facts));
    problems.extend(boot_loop(facts));
    if boot_values(facts, "initcall_blacklist").count() > 1 {
        problems.push(Verdict::warn(
            "initcall_blacklist is given more than once",
            "remove the one that was added by hand; nvidia-spark-initcall-bl keeps the list",
        ));
    }
    if facts.health.spark_boot.autonomous_cppc == Some(false) {
        problems.push(Verdict::warn(
            "cppc_cpufreq has auto_sel_mode off, with which memory reads at a third of its speed",
            "load it with auto_sel_mode=1, as DGX OS does",
        ));
    }
    Verdict::worst(problems).unwrap_or_else(|| Verdict::ok("no known bad kernel or option"))
}

fn boot_values<'a>(facts: &'a Facts, name: &'a str) -> impl Iterator<Item = &'a str> {
    let parameters = facts.machine.software.boot_parameters.iter();
    parameters.filter_map(move |word| word.strip_prefix(name)?.strip_prefix('='))
}

fn handover(facts: &Facts) -> Option<Verdict> {
    let release = facts.machine.software.kernel.as_deref()?;
    if !release.starts_with("7.0.0-1019-") || boot_values(facts, "kho").last() == Some("off") {
        return None;
    }
    let evidence = "without kho=off it ties up 9 GiB, and RDMA runs out of memory";
    Some(Verdict::warn(evidence, KHO_OFF).about(release))
}

/// This matters most before the reboot, so a kernel that is only installed counts too.
fn boot_loop(facts: &Facts) -> Option<Verdict> {
    let boot = &facts.health.spark_boot;
    let mut kernels = facts.machine.software.kernel.iter().chain(&boot.kernels);
    let release = kernels.find(|release| release.starts_with("7.0.0-1024-"))?;
    let mut blacklisted = boot_values(facts, "initcall_blacklist").flat_map(|it| it.split(','));
    if blacklisted.any(|name| name == POWER_WRAP) || boot.grub_blacklists_power_wrap {
        return None;
    }
    let verdict = Verdict::warn(
        format!("some Sparks boot in a loop on it, unless {POWER_WRAP} is blacklisted"),
        "before you reboot, install nvidia-spark-initcall-bl 1.0-2 or later",
    );
    Some(verdict.about(release))
}
