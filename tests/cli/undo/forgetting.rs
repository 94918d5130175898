//! Our files after `rollback --forget`, or after the journal has been lost.

use nix::sys::signal::Signal;

use super::edits::tuned;
use crate::harness::{ENV_FILE, JOURNAL, NCCL_CONF, Run, SHELL_FILE, UNIT, workstation};

#[test]
fn files_that_outlived_their_journal_still_go() {
    for commands in [
        &[][..],
        &["apply -p test.toml --persist"],
        &["apply -p other"],
    ] {
        let (machine, before) = tuned();
        machine.run("rollback --forget").exits(0);
        for command in commands {
            machine.run(command).exits(0);
        }
        machine.run("rollback").exits(0);
        machine.assert_is_apart_from_state(&before);
    }
}

#[test]
fn the_bare_env_file_is_known_without_a_header() {
    const JOB_ONLY: &str = "env.UCX_TLS = { value = 'rc', scope = 'job' }";
    let machine = workstation(JOB_ONLY);
    machine.run("apply -p test.toml").exits(0);
    machine.run("rollback --forget").exits(0);
    machine.json("rollback").exits(0).has(ENV_FILE, "restored");

    machine.run("apply -p test.toml").exits(0);
    machine.remove("/var/lib/dgx-tune");
    machine.run("apply -p test.toml").exits(0);
    machine.run("rollback").exits(0);
    assert!(!machine.has(ENV_FILE));
}

#[test]
fn a_file_that_was_given_up_stays_until_an_apply_writes_it_again() {
    let (machine, before) = tuned();
    machine.append(SHELL_FILE, "export MINE=1");
    machine.run("rollback").exits(1);
    machine.run("rollback --forget --only env").exits(0);
    machine.json("rollback").exits(0).has(SHELL_FILE, "kept");
    assert!(machine.read(SHELL_FILE).contains("MINE"));

    machine.run("apply -p test.toml").exits(0);
    machine.run("rollback").exits(0);
    machine.assert_is_apart_from_state(&before);
}

#[test]
fn a_forgotten_file_is_known_without_its_comments() {
    for commands in [&[][..], &["apply -p test.toml"]] {
        let (machine, before) = tuned();
        machine.drop_lines(SHELL_FILE, "#");
        machine.drop_lines(NCCL_CONF, "#");
        machine.append(ENV_FILE, "MINE=1");
        machine.run("rollback --forget").exits(0);
        for command in commands {
            machine.run(command).exits(0);
        }
        machine.run("rollback").exits(0);
        machine.assert_is_apart_from_state(&before);
        assert!(machine.snapshot().holds("MINE=1"), "the copy is gone");
    }
}

#[test]
fn an_env_file_that_was_given_up_is_no_baseline() {
    let machine = workstation("env.UCX_TLS = { value = 'rc', scope = 'job' }");
    machine.run("apply -p test.toml").exits(0);
    machine.append(ENV_FILE, "MINE=1");
    machine.run("rollback --forget --only env").exits(0);
    machine.run("apply -p test.toml").exits(0);
    machine.run("rollback").exits(0);
    assert!(!machine.has(ENV_FILE));
}

#[test]
fn an_edited_boot_unit_can_be_given_up() {
    let (machine, _) = tuned();
    machine.append(UNIT, "# reviewed");
    machine.json("rollback").exits(1).has(UNIT, "conflict");
    machine.run("rollback --forget --only boot").exits(0);
    machine.json("rollback").exits(0).has(UNIT, "kept");
    assert!(machine.has(UNIT) && !machine.has(JOURNAL));
}

#[test]
fn forgetting_one_variable_warns_that_its_file_is_still_written() {
    let (machine, _) = tuned();
    machine
        .run("rollback --forget --only env.NCCL_DEBUG")
        .exits(0)
        .says("to keep the file, forget env");
}

#[test]
fn only_removes_no_forgotten_file_that_it_does_not_name() {
    let (machine, _) = tuned();
    machine.run("rollback --forget").exits(0);
    machine.run("rollback --only vm.swappiness").exits(0);
    assert!(machine.has(ENV_FILE) && machine.has(UNIT));
}

#[test]
fn a_failed_apply_leaves_a_forgotten_file_as_it_was() {
    for (forget, status) in [
        ("rollback --forget", "restored"),
        ("rollback --forget --only env", "kept"),
    ] {
        let mut machine = workstation("env.UCX_TLS = { value = 'rc', scope = 'job' }");
        machine.install_profile(
            "next",
            "env.UCX_TLS = { value = 'dc', scope = 'job' }\nsysctl.vm.swappiness = 10",
        );
        machine.run("apply -p test.toml").exits(0);
        machine.run(forget).exits(0);
        machine
            .kernel
            .rejects
            .insert("/proc/sys/vm/swappiness".into(), nix::libc::EINVAL);
        machine.run("apply -p next").exits(1).says("all undone");
        machine.json("rollback").exits(0).has(ENV_FILE, status);
    }
}

#[test]
fn the_boot_unit_can_be_given_up_together_with_a_setting() {
    let (machine, _) = tuned();
    machine.run("rollback --forget --only env,boot").exits(0);
    machine
        .json("rollback")
        .exits(0)
        .has(UNIT, "kept")
        .has(ENV_FILE, "kept");
}

#[test]
fn a_forgotten_file_that_cannot_be_read_can_be_given_up() {
    let (machine, _) = tuned();
    machine.remove(NCCL_CONF);
    machine.folder(NCCL_CONF);
    machine.run("rollback --forget").exits(0);
    machine
        .json("rollback")
        .exits(2)
        .has(NCCL_CONF, "unknown")
        .says("--forget --only env");
    machine.run("rollback --forget --only env").exits(0);
    machine.run("rollback").exits(0);
}

#[test]
fn a_file_that_a_killed_apply_wrote_again_is_no_longer_given_up() {
    for step in 0..40 {
        let machine = workstation("env.UCX_TLS = { value = 'rc', scope = 'job' }");
        machine.install_profile("next", "env.UCX_TLS = { value = 'dc', scope = 'job' }");
        machine.run("apply -p test.toml").exits(0);
        machine.run("rollback --forget --only env").exits(0);
        Run::of(&mut machine.interrupted("apply -p next", step, Signal::SIGKILL));
        machine.run("rollback --forget").exits(0);
        machine.run("rollback").exits(0);
        assert!(
            !machine.has(ENV_FILE) || machine.get(ENV_FILE) == "UCX_TLS=rc",
            "killed at step {step}"
        );
    }
}
