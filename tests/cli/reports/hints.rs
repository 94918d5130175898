//! A command that is suggested for a tree must not act on the live machine when it is pasted.

use crate::fixtures::platforms::SPARK;
use crate::harness::{JOURNAL, Machine, Run};

#[track_caller]
fn keeps_the_root(machine: &Machine, run: &Run, command: &str) {
    run.says(&format!(
        "dgx-tune --root {} {command}",
        machine.root.display()
    ))
    .omits("sudo")
    .omits("`dgx-tune r");
}

#[test]
fn hints_about_the_journal_name_the_tree() {
    let machine = Machine::new(SPARK);
    keeps_the_root(&machine, &machine.run("apply"), "rollback");
    machine.set("/etc/machine-id", "ffffffffffffffffffffffffffffffff");
    keeps_the_root(&machine, &machine.run("status"), "rollback --force");
    for text in ["", r#"{"format": 999}"#] {
        machine.write(JOURNAL, text);
        keeps_the_root(&machine, &machine.run("status"), "rollback --forget");
    }
}

#[test]
fn doctors_next_steps_name_the_tree() {
    let machine = Machine::new(SPARK);
    machine.drop_lines("/proc/meminfo", "MemFree");
    machine.append("/proc/meminfo", "MemFree: 1000000 kB");
    machine.set("/usr/bin/dockerd", "");
    keeps_the_root(&machine, &machine.run("doctor"), "reclaim");
}

#[test]
fn the_next_step_after_a_check_names_the_tree() {
    let machine = Machine::new(SPARK).with_profile("sysctl.vm.swappiness = 10");
    keeps_the_root(
        &machine,
        &machine.run("profile check test.toml"),
        "plan -p test.toml",
    );
}
