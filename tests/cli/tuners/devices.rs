//! PCI power management, NVMe, RDMA interfaces, modules and the hugetlbfs mount.

use crate::fixtures::platforms::{GH200, SPARK};
use crate::harness::{Machine, workstation};

const READ_AHEAD: &str = "/sys/block/nvme0n1/queue/read_ahead_kb";

fn spark(devices: &str) -> Machine {
    Machine::new(SPARK).with_profile(&format!("[devices]\n{devices}"))
}

#[test]
fn runtime_power_management_goes_by_class_or_vendor() {
    let [gpu, nic, disk] = ["000f:01:00.0", "0000:01:00.0", "0004:01:00.0"];
    for (setting, expected) in [
        ("false", ["on", "on", "on"]),
        ("{ gpu = false }", ["on", "auto", "auto"]),
        ("{ nvme = false }", ["auto", "auto", "on"]),
        ("{ 'class:0200' = false }", ["auto", "on", "auto"]),
        ("{ 'vendor:15b3' = false }", ["auto", "on", "auto"]),
        (
            "{ 'vendor:15b3' = false, network = true, gpu = false }",
            ["on", "auto", "auto"],
        ),
    ] {
        let machine = spark(&format!("pci_runtime_pm = {setting}"));
        let control = |at| machine.get(&format!("/sys/bus/pci/devices/{at}/power/control"));
        machine.round_trip(|_| assert_eq!([gpu, nic, disk].map(control), expected, "{setting}"));
    }
}

#[test]
fn read_ahead_is_set_on_nvme_namespaces_only() {
    let machine = spark("nvme_read_ahead = '8MiB'");
    for other in ["sda", "nvme0c0n1"] {
        machine.set(&format!("/sys/block/{other}/queue/read_ahead_kb"), 128);
    }
    machine.round_trip(|apply| {
        assert_eq!(
            apply.column("devices.nvme_read_ahead", "instance"),
            ["nvme0n1"]
        );
        assert_eq!(machine.get(READ_AHEAD), "8192");
    });
}

#[test]
fn the_mtu_is_set_on_rdma_interfaces_only() {
    let machine = spark("rdma_mtu = 9000");
    let mtu = |name| machine.get(&format!("/sys/class/net/{name}/mtu"));
    machine.round_trip(|apply| {
        assert_eq!(apply.instances("devices.rdma_mtu", "changed").len(), 4);
        assert_eq!(
            ["eth0", "rdma0", "rdma3"].map(mtu),
            ["1500", "9000", "9000"]
        );
    });
}

#[test]
fn an_mtu_without_rdma_is_unsupported() {
    let plan = workstation("devices.rdma_mtu = 9000").json("plan -p test.toml");
    plan.exits(0).has("devices.rdma_mtu", "unsupported");
}

#[test]
fn values_that_could_not_be_undone_or_kept_are_refused() {
    for (setting, reason) in [
        ("rdma_mtu = 1000", "1280"),
        ("nvme_read_ahead = '6KiB'", "64KiB"),
        ("modules = ['/tmp/dummy.ko']", "tcp_bbr"),
        ("limits.nofile = 'unlimited'", "nr_open"),
        ("pci_runtime_pm = { sound = false }", "vendor:15b3"),
    ] {
        spark(setting).refuses("apply -p test.toml").says(reason);
    }
}

#[test]
fn a_module_says_why_it_is_not_loaded() {
    let machine = spark("modules = ['tcp_bbr', 'sch_fq', 'ib_umad', 'nvidia_peermem']");
    let index = format!("/lib/modules/{}/modules.dep", SPARK.pages.kernel_release);
    machine.set(
        &index,
        "kernel/net/sched/sch_fq.ko.zst:\nupdates/nvidia-peermem.ko:",
    );
    machine.folder("/sys/module/tcp_bbr");

    let plan = machine.json("plan -p test.toml");
    plan.exits(0).has("devices.modules.tcp_bbr", "ok");
    for (module, why) in [
        ("sch_fq", "--root"),
        ("ib_umad", "no such module"),
        ("nvidia_peermem", "GB10"),
    ] {
        let knob = format!("devices.modules.{module}");
        assert!(
            plan.has(&knob, "unsupported").column(&knob, "detail")[0].contains(why),
            "{knob}"
        );
    }
}

#[test]
fn hugetlbfs_needs_the_page_size_and_is_never_mounted_in_a_tree() {
    for (platform, why) in [(GH200, "no 1GiB pages"), (SPARK, "--root")] {
        let machine = Machine::new(platform).with_profile("devices.hugetlbfs = '1GiB'");
        machine
            .json("plan -p test.toml")
            .has("devices.hugetlbfs", "unsupported")
            .says(why);
    }
}
