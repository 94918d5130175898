//! `apply --persist`, and the boot run that its unit starts.

use nix::errno::Errno;
use nix::sys::signal::Signal;

use crate::fixtures::platforms::AZURE_NDV5;
use crate::harness::{EVERY_TUNER, Machine, NCCL_CONF, Run, UNIT, workstation};

const WANTED: &str = "/etc/systemd/system/multi-user.target.wants/dgx-tune.service";

fn persisted() -> Machine {
    let machine = workstation(EVERY_TUNER);
    machine.run("apply -p test.toml --persist").exits(0);
    machine
}

fn boot(machine: &mut Machine) -> Run {
    machine.reboot();
    machine.run("boot")
}

/// The words of all of the unit's `key=` lines.
fn directive(machine: &Machine, key: &str) -> Vec<String> {
    let unit = machine.read(UNIT);
    let values = unit
        .lines()
        .filter_map(|line| line.strip_prefix(key)?.strip_prefix('='));
    values
        .flat_map(str::split_whitespace)
        .map(String::from)
        .collect()
}

#[test]
fn the_unit_is_an_enabled_oneshot_between_the_driver_and_the_workloads() {
    let machine = persisted();
    assert!(machine.path(WANTED).is_symlink());
    assert_eq!(directive(&machine, "Type"), ["oneshot"]);
    assert_eq!(directive(&machine, "TimeoutStartSec").len(), 1);
    assert_eq!(directive(&machine, "ExecStop"), [""; 0]);
    for (key, units) in [
        (
            "After",
            ["systemd-sysctl", "nvidia-persistenced", "nv-cpu-governor"],
        ),
        ("Before", ["docker", "kubelet", "slurmd"]),
    ] {
        for unit in units {
            assert!(
                directive(&machine, key).contains(&format!("{unit}.service")),
                "{key}={unit}"
            );
        }
    }
}

#[test]
fn the_unit_runs_a_copy_that_no_other_user_can_replace() {
    let machine = persisted();
    assert_eq!(
        directive(&machine, "ExecStart"),
        ["/var/lib/dgx-tune/dgx-tune", "boot"]
    );
    assert_eq!(machine.mode("/var/lib/dgx-tune/dgx-tune"), 0o755);
}

#[test]
fn boot_applies_the_frozen_profile_from_fresh_baselines() {
    let mut machine = persisted();
    machine.outside.remove("test.toml");
    machine.reboot();
    machine.set_sysctl("vm.swappiness", "33");

    machine.run("boot").exits(0);
    machine
        .json("verify")
        .exits(0)
        .has("vm.swappiness", "ok")
        .has("gpu.power_limit", "ok");
    machine.run("rollback").exits(0);
    assert_eq!(machine.sysctl("vm.swappiness"), "33");
}

#[test]
fn a_full_rollback_removes_the_unit() {
    let mut machine = workstation(EVERY_TUNER);
    let before = machine.snapshot();
    machine.run("apply -p test.toml --persist").exits(0);
    boot(&mut machine).exits(0);

    machine.run("rollback").exits(0);
    machine.assert_is(&before);
}

#[test]
fn no_persist_removes_the_unit_and_keeps_the_tuning() {
    let machine = persisted();
    machine.run("apply --no-persist").exits(0);
    assert!(!machine.has(UNIT) && !machine.has(WANTED));
    machine.json("verify").exits(0).has("vm.swappiness", "ok");
}

#[test]
fn later_applies_and_partial_rollbacks_reach_the_next_boot() {
    let mut machine = persisted();
    machine.install_profile(
        "next",
        "[sysctl]\nvm.swappiness = 1\n[numa]\nbalancing = false",
    );
    machine
        .run("apply -p next")
        .exits(0)
        .says("Applied again at each boot");
    machine
        .run("rollback --only numa")
        .exits(0)
        .says("Profile next is active, now and at each boot");

    assert!(machine.has(WANTED));
    boot(&mut machine).exits(0);
    assert_eq!(machine.knob_writes(), ["/proc/sys/vm/swappiness 1"]);
}

#[test]
fn boot_goes_on_past_a_failed_knob() {
    let mut machine = persisted();
    machine.kernel.rejects.insert(
        "/proc/sys/kernel/numa_balancing".into(),
        Errno::EINVAL as i32,
    );
    boot(&mut machine).exits(1).says("numa.balancing");
    assert_eq!(machine.sysctl("vm.swappiness"), "10");
}

#[test]
fn a_boot_run_that_did_not_finish_makes_the_next_one_skip() {
    let mut machine = persisted();
    boot(&mut machine).exits(0);
    let first_write = machine
        .steps()
        .iter()
        .position(|step| step.starts_with("set "))
        .unwrap();
    machine.reboot();
    Run::of(&mut machine.interrupted("boot", first_write + 1, Signal::SIGKILL));

    boot(&mut machine).says("skipped");
    assert_eq!(machine.knob_writes(), [""; 0]);
    machine.run("status").says("skipped");

    boot(&mut machine).exits(0);
    assert_eq!(machine.sysctl("vm.swappiness"), "10");
}

#[test]
fn the_kernel_command_line_can_turn_the_boot_run_off() {
    let mut machine = persisted();
    machine.reboot();
    machine.set("/proc/cmdline", "ro dgx-tune=off quiet");
    machine.run("boot").exits(0).says("dgx-tune=off");
    assert_eq!(machine.knob_writes(), [""; 0]);
}

#[test]
fn a_cloned_image_tunes_each_clone_at_boot() {
    let mut machine = persisted();
    machine.set("/etc/machine-id", "ffffffffffffffffffffffffffffffff");
    machine.reboot();
    machine.driver(|driver| driver.gpus[0].uuid = "GPU-of-the-clone".into());

    machine.run("boot").exits(0);
    machine
        .json("verify")
        .exits(0)
        .has("gpu.power_limit", "ok")
        .says("GPU-of-the-clone");
    machine.run("rollback").exits(0);
    assert!(!machine.gpus()[0].persistence && !machine.has(UNIT));
}

#[test]
fn our_block_comes_back_after_azure_rewrites_nccl_conf() {
    let mut machine = Machine::new(AZURE_NDV5).with_profile("[env]\nNCCL_DEBUG = 'WARN'");
    let theirs = machine.read(NCCL_CONF);
    machine.run("apply -p test.toml --persist").exits(0);
    assert!(directive(&machine, "After").contains(&"sku-customizations.service".into()));

    machine.write(NCCL_CONF, &theirs);
    boot(&mut machine).exits(0);
    assert!(machine.read(NCCL_CONF).contains("NCCL_DEBUG=WARN"));
    machine.run("rollback").exits(0);
    assert_eq!(machine.read(NCCL_CONF), theirs);
}

#[test]
fn a_vendor_unit_that_starts_late_makes_no_ordering_cycle() {
    let machine = workstation(EVERY_TUNER);
    let vendor = "/etc/systemd/system/nv-cpu-governor.service";
    machine.set(
        vendor,
        "[Unit]\nAfter=multi-user.target\n[Install]\nWantedBy=multi-user.target",
    );
    machine.link(&WANTED.replace("dgx-tune", "nv-cpu-governor"), vendor);
    let before = machine.snapshot();

    machine.run("apply -p test.toml --persist").exits(0);
    assert!(!directive(&machine, "After").contains(&"nv-cpu-governor.service".into()));
    assert!(
        machine
            .read("/etc/systemd/system/dgx-tune-late.service")
            .contains("nv-cpu-governor.service")
    );
    machine.run("rollback").exits(0);
    machine.assert_is(&before);
}

#[test]
fn last_also_undoes_what_only_the_boot_run_had_to_change() {
    let machine = workstation("sysctl.vm.swappiness = 10");
    machine.install_profile("first", "numa.balancing = false");
    machine.run("apply -p first").exits(0);
    machine.set_sysctl("vm.swappiness", "10");
    machine.run("apply -p test.toml --persist").exits(0);
    machine.set_sysctl("vm.swappiness", "33");
    machine.run("boot").exits(0);
    machine.run("rollback --last").exits(0);
    assert_eq!(machine.sysctl("vm.swappiness"), "33");
}

#[test]
fn a_drop_in_that_replaces_the_boot_units_command_is_not_ok() {
    let machine = workstation("sysctl.vm.swappiness = 10");
    machine.run("apply -p test.toml --persist").exits(0);
    for (command, code) in [
        ("/usr/bin/dgx-tune boot --wait-for-devices 9", 0),
        ("/bin/sh -c \"/usr/bin/dgx-tune boot\"", 0),
        ("/bin/echo boot", 1),
        ("/bin/true", 1),
    ] {
        machine.set(
            "/etc/systemd/system/dgx-tune.service.d/wait.conf",
            format!("[Service]\nExecStart=\nExecStart={command}"),
        );
        machine.run("verify --strict").exits(code);
    }
}
