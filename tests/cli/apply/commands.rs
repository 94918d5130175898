//! plan, apply, verify, rollback and status: what each does, prints and exits with.

use nix::errno::Errno;

use crate::fixtures::platforms::{SPARK, WORKSTATION};
use crate::harness::{EVERY_TUNER, JOURNAL, Machine, Run, workstation};

const TUNERS: [&str; 6] = ["cpu", "env", "gpu", "hugepages", "numa", "sysctl"];

#[test]
fn every_tuner_applies_verifies_and_rolls_back() {
    let machine = workstation(EVERY_TUNER);
    let before = machine.snapshot();

    assert_eq!(
        machine
            .json("apply -p test.toml")
            .exits(0)
            .tuners("changed"),
        TUNERS
    );
    assert_eq!(
        machine.json("verify --strict").exits(0).tuners("ok"),
        TUNERS
    );
    assert_eq!(machine.json("rollback").exits(0).tuners("restored"), TUNERS);
    machine.assert_is(&before);
}

#[test]
fn a_tree_of_plain_files_round_trips_too() {
    let machine = Machine::new(WORKSTATION);
    let before = machine.snapshot();
    let run = |arguments| Run::of(machine.command(arguments).env_remove("LD_PRELOAD"));

    run("apply -p dgx-spark").exits(0);
    assert_eq!(machine.sysctl("vm.watermark_boost_factor"), "0");
    run("verify").exits(0);
    run("rollback").exits(0);
    machine.assert_is(&before);
}

#[test]
fn previews_and_questions_change_nothing() {
    let machine = workstation(EVERY_TUNER);
    let untouched_by = |command: &str, code| {
        let before = machine.snapshot();
        machine.run(command).exits(code);
        machine.assert_is(&before);
        assert_eq!(
            [machine.steps(), machine.gpu_writes()].concat(),
            [""; 0],
            "{command}"
        );
    };
    untouched_by("plan -p test.toml", 0);
    untouched_by("apply -p test.toml --dry-run", 0);
    untouched_by("verify -p test.toml", 1);
    untouched_by("status", 0);
    machine.run("apply -p test.toml").exits(0);
    untouched_by("rollback --dry-run", 0);
}

#[test]
fn plan_says_what_would_change() {
    let plan = workstation(EVERY_TUNER).json("plan -p test.toml");
    assert_eq!(plan.exits(0).tuners("drift"), TUNERS);
    assert_eq!(plan.json["command"], "plan");
    assert_eq!(plan.json["changed"], true);
    assert_eq!(plan.column("vm.swappiness", "actual"), ["60"]);
    assert_eq!(plan.column("vm.swappiness", "wanted"), ["10"]);
}

#[test]
fn apply_reports_the_value_it_read_back_and_the_one_before() {
    let apply = workstation(EVERY_TUNER).json("apply -p test.toml");
    assert_eq!(apply.json["command"], "apply");
    assert_eq!(apply.json["changed"], true);
    assert_eq!(apply.column("vm.swappiness", "actual"), ["10"]);
    assert_eq!(apply.column("vm.swappiness", "previous"), ["60"]);
}

#[test]
fn a_second_apply_writes_nothing() {
    let machine = workstation(EVERY_TUNER);
    machine.run("apply -p test.toml").exits(0);
    let tuned = machine.snapshot();

    assert_eq!(
        machine.json("apply -p test.toml").exits(0).json["changed"],
        false
    );
    assert_eq!(
        [machine.knob_writes(), machine.gpu_writes()].concat(),
        [""; 0]
    );
    machine.assert_is(&tuned);
}

#[test]
fn verify_names_a_drifted_value() {
    let machine = workstation(EVERY_TUNER);
    machine.run("apply -p test.toml").exits(0);
    machine.set_sysctl("vm.swappiness", "33");

    machine
        .run("verify")
        .exits(1)
        .says("vm.swappiness")
        .says("33");
    let verify = machine.json("verify");
    assert_eq!(verify.exits(1).tuners("drift"), ["sysctl"]);
    assert_eq!(verify.column("vm.swappiness", "actual"), ["33"]);
    assert_eq!(verify.json["changed"], false);
}

#[test]
fn unsupported_fails_only_when_strict_or_required() {
    let machine = workstation("[sysctl]\nvm.swappiness = 60\nvm.absent = 1");
    machine
        .json("verify -p test.toml")
        .exits(0)
        .has("vm.absent", "unsupported");
    machine.run("verify -p test.toml --strict").exits(1);

    let machine =
        workstation("[sysctl]\nvm.swappiness = 60\nvm.absent = { value = 1, required = true }");
    machine
        .run("verify -p test.toml")
        .exits(1)
        .says("vm.absent");
    machine.run("apply -p test.toml").exits(1).says("vm.absent");
}

#[test]
fn verifying_nothing_is_not_success() {
    workstation("").refuses("verify -p test.toml");
    workstation("[sysctl]\nvm.absent = 1").refuses("verify -p test.toml");
}

#[test]
fn rollback_with_nothing_to_undo_succeeds() {
    let machine = Machine::new(WORKSTATION);
    let before = machine.snapshot();
    for command in ["rollback", "rollback --last"] {
        assert_eq!(machine.json(command).exits(0).json["changed"], false);
    }
    machine.assert_is(&before);
}

#[test]
fn a_failed_apply_undoes_itself() {
    let mut machine = workstation(EVERY_TUNER);
    machine
        .kernel
        .rejects
        .insert("/proc/sys/vm/swappiness".into(), Errno::EINVAL as i32);
    let before = machine.snapshot();

    machine
        .json("apply -p test.toml")
        .exits(1)
        .has("vm.swappiness", "failed");
    machine.assert_is(&before);
}

#[test]
fn a_failed_apply_returns_to_the_profile_before() {
    let mut machine = workstation(EVERY_TUNER);
    machine.run("apply -p test.toml").exits(0);
    machine.install_profile(
        "next",
        "[sysctl]\nvm.swappiness = 1\nvm.vfs_cache_pressure = 50",
    );
    machine.kernel.rejects.insert(
        "/proc/sys/vm/vfs_cache_pressure".into(),
        Errno::EPERM as i32,
    );

    machine
        .run("apply -p next")
        .exits(1)
        .says("vm.vfs_cache_pressure");
    assert_eq!(machine.sysctl("vm.swappiness"), "10");
    assert_eq!(machine.json("verify").exits(0).tuners("ok"), TUNERS);
}

#[test]
fn keep_going_keeps_what_worked() {
    let mut machine = workstation(EVERY_TUNER);
    machine
        .kernel
        .rejects
        .insert("/proc/sys/vm/swappiness".into(), Errno::EINVAL as i32);
    let before = machine.snapshot();

    let apply = machine.json("apply -p test.toml --keep-going");
    assert_eq!(
        apply
            .exits(1)
            .has("vm.swappiness", "failed")
            .tuners("changed"),
        TUNERS
    );
    machine.run("rollback").exits(0);
    machine.assert_is(&before);
}

#[test]
fn rollback_goes_on_past_a_failure_and_can_be_repeated() {
    let mut machine = workstation(EVERY_TUNER);
    let before = machine.snapshot();
    machine.run("apply -p test.toml").exits(0);

    machine
        .kernel
        .rejects
        .insert("/proc/sys/vm/swappiness".into(), Errno::EPERM as i32);
    let rollback = machine.json("rollback");
    assert_eq!(
        rollback
            .exits(1)
            .has("vm.swappiness", "failed")
            .tuners("restored"),
        TUNERS
    );

    machine.kernel.rejects.clear();
    machine
        .json("rollback")
        .exits(0)
        .has("vm.swappiness", "restored");
    machine.assert_is(&before);
}

#[test]
fn a_new_profile_restores_what_it_no_longer_names() {
    let machine = workstation(EVERY_TUNER);
    machine.install_profile("next", "[sysctl]\nvm.swappiness = 1");
    let before = machine.snapshot();
    machine.run("apply -p test.toml").exits(0);

    machine
        .json("apply -p next")
        .exits(0)
        .has("cpu.governor", "restored");
    assert_eq!(machine.sysctl("kernel.numa_balancing"), "1");
    assert_eq!(machine.sysctl("vm.swappiness"), "1");
    machine.run("rollback").exits(0);
    machine.assert_is(&before);
}

#[test]
fn rollback_last_steps_back_one_apply_at_a_time() {
    let machine = workstation(EVERY_TUNER);
    machine.install_profile("next", "[sysctl]\nvm.swappiness = 1");
    let before = machine.snapshot();
    // The repeat changes nothing, so it is no step.
    for profile in ["test.toml", "next", "next"] {
        machine.run(&format!("apply -p {profile}")).exits(0);
    }

    machine.run("rollback --last").exits(0);
    assert_eq!(machine.json("verify").exits(0).tuners("ok"), TUNERS);
    machine.run("rollback --last").exits(0);
    machine.assert_is(&before);
}

#[test]
fn bare_verify_uses_the_stored_profile_and_bare_apply_reads_it_again() {
    let machine = workstation("[sysctl]\nvm.swappiness = 10");
    machine.run("apply -p test.toml").exits(0);
    machine
        .outside
        .write("test.toml", "[sysctl]\nvm.swappiness = 20");

    assert_eq!(
        machine
            .json("verify")
            .exits(0)
            .column("vm.swappiness", "wanted"),
        ["10"]
    );
    assert_eq!(
        machine.json("plan").column("vm.swappiness", "wanted"),
        ["20"]
    );
    Run::of(machine.command("apply").current_dir("/")).exits(0);
    assert_eq!(machine.sysctl("vm.swappiness"), "20");
}

#[test]
fn status_shows_the_active_profile_and_what_is_ours() {
    let machine = Machine::new(SPARK);
    machine.run("status").exits(0).omits("vm.swappiness");
    machine.run("apply").exits(0);

    machine
        .run("status")
        .exits(0)
        .says("dgx-spark")
        .says("vm.swappiness");
    let status = machine.json("status");
    assert_eq!(status.json["command"], "status");
    assert_eq!(status.json["profile"], "dgx-spark");
    assert!(machine.has(JOURNAL));
}

#[test]
fn logs_go_to_stderr_and_leave_the_json_whole() {
    let machine = workstation(EVERY_TUNER);
    let run = machine.run("apply -p test.toml -vv --format json");
    assert!(run.exits(0).stderr.contains("swappiness"), "{run}");
    serde_json::from_str::<serde_json::Value>(&run.stdout).unwrap();
}

#[test]
fn the_log_has_each_decision_and_judgement() {
    let machine = workstation("[sysctl]\nvm.swappiness = 10");
    let apply = machine.run("apply -p test.toml -vv");
    apply.exits(0).says("decide vm.swappiness: Do(Set)");
    apply.says("plan vm.swappiness: Set");
    apply.says("judge vm.swappiness: Set(InForce)");
    machine.run("verify -vv").says("judge vm.swappiness: ok");

    machine.set_sysctl("vm.swappiness", "30");
    machine.run("rollback -v").omits("decide");
    machine
        .run("rollback -vv")
        .says("decide vm.swappiness: Conflict");

    machine.set_sysctl("vm.swappiness", "60");
    machine
        .run("rollback -vv")
        .says("decide vm.swappiness: Accept");
}

#[test]
fn quiet_and_color_are_obeyed() {
    let machine = workstation(EVERY_TUNER);
    machine.run("plan -p test.toml").omits("\x1b[");
    machine
        .run("plan -p test.toml --color always")
        .says("\x1b[");
    assert_eq!(machine.run("apply -p test.toml -q").exits(0).stdout, "");
}

#[test]
fn a_failure_is_json_too() {
    let failure = Machine::new(WORKSTATION).json("apply -p nowhere");
    for field in ["kind", "message", "hint"] {
        let text = failure.exits(2).json["error"][field].as_str();
        assert!(
            text.is_some_and(|text| !text.is_empty()),
            "{}",
            failure.json
        );
    }
}

#[test]
fn bad_usage_exits_2() {
    let machine = Machine::new(WORKSTATION);
    for arguments in [
        "tune",
        "apply --sideways",
        "apply --persist --no-persist",
        "plan --format yaml",
    ] {
        machine.refuses(arguments).says("error");
    }
}
