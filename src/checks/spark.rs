//! Faults that owners of a DGX Spark have reported.

use super::Grade::{Fail, NotApplicable, NotChecked, Ok, Warn};
use super::{Check, Facts, Verdict};
use crate::host::nvml::{Load, Query};
use crate::machine::inventory::MemoryKind;
use crate::units::Bytes;

/// A stock Spark keeps 44 MiB free.
const MUCH_RESERVE: Bytes = Bytes(512 << 20);
const MELLANOX: u16 = 0x15b3;

pub const CHECKS: &[Check] = &[
    ("spark.low_power", |facts| on_spark(facts, low_power)),
    ("spark.page_cache", |facts| on_spark(facts, page_cache)),
    ("spark.cma", |facts| on_spark(facts, cma)),
    ("spark.reserved_memory", |facts| on_spark(facts, reserved)),
    ("spark.connectx", |facts| on_spark(facts, connectx)),
];

fn on_spark(facts: &Facts, check: fn(&Facts) -> Verdict) -> Verdict {
    if facts.machine.memory.kind == MemoryKind::Unified {
        check(facts)
    } else {
        NotApplicable.because("not a Spark")
    }
}

/// By the clock under load. Low watts alone misfire, and so does the power cap reason, which healthy units show.
fn low_power(facts: &Facts) -> Verdict {
    const EXPLAINS_A_SLOW_CLOCK: u64 = 0x02 | 0x08 | 0x20 | 0x40 | 0x80;
    facts.each_gpu(&[Query::ClockInfo], |_, gpu| {
        let (load, clock) = (&gpu.load, gpu.load.clock_mhz?);
        let explained = load.throttle_reasons.unwrap_or(0) & EXPLAINS_A_SLOW_CLOCK != 0
            || facts.clock_cap.is_some_and(|cap| cap < Load::CRAWL);
        Some(match load.is_crawling() {
            true if explained => {
                Ok.because(format!("{clock}, from a clock cap or a throttle reason"))
            }
            true => Fail
                .because(format!(
                    "stuck at {clock} under load, with no throttle reason"
                ))
                .then("shut down and unplug the power supply for a minute or more"),
            false if load.is_busy() => Ok.because(format!("{clock} under load")),
            false => NotChecked
                .because("this shows only under load")
                .then("run it again during a job"),
        })
    })
}

fn page_cache(facts: &Facts) -> Verdict {
    let memory = &facts.machine.memory;
    let Some((free, available)) = memory.cpu_free_bytes.zip(memory.cpu_available_bytes) else {
        return NotChecked.because("cannot read /proc/meminfo");
    };
    let seen = format!(
        "CUDA sees {} free of the {} available",
        free.rounded(),
        available.rounded()
    );
    match available.minus(free) > free.max(Bytes(8 << 30)) {
        true => Warn
            .because(format!("{seen}; the page cache holds the rest"))
            .then(format!(
                "run `{}` before loading a large model",
                facts.hints.own("reclaim")
            )),
        false => Ok.because(seen),
    }
}

fn cma(facts: &Facts) -> Verdict {
    match facts.health.cma {
        Some((free, total)) if free > total => Warn
            .because(format!(
                "CmaFree ({}) is above CmaTotal ({}), so RDMA can run out of memory",
                free.rounded(),
                total.rounded()
            ))
            .then("install nvidia-spark-grub-kho, which boots with kho=off"),
        Some(_) => Ok.because("CmaFree is within CmaTotal"),
        None => NotApplicable.because("this kernel has no CMA"),
    }
}

fn reserved(facts: &Facts) -> Verdict {
    let pools: Bytes = facts
        .machine
        .memory
        .huge_pages
        .iter()
        .map(|pool| pool.page_bytes.times(pool.count))
        .sum();
    let pools = (pools > MUCH_RESERVE).then(|| {
        Warn.because(format!(
            "huge page pools keep {} from the GPU",
            pools.rounded()
        ))
        .then("empty them, unless a program uses them")
    });
    let reserve = facts
        .health
        .min_free
        .filter(|size| *size > MUCH_RESERVE)
        .map(|size| {
            Warn.because(format!(
                "vm.min_free_kbytes keeps {} from the GPU",
                size.rounded()
            ))
            .then("lower it; on a 64K kernel, THP raises it")
        });
    Verdict::worst(pools.into_iter().chain(reserve))
        .unwrap_or_else(|| Ok.because("no large pool or reserve"))
}

/// Without a cable, the chip leaves the bus soon after boot.
fn connectx(facts: &Facts) -> Verdict {
    match facts.machine.rdma.iter().filter(|port| port.active).count() {
        0 if facts
            .machine
            .pci
            .iter()
            .all(|device| device.id.vendor != MELLANOX) =>
        {
            NotApplicable.because("no cable, so the ConnectX-7 is off the bus")
        }
        0 => NotApplicable.because("no cable, or the other end is off"),
        active => Ok.because(format!("{active} RDMA devices are active")),
    }
}
