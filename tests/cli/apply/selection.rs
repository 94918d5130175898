//! `--only` and `--skip`, and what stays `excluded` afterwards.

use crate::harness::{EVERY_TUNER, workstation};

#[test]
fn only_takes_tuners_and_single_settings() {
    let machine = workstation(EVERY_TUNER);
    machine
        .run("apply -p test.toml --only numa,vm.swappiness")
        .exits(0);

    let mut writes = machine.knob_writes();
    writes.sort();
    assert_eq!(
        writes,
        [
            "/proc/sys/kernel/numa_balancing 0",
            "/proc/sys/vm/swappiness 10"
        ]
    );
    assert_eq!(machine.gpu_writes(), [""; 0]);
    assert!(!machine.has("/etc/dgx-tune"));
}

#[test]
fn only_leaves_the_rest_as_it_is() {
    let machine = workstation(EVERY_TUNER);
    machine.install_profile(
        "next",
        "[sysctl]\nvm.swappiness = 1\n[numa]\nbalancing = true",
    );
    machine.run("apply -p test.toml").exits(0);

    machine.run("apply -p next --only vm.swappiness").exits(0);
    assert_eq!(machine.knob_writes(), ["/proc/sys/vm/swappiness 1"]);
    assert_eq!(machine.gpu_writes(), [""; 0]);
}

#[test]
fn verify_judges_only_the_selection() {
    let machine = workstation(EVERY_TUNER);
    machine.run("apply -p test.toml").exits(0);
    machine.set_sysctl("vm.swappiness", "33");

    machine.run("verify --only cpu,gpu").exits(0);
    machine.run("verify --skip vm.swappiness").exits(0);
    machine.run("verify --only sysctl").exits(1);
}

#[test]
fn a_skipped_setting_stays_excluded_until_it_is_asked_for() {
    let machine = workstation(EVERY_TUNER);
    machine
        .run("apply -p test.toml --skip cpu.governor")
        .exits(0);

    machine
        .json("verify")
        .exits(0)
        .has("cpu.governor", "excluded");
    machine
        .json("apply")
        .exits(0)
        .has("cpu.governor", "excluded");
    machine
        .json("apply --only cpu.governor")
        .exits(0)
        .has("cpu.governor", "changed");
    machine
        .json("verify")
        .exits(0)
        .has("cpu.governor", "ok")
        .has("vm.swappiness", "ok");
}

#[test]
fn a_partial_rollback_stays_excluded_until_the_profile_is_named_again() {
    let machine = workstation(EVERY_TUNER);
    let before = machine.snapshot();
    machine.run("apply -p test.toml").exits(0);

    assert_eq!(
        machine
            .json("rollback --only sysctl")
            .exits(0)
            .tuners("restored"),
        ["sysctl"]
    );
    assert_eq!(machine.sysctl("vm.swappiness"), "60");
    assert_eq!(machine.sysctl("kernel.numa_balancing"), "0");
    for command in ["verify", "apply"] {
        assert_eq!(
            machine.json(command).exits(0).tuners("excluded"),
            ["sysctl"]
        );
    }

    machine
        .json("apply -p test.toml")
        .exits(0)
        .has("vm.swappiness", "changed");
    machine.run("rollback").exits(0);
    machine.assert_is(&before);
}

#[test]
fn a_misspelt_selection_is_refused_with_the_nearest_name() {
    let machine = workstation(EVERY_TUNER);
    machine
        .refuses("apply -p test.toml --skip hugpages")
        .says("did you mean `hugepages`?");
    machine
        .refuses("apply -p test.toml --skip vm.swapiness")
        .says("did you mean `vm.swappiness`?");
    machine.run("apply -p test.toml").exits(0);
    machine
        .refuses("rollback --only sysclt")
        .says("did you mean `sysctl`?");
}

#[test]
fn one_gpu_cannot_be_picked_out_of_a_setting_for_all() {
    let machine = workstation(EVERY_TUNER);
    machine
        .refuses("apply -p test.toml --skip gpu.0.power_limit")
        .says("gpu.power_limit is set for all");
    machine.run("apply -p test.toml").exits(0);
    machine
        .run("rollback --only gpu.0.power_limit")
        .exits(2)
        .says("gpu.power_limit is set for all");
}

#[test]
fn only_cannot_take_one_gpu_out_of_an_applied_setting_and_leave_it_tuned() {
    let machine = workstation(EVERY_TUNER);
    machine.run("apply -p test.toml").exits(0);
    machine
        .refuses("apply --set gpu.0.power_limit=keep --only gpu.0.power_limit")
        .says("gpu.power_limit has set what gpu.power_limit.0 now leaves alone")
        .says("name gpu.power_limit with --only");
    for command in [
        "apply --set gpu.0.power_limit=keep --only gpu.power_limit",
        // By now there is nothing to undo, and another value leaves nothing either.
        "apply --set gpu.0.power_limit=keep --only gpu.0.power_limit",
        "apply -p test.toml",
        "apply --set gpu.0.power_limit=90% --only gpu.0.power_limit",
    ] {
        machine.run(command).exits(0);
        machine.run("verify").exits(0);
    }
}

const FOR_ALL: &str = "[gpu]\npersistence = true\npower_limit = '300W'";

#[test]
fn apply_cannot_drop_one_gpus_rule_by_itself_below_a_rule_for_all() {
    let machine = workstation(&format!("{FOR_ALL}\n0.power_limit = '200W'"));
    machine.run("apply -p test.toml").exits(0);
    let machine = machine.with_profile(FOR_ALL);
    let before = machine.snapshot();
    machine
        .run("apply --only gpu.power_limit.0")
        .exits(2)
        .says("name gpu.power_limit with --only");
    machine.assert_is(&before);
    machine.run("apply --only gpu.power_limit").exits(0);
    machine.run("verify").exits(0);
}

#[test]
fn a_rollback_of_one_gpus_rule_says_if_a_rule_for_all_takes_its_place() {
    for (profile, warns) in [(FOR_ALL, true), ("gpu.persistence = true", false)] {
        for (apply, rollback) in [("", ""), ("--lease job", ""), ("", "--forget")] {
            let machine = workstation(profile);
            machine.run("apply -p test.toml").exits(0);
            let own = format!("apply {apply} --set gpu.power_limit.0=200W");
            machine.run(&own).exits(0);
            let run = machine.run(&format!("rollback {rollback} --only gpu.power_limit.0"));
            let warning = "gpu.power_limit is set for all";
            assert_eq!(run.exits(0).stderr.contains(warning), warns, "{run}");
            machine.run("verify").exits(i32::from(warns));
        }
    }
}
