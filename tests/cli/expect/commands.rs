//! Expectations in plan, apply, the journal, and a verify of the active profile.

use serde_json::Value;

use super::{server, set_port};
use crate::harness::{JOURNAL, Machine};

const SITE: &str = "/etc/dgx-tune/profiles/site.toml";
const PROFILE: &str = "sysctl.vm.swappiness = 10\n[expect]\nrdma_ports = 8\nnvme_disks = 1\n";

fn applied(arguments: &str) -> Machine {
    let machine = server();
    machine.install_profile("site", PROFILE);
    machine.run(&format!("apply -p site {arguments}")).exits(0);
    machine
}

fn lose_a_port(machine: &Machine) {
    set_port(machine, 5, "state", "1: DOWN");
}

fn format_of_journal(machine: &Machine) -> Value {
    serde_json::from_str::<Value>(&machine.read(JOURNAL)).unwrap()["format"].clone()
}

#[test]
fn plan_and_apply_report_a_miss_and_still_tune() {
    let machine = server().with_profile(PROFILE);
    lose_a_port(&machine);
    let before = machine.snapshot();
    let screen = machine.terminal(&["plan -p test.toml", "apply -p test.toml", "verify"]);
    insta::assert_snapshot!(screen);
    assert_eq!(machine.sysctl("vm.swappiness"), "10");
    assert_eq!(machine.json("plan").exits(0).json["changed"], false);
    machine.run("rollback").exits(0);
    machine.assert_is(&before);
}

#[test]
fn the_journal_has_no_expectation_and_their_digest_leaves_it_of_format_1() {
    let machine = applied("");
    let journal = machine.read(JOURNAL);
    assert!(!journal.contains("expect") && !journal.contains("rdma_ports"));
    assert!(journal.contains("hardware_digest"));
    assert_eq!(format_of_journal(&machine), 1);
    assert_eq!(format_of_journal(&applied("--skip expect")), 1);
}

#[test]
fn bare_verify_checks_those_of_the_active_profile() {
    let machine = applied("");
    let bare = machine.json("verify");
    bare.exits(0).has("expect.rdma_ports", "ok");
    let named = machine.json("verify -p site");
    assert_eq!(bare.json["profile_hash"], named.json["profile_hash"]);

    lose_a_port(&machine);
    machine.run("verify").exits(1).omits("To correct the drift");
    machine.run("verify --skip expect.rdma_ports").exits(0);
    machine.run("verify --only expect.nvme_disks").exits(0);
    machine.run("verify --only sysctl").exits(0);
}

#[test]
fn expectations_that_can_no_longer_be_read_are_unknown() {
    let losses: [fn(&Machine); 3] = [
        |machine| machine.remove(SITE),
        |machine| machine.write(SITE, "[expect"),
        |machine| machine.write(SITE, "sysctl.vm.swappiness = 10"),
    ];
    for lose in losses {
        let machine = applied("");
        lose(&machine);
        machine
            .json("verify")
            .exits(2)
            .has("expect", "unknown")
            .has("vm.swappiness", "ok");
        machine.run("verify --skip expect").exits(0);
        machine.run("verify --only sysctl").exits(0);
    }
    let closed = applied("").json_without_access(SITE, "verify");
    closed.exits(2).has("expect", "unknown");
}

#[test]
fn what_an_apply_skipped_stays_out() {
    for arguments in ["--skip expect", "--skip expect.rdma_ports"] {
        let machine = applied(arguments);
        lose_a_port(&machine);
        assert_eq!(machine.json("verify").exits(0).json["stale"], false);
        machine.run("apply --only expect").exits(0);
        machine.run("verify").exits(1);
    }
}

#[test]
fn a_first_apply_of_only_some_settings_leaves_them_in_force() {
    let machine = applied("--only sysctl");
    let verify = machine.json("verify");
    verify.exits(0).has("expect.rdma_ports", "ok");
    assert_eq!(verify.json["stale"], false);
    lose_a_port(&machine);
    machine.run("verify").exits(1).says("mlx5_5");
    machine.remove(SITE);
    machine.json("verify").exits(2).has("expect", "unknown");
}

#[test]
fn they_stay_in_force_through_a_partial_apply_a_partial_rollback_and_an_overlay() {
    let machine = applied("");
    machine.install_profile("extra", "overlay = true\nexpect.gpus = 2");
    lose_a_port(&machine);
    for command in [
        "apply --only cpu",
        "apply -p extra",
        "rollback --only sysctl",
    ] {
        machine.run(command).exits(0);
        let verify = machine.json("verify");
        verify.exits(1).has("expect.rdma_ports", "drift");
        assert_eq!(verify.json["stale"], false, "{command}");
    }
    machine.json("verify").has("expect.gpus", "ok");
}

#[test]
fn a_child_can_replace_or_drop_them() {
    let machine = server();
    machine.install_profile("site", PROFILE);
    let child = "extends = 'site'\n[expect]\nrdma_ports = 7\nnvme_disks.unset = true";
    machine.install_profile("child", child);
    lose_a_port(&machine);
    machine
        .json("verify -p child --only expect")
        .exits(0)
        .lacks("expect.nvme_disks");
    let show = machine.run("profile show child");
    show.says("expect.rdma_ports = 7  (from child)");
}

#[test]
fn the_boot_run_tunes_before_the_ports_are_up() {
    let mut machine = applied("--persist");
    machine.reboot();
    lose_a_port(&machine);
    machine.json("boot").exits(0).lacks("expect.rdma_ports");
    assert_eq!(machine.sysctl("vm.swappiness"), "10");
    machine.run("verify").exits(1);
}

#[test]
fn a_profile_of_expectations_alone_is_not_empty_and_writes_no_knob() {
    let machine = server().with_profile("expect.rdma_ports = 8");
    let apply = machine.run("apply -p test.toml");
    apply.exits(0).omits("sets nothing").omits("Only files");
    assert_eq!(machine.knob_writes(), [""; 0]);
    machine.run("verify").exits(0).omits("sets nothing");
    assert_eq!(machine.nvml_calls(), [""; 0]);
}

#[test]
fn part_of_another_profile_does_not_end_them_silently() {
    let machine = applied("");
    machine.install_profile("other", "sysctl.vm.max_map_count = 2097152");
    machine
        .run("apply -p other --only vm.max_map_count")
        .exits(0);
    machine.json("verify").exits(2).has("expect", "unknown");
    machine.run("apply -p other").exits(0);
    machine.run("verify").exits(0);
}
