//! Leases, and what other people, other leases and the kernel do to the same knobs.

use super::leases::{MAP_COUNT, SWAPPINESS, node, tuned_node};
use crate::fixtures::platforms::LAPTOP;
use crate::harness::{Machine, NCCL_CONF};

#[test]
fn a_job_neither_mends_nor_trips_over_the_profiles_drift() {
    let machine = tuned_node();
    machine.set_sysctl(MAP_COUNT, "77");
    machine.set_sysctl(SWAPPINESS, "33");
    machine.run("apply --lease a -p fast").exits(0);
    machine.run("rollback --lease a").exits(0);
    assert_eq!(machine.sysctl(MAP_COUNT), "77");
    assert_eq!(machine.sysctl(SWAPPINESS), "33");
    machine.run("verify").exits(1);
}

#[test]
fn what_someone_sets_during_a_job_stays_unless_the_end_is_forced() {
    for (option, status, value) in [("", "kept", "33"), ("--force", "restored", "60")] {
        let machine = node();
        machine.run("apply --lease a -p fast").exits(0);
        machine.set_sysctl(SWAPPINESS, "33");
        machine.json("verify").exits(1).has(SWAPPINESS, "drift");
        machine
            .json(&format!("rollback --lease a {option}"))
            .exits(0)
            .has(SWAPPINESS, status);
        assert_eq!(machine.sysctl(SWAPPINESS), value);
    }
}

#[test]
fn a_value_that_the_kernel_set_along_with_the_profile_comes_back() {
    const KEY: &str = "vm.min_free_kbytes";
    let machine = node();
    let before = machine.snapshot();
    let untuned = machine.sysctl(KEY);
    machine
        .run("apply -p site --set hugepages.transparent=always")
        .exits(0);
    let raised = machine.sysctl(KEY);
    assert_ne!(raised, untuned);
    for value in ["65536", &untuned] {
        machine
            .run(&format!("apply --lease a --set {KEY}={value}"))
            .exits(0);
        machine.run("rollback --lease a").exits(0);
        assert_eq!(machine.sysctl(KEY), raised);
        machine.run("verify").exits(0);
    }
    machine.run("rollback").exits(0);
    machine.assert_is(&before);
}

#[test]
fn that_value_also_comes_back_after_another_lease_has_moved_it() {
    let machine = node();
    machine
        .run("apply -p site --set hugepages.transparent=always")
        .exits(0);
    let raised = machine.sysctl("vm.min_free_kbytes");
    for command in [
        "apply --lease a --set hugepages.transparent=never",
        "apply --lease b --set vm.min_free_kbytes=200000",
        "rollback --lease a",
        "rollback --lease b",
    ] {
        machine.run(command).exits(0);
    }
    assert_eq!(machine.sysctl("vm.min_free_kbytes"), raised);
}

#[test]
fn persistence_stays_for_a_power_limit_that_someone_set_during_the_job() {
    let machine = tuned_node();
    machine
        .run("apply --lease a --set gpu.persistence=true")
        .exits(0);
    machine.change_gpu(0, |gpu| gpu.power.as_mut().unwrap().limit_mw = 250_000);
    machine.run("rollback --lease a").exits(0).says("kept");
    let gpus = machine.gpus();
    assert_eq!((gpus[0].persistence, gpus[1].persistence), (true, false));
    machine.run("verify").exits(0);
}

#[test]
fn a_frequency_cap_is_undone_even_if_heat_has_lowered_it() {
    let machine = node();
    let before = machine.snapshot();
    machine
        .run("apply --lease a --set cpu.max_frequency=2GHz")
        .exits(0);
    machine.set(
        "/sys/devices/system/cpu/cpufreq/policy0/scaling_max_freq",
        1_800_000,
    );
    machine.run("rollback --lease a").exits(0);
    machine.assert_is(&before);
}

#[test]
fn a_lease_keeps_the_persistence_that_an_earlier_one_gave_it() {
    let machine = node();
    let before = machine.snapshot();
    machine
        .run("apply --lease a --set gpu.persistence=true")
        .exits(0);
    machine
        .run("apply --lease b --set gpu.power_limit=200W")
        .exits(0);
    machine.run("rollback --lease a").exits(0);
    assert_eq!(machine.gpus()[0].power.as_ref().unwrap().limit_mw, 200_000);
    machine.run("rollback --lease b").exits(0);
    machine.assert_is(&before);
}

#[test]
fn a_lease_neither_hides_nor_leaves_a_governor_that_pins_another_preference() {
    let machine = Machine::new(LAPTOP);
    machine.install_profile("site", "cpu.energy_preference = 'power'");
    machine.run("apply -p site").exits(0);
    machine
        .run("apply --lease a --set cpu.energy_preference=performance")
        .exits(0);
    machine.refuses("apply --set cpu.governor=performance");
    machine
        .run("apply --lease b --set cpu.governor=performance")
        .exits(0);
    machine.run("rollback --lease a").exits(0);
    machine.run("rollback --lease b").exits(0);
    machine.run("verify").exits(0);
}

#[test]
fn the_preference_that_a_jobs_governor_has_pinned_comes_back() {
    let machine = Machine::new(LAPTOP);
    let before = machine.snapshot();
    machine
        .run("apply --set cpu.governor=powersave --only cpu.governor")
        .exits(0);
    machine
        .run("apply --lease a --set cpu.governor=performance")
        .exits(0);
    machine.run("rollback --lease a").exits(0);
    let now = machine.snapshot().without("/var");
    assert_eq!(before.without("/var").differences(&now), "");
}

#[test]
fn a_variable_leaves_alone_the_files_that_it_does_not_go_into() {
    let machine = node();
    machine
        .run("apply -p site --set env.NCCL_DEBUG=WARN")
        .exits(0);
    let edited = format!("NCCL_DEBUG=INFO\n{}", machine.read(NCCL_CONF));
    machine.write(NCCL_CONF, &edited);
    machine.run("apply --lease a --set env.JOB=1").exits(0);
    machine.run("rollback --lease a").exits(0);
    assert_eq!(machine.read(NCCL_CONF), edited);
}
