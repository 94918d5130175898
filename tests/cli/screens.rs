//! The screens that people see most. Review a change with `cargo insta review`.

use insta::assert_snapshot;

use crate::fixtures::platforms::{SPARK, SPARK_OEM};
use crate::harness::{EVERY_TUNER, Machine, workstation};

/// The command, its output and its exit status, as a terminal would show them.
fn screen(machine: &Machine, arguments: &str) -> String {
    let run = machine.run(arguments);
    let screen = format!("$ dgx-tune {arguments}\n{}{}[{}]\n", run.stdout, run.stderr, run.status);
    screen.replace(machine.outside.root.to_str().unwrap(), "")
}

#[test]
fn plan_on_a_stock_spark() {
    assert_snapshot!(screen(&Machine::new(SPARK), "plan"));
}

#[test]
fn apply_verify_and_rollback_on_an_untuned_spark() {
    let machine = Machine::new(SPARK_OEM);
    assert_snapshot!(
        ["apply", "verify", "rollback"].map(|command| screen(&machine, command)).join("\n")
    );
}

#[test]
fn drift_and_conflict() {
    let machine = workstation(EVERY_TUNER);
    machine.run("apply -p test.toml").exits(0);
    machine.set_sysctl("vm.swappiness", "33");
    assert_snapshot!(["verify", "rollback"].map(|command| screen(&machine, command)).join("\n"));
}

#[test]
fn verify_as_json() {
    let machine =
        workstation("[sysctl]\nvm.swappiness = 10\nvm.absent = 1\n[cpu]\ngovernor = 'schedutil'");
    assert_snapshot!(screen(&machine, "verify -p test.toml --format json"));
}

#[test]
fn a_mistake_in_a_profile() {
    assert_snapshot!(screen(&workstation("[cpu]\ngovenor = 'performance'"), "apply -p test.toml"));
}
