//! The machine around the GPUs.

use super::{as_it_is, diagnose};
use crate::fixtures::Platform;
use crate::fixtures::platforms::*;
use crate::harness::Machine;

fn zone(machine: &Machine, celsius: u32) {
    machine.set("/sys/class/thermal/thermal_zone0/temp", celsius * 1000);
}

fn unit(machine: &Machine, name: &str, lines: &str) {
    machine.set(
        &format!("/usr/lib/systemd/system/{name}.service"),
        format!("[Service]\n{lines}"),
    );
}

/// Shows each device's configuration as root sees it, with ACS as the second capability.
fn acs(machine: &Machine, control: u8) {
    let mut config = [0; 4096];
    config[0x100..0x104].copy_from_slice(&0x1481_0001_u32.to_le_bytes());
    config[0x148..0x150].copy_from_slice(&[0x0d, 0, 1, 0, 0x5f, 0, control, 0]);
    for device in machine.path("/sys/bus/pci/devices").read_dir().unwrap() {
        std::fs::write(device.unwrap().path().join("config"), config).unwrap();
    }
}

fn steal(machine: &Machine, percent: u32) {
    machine.set(
        "/proc/stat",
        format!("cpu  0 0 0 {} 0 0 0 {percent} 0 0", 100 - percent),
    );
}

fn translate_dma(machine: &Machine) {
    machine.set("/proc/cmdline", "ro init_on_alloc=0");
    machine.set("/sys/kernel/iommu_groups/0/type", "DMA-FQ");
}

#[test]
fn thermal_zones() {
    diagnose(
        SPARK,
        "thermal.zones",
        &[
            ("ok", "91 C", |it| zone(it, 91)),
            ("warn", "96 C", |it| zone(it, 96)),
            ("fail", "103 C", |it| zone(it, 103)),
        ],
    );
}

#[test]
fn gpudirect() {
    let closed = |it: &Machine| it.load_driver(false);
    diagnose(
        GH200,
        "rdma.gpudirect",
        &[
            ("ok", "DMA-BUF", as_it_is),
            ("warn", "neither", closed),
            ("warn", "neither", |it| {
                it.set_sysctl("kernel.osrelease", "5.4.0-200-generic")
            }),
            ("ok", "peermem", |it| {
                it.load_driver(false);
                it.folder("/sys/module/nvidia_peermem");
            }),
        ],
    );
    diagnose(SPARK, "rdma.gpudirect", &[("not_applicable", "", as_it_is)]);
    diagnose(
        WORKSTATION,
        "rdma.gpudirect",
        &[("not_applicable", "", closed)],
    );
}

#[test]
fn memlock() {
    const LIMITS: &str = "/etc/security/limits.d/10-rdma.conf";
    const DOCKER: &str = r#"{"default-ulimits": {"memlock": {"Soft": -1, "Hard": -1}}}"#;
    diagnose(
        GH200,
        "rdma.memlock",
        &[
            ("ok", "", as_it_is),
            ("warn", "logins", |it| it.remove(LIMITS)),
            ("warn", "64 KiB", |it| {
                it.set("/etc/security/limits.d/20-low.conf", "* soft memlock 64")
            }),
            ("warn", "64 KiB", |it| {
                it.set(LIMITS, "* soft memlock 64\n* hard memlock unlimited")
            }),
            ("warn", "logins", |it| {
                it.set(LIMITS, "* hard memlock unlimited")
            }),
            ("warn", "logins", |it| {
                it.set(LIMITS, "root - memlock unlimited")
            }),
            ("ok", "", |it| {
                it.set(LIMITS, "* - memlock unlimited\nbackup - memlock 64")
            }),
            ("warn", "slurmd", |it| unit(it, "slurmd", "")),
            ("ok", "", |it| unit(it, "slurmd", "LimitMEMLOCK=infinity")),
            ("warn", "docker", |it| {
                unit(it, "docker", "LimitMEMLOCK=64M")
            }),
            ("ok", "", |it| {
                unit(it, "docker", "");
                it.set("/etc/docker/daemon.json", DOCKER);
            }),
        ],
    );
    diagnose(
        WORKSTATION,
        "rdma.memlock",
        &[("not_applicable", "", as_it_is)],
    );
}

#[test]
fn access_control_services() {
    diagnose(
        DGX_STATION,
        "pci.acs",
        &[
            ("not_checked", "root", as_it_is),
            ("ok", "off", |it| acs(it, 0)),
            ("warn", "ACS is on", |it| acs(it, 0x1d)),
        ],
    );
    for platform in [
        Platform {
            virtual_machine: true,
            ..DGX_STATION
        },
        WORKSTATION,
    ] {
        diagnose(
            platform,
            "pci.acs",
            &[("not_applicable", "", |it| acs(it, 0x1d))],
        );
    }
}

#[test]
fn steal_time() {
    diagnose(
        CLOUD_B200,
        "cpu.steal",
        &[
            ("ok", "4%", |it| steal(it, 4)),
            ("warn", "5%", |it| steal(it, 5)),
        ],
    );
}

#[test]
fn grace_memory() {
    const STATUS: &str = "/proc/driver/nvidia/gpus/0009:01:00.0/numa_status";
    diagnose(
        GH200,
        "grace.memory",
        &[
            ("ok", "online", as_it_is),
            ("fail", "GPU 0", |it| {
                it.set(STATUS, "Node: 1\nStatus: offline")
            }),
        ],
    );
    diagnose(
        GB200_CDMM,
        "grace.memory",
        &[
            ("not_applicable", "CDMM", as_it_is),
            ("fail", "no GPU memory", |it| {
                it.remove("/proc/driver/nvidia/params")
            }),
            ("not_applicable", "CDMM", |it| {
                it.set("/proc/driver/nvidia/params", "CoherentGPUMemoryMode: \"\"");
                it.driver(|driver| driver.version = "615.20.01".into());
            }),
        ],
    );
}

#[test]
fn boot_parameters() {
    diagnose(
        WORKSTATION,
        "boot.parameters",
        &[
            ("ok", "", as_it_is),
            ("warn", "init_on_alloc=0", |it| {
                it.set("/proc/cmdline", "ro")
            }),
            ("warn", "iommu=pt", translate_dma),
        ],
    );
    diagnose(
        GH200,
        "boot.parameters",
        &[("warn", "iommu.passthrough=1", translate_dma)],
    );
    diagnose(SPARK, "boot.parameters", &[("ok", "", translate_dma)]);
    diagnose(
        CLOUD_B200,
        "boot.parameters",
        &[("not_applicable", "", as_it_is)],
    );
}

#[test]
fn topology_file() {
    const FILE: &str = "/opt/microsoft/ndv5-topo.xml";
    diagnose(
        AZURE_NDV5,
        "nccl.topology_file",
        &[
            ("ok", "fits", as_it_is),
            ("fail", "not say so", |it| it.remove(FILE)),
            ("fail", "line", |it| {
                it.write(FILE, it.read(FILE).replace("</cpu>", "</cup>"))
            }),
            ("fail", "0004:00:00.0", |it| {
                it.write(FILE, it.read(FILE).replace("0002:", "0004:"))
            }),
        ],
    );
    diagnose(
        LAPTOP,
        "nccl.topology_file",
        &[("not_applicable", "", as_it_is)],
    );
}
