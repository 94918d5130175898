//! GPUs without persistence, which nvmlInit has to start one by one.

use std::fs;

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::Pid;

use crate::harness::{EVERY_TUNER, Machine, Run, UNIT, workstation};
use crate::nvml::Effect;

fn cold(milliseconds_each: u64) -> Machine {
    let machine = workstation("gpu.persistence = true");
    for index in [0, 1] {
        machine.change_gpu(index, |gpu| gpu.cold_start_ms = milliseconds_each);
    }
    machine
}

#[test]
fn apply_waits_for_a_start_that_takes_longer_than_any_other_call_may() {
    let machine = cold(5_500);
    let apply = machine.run("apply -p test.toml");
    assert_eq!(
        apply
            .exits(0)
            .stderr
            .matches("Waiting for the driver to start the GPUs")
            .count(),
        1,
        "{apply}"
    );
    assert!(machine.gpus().iter().all(|gpu| gpu.persistence));
}

#[test]
fn an_explicit_timeout_bounds_the_start_too_and_is_named() {
    let plan = cold(60_000).json("plan -p test.toml --nvml-timeout 0.5");
    plan.exits(2)
        .has("gpu.persistence", "unknown")
        .says("nvmlInit gave no answer in 0.5 s; --nvml-timeout");
}

#[test]
fn one_gpu_that_hangs_at_its_start_hides_all() {
    let machine = cold(0);
    machine.break_nvml(None, Some(1), Effect::Hang);
    machine
        .json("plan -p test.toml --nvml-timeout 1")
        .exits(2)
        .has("gpu.persistence", "unknown")
        .says("nvmlInit");
}

#[test]
fn the_boot_unit_outwaits_two_starts() {
    let machine = cold(0);
    machine.run("apply -p test.toml --persist").exits(0);
    let unit = machine.read(UNIT);
    let seconds: u32 = unit
        .lines()
        .find_map(|line| line.strip_prefix("TimeoutStartSec="))
        .unwrap()
        .parse()
        .unwrap();
    assert!(seconds > 2 * 120, "{unit}");
}

/// systemd stops a unit by sending SIGTERM to each of its processes.
#[test]
fn the_worker_outlives_a_sigterm_to_every_process() {
    let machine = workstation(EVERY_TUNER);
    let before = machine.snapshot();
    machine.run("apply -p test.toml").exits(0);
    let after_the_gpus = machine
        .steps()
        .iter()
        .position(|step| step.contains("nr_hugepages"))
        .unwrap();
    machine.run("rollback").exits(0);

    let apply = machine
        .interrupted("apply -p test.toml", after_the_gpus, Signal::SIGSTOP)
        .spawn()
        .unwrap();
    let pid = Pid::from_raw(apply.id().cast_signed());
    waitpid(pid, Some(WaitPidFlag::WUNTRACED)).unwrap();
    let children = children_of(pid);
    for process in children.iter().chain([&pid]) {
        kill(*process, Signal::SIGTERM).unwrap();
    }
    kill(pid, Signal::SIGCONT).unwrap();

    Run::from(apply.wait_with_output().unwrap())
        .exits(1)
        .says("so it was all undone");
    assert_eq!(children.len(), 1);
    machine.assert_is(&before);
}

fn children_of(parent: Pid) -> Vec<Pid> {
    let pids = fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let is_child = |pid: &Pid| {
        fs::read_to_string(format!("/proc/{pid}/status"))
            .is_ok_and(|it| it.contains(&format!("\nPPid:\t{parent}\n")))
    };
    pids.map(Pid::from_raw).filter(is_child).collect()
}
