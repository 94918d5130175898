//! `--wait`, and the lock that another run holds.

use std::fs::File;
use std::process::Child;
use std::thread::sleep;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::leases::{SWAPPINESS, tuned_node};
use crate::harness::{Machine, Run};

const LOCK: &str = "/run/dgx-tune/lock";

fn hold_lock(machine: &Machine) -> File {
    let lock = File::open(machine.path(LOCK)).unwrap();
    lock.lock().unwrap();
    lock
}

/// Returns once the command has the lock's file open, and so has begun to wait.
fn start_waiting(machine: &Machine, command: &str) -> Child {
    let mut child = machine.command(command).spawn().unwrap();
    loop {
        assert!(child.try_wait().unwrap().is_none(), "it did not wait");
        let files = std::fs::read_dir(format!("/proc/{}/fd", child.id())).unwrap();
        for file in files.flatten() {
            let is_lock = file.path().read_link().ok() == Some(machine.path(LOCK));
            if is_lock {
                sleep(Duration::from_millis(100));
                assert!(child.try_wait().unwrap().is_none(), "it did not wait");
                return child;
            }
        }
        sleep(Duration::from_millis(5));
    }
}

#[test]
fn a_run_that_waits_goes_on_once_the_lock_is_free() {
    for (command, value) in [
        ("apply --lease a -p fast", "1"),
        ("apply -p fast --wait 60", "1"),
        ("rollback --wait 60", "60"),
        ("rollback --lease a", "10"),
    ] {
        let machine = tuned_node();
        let lock = hold_lock(&machine);
        let child = start_waiting(&machine, command);
        assert_eq!(machine.sysctl(SWAPPINESS), "10");
        lock.unlock().unwrap();
        Run::from(child.wait_with_output().unwrap()).exits(0);
        assert_eq!(machine.sysctl(SWAPPINESS), value);
    }
}

#[test]
fn a_wait_that_runs_out_changes_nothing() {
    let machine = tuned_node();
    let _lock = hold_lock(&machine);
    machine.refuses("apply -p fast").omits("gave up");
    machine.refuses("apply --lease a -p fast --wait 0");
    machine.refuses("rollback --wait 1").says("gave up after");
}

#[test]
fn a_signal_ends_the_wait() {
    let machine = tuned_node();
    let _lock = hold_lock(&machine);
    let child = start_waiting(&machine, "apply --lease a -p fast --wait 86400");
    kill(Pid::from_raw(child.id() as i32), Signal::SIGTERM).unwrap();
    Run::from(child.wait_with_output().unwrap()).exits(2);
    assert_eq!(machine.sysctl(SWAPPINESS), "10");
}

#[test]
fn a_wait_is_a_number_of_seconds() {
    let machine = tuned_node();
    for wait in ["-1", "nan", "inf", "1m", ""] {
        machine
            .refuses(&format!("apply --wait={wait}"))
            .says("number of seconds");
    }
}
