//! The expectations of disks, memory and the kernel, and values that no key takes.

use super::{server, verify};
use crate::fixtures::platforms::{GB200, small};
use crate::harness::Machine;

pub fn set_memory_gib(machine: &Machine, gib: u64) {
    machine.drop_lines("/proc/meminfo", "MemTotal");
    machine.append("/proc/meminfo", &format!("MemTotal: {} kB", gib << 20));
}

#[test]
fn disks_are_counted_without_their_hidden_paths() {
    let machine = server();
    machine.folder("/sys/block/nvme0c0n1");
    verify(&machine, "nvme_disks = 1").exits(0);
    verify(&machine, "nvme_disks = 2").exits(1);
    machine
        .json_without_access("/sys/block", "verify -p test.toml")
        .exits(2);
}

#[test]
fn a_disk_that_is_dead_or_has_no_size_does_not_count() {
    for (file, text, code) in [
        ("device/state", "live", 0),
        ("device/state", "dead", 1),
        ("device/state", "deleting (no IO)", 1),
        ("device/state", "resetting", 2),
        ("size", "1", 0),
        ("size", "0", 1),
        ("size", "many", 2),
    ] {
        let machine = server();
        machine.set(&format!("/sys/block/nvme0n1/{file}"), text);
        let report = verify(&machine, "nvme_disks = 1");
        report.exits(code);
        if code != 0 {
            report.says("nvme0n1: ");
        }
    }
}

#[test]
fn a_disk_with_several_controllers_counts_while_one_is_live() {
    let machine = server();
    machine.set("/sys/block/nvme1n1/size", "1000");
    machine.set("/sys/block/nvme1n1/device/nvme1/state", "dead");
    for (state, code) in [("live", 0), ("dead", 1)] {
        machine.set("/sys/block/nvme1n1/device/nvme2/state", state);
        verify(&machine, "nvme_disks = 2").exits(code);
    }
}

#[test]
fn a_plain_size_allows_two_percent_and_a_bound_allows_nothing() {
    let machine = server();
    for (gib, value, code) in [
        (2015, "'2TiB'", 0),
        (1984, "'2TiB'", 1),
        (2100, "'2TiB'", 1),
        (120, "'119.7 GiB'", 0),
        (1900, "{ at_least = '1900GiB' }", 0),
        (1899, "{ at_least = '1900GiB' }", 1),
    ] {
        set_memory_gib(&machine, gib);
        let report = verify(&machine, &format!("memory = {value}"));
        report.exits(code).says(&format!("{gib}.0 GiB"));
    }
}

#[test]
fn the_memory_of_gpus_is_not_the_machines() {
    let machine = Machine::new(small(GB200));
    let rule = format!("memory = '{}KiB'", GB200.memory_kib);
    verify(&machine, &rule).exits(0);
}

#[test]
fn the_kernels_release_is_compared_as_numbers() {
    let machine = server();
    machine.set_sysctl("kernel.osrelease", "6.11.0-1016-nvidia");
    for (value, code) in [
        ("'6.11.0-1016-nvidia'", 0),
        ("6.11", 0),
        ("6.1", 1),
        ("'6.11.0-1016-generic'", 1),
        ("{ at_least = '6.8' }", 0),
        ("{ at_least = '6.11.0-1017' }", 1),
    ] {
        verify(&machine, &format!("kernel = {value}")).exits(code);
    }
}

#[test]
fn what_the_machine_does_not_say_is_unknown() {
    verify(
        &Machine::empty(),
        "kernel = 6\nmemory = { at_most = '1TiB' }",
    )
    .exits(2)
    .has("expect.kernel", "unknown")
    .has("expect.memory", "unknown");
}

#[test]
fn a_mistake_gets_its_cause_and_a_way_out() {
    let machine = Machine::empty();
    for (profile, hint) in [
        ("expect.gpu = 8", "did you mean `gpus`"),
        ("[expected]\ngpus = 8", "did you mean `expect`"),
        ("expect.gpus = -1", "digits only"),
        ("expect.rdma_rate = 400", "400Gb/s"),
        ("expect.rdma_rate.roce = '400G'", "infiniband, ethernet"),
        ("expect.pcie_generation = 16", "like 5"),
        ("expect.memory = 1900", "1GiB"),
        ("expect.driver = '>=570'", "at_least"),
        ("expect.ecc = { at_least = true }", "plain value"),
        ("kernel = '6.8'", "put a [expect] line"),
        ("kernel.shmmax = 1", "put a [sysctl] line"),
        ("[gpus]\npersistence = true", "did you mean `gpu`"),
    ] {
        machine.outside.write("test.toml", profile);
        machine.run("profile check test.toml").exits(2).says(hint);
    }
}
