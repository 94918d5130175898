//! A text report names another owner only if it wins.

use crate::fixtures::platforms::{AZURE_NDV5, SPARK};
use crate::harness::{Machine, workstation};

const NAMED: &str = "Other owner:";

#[test]
fn a_stock_spark_has_none_in_text_and_keeps_it_in_json() {
    let machine = Machine::new(SPARK);
    for command in ["plan", "apply", "verify"] {
        machine.run(command).exits(0).omits("10-map-count.conf");
    }
    let rivals = &machine.json("verify").json["rivals"];
    assert_eq!(rivals[0]["knob"], "vm.max_map_count");
    assert_eq!(rivals[0].as_object().unwrap().len(), 3);
}

#[test]
fn a_file_in_sysctl_d_is_named_once_its_value_has_come_back() {
    let mut machine = workstation("sysctl.vm.swappiness = 10");
    machine.set("/etc/sysctl.d/99-site.conf", "vm.swappiness = 30");
    machine.run("apply -p test.toml").exits(0).omits(NAMED);
    machine.set_sysctl("vm.swappiness", "31");
    machine.run("verify").exits(1).omits(NAMED);
    machine.set_sysctl("vm.swappiness", "30");
    let verify = machine.run("verify");
    verify
        .exits(1)
        .says(NAMED)
        .says("rollback --forget --only vm.swappiness");

    // After a reboot without --persist, its value is no fault of its own.
    machine.reboot();
    machine.set_sysctl("vm.swappiness", "30");
    machine.run("verify").exits(1).omits(NAMED);
}

#[test]
fn a_line_is_named_only_if_it_comes_last() {
    for (file, line, wins) in [
        ("/etc/security/limits.conf", "* - nofile 2048", false),
        ("/etc/security/limits.d/50-a.conf", "* - nofile 2048", false),
        ("/etc/security/limits.d/zzz.conf", "* - nofile 2048", true),
        ("/etc/nccl.conf", "NCCL_DEBUG=INFO", false),
        ("/etc/environment", "NCCL_DEBUG=INFO", true),
    ] {
        let machine = workstation("env.NCCL_DEBUG = 'WARN'\ndevices.limits.nofile = 4096");
        machine.set(file, line);
        machine
            .run("plan -v -p test.toml")
            .says(&format!("{file}:1"));
        let plan = machine.run("plan -p test.toml");
        assert_eq!(plan.stdout.contains("That line wins."), wins, "{plan}");
    }
}

#[test]
fn tuned_and_a_clock_cap_come_with_the_command_that_stops_them() {
    let machine = workstation("sysctl = { vm.swappiness = 10, vm.vfs_cache_pressure = 50 }");
    let theirs = "[sysctl]\nvm.swappiness=30\nvm.vfs_cache_pressure=1";
    machine.set("/etc/tuned/site/tuned.conf", theirs);
    machine.set("/etc/tuned/active_profile", "site");
    machine.enable_unit("tuned.service", "ExecStart=/usr/sbin/tuned");
    machine.enable_unit("cap.service", "ExecStart=/usr/bin/nvidia-smi -lgc 0,2000");
    let plan = machine.run("plan -p test.toml");
    assert_eq!(plan.stdout.matches(NAMED).count(), 3, "{plan}");
    assert_eq!(plan.stdout.matches("disable --now tuned").count(), 1);
    plan.says("cap.service sets gpu.locked_clocks to 2000 MHz");
    plan.says("disable --now cap.service && nvidia-smi -rgc");
}

#[test]
fn the_reset_of_a_services_cap_is_followed_by_the_profiles_own_lock() {
    let machine = Machine::new(SPARK);
    machine.enable_unit("cap.service", "ExecStart=/usr/bin/nvidia-smi -lgc 0,2400");
    machine.run("plan").omits("apply again");
    machine
        .run("apply -p cool")
        .exits(0)
        .says("may be there to prevent power-offs")
        .says("disable --now cap.service && nvidia-smi -rgc")
        .says("Then apply again")
        .says("1 changed but unverifiable");
}

#[test]
fn the_advice_for_a_value_that_has_come_back_works() {
    let machine = workstation("sysctl = { vm.swappiness = 10, vm.vfs_cache_pressure = 50 }");
    machine.set("/etc/sysctl.d/99-site.conf", "vm.swappiness = 30");
    machine.run("apply -p test.toml").exits(0);
    machine.set_sysctl("vm.swappiness", "30");
    let advice = "rollback --forget --only vm.swappiness";
    machine.run("verify").exits(1).says(advice);
    for command in [advice, "verify", "apply", "rollback"] {
        machine.run(command).exits(0);
        assert_eq!(machine.sysctl("vm.swappiness"), "30");
    }
}

#[test]
fn the_advice_for_a_limit_works() {
    let machine = workstation("devices.limits.nofile = 4096\nsysctl.vm.swappiness = 10");
    machine.set("/etc/security/limits.d/zzz.conf", "* - nofile 2048");
    machine
        .run("plan -p test.toml")
        .says("--skip devices.limits.nofile");
    let advice = "rollback --only devices.limits.nofile";
    machine.run("apply -p test.toml").exits(1).says(advice);
    machine
        .run("verify")
        .exits(1)
        .says(advice)
        .omits("To correct the drift");
    machine.run("plan").says(advice);
    machine.run(advice).exits(0);
    machine.run("verify").exits(0);
}

#[test]
fn azures_unit_wins_unless_there_is_a_boot_unit() {
    let machine = Machine::new(AZURE_NDV5).with_profile("env.NCCL_DEBUG = 'WARN'");
    machine.enable_unit("sku-customizations.service", "ExecStart=/bin/true");
    machine
        .run("apply -p test.toml")
        .says(NAMED)
        .says("apply --persist");
    machine.run("apply --persist").omits(NAMED);
    machine.run("verify -p test.toml").omits(NAMED);
    machine.run("apply --dry-run --no-persist").says(NAMED);
}

#[test]
fn a_pattern_in_sysctl_d_is_named_once_it_has_won() {
    let machine = workstation("sysctl.net.ipv4.conf.ib0.arp_ignore = 1");
    machine.add_interface("ib0", 40);
    machine.set("/etc/sysctl.d/50-a.conf", "net.ipv4.conf.*.arp_ignore = 2");
    machine.run("apply -p test.toml").exits(0).omits(NAMED);
    machine.set_sysctl("net.ipv4.conf.ib0.arp_ignore", "2");
    machine.run("verify").exits(1).says(NAMED);
}

#[test]
fn a_limit_that_loses_does_not_hide_one_that_wins() {
    let machine = workstation("devices.limits.nofile = 500000");
    machine.set("/etc/security/limits.d/10-a.conf", "* soft nofile 1024");
    machine.set("/etc/security/limits.d/zzz.conf", "* hard nofile 4096");
    let plan = machine.run("plan -p test.toml");
    plan.says("zzz.conf:1 sets").says("That line wins.");
}

#[test]
fn a_setting_that_is_new_in_the_active_profile_is_to_be_skipped() {
    let machine = workstation("sysctl.vm.swappiness = 10");
    machine.run("apply -p test.toml").exits(0);
    machine.set("/etc/environment", "A=2");
    let machine = machine.with_profile("sysctl.vm.swappiness = 10\nenv.A = 1");
    machine.run("plan").says("--skip env.A");
}
