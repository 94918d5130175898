//! Finding, layering, listing and showing profiles.

use crate::fixtures::platforms::{SPARK, WORKSTATION};
use crate::harness::{Machine, workstation};

const OVERLAY: &str = "overlay = true\n[sysctl]\nvm.vfs_cache_pressure = 50";

#[test]
fn later_layers_win() {
    let machine = Machine::new(WORKSTATION);
    machine.install_profile("first", "[sysctl]\nvm.swappiness = 1\nvm.vfs_cache_pressure = 50");
    machine.install_profile("second", "[sysctl]\nvm.swappiness = 2");

    let plan = machine.json("plan -p first -p second");
    assert_eq!(plan.column("vm.swappiness", "wanted"), ["2"]);
    assert_eq!(plan.column("vm.vfs_cache_pressure", "wanted"), ["50"]);
    assert_eq!(machine.json("plan -p second -p first").column("vm.swappiness", "wanted"), ["1"]);
}

#[test]
fn a_child_overrides_and_unsets_what_it_extends() {
    let machine =
        workstation("extends = ['dgx-spark']\n[cpu]\ngovernor = { unset = true }\n[sysctl]\nvm.swappiness = 5");
    let plan = machine.json("plan -p test.toml");
    plan.exits(0).lacks("cpu.governor").has("numa.balancing", "drift");
    assert_eq!(plan.column("vm.swappiness", "wanted"), ["5"]);
}

#[test]
fn a_local_profile_hides_the_built_in_one() {
    let machine = Machine::new(SPARK);
    machine.install_profile("dgx-spark", "[sysctl]\nvm.swappiness = 5");
    let plan = machine.json("plan -p dgx-spark");
    assert_eq!(plan.lacks("cpu.governor").column("vm.swappiness", "wanted"), ["5"]);
}

#[test]
fn an_overlay_alone_goes_on_top_of_auto() {
    let machine = Machine::new(SPARK).with_profile(OVERLAY);
    let plan = machine.json("plan -p test.toml");
    plan.exits(0).says("dgx-spark").has("vm.swappiness", "drift").has("vm.vfs_cache_pressure", "drift");
}

#[test]
fn an_overlay_alone_goes_on_top_of_the_active_profile() {
    let machine = Machine::new(SPARK).with_profile(OVERLAY);
    machine.install_profile("mine", "[sysctl]\nvm.swappiness = 5");
    machine.run("apply -p mine").exits(0);

    machine.run("apply -p test.toml").exits(0);
    assert_eq!(machine.knob_writes(), ["/proc/sys/vm/vfs_cache_pressure 50"]);
    machine.json("verify").exits(0).has("vm.swappiness", "ok").has("vm.vfs_cache_pressure", "ok");
}

#[test]
fn list_has_built_in_and_local_profiles() {
    let machine = Machine::new(SPARK);
    machine.install_profile("mine", "description = 'Our training nodes'");
    machine.run("profile list").exits(0).says("dgx-spark").says("generic").says("Our training nodes");
    machine.json("profile list").exits(0).says("dgx-spark").says("mine");
}

#[test]
fn show_gives_each_value_with_its_layer_and_reasons() {
    let machine = Machine::new(WORKSTATION);
    machine.install_profile(
        "parent",
        "[sysctl]\nvm.swappiness = { value = 7, why = 'weights stay put', cost = 'less cache', evidence = 'measured' }",
    );
    machine.install_profile("child", "extends = ['parent']\n[numa]\nbalancing = false");

    let expected = ["vm.swappiness", "weights stay put", "less cache", "measured", "parent", "balancing"];
    for text in expected {
        machine.run("profile show child").exits(0).says(text);
        machine.json("profile show child").exits(0).says(text);
    }
}

#[test]
fn check_passes_a_good_file_and_places_the_fault_in_a_bad_one() {
    workstation("[cpu]\ngovernor = 'performance'").run("profile check test.toml").exits(0);
    let machine = workstation("[cpu]\n\ngovenor = 'performance'");
    machine.refuses("profile check test.toml").says("test.toml:3").says("governor");
}

#[test]
fn an_unknown_name_gets_the_nearest_one() {
    Machine::new(WORKSTATION).refuses("apply -p dgx-sprak").says("dgx-spark");
}
