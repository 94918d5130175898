//! Finding, layering, listing and showing profiles.

use crate::fixtures::platforms::{SPARK, WORKSTATION};
use crate::harness::{Machine, workstation};

const OVERLAY: &str = "overlay = true\n[sysctl]\nvm.vfs_cache_pressure = 50";

#[test]
fn later_layers_win() {
    let machine = Machine::new(WORKSTATION);
    machine.install_profile(
        "first",
        "[sysctl]\nvm.swappiness = 1\nvm.vfs_cache_pressure = 50",
    );
    machine.install_profile("second", "[sysctl]\nvm.swappiness = 2");

    let plan = machine.json("plan -p first -p second");
    assert_eq!(plan.column("vm.swappiness", "wanted"), ["2"]);
    assert_eq!(plan.column("vm.vfs_cache_pressure", "wanted"), ["50"]);
    assert_eq!(
        machine
            .json("plan -p second -p first")
            .column("vm.swappiness", "wanted"),
        ["1"]
    );
}

#[test]
fn a_child_overrides_and_unsets_what_it_extends() {
    let machine = workstation(
        "extends = ['dgx-spark']\n[cpu]\ngovernor = { unset = true }\n[sysctl]\nvm.swappiness = 5",
    );
    let plan = machine.json("plan -p test.toml");
    plan.exits(0)
        .lacks("cpu.governor")
        .has("numa.balancing", "drift");
    assert_eq!(plan.column("vm.swappiness", "wanted"), ["5"]);
}

#[test]
fn a_local_profile_hides_the_built_in_one() {
    let machine = Machine::new(SPARK);
    machine.install_profile("dgx-spark", "[sysctl]\nvm.swappiness = 5");
    let plan = machine.json("plan -p dgx-spark");
    assert_eq!(
        plan.lacks("cpu.governor").column("vm.swappiness", "wanted"),
        ["5"]
    );
}

#[test]
fn an_installed_profile_takes_no_rules_from_a_name_that_it_does_not_hide() {
    for name in ["auto", "auto.toml"] {
        let machine = Machine::new(SPARK);
        machine.install_profile(name, "[sysctl]\nvm.swappiness = 5");
        machine
            .json("plan")
            .exits(0)
            .says("dgx-spark")
            .has("cpu.governor", "ok");
    }
}

#[test]
fn an_overlay_alone_goes_on_top_of_auto() {
    let machine = Machine::new(SPARK).with_profile(OVERLAY);
    let plan = machine.json("plan -p test.toml");
    plan.exits(0)
        .says("dgx-spark")
        .has("vm.swappiness", "drift")
        .has("vm.vfs_cache_pressure", "drift");
}

#[test]
fn an_overlay_alone_goes_on_top_of_the_active_profile() {
    let machine = Machine::new(SPARK).with_profile(OVERLAY);
    machine.install_profile("mine", "[sysctl]\nvm.swappiness = 5");
    machine.run("apply -p mine").exits(0);

    machine.run("apply -p test.toml").exits(0);
    assert_eq!(
        machine.knob_writes(),
        ["/proc/sys/vm/vfs_cache_pressure 50"]
    );
    machine
        .json("verify")
        .exits(0)
        .has("vm.swappiness", "ok")
        .has("vm.vfs_cache_pressure", "ok");
}

#[test]
fn list_has_built_in_and_local_profiles() {
    let machine = Machine::new(SPARK);
    machine.install_profile("mine", "description = 'Our training nodes'");
    machine
        .run("profile list")
        .exits(0)
        .says("dgx-spark")
        .says("generic")
        .says("Our training nodes");
    machine
        .json("profile list")
        .exits(0)
        .says("dgx-spark")
        .says("mine");
}

#[test]
fn show_gives_each_value_with_its_layer_and_reasons() {
    let machine = Machine::new(WORKSTATION);
    machine.install_profile(
        "parent",
        "[sysctl]\nvm.swappiness = { value = 7, why = 'weights stay put', cost = 'less cache', evidence = 'measured' }",
    );
    machine.install_profile("child", "extends = ['parent']\n[numa]\nbalancing = false");

    let expected = [
        "vm.swappiness",
        "weights stay put",
        "less cache",
        "measured",
        "parent",
        "balancing",
    ];
    for text in expected {
        machine.run("profile show child").exits(0).says(text);
        machine.json("profile show child").exits(0).says(text);
    }
}

#[test]
fn check_passes_a_good_file_and_places_the_fault_in_a_bad_one() {
    workstation("[cpu]\ngovernor = 'performance'")
        .run("profile check test.toml")
        .exits(0);
    let machine = workstation("[cpu]\n\ngovenor = 'performance'");
    machine
        .refuses("profile check test.toml")
        .says("test.toml:3")
        .says("governor");
}

#[test]
fn an_unknown_name_gets_the_nearest_one() {
    Machine::new(WORKSTATION)
        .refuses("apply -p dgx-sprak")
        .says("dgx-spark");
}

#[test]
fn a_capture_holds_the_whole_active_profile() {
    let machine = crate::harness::workstation(
        "[sysctl]\nkernel.threads-max = 77\n[devices]\nlimits.memlock = 'unlimited'\npci_runtime_pm.gpu = false",
    );
    machine.run("apply -p test.toml").exits(0);
    machine
        .run("profile capture -q --output good.toml")
        .exits(0);
    machine
        .json("verify --strict -p good.toml")
        .exits(0)
        .has("devices.pci_runtime_pm", "ok");

    machine.set_sysctl("kernel.threads-max", "78");
    machine.remove("/etc/security/limits.d/zz-dgx-tune.conf");
    assert_eq!(
        machine.json("verify -p good.toml").exits(1).tuners("drift"),
        ["devices", "sysctl"]
    );
}

#[test]
fn an_output_file_keeps_its_mode_and_never_goes_stale() {
    let machine = crate::harness::workstation("[sysctl]\nvm.swappiness = 7");
    machine.outside.write("report", "");
    machine.outside.chmod("report", 0o600);
    machine
        .run("verify -p test.toml -q --output report")
        .exits(1);
    assert!(machine.outside.read("report").contains("vm.swappiness"));

    machine.set_sysctl("vm.swappiness", "7");
    machine
        .run("verify -p test.toml -q --output report")
        .exits(0);
    assert_eq!(machine.outside.read("report"), "");
    let permissions = machine
        .outside
        .path("report")
        .metadata()
        .unwrap()
        .permissions();
    assert_eq!(
        std::os::unix::fs::PermissionsExt::mode(&permissions) & 0o777,
        0o600
    );
}
