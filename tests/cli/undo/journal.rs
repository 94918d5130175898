//! The journal and its lock: order of writes, damage, clones, reboots and size.

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::Pid;
use serde_json::Value;

use crate::harness::{ENV_FILE, EVERY_TUNER, JOURNAL, Machine, Run, workstation};

const OTHER_MACHINE: &str = "ffffffffffffffffffffffffffffffff";

fn tuned() -> Machine {
    let machine = workstation(EVERY_TUNER);
    machine.run("apply -p test.toml").exits(0);
    machine
}

#[test]
fn the_journal_is_durable_before_anything_changes() {
    let steps = tuned().steps();
    let first_change = steps
        .iter()
        .position(|step| step.starts_with("set ") || step.contains(" /etc"));
    let before = &steps[..first_change.unwrap()];
    let durable = [
        "fsync /var/lib/dgx-tune/.journal.json.dgx-tune-new",
        "rename /var/lib/dgx-tune/journal.json",
        "fsync /var/lib/dgx-tune",
    ];
    assert!(
        before.windows(3).any(|steps| steps == durable),
        "{steps:#?}"
    );
}

#[test]
fn on_a_full_disk_apply_changes_nothing() {
    let mut machine = workstation(EVERY_TUNER);
    machine.kernel.disk_full = true;
    machine.refuses("apply -p test.toml").says("space");
}

#[test]
fn on_a_full_disk_rollback_still_restores_the_kernel() {
    let mut machine = workstation(EVERY_TUNER);
    let before = machine.snapshot();
    machine.run("apply -p test.toml").exits(0);

    machine.kernel.disk_full = true;
    machine
        .json("rollback")
        .has("vm.swappiness", "restored")
        .has("cpu.governor", "restored");
    assert_eq!(machine.sysctl("vm.swappiness"), "60");
    machine.kernel.disk_full = false;
    machine.run("rollback").exits(0);
    machine.assert_is(&before);
}

#[test]
fn a_second_run_names_the_holder_of_the_lock() {
    let machine = workstation(EVERY_TUNER);
    let first = machine
        .interrupted("apply -p test.toml", 8, Signal::SIGSTOP)
        .spawn()
        .unwrap();
    let pid = Pid::from_raw(first.id().cast_signed());
    waitpid(pid, Some(WaitPidFlag::WUNTRACED)).unwrap();

    let others = ["apply -p test.toml", "rollback"].map(|command| machine.run(command));
    let reader = machine.run("status");
    kill(pid, Signal::SIGCONT).unwrap();
    Run::from(first.wait_with_output().unwrap()).exits(0);

    for other in others {
        other.exits(2).says(&pid.to_string());
    }
    reader.exits(0).omits("interrupted");
    machine.run("verify").exits(0);
}

#[test]
fn a_damaged_journal_is_neither_replayed_nor_overwritten() {
    let machine = tuned();
    let whole = machine.read(JOURNAL);
    for damaged in [
        &whole.as_bytes()[..whole.len() / 2],
        b"",
        b"\0\0\0\xff",
        b"{}",
        b"[1]",
    ] {
        machine.write(JOURNAL, damaged);
        for command in [
            "apply -p test.toml",
            "rollback",
            "rollback --force",
            "verify",
            "status",
        ] {
            machine
                .refuses(command)
                .says("journal.json")
                .says("--forget");
        }
    }
}

#[test]
fn a_newer_journal_asks_for_a_newer_program() {
    let machine = tuned();
    let mut journal: Value = serde_json::from_str(&machine.read(JOURNAL)).unwrap();
    journal["format"] = 999.into();
    machine.set(JOURNAL, journal);
    for command in ["apply -p test.toml", "rollback"] {
        machine.refuses(command).says("newer");
    }
}

#[test]
fn forget_sets_the_journal_aside_and_leaves_the_machine() {
    let machine = tuned();
    machine.write(JOURNAL, "damaged");

    machine.run("rollback --forget").exits(0);
    assert_eq!(machine.knob_writes(), [""; 0]);
    assert!(machine.has(ENV_FILE) && !machine.has(JOURNAL));
    assert!(machine.snapshot().holds("damaged"));
    machine.run("apply -p test.toml").exits(0);
}

#[test]
fn a_journal_from_another_machine_is_refused_until_forced() {
    let machine = tuned();
    machine.set("/etc/machine-id", OTHER_MACHINE);
    for command in ["plan", "apply", "verify", "rollback", "status"] {
        machine.refuses(command).says("another machine");
    }
    machine.run("rollback --force").exits(0);
    assert!(!machine.has(ENV_FILE) && !machine.has(JOURNAL));
}

#[test]
fn after_a_reboot_verify_explains_the_drift() {
    let mut machine = tuned();
    machine.reboot();
    machine
        .run("verify")
        .exits(1)
        .says("has rebooted since the apply")
        .says("--persist");
}

#[test]
fn after_a_reboot_rollback_undoes_files_but_no_stale_value() {
    let mut machine = tuned();
    machine.reboot();
    machine.set_sysctl("vm.swappiness", "10");

    machine.run("rollback").exits(0);
    assert_eq!(
        [machine.knob_writes(), machine.gpu_writes()].concat(),
        [""; 0]
    );
    assert!(!machine.has(ENV_FILE) && !machine.has(JOURNAL));
}

#[test]
fn history_is_bounded_and_keeps_the_first_baseline() {
    let machine = workstation("");
    let before = machine.snapshot();
    let size_after = |values: std::ops::Range<u32>| {
        for value in values {
            machine.outside.set(
                "test.toml",
                format!("[sysctl]\nvm.swappiness = {value}\n[env]\nROUND = {value}"),
            );
            machine.run("apply -p test.toml").exits(0);
        }
        machine.snapshot().size_of("/var/lib/dgx-tune")
    };

    let (early, late) = (size_after(100..150), size_after(150..200));
    assert!(
        late <= early + early / 20,
        "grew from {early} to {late} bytes"
    );
    machine.run("rollback").exits(0);
    machine.assert_is(&before);
}

#[test]
fn a_new_machine_id_is_no_reboot() {
    let machine = tuned();
    machine.set("/etc/machine-id", OTHER_MACHINE);
    machine
        .json("rollback --force")
        .exits(0)
        .has("vm.swappiness", "restored");
}

#[test]
fn a_damaged_journal_does_not_stop_a_job_that_names_its_profile() {
    let machine = tuned();
    machine.write(JOURNAL, "damaged");
    machine
        .run("env -p test.toml")
        .exits(0)
        .says("export MODEL_CACHE=")
        .says("warning: the journal");
    machine
        .run("run -p test.toml -- /usr/bin/printenv MODEL_CACHE")
        .exits(0)
        .says("/data/models");
    machine.run("env").exits(2);
}

#[test]
fn a_reader_cannot_make_an_interrupted_run_look_alive() {
    let machine = workstation(EVERY_TUNER);
    Run::of(&mut machine.interrupted("apply -p test.toml", 8, Signal::SIGKILL));
    let trace = std::fs::File::open(machine.path("/run/dgx-tune/running")).unwrap();
    trace.lock().unwrap();
    machine
        .run("status")
        .says("was interrupted")
        .omits("right now");
}
