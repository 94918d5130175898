//! NVML under the GPU Operator's driver folder.

use std::fs;

use crate::harness::{FAKES, Machine, workstation};

const FOLDER: &str = "/run/nvidia/driver/usr/lib/x86_64-linux-gnu";
const READY: &str = "/run/nvidia/validations/.driver-ctr-ready";

fn library() -> String {
    format!("{FOLDER}/libnvidia-ml.so.580.65.06")
}

fn with_driver_container() -> Machine {
    let profile = "gpu.persistence = true\ngpu.power_limit = '300W'";
    let mut machine = workstation(profile).with_stand_in();
    machine.has_nvml = false;
    mount_driver(&machine);
    machine
}

fn mount_driver(machine: &Machine) {
    machine.remove("/run/nvidia");
    machine.write(&library(), fs::read(&FAKES.nvml).unwrap());
    let link = format!("{FOLDER}/libnvidia-ml.so.1");
    machine.link(&link, "libnvidia-ml.so.580.65.06");
    machine.set(READY, "GDS_ENABLED: false");
}

#[test]
fn the_gpus_are_tuned_through_the_driver_containers_library() {
    let machine = with_driver_container();
    machine.round_trip(|apply| {
        apply.has("gpu.power_limit", "changed");
    });
}

#[test]
fn a_driver_container_that_is_stopping_is_left_alone() {
    let machine = with_driver_container();
    machine.remove(READY);
    let verify = machine.json("verify -p test.toml");
    verify.exits(2).says("is not ready");
    assert_eq!(machine.nvml_calls(), [""; 0]);

    // Without the Operator, nothing says when the container is ready.
    machine.remove("/run/nvidia/validations");
    machine.json("verify -p test.toml").exits(1);
}

#[test]
fn a_library_that_a_user_could_replace_is_not_loaded() {
    for path in [&library(), "/run/nvidia/driver/usr", "/run/nvidia"] {
        let machine = with_driver_container();
        machine.chmod(path, 0o777);
        machine
            .json("verify -p test.toml")
            .exits(2)
            .says("a user other than root could replace it");
        assert_eq!(machine.nvml_calls(), [""; 0], "{path}");
    }
}

#[test]
fn no_library_is_loaded_from_a_plain_tree() {
    let mut machine = with_driver_container();
    machine.has_stand_in = false;
    machine.json("verify -p test.toml").exits(2);
    assert_eq!(machine.nvml_calls(), [""; 0]);
}

#[test]
fn the_boot_unit_does_not_keep_kubelet_from_bringing_the_driver() {
    let mut machine = with_driver_container();
    machine.run("apply -p test.toml --persist").exits(0);
    machine.reboot();
    mount_driver(&machine);
    machine.remove(READY);
    machine.set("/proc/self/cgroup", "0::/system.slice/dgx-tune.service");
    let boot = machine.run("boot");
    boot.exits(0).omits("Waiting").says("dgx-tune-wait.service");

    machine.set(READY, "GDS_ENABLED: false");
    machine.set(
        "/proc/self/cgroup",
        "0::/system.slice/dgx-tune-wait.service",
    );
    machine.run("boot --resume").exits(0);
    machine.json("verify").exits(0).has("gpu.power_limit", "ok");
}
