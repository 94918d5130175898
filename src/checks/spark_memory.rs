//! Unified memory, where the GPU, the programs and the page cache draw on one supply.

use super::spark::on_spark;
use super::spark_kernel::KHO_OFF;
use super::{Check, Facts, Verdict};
use crate::units::Bytes;

/// Sparks have frozen, with no OOM kill, when under a GiB was left. Busy ones keep 3 GiB or more.
const NO_HEADROOM: Bytes = Bytes(1 << 30);
const LITTLE_HEADROOM: Bytes = Bytes(2 << 30);
const STALLED_PERCENT: f32 = 10.0;
const THRASHING_PERCENT: f32 = 50.0;
const HOLDERS_NAMED: usize = 4;
const SMALLEST_HOLDER: Bytes = Bytes(256 << 20);
/// A stock Spark keeps 44 MiB free.
const LARGE_RESERVE: Bytes = Bytes(512 << 20);
const LARGE_PAGE_CACHE: Bytes = Bytes(8 << 30);

pub const CHECKS: &[Check] = &[
    ("spark.memory", |facts| on_spark(facts, headroom)),
    ("spark.page_cache", |facts| on_spark(facts, page_cache)),
    ("spark.cma", |facts| on_spark(facts, cma)),
    ("spark.reserved_memory", |facts| on_spark(facts, reserved)),
];

/// Adds the overlay to a next step, on a Spark that has no floor yet.
pub(super) fn with_no_freeze(facts: &Facts, next_step: &str) -> String {
    if !facts.health.lacks_memory_floor {
        return next_step.to_owned();
    }
    let apply = facts.hints.own("apply -p no-freeze");
    format!("{next_step}; `{apply}` ends a job before memory runs out")
}

fn headroom(facts: &Facts) -> Verdict {
    const NEXT_STEP: &str = "end or shrink the largest holder, or the machine may freeze";
    let Some(available) = facts.machine.memory.cpu_available_bytes else {
        return Verdict::not_checked("cannot read /proc/meminfo");
    };
    let left = format!("{} of memory is available", available.rounded());
    let mut signs = vec![];
    signs.extend(swap_in_use(facts, available));
    let stalled = facts.health.pressure.stalled_percent;
    if let Some(percent) = stalled
        && percent >= STALLED_PERCENT
    {
        signs.push(format!(
            "all work waits for memory {percent:.0}% of the time"
        ));
    }
    if available >= LITTLE_HEADROOM && signs.is_empty() {
        return Verdict::ok(left);
    }
    signs.insert(0, left);
    let mut evidence = signs.join(", ");
    if let Some(holders) = largest_holders(facts) {
        evidence.push_str(&format!("; {holders}"));
    }
    let next_step = with_no_freeze(facts, NEXT_STEP);
    let verdict = if available < NO_HEADROOM || stalled >= Some(THRASHING_PERCENT) {
        Verdict::fail(evidence, next_step)
    } else {
        Verdict::warn(evidence, next_step)
    };
    verdict.naming(&format!("{} left", available.rounded()))
}

/// Swap stays in use long after a peak. That matters if it is all but full, or if it is half full
/// of pages that have no room to come back.
fn swap_in_use(facts: &Facts, available: Bytes) -> Option<String> {
    let total = facts.machine.memory.swap_bytes?;
    let free = facts.health.pressure.swap_free?;
    let used = total.minus(free);
    let is_full = used > free.times(9);
    let is_stuck = used > free && used > available;
    if !is_full && !is_stuck {
        return None;
    }
    Some(format!(
        "{} of {} of swap is in use",
        used.rounded(),
        total.rounded()
    ))
}

fn largest_holders(facts: &Facts) -> Option<String> {
    let mut named = vec![];
    for holder in facts.health.pressure.holders.iter().take(HOLDERS_NAMED) {
        if holder.size >= SMALLEST_HOLDER {
            named.push(format!("{} in {}", holder.size.rounded(), holder.name));
        }
    }
    if named.is_empty() {
        return None;
    }
    Some(format!("the largest holders are {}", named.join(", ")))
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
        KHO_OFF,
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
