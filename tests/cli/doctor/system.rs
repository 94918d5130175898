//! The machine around the GPUs.

use super::{as_it_is, diagnose};
use crate::fixtures::Platform;
use crate::fixtures::platforms::*;
use crate::harness::Machine;

fn zone(machine: &Machine, celsius: u32) {
    machine.set("/sys/class/thermal/thermal_zone0/temp", celsius * 1000);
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
            ("ok", "91 C, in acpitz (thermal_zone0)", |it| zone(it, 91)),
            ("warn", "TSOC (thermal_zone0) is at 96 C", |it| {
                zone(it, 96);
                it.set(
                    "/sys/class/thermal/thermal_zone0/device/path",
                    r"\_TZ_.TSOC",
                );
            }),
            ("fail", "103 C", |it| zone(it, 103)),
        ],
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
            ("warn", "ACS is on", |it| acs(it, 0x20)),
            // What pci=disable_acs_redir leaves of 0x1d.
            ("ok", "off", |it| acs(it, 0x11)),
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
            ("not_applicable", "CDMM", |it| {
                it.set("/proc/driver/nvidia/params", "EnableUserNUMAManagement: 0")
            }),
            ("fail", "no GPU memory", |it| {
                it.set("/proc/driver/nvidia/params", "EnableUserNUMAManagement: 1")
            }),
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
fn the_advice_on_boot_parameters_mends_the_finding() {
    for (platform, apply) in [
        (HGX_H100, "apply -p hgx-boot"),
        (GB200, "apply -p grace-boot"),
        (SPARK, "apply --set cmdline.init_on_alloc=0"),
    ] {
        let mut machine = Machine::new(platform).with_grub();
        machine.run("doctor").says(apply);
        machine.run(apply).exits(0);
        machine.boot_through_grub();
        let doctor = machine.json("doctor");
        assert_eq!(doctor.check("boot.parameters")["status"], "ok");
    }
}

#[test]
fn no_overlay_is_advised_that_apply_would_refuse() {
    let machine = Machine::new(GB200);
    machine.set("/proc/cmdline", "ro");
    machine.change_gpu(0, |gpu| gpu.name = "NVIDIA GB300".to_owned());
    machine.set_sysctl("kernel.osrelease", "6.8.0-1030-nvidia-64k");
    let doctor = machine.run("doctor");
    doctor.says("cmdline.init_on_alloc=0").omits("grace-boot");
}
