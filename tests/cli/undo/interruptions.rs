//! A signal before every single write, rename, unlink, fsync, mount and run of a program.

use std::os::unix::process::ExitStatusExt;

use nix::sys::signal::Signal;

use crate::fixtures::platforms::{LAPTOP, SPARK};
use crate::harness::{EVERY_TUNER, JOURNAL, Machine, NCCL_CONF, Run, workstation};
use crate::nvml::{MemoryClock, WorkloadProfiles};

const NEXT: &str = "[sysctl]\nvm.swappiness = 1\nvm.dirty_ratio = 40\n[env]\nNCCL_DEBUG = 'INFO'";

/// Kills `command` at each of its steps in turn, after the commands in `setup`.
pub fn sweep(machine: &Machine, setup: &[&str], command: &str) {
    sweep_with_clean_up(machine, setup, command, || {});
}

/// `clean_up` takes away what a rollback leaves by design.
fn sweep_with_clean_up(machine: &Machine, setup: &[&str], command: &str, clean_up: impl Fn()) {
    let steps = machine.kill_at_each_step(setup, command, |run| {
        let killed = run.status.signal().is_some();
        let is_unrecorded = has_unrecorded_change(&machine.steps());
        let rollback = machine.run("rollback");
        if killed && is_unrecorded {
            rollback.says("interrupted");
        }
        rollback.exits(0);
        clean_up();
    });
    assert!(steps > 10, "only {steps} steps were seen");
}

/// Whether the machine changed after the journal last did.
fn has_unrecorded_change(steps: &[String]) -> bool {
    let mut since = steps
        .iter()
        .rev()
        .take_while(|step| !step.ends_with(JOURNAL));
    let changes = ["set ", "run ", "rename /etc"];
    since.any(|step| changes.iter().any(|change| step.starts_with(change)))
}

fn shared_workstation() -> Machine {
    let machine = workstation(EVERY_TUNER);
    machine.set(NCCL_CONF, "NCCL_IB_HCA=mlx5");
    machine.install_profile("next", NEXT);
    machine
}

#[test]
fn apply_can_be_killed_anywhere() {
    sweep(&shared_workstation(), &[], "apply -p test.toml");
}

#[test]
fn rollback_can_be_killed_anywhere() {
    sweep(&shared_workstation(), &["apply -p test.toml"], "rollback");
}

#[test]
fn a_change_of_profile_can_be_killed_anywhere() {
    sweep(
        &shared_workstation(),
        &["apply -p test.toml"],
        "apply -p next",
    );
}

#[test]
fn rollback_last_can_be_killed_anywhere() {
    sweep(
        &shared_workstation(),
        &["apply -p test.toml", "apply -p next"],
        "rollback --last",
    );
}

#[test]
fn installing_the_boot_unit_can_be_killed_anywhere() {
    sweep(
        &workstation("[sysctl]\nvm.swappiness = 10"),
        &[],
        "apply -p test.toml --persist",
    );
}

#[test]
fn a_governor_and_its_energy_preference_can_be_killed_anywhere() {
    let machine = Machine::new(LAPTOP).with_profile("[cpu]\ngovernor = 'performance'");
    sweep(&machine, &[], "apply -p test.toml");
    sweep(&machine, &["apply -p test.toml"], "rollback");
}

#[test]
fn clock_locks_workload_profiles_and_patterns_can_be_killed_anywhere() {
    let machine = workstation(
        "[gpu.0]\nlocked_clocks = 'max'\nmemory_clocks = 'max'\nworkload_profiles = 'max_q'\n\
         [sysctl]\n'net.ipv4.conf.*.arp_ignore' = 1\n[devices]\nlimits.stack = 65536",
    );
    machine.change_gpu(0, |gpu| {
        gpu.persistence = true;
        gpu.memory_clock = Some(MemoryClock {
            max_mhz: 9001,
            ..MemoryClock::default()
        });
        gpu.workload_profiles = Some(WorkloadProfiles {
            offered: [1, 40].into(),
            requested: [40].into(),
            ..WorkloadProfiles::default()
        });
    });
    machine.round_trip(|apply| assert_eq!(machine.gpu_writes().len(), 4, "{}", apply.json));
    sweep(&machine, &[], "apply -p test.toml");
    sweep(&machine, &["apply -p test.toml"], "rollback");
}

#[test]
fn devices_can_be_killed_anywhere() {
    let machine = Machine::new(SPARK).with_profile(
        "[devices]\npci_runtime_pm = { gpu = false }\nnvme_read_ahead = '8MiB'\nrdma_mtu = 9000\n\
         limits.memlock = 'unlimited'\n[sysctl]\nnet.ipv4.conf.default.arp_ignore = 1",
    );
    sweep(&machine, &[], "apply -p test.toml");
    sweep(&machine, &["apply -p test.toml"], "rollback");
}

#[test]
fn a_mount_can_be_killed_anywhere() {
    let machine = workstation("devices.hugetlbfs = '1GiB'\nhugepages.pools.1GiB = 2");
    let machine = machine.with_stand_in();
    sweep(&machine, &[], "apply -p test.toml");
    sweep(&machine, &["apply -p test.toml"], "rollback");
}

#[test]
fn loading_a_module_can_be_killed_anywhere() {
    let machine = workstation("devices.modules = ['sch_fq']\nsysctl.net.core.default_qdisc = 'fq'");
    let machine = machine.with_stand_in();
    machine.offer_module("sch_fq");
    machine.folder("/sys/module");
    // A module is never unloaded.
    let unload = || machine.remove("/sys/module/sch_fq");
    sweep_with_clean_up(&machine, &[], "apply -p test.toml", unload);
    sweep_with_clean_up(&machine, &["apply -p test.toml"], "rollback", unload);
}

#[test]
fn on_a_polite_signal_apply_finishes_or_undoes_itself() {
    let machine = shared_workstation();
    let before = machine.snapshot();
    machine.run("apply -p test.toml").exits(0);
    let steps = machine.steps();
    machine.run("rollback").exits(0);

    let first_write = steps
        .iter()
        .position(|step| step.starts_with("set "))
        .unwrap();
    let signals = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP]
        .into_iter()
        .cycle();
    for (step, signal) in (first_write..steps.len()).zip(signals) {
        println!("{signal} before {}", steps[step]);
        let apply = Run::of(&mut machine.interrupted("apply -p test.toml", step, signal));
        if apply.status.success() {
            machine.run("verify -p test.toml").exits(0);
            machine.run("rollback").exits(0);
        }
        machine.assert_is(&before);
    }
}

#[test]
fn apply_finishes_with_its_output_closed() {
    let machine = workstation(EVERY_TUNER);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);

    let mut apply = machine.command("apply -p test.toml -vv");
    let status = apply
        .stdout(writer.try_clone().unwrap())
        .stderr(writer)
        .status()
        .unwrap();
    assert_ne!(status.code(), Some(101), "it panicked");
    machine
        .run("verify -p test.toml")
        .exits(0)
        .omits("interrupted");
}

/// Nothing tells whether a killed apply had set its lock, so there is no value to go back to.
#[test]
fn undoing_the_apply_after_a_killed_one_brings_back_the_lock_of_its_profile() {
    let machine = Machine::new(SPARK);
    machine.install_profile(
        "first",
        "gpu.locked_clocks = '1500MHz'\nsysctl.vm.swappiness = 5",
    );
    machine.install_profile("second", "gpu.locked_clocks = '1200MHz'");
    machine.run("apply -p first").exits(0);
    let first_lock = machine.gpus()[0].locked_clocks_mhz;
    machine.run("rollback").exits(0);

    let mut step = 0;
    while machine.gpus()[0].locked_clocks_mhz != first_lock {
        machine.run("rollback").exits(0);
        let killed = Run::of(&mut machine.interrupted("apply -p first", step, Signal::SIGKILL));
        assert_eq!(killed.status.signal(), Some(Signal::SIGKILL as i32));
        step += 1;
    }
    machine.run("apply -p second").exits(0);

    // Without the list of GPUs, nothing tells which lock the first profile asks for.
    let second_lock = machine.gpus()[0].locked_clocks_mhz;
    let unreadable = "/sys/bus/pci/devices/ffff:00:00.0";
    machine.folder(&format!("{unreadable}/vendor"));
    machine.run("rollback --last").exits(2).says("clock lock");
    assert_eq!(machine.gpus()[0].locked_clocks_mhz, second_lock);
    machine.remove(unreadable);

    machine.set_sysctl("vm.swappiness", "30");
    machine
        .json("rollback --last")
        .exits(1)
        .has("vm.swappiness", "conflict");
    assert!(first_lock.is_some());
    assert_eq!(machine.gpus()[0].locked_clocks_mhz, first_lock);
}
