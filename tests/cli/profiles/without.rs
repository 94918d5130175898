//! Taking an overlay off, and the warning for a profile that is none.

use crate::fixtures::platforms::SPARK;
use crate::harness::{Machine, workstation};

const REPLACES: &str = "is no overlay, so it takes the place of";

fn tuned_with_overlays() -> Machine {
    let machine = workstation(
        "sysctl.vm.swappiness = 10\ngpu = { persistence = true, power_limit = '300W' }",
    );
    let low = "overlay = true\nsysctl.vm.swappiness = 1\ngpu.0.power_limit = '200W'\nenv.A = 1";
    machine.install_profile("low", low);
    machine.install_profile("other", "overlay = true\nnuma.balancing = false");
    machine.run("apply -p test.toml").exits(0);
    machine
}

#[test]
fn the_machine_is_as_if_the_overlay_had_never_been_applied() {
    let machine = tuned_with_overlays();
    machine.run("apply -p other").exits(0);
    let before = machine.snapshot().without("/var/lib/dgx-tune");
    machine
        .run("apply -p low")
        .exits(0)
        .says("apply --without low");
    machine.run("apply -p other").exits(0).omits("--without");

    machine
        .json("plan --without low")
        .has("vm.swappiness", "drift");
    assert_eq!(machine.sysctl("vm.swappiness"), "1");
    machine.run("apply --without low").exits(0).omits(REPLACES);
    assert_eq!(
        before.differences(&machine.snapshot().without("/var/lib/dgx-tune")),
        ""
    );
    assert_eq!(machine.json("status").json["profile"], "test+other");
    machine.run("verify").exits(0);

    machine.run("rollback --last").exits(0);
    assert_eq!(machine.sysctl("vm.swappiness"), "1");
}

#[test]
fn it_goes_although_its_file_has_gone() {
    let machine = tuned_with_overlays();
    machine.run("apply -p low").exits(0);
    machine.remove("/etc/dgx-tune/profiles/low.toml");
    machine.run("apply --without low").exits(0);
    assert_eq!(machine.sysctl("vm.swappiness"), "10");
}

#[test]
fn a_file_goes_by_its_name_or_its_path_and_set_by_that_word() {
    for name in ["test", "test.toml", "./test.toml"] {
        let machine = workstation("overlay = true\nsysctl.vm.swappiness = 7");
        let apply = "apply -p test.toml --set vm.vfs_cache_pressure=5";
        machine
            .run(apply)
            .exits(0)
            .says("--without test --without set");
        machine
            .run(&format!("apply --without {name} --without set"))
            .exits(0);
        assert_eq!(machine.json("status").json["profile"], "generic");
        assert_eq!(machine.sysctl("vm.swappiness"), "60");
        assert_eq!(machine.sysctl("vm.vfs_cache_pressure"), "100");
    }
}

#[test]
fn a_name_that_is_no_overlay_of_the_active_profile_changes_nothing() {
    workstation("")
        .refuses("apply --without low")
        .says("no profile is active");
    let machine = tuned_with_overlays();
    machine.run("apply -p low").exits(0);
    let before = machine.snapshot();
    for name in ["lwo", "other", "test", "low --without lwo"] {
        let run = machine.run(&format!("apply --without {name}"));
        run.exits(2).says("--without takes low");
    }
    machine
        .run("rollback --only low")
        .exits(2)
        .says("apply --without low");
    machine.assert_is(&before);
}

#[test]
fn plan_and_apply_warn_when_a_profile_undoes_the_present_tuning() {
    let machine = Machine::new(SPARK).with_profile("sysctl.vm.vfs_cache_pressure = 50");
    machine.run("plan -p test.toml").exits(0).omits(REPLACES);
    machine.run("apply --persist").exits(0);
    for quiet in ["-p cool", "-p dgx-spark -p test.toml"] {
        machine
            .run(&format!("plan {quiet}"))
            .exits(0)
            .omits(REPLACES);
    }
    let both = "apply --dry-run --no-persist -p dgx-spark -p test.toml";
    machine.run(both).exits(0).omits(REPLACES);
    for command in ["plan", "apply"] {
        let run = machine.run(&format!("{command} -p test.toml"));
        run.exits(0).says("overlay = true");
        assert!(
            run.stderr.contains(&format!("{REPLACES} dgx-spark")),
            "{run}"
        );
    }
}

#[test]
fn the_warning_is_also_for_what_leaves_a_file_or_goes_later() {
    let machine = workstation("env.A = 1\nsysctl.vm.swappiness = 10");
    machine.install_profile("b", "env.B = 1\nsysctl.vm.swappiness = 20");
    machine.install_profile("more", "env.A = 2\nsysctl.vm.swappiness = 20");
    machine.run("apply -p test.toml").exits(0);
    machine.run("plan -p b").says("undoes env.A;");
    machine
        .run("plan -p b --only vm.swappiness")
        .says("undoes env.A, at the latest");
    machine.run("plan -p more").omits(REPLACES);

    machine.run("apply --set vm.swappiness=1").exits(0);
    machine
        .run("plan -p test.toml")
        .says("undoes vm.swappiness;");
}

#[test]
fn an_overlay_that_would_stay_in_force_is_refused() {
    let machine = tuned_with_overlays();
    machine.install_profile("child", "overlay = true\nextends = ['low']");
    machine.run("apply -p low -p child").exits(0);
    machine
        .run("apply --without low")
        .exits(2)
        .says("low would stay in force");

    machine.run("apply --without child").exits(0);
    machine.run("apply --skip env").exits(0);
    machine
        .run("apply --without low")
        .exits(2)
        .says("rollback --only env.A");
    machine.run("rollback --only env.A").exits(0);
    machine.run("apply --without low").exits(0);
    assert_eq!(machine.sysctl("vm.swappiness"), "10");
}

#[test]
fn it_is_not_offered_where_it_would_set_what_was_left_out() {
    let machine = tuned_with_overlays();
    machine.run("rollback --only vm.swappiness").exits(0);
    machine
        .run("apply --set vm.swappiness=30")
        .exits(0)
        .omits("--without");
}

#[test]
fn it_is_not_offered_where_the_profile_extends_the_overlay() {
    let machine = workstation("extends = ['multi-node']");
    machine.run("apply -p test.toml").exits(0);
    let again = machine.run("apply -p multi-node");
    again.exits(0).omits("--without");
}

#[test]
fn a_file_goes_although_a_built_in_parent_has_its_name() {
    let machine = workstation("");
    let own = "overlay = true\nsysctl.vm.swappiness = 7";
    machine.outside.write("multi-node.toml", own);
    machine.install_profile("site", "extends = ['multi-node']");
    machine.run("apply -p site -p ./multi-node.toml").exits(0);
    machine.run("apply --without multi-node").exits(0);
    assert_eq!(machine.sysctl("vm.swappiness"), "60");
}

#[test]
fn only_what_has_been_changed_is_said_to_be_undone() {
    let machine = Machine::new(SPARK);
    machine.run("apply --set gpu.power_limit=80%").exits(0);
    machine.run("plan -p dgx-spark").exits(0).omits(REPLACES);
    machine.run("apply -p cool").exits(0);
    let plan = machine.run("plan -p dgx-spark");
    plan.says("undoes gpu.locked_clocks.GB10;");
}

#[test]
fn one_rollback_clears_the_way_of_all_that_skip_has_left() {
    let machine = tuned_with_overlays();
    machine.run("apply -p low").exits(0);
    machine.run("apply --skip env,sysctl").exits(0);
    let advice = "rollback --only env.A,vm.swappiness";
    machine.run("apply --without low").exits(2).says(advice);
    machine.run(advice).exits(0);
    machine.run("apply --without low").exits(0);
}

#[test]
fn a_skipped_value_is_noticed_although_its_overlay_has_been_edited() {
    for edited in ["overlay = true\nsysctl.vm.swappiness = 2", "overlay = true"] {
        let machine = tuned_with_overlays();
        machine.run("apply -p low").exits(0);
        machine.run("apply --skip vm.swappiness").exits(0);
        machine.install_profile("low", edited);
        let without = machine.run("apply --without low");
        without.exits(2).says("vm.swappiness would stay in force");
    }
}

#[test]
fn a_skipped_value_is_noticed_although_it_is_the_baseline() {
    let machine = tuned_with_overlays();
    machine.run("apply --set vm.swappiness=60").exits(0);
    machine.run("apply --skip vm.swappiness").exits(0);
    let without = machine.run("apply --without set");
    without.exits(2).says("vm.swappiness would stay in force");
}

#[test]
fn the_warning_is_also_for_what_a_boot_or_a_leases_end_would_set() {
    let mut rebooted = workstation("sysctl.vm.swappiness = 10");
    rebooted.run("apply -p test.toml --persist").exits(0);
    rebooted.reboot();
    rebooted.run("plan -p generic").says("undoes vm.swappiness");

    let leased = workstation("gpu = { persistence = true, 0.power_limit = '200W' }");
    leased.run("apply -p test.toml").exits(0);
    let lease = "apply --lease job --set gpu.power_limit=150W";
    leased.run(lease).exits(0);
    leased
        .run("plan -p generic")
        .says("undoes gpu.power_limit.0");
}
