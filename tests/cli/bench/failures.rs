//! A job that fails or hangs in `bench --ab`, and the side that is blamed for it.

use std::fs;

use crate::harness::{Machine, Run, workstation};

const PROFILE: &str = "[sysctl]\nvm.swappiness = 10\n[env]\nMODEL_CACHE = '/data'";
const BY_ITSELF: &str = "make it pass by itself first";
const OPTIMIZE: &str = "optimize -p test.toml -- CMD";

/// Runs an A/B of a shell script, which has to fail and leave the machine as it was.
#[track_caller]
fn failed(machine: &Machine, options: &[&str], script: &str) -> Run {
    let before = machine.snapshot();
    let mut bench = machine.command("bench --ab -p test.toml --rounds 2");
    let run = Run::of(bench.args(options).args(["--", "/bin/sh", "-c", script]));
    run.exits(1).says("the machine is as it was");
    machine.assert_is(&before);
    run
}

#[test]
fn a_job_that_fails_only_tuned_is_sent_to_optimize() {
    let machine = workstation(PROFILE);
    let script = "echo ${MODEL_CACHE-unset} >>met; [ -z \"$MODEL_CACHE\" ]";
    failed(&machine, &[], script)
        .says("on the tuned side, `/bin/sh")
        .says("it passes untuned")
        .says(OPTIMIZE)
        .omits(BY_ITSELF);
    assert_eq!(machine.outside.read("met"), "/data\nunset\n");
    failed(&machine, &["--each"], script).says("on the tuned side, with env alone, ");
}

#[test]
fn a_job_that_fails_untuned_has_to_pass_by_itself() {
    let machine = workstation(PROFILE);
    failed(&machine, &[], "false")
        .says("on the untuned side as well as the tuned one")
        .says(BY_ITSELF)
        .omits(OPTIMIZE);
    failed(&machine, &[], "[ -n \"$MODEL_CACHE\" ]")
        .says("on the untuned side, `/bin/sh")
        .says("it passed tuned")
        .omits(OPTIMIZE);
}

#[test]
fn a_failure_after_a_pass_is_said_to_come_and_go() {
    let script = "[ -z \"$MODEL_CACHE\" ] || { [ ! -e warm ] && : >warm; }";
    failed(&workstation(PROFILE), &[], script)
        .says("on the tuned side, ")
        .says("it fails only at times")
        .omits(BY_ITSELF);
}

#[test]
fn the_time_limit_ends_a_job_and_its_children() {
    let machine = workstation(PROFILE);
    let script = "[ -z \"$MODEL_CACHE\" ] || { /bin/sleep 600 & echo $! >pid; echo stuck; wait; }";
    failed(&machine, &["--timeout", "1"], script)
        .says("on the tuned side, ")
        .says("(no end after 1 s); its output ends: stuck");
    // An orphan stays a zombie where nobody reaps it.
    let status = fs::read_to_string(format!("/proc/{}/status", machine.outside.get("pid")));
    assert!(!status.unwrap_or_default().contains("sleeping"));
}

#[test]
fn the_time_limit_ends_every_setup_and_the_last_one_too() {
    let options = ["--timeout", "0.1", "--setup", "exec /bin/sleep 600"];
    failed(&workstation(PROFILE), &options, "true")
        .says("(--setup: no end after 0.1 s)")
        .says("give it more time with --timeout")
        .says("the last --setup did not finish");
}

#[test]
fn the_options_of_a_round_need_rounds() {
    let machine = workstation(PROFILE);
    for options in [
        "--timeout 5",
        "--setup true",
        "--ab --energy-metric x",
        "--ab --timeout 0",
    ] {
        machine.refuses(&format!("bench {options}"));
    }
}
