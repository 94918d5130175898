//! Faults that owners of a DGX Spark have reported.

use super::gpu::throttle;
use super::{Check, Facts, Verdict};
use crate::host::nvml::{Load, Query};
use crate::machine::inventory::MemoryKind;
use crate::units::Bytes;

/// A stock Spark keeps 44 MiB free.
const LARGE_RESERVE: Bytes = Bytes(512 << 20);
const LARGE_PAGE_CACHE: Bytes = Bytes(8 << 30);
const EXPLAINS_A_SLOW_CLOCK: u64 = throttle::CLOCK_SETTING
    | throttle::HARDWARE_SLOWDOWN
    | throttle::SOFTWARE_THERMAL
    | throttle::HARDWARE_THERMAL
    | throttle::POWER_BRAKE;

pub const CHECKS: &[Check] = &[
    ("spark.low_power", |facts| on_spark(facts, low_power)),
    ("spark.page_cache", |facts| on_spark(facts, page_cache)),
    ("spark.cma", |facts| on_spark(facts, cma)),
    ("spark.reserved_memory", |facts| on_spark(facts, reserved)),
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
    facts.each_gpu(&[Query::ClockInfo], |_, details| {
        clock_under_load(facts, &details.load)
    })
}

fn clock_under_load(facts: &Facts, load: &Load) -> Option<Verdict> {
    let clock = load.clock_mhz?;
    let is_throttled = load.throttle_reasons.unwrap_or(0) & EXPLAINS_A_SLOW_CLOCK != 0;
    let is_capped = facts.clock_cap.is_some_and(|cap| cap < Load::CRAWL);
    let verdict = if !load.is_busy() {
        Verdict::not_checked("this shows only under load")
            .with_next_step("run it again during a job")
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

fn page_cache(facts: &Facts) -> Verdict {
    let memory = &facts.machine.memory;
    let Some((free, available)) = memory.cpu_free_bytes.zip(memory.cpu_available_bytes) else {
        return Verdict::not_checked("cannot read /proc/meminfo");
    };
    let evidence = format!(
        "CUDA sees {} free of the {} available",
        free.rounded(),
        available.rounded()
    );
    let cached = available.minus(free);
    if cached > free && cached > LARGE_PAGE_CACHE {
        let reclaim = facts.hints.own("reclaim");
        return Verdict::warn(
            format!("{evidence}; the page cache holds the rest"),
            format!("run `{reclaim}` before loading a large model"),
        );
    }
    Verdict::ok(evidence)
}

fn cma(facts: &Facts) -> Verdict {
    let Some((free, total)) = facts.health.cma else {
        return Verdict::not_applicable("this kernel has no CMA");
    };
    if free <= total {
        return Verdict::ok("CmaFree is within CmaTotal");
    }
    Verdict::warn(
        format!(
            "CmaFree ({}) is above CmaTotal ({}), so RDMA can run out of memory",
            free.rounded(),
            total.rounded()
        ),
        "install nvidia-spark-grub-kho, which boots with kho=off",
    )
}

fn reserved(facts: &Facts) -> Verdict {
    let pools = &facts.machine.memory.huge_pages;
    let in_pools: Bytes = pools
        .iter()
        .map(|pool| pool.page_bytes.times(pool.count))
        .sum();
    let mut problems = vec![];
    if in_pools > LARGE_RESERVE {
        problems.push(Verdict::warn(
            format!("huge page pools keep {} from the GPU", in_pools.rounded()),
            "empty them, unless a program uses them",
        ));
    }
    if let Some(size) = facts.health.min_free
        && size > LARGE_RESERVE
    {
        problems.push(Verdict::warn(
            format!("vm.min_free_kbytes keeps {} from the GPU", size.rounded()),
            "lower it; on a 64K kernel, THP raises it",
        ));
    }
    Verdict::worst(problems).unwrap_or_else(|| Verdict::ok("no large pool or reserve"))
}
