//! However a search ends, the machine comes back.

use std::os::unix::process::ExitStatusExt;

use nix::libc::EINVAL;
use nix::sys::signal::Signal;
use serde_json::json;

use super::{arguments, search, text, write_job};
use crate::harness::{Machine, Run, workstation};

const TRIES: &str = "--try vm.swappiness=7 --try gpu.power_limit=200W --try env.A=1 --runs 40";

fn tuned_workstation() -> Machine {
    let machine = workstation("sysctl.vm.swappiness = 1\nenv.A = 'usual'");
    machine.run("apply -p test.toml").exits(0);
    machine
}

#[test]
fn ctrl_c_shows_what_was_learned_and_claims_nothing() {
    let machine = tuned_workstation();
    write_job(
        &machine,
        "echo >>met; [ $(knob swappiness) != 7 ] || rate=1200
         [ $(wc -l <met) != 12 ] || { rm met; kill -INT $PPID; exec sleep 600; }",
    );
    let report = search(&machine, &format!("{TRIES} --save best.toml"));
    report.exits(1).says("a signal stopped the run");
    assert_eq!(report.json["chosen"], json!({}));
    assert_eq!(report.json["candidate"], json!({"vm.swappiness": "7"}));
    assert_eq!(super::runs(&report).len(), 10);
    assert!(!machine.outside.has("best.toml"));
    text(&machine, TRIES)
        .says("looked best so far, and is not confirmed")
        .says("vm.swappiness  1 → 7")
        .omits("faster");
}

#[test]
fn after_a_kill_the_first_rollback_undoes_only_the_search() {
    let machine = tuned_workstation();
    let before = machine.snapshot();
    write_job(&machine, "[ $(knob swappiness) != 7 ] || kill -9 $PPID");
    let run = machine.run(&arguments(TRIES));
    assert_eq!(run.status.signal(), Some(Signal::SIGKILL as i32));
    assert_eq!(machine.sysctl("vm.swappiness"), "7");
    machine.run("rollback").exits(0);
    machine.assert_is(&before);
}

#[test]
fn a_kill_at_any_write_of_the_first_switches_is_undone() {
    let mut changed = 0;
    for step in 1..70 {
        let machine = tuned_workstation();
        let before = machine.snapshot().without_drafts();
        write_job(&machine, "");
        let run = Run::of(&mut machine.interrupted(&arguments(TRIES), step, Signal::SIGKILL));
        assert_eq!(
            run.status.signal(),
            Some(Signal::SIGKILL as i32),
            "{step}: {run}"
        );
        changed += usize::from(machine.sysctl("vm.swappiness") == "7");
        if machine.run("status").stderr.contains("interrupted") {
            machine.run("rollback").exits(0);
        }
        let after = machine.snapshot().without_drafts();
        assert_eq!(before.differences(&after), "", "step {step}");
    }
    assert!(changed > 0);
}

#[test]
fn a_write_that_fails_ends_the_search() {
    let mut machine = tuned_workstation();
    let path = "/proc/sys/vm/vfs_cache_pressure".to_owned();
    machine.kernel.rejects.insert(path, EINVAL);
    write_job(&machine, "");
    search(&machine, &format!("{TRIES} --try vm.vfs_cache_pressure=5"))
        .exits(1)
        .says("cannot switch vm.vfs_cache_pressure");
}

#[test]
fn the_last_setup_meets_the_machine_and_the_variables_as_they_were() {
    for tries in [TRIES, "--try env.A=1"] {
        let machine = tuned_workstation();
        machine.write_gpu_job(
            "setup",
            "echo $(cat root/proc/sys/vm/swappiness) $A >server",
        );
        machine.outside.chmod("setup", 0o755);
        write_job(
            &machine,
            "[ \"$(cut -d' ' -f2 server)\" != 1 ] || rate=1200",
        );
        let report = search(&machine, &format!("{tries} --setup ./setup"));
        assert_eq!(report.exits(0).json["chosen"], json!({"env.A": "1"}));
        assert_eq!(machine.outside.get("server"), "1 usual");
    }
}
