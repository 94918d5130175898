//! Corners in which a rollback could leave something behind, or take what is not ours.

use nix::sys::signal::Signal;

use crate::harness::{ENV_FILE, Run, workstation};

const SWAPPINESS: &str = "sysctl.vm.swappiness = 10";

#[test]
fn sysctls_that_bound_each_other_move_both_ways() {
    for (low, high) in [("1000", "2000"), ("8000000", "9000000")] {
        let machine =
            workstation(&format!("[sysctl.net.ipv4]\nipfrag_low_thresh = {low}\nipfrag_high_thresh = {high}"));
        machine.set_sysctl("net.ipv4.ipfrag_low_thresh", "3145728");
        machine.set_sysctl("net.ipv4.ipfrag_high_thresh", "4194304");
        machine.round_trip(|_| {
            assert_eq!(machine.sysctl("net.ipv4.ipfrag_low_thresh"), low);
            assert_eq!(machine.sysctl("net.ipv4.ipfrag_high_thresh"), high);
        });
    }
}

#[test]
fn interfaces_that_ipv6s_all_overwrote_come_back() {
    let key = |interface| format!("net.ipv6.conf.{interface}.ignore_routes_with_linkdown");
    let machine = workstation(&format!("[sysctl]\n{} = 1", key("all")));
    for (interface, value) in [("all", "0"), ("default", "0"), ("eth0", "1"), ("lo", "0")] {
        machine.set_sysctl(&key(interface), value);
    }
    machine.round_trip(|_| assert_eq!(machine.sysctl(&key("lo")), "1"));
}

#[test]
fn a_unit_that_was_edited_and_applied_over_still_goes() {
    const UNIT: &str = "/etc/systemd/system/dgx-tune.service";
    let machine = workstation(SWAPPINESS);
    let before = machine.snapshot();
    machine.run("apply -p test.toml --persist").exits(0);
    machine.write(UNIT, machine.read(UNIT) + "# edited\n");
    machine.run("apply").exits(0);
    machine.run("rollback").exits(0);
    machine.assert_is(&before);
}

#[test]
fn last_keeps_their_value_in_a_knob_that_we_had_given_back() {
    let machine = workstation(SWAPPINESS);
    machine.install_profile("other", "numa.balancing = false");
    machine.run("apply -p test.toml").exits(0);
    machine.run("apply -p other").exits(0).says("went back");
    machine.set_sysctl("vm.swappiness", "33");

    machine.json("rollback --last").exits(1).has("vm.swappiness", "conflict");
    assert_eq!(machine.sysctl("vm.swappiness"), "33");
    machine.run("rollback --last --force").exits(0);
    assert_eq!(machine.sysctl("vm.swappiness"), "10");
}

#[test]
fn the_draft_of_a_killed_run_does_not_keep_our_folder() {
    let machine = workstation("env.MODEL_CACHE = '/data'");
    let before = machine.snapshot();
    machine.run("apply -p test.toml").exits(0).says("outlast a reboot");
    let renames_it = |step: &String| step.starts_with("rename") && step.ends_with(ENV_FILE);
    let step = machine.steps().iter().position(renames_it).unwrap();
    machine.run("rollback").exits(0);

    machine.remove("/run/dgx-tune");
    Run::of(&mut machine.interrupted("apply -p test.toml", step, Signal::SIGKILL));
    assert!(machine.has("/etc/dgx-tune") && !machine.has(ENV_FILE));
    machine.run("rollback").exits(0);
    machine.assert_is(&before);
}

#[test]
fn one_conflict_can_be_forgotten_and_the_rest_rolled_back() {
    let machine = workstation(&format!("{SWAPPINESS}\nnuma.balancing = false"));
    machine.run("apply -p test.toml").exits(0);
    machine.set_sysctl("vm.swappiness", "33");

    machine.run("rollback --forget --only vm.swappiness").exits(0);
    assert_eq!(machine.knob_writes(), [""; 0]);
    machine.run("rollback").exits(0);
    assert_eq!(machine.knob_writes(), ["/proc/sys/kernel/numa_balancing 1"]);
}

#[test]
fn verify_says_when_only_part_of_the_profile_was_applied() {
    let machine = workstation(&format!("{SWAPPINESS}\nnuma.balancing = false"));
    machine.run("apply -p test.toml --only numa").exits(0);
    machine.run("verify").exits(0).says("Only part");
    machine.run("apply").exits(0);
    machine.run("verify").exits(0).omits("Only part");
}

#[test]
fn plan_says_that_an_edited_file_would_become_the_baseline() {
    let machine = workstation("env.MODEL_CACHE = '/data'");
    machine.run("apply -p test.toml").exits(0);
    machine.write(ENV_FILE, "THEIRS=1\n");
    machine.run("plan").says("their version is what rollback restores");
    machine.run("apply").exits(0);
    machine.run("rollback").exits(0);
    assert_eq!(machine.read(ENV_FILE), "THEIRS=1\n");
}
