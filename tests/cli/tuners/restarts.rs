//! Where the settings that await a restart meet the commands that undo them.

use std::time::{Duration, SystemTime};

use super::service_machine::with_systemd;
use crate::harness::{GRUB_DROP_IN, workstation};

const APPLY: &str = "apply -p test.toml";
const DEFAULTS: &str = "/etc/systemd/system.conf.d/zz-dgx-tune.conf";

#[test]
fn a_boot_parameter_does_not_stand_for_those_that_begin_with_its_name() {
    let machine = workstation("[cmdline]\niommu = 'pt'\n'iommu.passthrough' = 1").with_grub();
    machine
        .run(&format!("{APPLY} --skip cmdline.iommu"))
        .exits(0);
    assert!(machine.next_boot().ends_with("quiet iommu.passthrough=1"));
    machine
        .run(&format!("{APPLY} --only cmdline.iommu"))
        .exits(0);
    assert!(machine.next_boot().contains("iommu=pt"));
    machine.run("rollback --only cmdline.iommu").exits(0);
    assert!(machine.next_boot().ends_with("quiet iommu.passthrough=1"));
}

#[test]
fn a_file_that_an_undo_brings_back_awaits_a_reboot_again() {
    let mut machine =
        with_systemd("cmdline.nohz = 'off'\nsystemd.limits.nofile = 70000").with_grub();
    machine
        .outside
        .write("other.toml", "sysctl.vm.swappiness = 9");
    machine.run(APPLY).exits(0);
    machine.run("apply -p other.toml").exits(0);
    machine.boot_through_grub();
    machine.start_systemd(SystemTime::now() - Duration::from_secs(60));
    let rollback = machine.json("rollback --last");
    rollback.exits(0).has(GRUB_DROP_IN, "awaits_restart");
    rollback.has(DEFAULTS, "awaits_restart");
    assert_eq!(rollback.json["reboot_required"], true);
}

#[test]
fn what_a_partial_rollback_leaves_in_a_file_still_awaits_its_reboot() {
    let machine = workstation("[cmdline]\niommu = 'pt'\nnohz = 'off'").with_grub();
    machine.run(APPLY).exits(0);
    let rollback = machine.json("rollback --only cmdline.nohz");
    rollback.exits(0).has(GRUB_DROP_IN, "awaits_restart");
    rollback.says("the kernel lacks iommu=pt");
}

#[test]
fn grub_cfg_loses_our_parameters_although_the_file_and_the_journal_have_gone() {
    let machine = workstation("cmdline.nohz = 'off'").with_grub();
    machine.run(APPLY).exits(0);
    machine.run("rollback --forget").exits(0);
    machine.remove(GRUB_DROP_IN);
    machine.run("rollback").exits(0);
    assert!(machine.next_boot().ends_with("quiet"));
    machine.run("rollback").exits(0).says("Nothing to undo");
}

#[test]
fn a_grub_cfg_that_cannot_be_made_can_be_given_up() {
    let machine = workstation("cmdline.nohz = 'off'").with_grub();
    machine.run(APPLY).exits(0);
    machine.remove("/boot/vmlinuz-6.8.0-45");
    machine.json("rollback").has(GRUB_DROP_IN, "pending");
    machine.run("rollback --forget").exits(0);
    machine.json("rollback").has(GRUB_DROP_IN, "pending");
    machine.run("rollback --forget --only cmdline").exits(0);
    machine.json("rollback").exits(0).has(GRUB_DROP_IN, "kept");
}

#[test]
fn a_file_that_was_edited_or_removed_by_hand_may_still_be_in_force() {
    for is_removed in [false, true] {
        let mut machine = with_systemd("systemd.limits.nofile = 70000");
        machine.run(APPLY).exits(0);
        machine.reboot_with_systemd();
        if is_removed {
            machine.remove(DEFAULTS);
        } else {
            machine.append(DEFAULTS, "# reviewed");
        }
        let rollback = machine.json("rollback --force");
        rollback.exits(0).has(DEFAULTS, "unverifiable");
        machine.run("rollback").exits(0).says("Nothing to undo");
    }
}

#[test]
fn a_container_cannot_see_the_hosts_services_and_modules() {
    for (key, value) in [
        ("services.irqbalance.enabled", "false"),
        ("services.docker.limits.nofile", "70000"),
        ("systemd.limits.nofile", "70000"),
        ("modprobe.demo.depth", "8"),
    ] {
        let machine = workstation(&format!("{key} = {value}\nsysctl.vm.swappiness = 60"));
        machine.remove("/lib/modules");
        machine.write("/.dockerenv", "");
        let verify = machine.json("verify -p test.toml");
        verify.exits(2).has(key, "unknown").says("this container");
    }
}

#[test]
fn the_same_default_in_another_file_counts_only_from_the_next_boot() {
    for reboots in [false, true] {
        let mut machine = with_systemd("systemd.limits.nofile = 70000");
        let theirs = "[Manager]\nDefaultLimitNOFILE=70000";
        machine.set("/etc/systemd/system.conf.d/10-site.conf", theirs);
        if reboots {
            machine.reboot_with_systemd();
        }
        let status = if reboots { "changed" } else { "awaits_restart" };
        machine.json(APPLY).exits(0).has(DEFAULTS, status);
    }
}
