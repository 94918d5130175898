//! `--wait`, and the lock that another run holds.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::leases::{SWAPPINESS, tuned_node};
use crate::harness::Run;

#[test]
fn a_run_that_waits_goes_on_once_the_lock_is_free() {
    for (command, value) in [
        ("apply --lease a -p fast", "1"),
        ("apply -p fast --wait 60", "1"),
        ("rollback --wait 60", "60"),
        ("rollback --lease a", "10"),
    ] {
        let machine = tuned_node();
        let lock = machine.hold_lock();
        let child = machine.start_waiting(command);
        assert_eq!(machine.sysctl(SWAPPINESS), "10");
        lock.unlock().unwrap();
        Run::from(child.wait_with_output().unwrap()).exits(0);
        assert_eq!(machine.sysctl(SWAPPINESS), value);
    }
}

#[test]
fn a_wait_that_runs_out_changes_nothing() {
    let machine = tuned_node();
    let _lock = machine.hold_lock();
    machine.refuses("apply -p fast").omits("gave up");
    machine.refuses("apply --lease a -p fast --wait 0");
    machine.refuses("rollback --wait 1").says("gave up after");
}

#[test]
fn a_signal_ends_the_wait() {
    let machine = tuned_node();
    let _lock = machine.hold_lock();
    let child = machine.start_waiting("apply --lease a -p fast --wait 86400");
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
