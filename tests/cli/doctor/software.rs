//! The driver, CUDA and PyTorch.

use super::{as_it_is, diagnose, enter_container};
use crate::fixtures::platforms::{CLOUD_B200, SPARK, WORKSTATION};
use crate::harness::Machine;

fn unload_uvm(machine: &Machine) {
    machine.remove("/sys/module/nvidia_uvm");
    let index = format!(
        "/lib/modules/{}/modules.dep",
        machine.sysctl("kernel.osrelease")
    );
    machine.set(
        &index,
        "updates/dkms/nvidia-uvm.ko.zst: updates/dkms/nvidia.ko.zst",
    );
}

fn driver(machine: &Machine, version: &str) {
    machine.driver(|driver| driver.version = version.into());
}

#[test]
fn uvm() {
    diagnose(
        WORKSTATION,
        "driver.uvm",
        &[
            ("ok", "loaded", as_it_is),
            ("fail", "no nvidia_uvm", |it| {
                it.remove("/sys/module/nvidia_uvm")
            }),
            ("warn", "not loaded", unload_uvm),
            ("ok", "", enter_container),
            ("fail", "/dev/nvidia-uvm", |it| it.write("/.dockerenv", "")),
            ("ok", "will load", |it| {
                unload_uvm(it);
                it.write("/usr/bin/nvidia-modprobe", "");
            }),
        ],
    );
}

#[test]
fn open_modules() {
    let closed = |it: &Machine| it.load_driver(false);
    diagnose(
        CLOUD_B200,
        "driver.open_modules",
        &[("ok", "", as_it_is), ("fail", "proprietary", closed)],
    );
    diagnose(
        WORKSTATION,
        "driver.open_modules",
        &[("not_applicable", "", closed)],
    );
}

#[test]
fn driver_version() {
    let (r565, r570) = (
        |it: &Machine| driver(it, "565.57.01"),
        |it: &Machine| driver(it, "570.148.08"),
    );
    diagnose(
        CLOUD_B200,
        "driver.version",
        &[("ok", "570", r570), ("fail", "565.57.01", r565)],
    );
    diagnose(SPARK, "driver.version", &[("fail", "570.148.08", r570)]);
    diagnose(
        WORKSTATION,
        "driver.version",
        &[("not_applicable", "", r565)],
    );
}

#[test]
fn cuda_version() {
    diagnose(
        CLOUD_B200,
        "cuda.version",
        &[
            ("not_applicable", "", as_it_is),
            ("ok", "12.8.1", |it| it.install_cuda("12.8.1")),
            ("ok", "12.10.0", |it| it.install_cuda("12.10.0")),
            ("warn", "12.6.3", |it| it.install_cuda("12.6.3")),
        ],
    );
    diagnose(
        SPARK,
        "cuda.version",
        &[("warn", "12.8.1", |it| it.install_cuda("12.8.1"))],
    );
}

#[test]
fn pytorch() {
    diagnose(
        SPARK,
        "pytorch.build",
        &[
            ("not_applicable", "", as_it_is),
            ("ok", "2.9.0", |it| {
                it.install_pytorch("'13.0'", "sm_90 sm_100 sm_120")
            }),
            ("ok", "", |it| {
                it.install_pytorch("'12.6'", "sm_90 compute_90")
            }),
            ("fail", "not sm_121", |it| {
                it.install_pytorch("'12.8'", "sm_90 sm_100")
            }),
            ("fail", "CPU-only", |it| it.install_pytorch("None", "")),
            ("fail", "older than Blackwell", |it| {
                it.install_pytorch("'12.4'", "")
            }),
            ("not_checked", "", |it| it.install_pytorch("'13.0'", "")),
        ],
    );
}
