//! Persistence and power limits through the fake NVML, and GPUs in trouble.

use std::time::{Duration, Instant};

use crate::fixtures::Platform;
use crate::fixtures::platforms::{GH200, LAPTOP, SPARK_OEM};
use crate::harness::{EVERY_TUNER, Machine, workstation};
use crate::nvml::Effect;

const CAPPED: &str = "[gpu]\npower_limit = '300W'\npersistence = true";

fn watts(machine: &Machine) -> Vec<u32> {
    machine
        .gpus()
        .iter()
        .map(|gpu| gpu.power.unwrap().limit_mw / 1000)
        .collect()
}

/// As an administrator would, with persistence on so that the limits last.
fn set_watts(machine: &Machine, watts: [u32; 2]) {
    machine.driver(|driver| {
        for (gpu, watts) in driver.gpus.iter_mut().zip(watts) {
            gpu.persistence = true;
            gpu.power.as_mut().unwrap().limit_mw = watts * 1000;
        }
    });
}

#[test]
fn every_gpu_is_set_and_named_by_uuid() {
    let machine = workstation(CAPPED);
    let uuids: Vec<_> = machine.gpus().into_iter().map(|gpu| gpu.uuid).collect();
    machine.round_trip(|apply| {
        assert_eq!(apply.column("gpu.power_limit", "instance"), uuids);
        assert_eq!(watts(&machine), [300, 300]);
    });
}

#[test]
fn persistence_goes_on_first_and_off_last() {
    let machine = workstation(CAPPED);
    let first_gpu = || {
        machine
            .gpu_writes()
            .into_iter()
            .filter(|call| call.contains("gpu0"))
            .collect::<Vec<_>>()
    };

    machine.run("apply -p test.toml").exits(0);
    assert_eq!(
        first_gpu(),
        [
            "nvmlDeviceSetPersistenceMode gpu0 1",
            "nvmlDeviceSetPowerManagementLimit gpu0 300000"
        ]
    );
    machine.run("rollback").exits(0);
    assert_eq!(
        first_gpu(),
        [
            "nvmlDeviceSetPowerManagementLimit gpu0 350000",
            "nvmlDeviceSetPersistenceMode gpu0 0"
        ]
    );
}

#[test]
fn a_limit_is_a_name_watts_or_a_share() {
    for (limit, expected) in [("max", 350), ("default", 350), ("250W", 250), ("80%", 280)] {
        let machine = workstation(&format!("[gpu]\npower_limit = '{limit}'"));
        set_watts(&machine, [200, 220]);
        machine.round_trip(|_| assert_eq!(watts(&machine), [expected; 2], "{limit}"));
    }
}

#[test]
fn a_limit_that_would_vanish_without_persistence_is_no_silent_success() {
    let machine = workstation("[gpu]\npower_limit = '300W'");
    machine.run("apply -p test.toml").says("persistence");
}

#[test]
fn a_limit_out_of_range_is_refused_with_the_range() {
    let machine = workstation(
        "[sysctl]\nvm.swappiness = 10\n[gpu]\npersistence = true\npower_limit = '900W'",
    );
    machine
        .refuses("apply -p test.toml")
        .says("100 W")
        .says("350 W")
        .says("900 W");
}

#[test]
fn the_requested_limit_comes_back_under_an_out_of_band_cap() {
    let machine = workstation(CAPPED);
    set_watts(&machine, [340, 340]);
    machine.driver(|driver| driver.gpus[0].power.as_mut().unwrap().out_of_band_mw = Some(250_000));
    machine.round_trip(|apply| _ = apply.has("gpu.power_limit", "changed").says("250 W"));
}

#[test]
fn rollback_follows_uuids_when_indexes_change() {
    let machine = workstation(CAPPED);
    set_watts(&machine, [200, 220]);
    machine.run("apply -p test.toml").exits(0);

    machine.driver(|driver| driver.gpus.reverse());
    machine.run("rollback").exits(0);
    assert_eq!(watts(&machine), [220, 200]);
}

#[test]
fn a_gb10_has_no_power_limit_and_that_is_normal() {
    Machine::new(SPARK_OEM)
        .with_profile(CAPPED)
        .round_trip(|apply| {
            apply
                .has("gpu.power_limit", "unsupported")
                .has("gpu.persistence", "changed");
        });
}

#[test]
fn rollback_keeps_persistence_where_gpu_memory_would_go_offline() {
    let machine = Machine::new(Platform {
        persistence: false,
        ..GH200
    })
    .with_profile(CAPPED);
    machine.run("apply -p test.toml").exits(0);

    machine
        .json("rollback")
        .exits(0)
        .has("gpu.persistence", "kept")
        .has("gpu.power_limit", "restored");
    assert!(machine.gpus()[0].persistence);
}

#[test]
fn no_gpu_is_unsupported() {
    Machine::new(LAPTOP)
        .with_profile(EVERY_TUNER)
        .round_trip(|apply| {
            assert_eq!(
                apply
                    .has("gpu.persistence", "unsupported")
                    .tuners("unsupported"),
                ["gpu"]
            );
        });
}

#[test]
fn a_gpu_without_a_library_is_unknown_and_the_rest_is_done() {
    let mut machine = workstation(EVERY_TUNER);
    machine.has_nvml = false;
    let before = machine.snapshot();

    machine
        .json("apply -p test.toml")
        .exits(2)
        .has("gpu.persistence", "unknown")
        .has("vm.swappiness", "changed");
    machine.run("verify").exits(2);
    machine.set_sysctl("kernel.numa_balancing", "1");
    machine.run("verify").exits(1);
    machine.run("rollback").exits(0);
    machine.assert_is(&before);
}

#[test]
fn a_broken_driver_is_unknown_with_its_cause() {
    for (effect, cause) in [
        (Effect::DriverNotLoaded, "not loaded"),
        (Effect::VersionMismatch, "mismatch"),
    ] {
        let machine = workstation(EVERY_TUNER);
        machine.break_nvml(Some("nvmlInit"), None, effect);
        let apply = machine.json("apply -p test.toml");
        apply
            .exits(2)
            .has("gpu.persistence", "unknown")
            .has("vm.swappiness", "changed")
            .says(cause);
    }
}

#[test]
fn a_call_that_an_old_driver_lacks_is_unsupported() {
    let machine = workstation(CAPPED);
    machine.break_nvml(
        Some("nvmlDeviceGetPowerManagementLimitConstraints"),
        None,
        Effect::FunctionNotFound,
    );
    machine.round_trip(|apply| {
        _ = apply
            .has("gpu.power_limit", "unsupported")
            .has("gpu.persistence", "changed")
    });
}

#[test]
fn one_lost_gpu_does_not_hide_the_other() {
    let machine = workstation(CAPPED);
    machine.break_nvml(None, Some(0), Effect::GpuLost);

    assert_eq!(
        machine
            .json("apply -p test.toml")
            .exits(2)
            .says("lost")
            .tuners("unknown"),
        ["gpu"]
    );
    assert_eq!(watts(&machine), [350, 300]);
}

#[test]
fn a_setter_without_permission_fails_the_apply() {
    let machine = workstation(EVERY_TUNER);
    machine.driver(|driver| driver.unprivileged = true);
    let before = machine.snapshot();

    machine.run("plan -p test.toml").exits(0);
    machine
        .run("apply -p test.toml")
        .exits(1)
        .says("permission");
    machine.assert_is(&before);
}

#[test]
fn a_hung_call_is_abandoned_and_named() {
    let machine = workstation(EVERY_TUNER);
    machine.break_nvml(Some("nvmlDeviceGetPersistenceMode"), Some(0), Effect::Hang);

    let start = Instant::now();
    let plan = machine.json("plan -p test.toml --nvml-timeout 1");
    assert!(start.elapsed() < Duration::from_secs(9));
    plan.exits(2)
        .says("nvmlDeviceGetPersistenceMode")
        .has("vm.swappiness", "drift");
    assert_eq!(
        plan.instances("gpu.persistence", "drift"),
        [&machine.gpus()[1].uuid]
    );
}

#[test]
fn rollback_restores_the_rest_when_the_driver_hangs() {
    let machine = workstation(EVERY_TUNER);
    let before = machine.snapshot();
    machine.run("apply -p test.toml").exits(0);

    machine.break_nvml(Some("nvmlInit"), None, Effect::Hang);
    let rollback = machine.run("rollback --nvml-timeout 1");
    assert!(!rollback.says("nvmlInit").status.success());
    assert_eq!(machine.sysctl("vm.swappiness"), "60");

    machine.driver(|driver| driver.faults.clear());
    machine.run("rollback").exits(0);
    machine.assert_is(&before);
}

#[test]
fn a_gpu_that_is_gone_waits_for_a_later_rollback() {
    let machine = workstation(EVERY_TUNER);
    let before = machine.snapshot();
    machine.run("apply -p test.toml").exits(0);

    let gone = machine.driver(|driver| driver.gpus.remove(0));
    let rollback = machine.json("rollback");
    assert_eq!(
        rollback
            .exits(1)
            .has("vm.swappiness", "restored")
            .tuners("pending"),
        ["gpu"]
    );
    assert_eq!(watts(&machine), [350]);

    machine.driver(|driver| driver.gpus.insert(0, gone));
    machine.run("rollback").exits(0);
    machine.assert_is(&before);
}
