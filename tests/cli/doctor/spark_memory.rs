//! Unified memory.

use super::{as_it_is, diagnose};
use crate::fixtures::platforms::{SPARK, WORKSTATION};
use crate::harness::Machine;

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

fn leave(machine: &Machine, mib: u64) {
    meminfo(machine, "MemFree", mib / 2);
    meminfo(machine, "MemAvailable", mib);
}

fn swap(machine: &Machine, used_gib: u64) {
    meminfo(machine, "SwapTotal", 16 << 10);
    meminfo(machine, "SwapFree", (16 - used_gib) << 10);
}

fn stall(machine: &Machine, percent: u32) {
    let rest = "avg60=0.00 avg300=0.00 total=1";
    let text = format!("some avg10=50.00 {rest}\nfull avg10={percent}.00 {rest}");
    machine.set("/proc/pressure/memory", text);
}

fn fill_up(machine: &Machine) {
    leave(machine, 586);
    meminfo(machine, "Shmem", 20 << 10);
    meminfo(machine, "Cached", 22 << 10);
    machine.set("/proc/4242/comm", "vllm");
    machine.change_gpu(0, |gpu| gpu.processes = vec![(77, 100), (4242, 90 << 10)]);
}

#[test]
fn headroom() {
    const HOLDERS: &str = "90 GiB in GPU process 4242 (vllm), \
        20 GiB in /dev/shm and other shared memory, 2 GiB in the page cache";
    diagnose(
        SPARK,
        "spark.memory",
        &[
            ("ok", "", as_it_is),
            ("ok", "3 GiB", |it| leave(it, 3 << 10)),
            ("warn", "1.5 GiB", |it| leave(it, 1536)),
            ("fail", "586 MiB", fill_up),
            ("fail", HOLDERS, fill_up),
            ("ok", "", |it| swap(it, 9)),
            ("warn", "9 GiB of 16 GiB of swap", |it| {
                swap(it, 9);
                leave(it, 4 << 10);
            }),
            ("fail", "95% of the time", |it| stall(it, 95)),
            ("warn", "15 GiB of 16 GiB of swap", |it| swap(it, 15)),
            ("ok", "", |it| stall(it, 1)),
            ("warn", "30% of the time", |it| stall(it, 30)),
        ],
    );
    diagnose(
        WORKSTATION,
        "spark.memory",
        &[("not_applicable", "", fill_up)],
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
