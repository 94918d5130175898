//! The expectations of GPUs and their driver.

use super::{remove_last_gpu, server, verify};
use crate::fixtures::platforms::{LAPTOP, SPARK};
use crate::harness::{Machine, Run};
use crate::nvml::{Effect, Gpu};

const OF_EACH_GPU: [(&str, &str); 6] = [
    ("pcie_generation", "5"),
    ("ecc", "true"),
    ("mig", "false"),
    ("vbios", "'97.00'"),
    ("enforced_power_limit", "'700W'"),
    ("driver", "{ at_least = 535 }"),
];

#[test]
fn a_gpu_that_never_enumerated_is_missed() {
    let machine = server();
    verify(&machine, "gpus = 2").exits(0);
    verify(&machine, "gpus = 1").exits(1);
    remove_last_gpu(&machine);
    let report = verify(&machine, "gpus = 2");
    report.exits(1).has("expect.gpus", "drift");
    assert_eq!(report.column("expect.gpus", "actual"), ["1"]);
    verify(&machine, "gpus = { at_least = 1 }").exits(0);
    verify(&machine, "gpus = { at_most = 2 }").exits(0);
}

#[test]
fn a_gpu_that_is_lost_or_needs_a_reset_does_not_count_and_is_named() {
    for effect in [Effect::GpuLost, Effect::ResetRequired] {
        let machine = server();
        machine.break_nvml(None, Some(1), effect);
        verify(&machine, "gpus = 2\nmig = false")
            .exits(1)
            .has("expect.gpus", "drift")
            .says("gpu1: ");
        verify(&machine, "mig = false").exits(2);
    }
}

#[test]
fn a_gpu_for_which_the_driver_asks_for_a_recovery_does_not_count() {
    let machine = server();
    for action in 1..=5 {
        machine.change_gpu(1, |gpu| gpu.recovery_action = action);
        verify(&machine, "gpus = 2").exits(1).says("gpu1: ");
    }
    machine.change_gpu(1, |gpu| gpu.recovery_action = 0);
    verify(&machine, "gpus = 2").exits(0);
}

#[test]
fn in_a_container_a_mismatched_library_is_a_miss_and_an_unseen_driver_is_unknown() {
    for (effect, code) in [(Effect::VersionMismatch, 1), (Effect::DriverNotLoaded, 2)] {
        let machine = server();
        machine.set("/.dockerenv", "");
        verify(&machine, "gpus = 2").exits(0);
        machine.break_nvml(Some("nvmlInit"), None, effect);
        verify(&machine, "gpus = 2").exits(code);
    }
}

#[test]
fn a_gpu_that_only_the_bus_shows_does_not_count_unless_a_container_may_hide_it() {
    let machine = server();
    let gpu = machine.driver(|driver| driver.gpus.pop().unwrap());
    verify(&machine, "gpus = 2").exits(1).says(&gpu.address);

    machine.set("/.dockerenv", "");
    verify(&machine, "gpus = 2").exits(2).says("container");
    verify(&machine, "gpus = { at_least = 1 }").exits(0);
    verify(&machine, "gpus = 3").exits(1);
}

#[test]
fn a_gpu_that_a_slurm_job_cannot_see_is_not_lost() {
    let machine = server().with_profile("expect = { gpus = 2, ecc = true }");
    machine.driver(|driver| driver.gpus.pop());
    for (given, code) in [("1", 0), ("2", 1)] {
        let mut verify = machine.command("verify -p test.toml");
        verify.env("SLURM_JOB_ID", "7");
        Run::of(verify.env("SLURM_GPUS_ON_NODE", given)).exits(code);
    }
}

#[test]
fn with_a_dead_driver_no_gpu_counts_and_nothing_of_them_is_known() {
    for effect in [Effect::DriverNotLoaded, Effect::VersionMismatch] {
        let machine = server();
        machine.break_nvml(Some("nvmlInit"), None, effect);
        verify(&machine, "gpus = 2").exits(1).says("driver");
        for (key, value) in OF_EACH_GPU {
            verify(&machine, &format!("{key} = {value}")).exits(2);
        }
    }
}

#[test]
fn without_the_library_only_too_few_gpus_on_the_bus_are_certain() {
    let mut machine = server();
    machine.has_nvml = false;
    verify(&machine, "gpus = 2").exits(2);
    verify(&machine, "gpus = 3").exits(1);
}

#[test]
fn a_machine_without_a_gpu_meets_no_rule_on_gpus() {
    let machine = Machine::new(LAPTOP);
    verify(&machine, "gpus = 0").exits(0);
    for (key, value) in OF_EACH_GPU {
        verify(&machine, &format!("{key} = {value}"))
            .exits(1)
            .says("there is no NVIDIA GPU");
    }
}

/// Only the second GPU is sick, and only it is named.
#[track_caller]
fn catches(key: &str, value: &str, sicken: fn(&mut Gpu)) {
    let machine = server();
    let rule = format!("{key} = {value}");
    let knob = format!("expect.{key}");
    verify(&machine, &rule).exits(0).has(&knob, "ok");
    machine.change_gpu(1, sicken);
    let report = verify(&machine, &rule);
    let uuid = &machine.gpus()[1].uuid;
    assert_eq!(report.exits(1).instances(&knob, "drift"), [uuid]);
    machine.run("verify -p test.toml").says("gpu1");
}

#[test]
fn each_rule_names_the_gpu_that_misses_it() {
    catches("pcie_generation", "'Gen5'", |gpu| {
        gpu.pcie.as_mut().unwrap().max_generation = 3;
    });
    catches("ecc", "true", |gpu| gpu.ecc_off = true);
    catches("mig", "'off'", |gpu| gpu.mig = Some(true));
    catches("vbios", "{ at_least = '97.00.9a' }", |gpu| {
        gpu.vbios = Some("97.00.8F.00.01".into());
    });
    catches("enforced_power_limit", "{ at_least = '700W' }", |gpu| {
        gpu.power.as_mut().unwrap().out_of_band_mw = Some(500_000);
    });
}

#[test]
fn a_link_that_idles_at_a_low_generation_is_no_miss() {
    let machine = server();
    machine.change_gpu(1, |gpu| gpu.pcie.as_mut().unwrap().generation = 1);
    verify(&machine, "pcie_generation = 5").exits(0);
}

#[test]
fn a_feature_that_a_gpu_lacks_is_off_and_a_reading_that_it_lacks_is_unknown() {
    let machine = Machine::new(SPARK);
    verify(&machine, "ecc = false\nmig = false").exits(0);
    verify(&machine, "ecc = true").exits(1).says("has no ECC");
    verify(&machine, "enforced_power_limit = { at_most = '1kW' }").exits(2);
}

#[test]
fn a_mode_that_fails_to_read_is_not_off() {
    for (key, function) in [
        ("mig", "nvmlDeviceGetMigMode"),
        ("ecc", "nvmlDeviceGetEccMode"),
    ] {
        let machine = server();
        machine.break_nvml(Some(function), None, Effect::DriverNotLoaded);
        verify(&machine, &format!("{key} = false"))
            .exits(2)
            .says(function);
    }
}

#[test]
fn the_drivers_version_is_compared_as_numbers() {
    let machine = server();
    machine.driver(|driver| driver.version = "570.86.15".into());
    for (value, code) in [
        ("570", 0),
        ("'570.86.15'", 0),
        ("'570.8'", 1),
        ("{ at_least = 570.80 }", 0),
        ("{ at_least = '570.133' }", 1),
        ("{ at_most = 570 }", 0),
        ("{ at_most = 565 }", 1),
    ] {
        verify(&machine, &format!("driver = {value}")).exits(code);
    }
}
