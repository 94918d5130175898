//! Like rows share a line, and the count is of the lines.

use crate::harness::{EVERY_TUNER, Machine, Run, workstation};

fn rows(run: &Run, word: &str) -> usize {
    let lines = run.stdout.lines();
    lines
        .filter(|line| line.starts_with(&format!("{word} ")))
        .count()
}

fn with_interfaces(count: u32) -> Machine {
    let machine = workstation("sysctl.'net.ipv4.conf.veth*.arp_ignore' = 1");
    for index in 0..count {
        machine.add_interface(&format!("veth{index}"), 1000 + index);
    }
    machine
}

#[test]
fn the_count_is_of_the_rows_that_are_shown() {
    let machine = workstation(EVERY_TUNER);
    for (command, word, counted) in [
        ("plan -p test.toml", "change", "to change"),
        ("apply -p test.toml", "changed", "changed"),
        ("verify -v", "ok", "ok"),
        ("rollback --dry-run", "restore", "to restore"),
        ("rollback", "restored", "restored"),
    ] {
        let run = machine.run(command);
        let count = rows(&run, word);
        assert!(count > 5, "{run}");
        run.exits(0).says(&format!("\n{count} {counted}"));
    }
}

#[test]
fn the_sysctl_of_many_interfaces_is_one_row() {
    let machine = with_interfaces(300);
    for command in [
        "plan -p test.toml",
        "apply -p test.toml",
        "status",
        "rollback",
    ] {
        let run = machine.run(command);
        run.exits(0)
            .says("net.ipv4.conf.*.arp_ignore  veth0 and 299 more");
        assert!(run.stdout.lines().count() < 10, "{run}");
    }
}

#[test]
fn one_interface_that_differs_keeps_its_own_name() {
    let machine = with_interfaces(5);
    machine.run("apply -p test.toml").exits(0);
    machine.set_sysctl("net.ipv4.conf.veth3.arp_ignore", "2");
    let verify = machine.run("verify");
    verify
        .exits(1)
        .says("net.ipv4.conf.veth3.arp_ignore  2, wanted 1");
    verify.says("1 drift, 1 ok.");
}

#[test]
fn rows_that_each_have_their_own_value_are_cut_unless_all_is_asked_for() {
    let machine = with_interfaces(40);
    for index in 0..40 {
        let key = format!("net.ipv4.conf.veth{index}.arp_ignore");
        machine.set_sysctl(&key, &(10 + index).to_string());
    }
    let short = machine.run("verify -p test.toml");
    short.exits(1).says("and 32 more").says("8 drift.");
    assert_eq!(rows(&short, "drift"), 8);
    assert_eq!(rows(&machine.run("verify -v -p test.toml"), "drift"), 40);
}

#[test]
fn status_shortens_a_gpus_uuid_in_text_only() {
    let machine = workstation("gpu.0.persistence = true");
    machine.run("apply -p test.toml").exits(0);
    let uuid = &machine.gpus()[0].uuid;
    machine.run("status").says("GPU-00000000 ").omits(uuid);
    machine.run("status -v").says(uuid);
    machine.json("status").says(uuid);
}
