//! A captured profile holds siblings to the hardware of the good machine.

use super::rdma::with_storage_ports;
use super::system::set_memory_gib;
use super::{remove_last_gpu, server, set_port};
use crate::fixtures::Platform;
use crate::fixtures::platforms::*;
use crate::harness::Machine;
use crate::nvml::Effect;

const VERIFY: &str = "verify --strict -p good.toml --only expect";
const PLATFORMS: [Platform; 16] = [
    SPARK,
    SPARK_OEM,
    GH200,
    GB200,
    GB200_CDMM,
    DGX_1V,
    DGX_2,
    DGX_STATION,
    DGX_A100,
    HGX_H100,
    HGX_B200,
    CLOUD_B200,
    AZURE_NDV4,
    AZURE_NDV5,
    WORKSTATION,
    LAPTOP,
];

/// Returns the `[expect]` section, which the same machine has to meet.
#[track_caller]
fn capture(machine: &Machine) -> String {
    machine.run("profile capture --output good.toml").exits(0);
    machine.run(VERIFY).exits(0);
    let profile = machine.outside.read("good.toml");
    profile.split_once("[expect]\n").unwrap().1.to_owned()
}

#[test]
fn every_platform_meets_its_own_capture() {
    for platform in PLATFORMS {
        let machine = Machine::new(platform);
        let section = capture(&machine);
        let gpus = format!("gpus = {}\n", platform.gpus.len());
        assert_eq!(section.contains(&gpus), machine.has_nvml, "{section}");
        machine.run("verify -p good.toml").exits(0);
    }
}

#[test]
fn every_tuned_platform_meets_its_own_capture_strictly() {
    for platform in PLATFORMS {
        let machine = Machine::new(platform).with_stand_in();
        machine.run("apply").exits(0);
        machine.run("profile capture --output good.toml").exits(0);
        machine.run("verify --strict -p good.toml").exits(0);
    }
}

#[test]
fn an_active_rule_that_the_machine_does_not_support_becomes_a_comment() {
    let profile = "cpu.governor = 'performance'\ndevices.limits.memlock = 'unlimited'";
    let machine = Machine::new(AZURE_NDV5).with_profile(profile);
    machine.run("apply -p test.toml").exits(0);
    machine
        .run("profile capture")
        .says("\n# governor = \"performance\"  (unsupported here: ")
        .says("\nlimits.memlock = \"unlimited\"\n");
}

#[test]
fn a_server_is_written_in_full() {
    insta::assert_snapshot!(capture(&server()));
}

#[test]
fn a_sibling_with_less_misses_it() {
    type Fault = fn(&Machine);
    let faults: [(&str, Fault); 5] = [
        ("expect.gpus", remove_last_gpu),
        ("expect.rdma_ports", |machine| {
            set_port(machine, 0, "state", "1: DOWN");
        }),
        ("expect.pcie_generation", |machine| {
            machine.change_gpu(0, |gpu| gpu.pcie.as_mut().unwrap().max_generation = 3);
        }),
        ("expect.nvme_disks", |machine| {
            machine.remove("/sys/block/nvme0n1");
        }),
        ("expect.memory", |machine| set_memory_gib(machine, 1952)),
    ];
    for (key, fault) in faults {
        let machine = server();
        set_memory_gib(&machine, 2015);
        capture(&machine);
        set_memory_gib(&machine, 2014);
        machine.run(VERIFY).exits(0);
        fault(&machine);
        machine.run(VERIFY).exits(1).says(key);
    }
}

#[test]
fn what_a_machine_lacks_is_left_out() {
    let spark = capture(&Machine::new(SPARK));
    for key in ["ecc", "mig", "enforced_power_limit"] {
        assert!(!spark.contains(key), "{spark}");
    }
    let laptop = capture(&Machine::new(LAPTOP));
    for key in ["gpus", "driver", "rdma"] {
        assert!(!laptop.contains(key), "{laptop}");
    }
}

#[test]
fn devices_that_differ_give_a_floor_or_a_rule_for_each_link_layer() {
    let machine = with_storage_ports();
    machine.change_gpu(1, |gpu| gpu.pcie.as_mut().unwrap().max_generation = 4);
    machine.change_gpu(1, |gpu| gpu.mig = Some(true));
    let section = capture(&machine);
    for line in [
        "pcie_generation = { at_least = 4 }",
        "rdma_ports.infiniband = 6",
        "rdma_rate.infiniband = \"400 Gb/s\"",
        "rdma_rate.ethernet = \"100 Gb/s\"",
    ] {
        assert!(section.contains(line), "{section}");
    }
    assert!(!section.contains("mig"), "{section}");
    let run = machine.run("profile capture");
    run.says("expect.mig is left out: it differs");
}

#[test]
fn what_cannot_be_read_is_left_out_with_a_warning() {
    let machine = server();
    machine.break_nvml(Some("nvmlInit"), None, Effect::VersionMismatch);
    let run = machine.run("profile capture");
    run.exits(0).says("expect.driver is left out: NVML");
    assert!(!run.stdout.contains("gpus"), "{run}");
}

#[test]
fn devices_that_do_not_count_are_named() {
    type Fault = fn(&Machine);
    let faults: [(&str, Fault); 5] = [
        (
            "expect.rdma_ports = 7 does not count mlx5_5: down\n",
            |machine| {
                set_port(machine, 5, "state", "1: DOWN");
            },
        ),
        ("expect.gpus = 1 does not count gpu1: ", |machine| {
            machine.break_nvml(None, Some(1), Effect::GpuLost);
        }),
        ("expect.ecc is left out: gpu1: ", |machine| {
            machine.break_nvml(None, Some(1), Effect::GpuLost);
        }),
        ("expect.gpus is left out: 0000:", |machine| {
            machine.break_nvml(Some("nvmlInit"), None, Effect::VersionMismatch);
        }),
        ("expect.nvme_disks is left out: nvme0n1: ", |machine| {
            machine.set("/sys/block/nvme0n1/size", "0");
        }),
    ];
    for (warning, fault) in faults {
        let machine = server();
        assert_eq!(machine.run("profile capture").stderr, "");
        fault(&machine);
        let run = machine.run("profile capture");
        assert!(run.exits(0).stderr.contains(warning), "{run}");
    }
}
