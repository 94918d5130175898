//! The faults of a DGX Spark.

use super::diagnose;
use crate::fixtures::platforms::{SPARK, WORKSTATION};
use crate::harness::Machine;

/// Healthy units show the power cap reason too, and can draw as little.
fn run_at(machine: &Machine, mhz: u32, busy_percent: u32) {
    machine.change_gpu(0, |gpu| {
        gpu.clock_mhz = mhz;
        (
            gpu.load.busy_percent,
            gpu.load.draw_mw,
            gpu.load.throttle_reasons,
        ) = (busy_percent, 19_000, 0x4);
    });
}

fn meminfo(machine: &Machine, field: &str, mib: u64) {
    let text = machine.read("/proc/meminfo");
    let others = text
        .split_inclusive('\n')
        .filter(|line| line.split(':').next() != Some(field));
    let line = format!("{field}: {} kB\n", mib * 1024);
    machine.write("/proc/meminfo", others.chain([&*line]).collect::<String>());
}

fn cma(machine: &Machine, free_mib: u64) {
    meminfo(machine, "CmaTotal", 128);
    meminfo(machine, "CmaFree", free_mib);
}

fn pool(machine: &Machine, pages: u32) {
    for folder in ["/sys/kernel/mm", "/sys/devices/system/node/node0"] {
        machine.set(
            &format!("{folder}/hugepages/hugepages-2048kB/nr_hugepages"),
            pages,
        );
    }
}

#[test]
fn low_power() {
    diagnose(
        SPARK,
        "spark.low_power",
        &[
            ("fail", "799 MHz", |it| run_at(it, 799, 96)),
            ("ok", "1969 MHz", |it| run_at(it, 1969, 96)),
            ("not_checked", "load", |it| run_at(it, 208, 0)),
            ("ok", "cap", |it| {
                run_at(it, 2400, 96);
                it.install_profile("slow", "gpu.locked_clocks = '900MHz'");
                it.run("apply -p slow").exits(0);
            }),
        ],
    );
}

#[test]
fn page_cache() {
    let cached = |it: &Machine| meminfo(it, "MemFree", 42 << 10);
    diagnose(
        SPARK,
        "spark.page_cache",
        &[
            ("ok", "", |it| meminfo(it, "MemFree", 100 << 10)),
            ("warn", "42 GiB", cached),
        ],
    );
    diagnose(
        WORKSTATION,
        "spark.page_cache",
        &[("not_applicable", "", cached)],
    );
}

#[test]
fn contiguous_memory() {
    diagnose(
        SPARK,
        "spark.cma",
        &[
            ("ok", "", |it| cma(it, 128)),
            ("warn", "CmaFree", |it| cma(it, 9500)),
        ],
    );
}

#[test]
fn reserved_memory() {
    diagnose(
        SPARK,
        "spark.reserved_memory",
        &[
            ("ok", "", |it| pool(it, 64)),
            ("warn", "8 GiB", |it| pool(it, 4096)),
            ("warn", "min_free_kbytes", |it| {
                it.set_sysctl("vm.min_free_kbytes", "4194304")
            }),
        ],
    );
}
