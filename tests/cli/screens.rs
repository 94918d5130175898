//! The screens that people see most. Review a change with `cargo insta review`.

use insta::assert_snapshot;

use crate::fixtures::platforms::{SPARK, SPARK_OEM};
use crate::harness::{EVERY_TUNER, Machine, workstation};

/// Each command, its output and its exit status, as a terminal would show them.
fn terminal(machine: &Machine, commands: &[&str]) -> String {
    let screens = commands.iter().map(|arguments| {
        let run = machine.run(arguments);
        format!("$ dgx-tune {arguments}\n{}{}[{}]\n", run.stdout, run.stderr, run.status)
    });
    screens.collect::<Vec<_>>().join("\n").replace(machine.outside.root.to_str().unwrap(), "")
}

#[test]
fn plan_on_a_stock_spark() {
    let screen = terminal(&Machine::new(SPARK), &["plan"]);
    assert_snapshot!(screen);
}

#[test]
fn apply_verify_and_rollback_on_an_untuned_spark() {
    let screen = terminal(&Machine::new(SPARK_OEM), &["apply", "verify", "rollback"]);
    assert_snapshot!(screen);
}

#[test]
fn drift_and_conflict() {
    let machine = workstation(EVERY_TUNER);
    machine.run("apply -p test.toml").exits(0);
    machine.set_sysctl("vm.swappiness", "33");
    let screen = terminal(&machine, &["verify", "rollback"]);
    assert_snapshot!(screen);
}

#[test]
fn verify_as_json() {
    let machine =
        workstation("sysctl = { vm.swappiness = 10, vm.absent = 1 }\ncpu.governor = 'schedutil'");
    let screen = terminal(&machine, &["verify -p test.toml --format json"]);
    assert_snapshot!(screen);
}

#[test]
fn a_mistake_in_a_profile() {
    let screen = terminal(&workstation("[cpu]\ngovenor = 'performance'"), &["apply -p test.toml"]);
    assert_snapshot!(screen);
}
