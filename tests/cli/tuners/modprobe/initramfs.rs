//! The copies of our file in the images under /boot.

use nix::errno::Errno;

use super::{APPLY, FILE, with_demo};
use crate::harness::Machine;

const IMAGE: &str = "/boot/initrd.img-1.0";
const OPTION: &str = "options demo depth=8";

/// `module` is the one in the image.
fn with_image(module: &str) -> Machine {
    let machine = with_demo("modprobe.demo.depth = 8");
    machine.set("/usr/sbin/mkinitramfs", "");
    machine.set("/etc/initramfs-tools/modules", module);
    install_kernel(&machine, "1.0");
    machine
}

fn install_kernel(machine: &Machine, release: &str) {
    machine.set(&format!("/lib/modules/{release}/modules.dep"), "");
    let update = format!("flock --wait 600 lock update-initramfs -u -k {release}");
    machine.by_hand(&update);
}

fn updates(machine: &Machine) -> usize {
    let mut steps = machine.steps();
    steps.retain(|step| step.contains("update-initramfs"));
    steps.len()
}

#[test]
fn an_image_with_the_module_gets_the_file_once_and_loses_it_again() {
    let machine = with_image("demo");
    machine.set(&format!("{IMAGE}.dpkg-bak"), "old");
    machine.run("plan -p test.toml").says("initramfs");
    machine.round_trip(|_| {
        assert_eq!(updates(&machine), 1);
        assert!(machine.read(IMAGE).contains(OPTION));
        machine.run(APPLY).exits(0);
        assert_eq!(updates(&machine), 0);
    });
}

#[test]
fn an_image_without_the_module_is_left_alone() {
    let machine = with_image("other");
    machine.round_trip(|_| assert_eq!(updates(&machine), 0));
    assert_eq!(updates(&machine), 0);
}

#[test]
fn a_new_kernels_image_loses_the_file_too() {
    let machine = with_image("other");
    machine.run(APPLY).exits(0);
    install_kernel(&machine, "2.0");
    assert!(machine.read("/boot/initrd.img-2.0").contains(OPTION));
    machine.run("verify").exits(0);
    machine.run("rollback").exits(0);
    assert_eq!(updates(&machine), 1);
    assert!(!machine.read("/boot/initrd.img-2.0").contains(OPTION));
}

#[test]
fn the_image_is_put_back_although_someone_has_deleted_the_file() {
    let machine = with_image("demo");
    machine.round_trip(|_| {
        machine.remove(FILE);
        machine.run("rollback").exits(0);
        assert!(!machine.read(IMAGE).contains(OPTION));
        machine.run(APPLY).exits(0);
    });
}

#[test]
fn a_full_boot_fails_an_apply_and_leaves_a_rollback_pending() {
    let mut machine = with_image("demo");
    let before = machine.snapshot();
    let full = Errno::ENOSPC as i32;
    machine.kernel.rejects.insert(IMAGE.into(), full);
    machine.run(APPLY).exits(1).says("No space left");
    machine.assert_is(&before);

    machine.kernel.rejects.clear();
    machine.run(APPLY).exits(0);
    machine.kernel.rejects.insert(IMAGE.into(), full);
    for _ in 0..2 {
        machine.json("rollback").exits(1).has(FILE, "pending");
    }
    machine.kernel.rejects.clear();
    machine.run("rollback").exits(0);
    machine.assert_is(&before);
}

#[test]
fn a_file_that_cannot_be_written_leaves_no_stamp() {
    let machine = with_image("demo");
    machine.folder("/etc/modprobe.d/.zz-dgx-tune.conf.dgx-tune-new");
    let before = machine.snapshot();
    machine.json(APPLY).exits(1).has(FILE, "failed");
    machine.assert_is(&before);
}

#[test]
fn a_boot_from_an_image_that_the_file_never_reached_awaits_another() {
    let mut machine = with_image("demo");
    machine.has_stand_in = false;
    machine.run(APPLY).exits(1);
    machine.reboot();
    machine.set("/sys/module/demo/parameters/depth", 1);
    machine.has_stand_in = true;
    machine.json(APPLY).exits(0).has(FILE, "awaits_restart");
}

#[test]
fn an_update_that_does_nothing_is_a_failure() {
    let machine = with_image("demo");
    let settings = "/etc/initramfs-tools/update-initramfs.conf";
    machine.set(settings, "update_initramfs=no");
    let before = machine.snapshot();
    machine.run(APPLY).exits(1).says("left it as it was");
    machine.assert_is(&before);
}

#[test]
fn an_image_of_another_tool_is_refused() {
    let machine = with_demo("modprobe.demo.depth = 8");
    machine.set("/boot/initramfs-1.0.img", "");
    machine.refuses(APPLY).says("not from initramfs-tools");
}

#[test]
fn under_root_the_image_is_left_to_a_run_on_the_machine() {
    let mut machine = with_image("demo");
    let before = machine.snapshot();
    machine.has_stand_in = false;
    machine.run(APPLY).exits(1).says("without --root");
    assert!(machine.has(FILE));
    machine.run("rollback").exits(0);
    machine.assert_is(&before);

    machine.run(APPLY).exits(1);
    machine.has_stand_in = true;
    machine.run(APPLY).exits(0);
    assert!(machine.read(IMAGE).contains(OPTION));
    machine.has_stand_in = false;
    machine.json("rollback").exits(1).has(FILE, "pending");
    machine.has_stand_in = true;
    machine.run("rollback").exits(0);
    machine.assert_is(&before);
}

/// Kills `command` at each of its steps, and runs `check` before the rollback.
fn sweep(setup: &[&str], command: &str, check: fn(&Machine)) {
    let machine = with_image("demo");
    let steps = machine.kill_at_each_step(setup, command, |_| {
        check(&machine);
        machine.run("rollback").exits(0);
    });
    assert!(steps > 15, "only {steps} steps were seen");
}

fn verify_is_true(machine: &Machine) {
    if machine.run("verify -p test.toml").status.success() {
        assert!(machine.read(IMAGE).contains(OPTION));
    }
}

fn apply_finishes(machine: &Machine) {
    machine.run(APPLY).exits(0);
    assert!(machine.read(IMAGE).contains(OPTION));
}

#[test]
fn apply_can_be_killed_anywhere() {
    sweep(&[], APPLY, verify_is_true);
    sweep(&[], APPLY, apply_finishes);
}

#[test]
fn rollback_can_be_killed_anywhere() {
    sweep(&[APPLY], "rollback", verify_is_true);
    sweep(&[APPLY], "rollback", apply_finishes);
}

#[test]
fn a_change_of_options_can_be_killed_anywhere() {
    let change = "apply -p test.toml --set modprobe.demo.depth=9";
    sweep(&[APPLY], change, apply_finishes);
    sweep(&[APPLY, change], "rollback --last", verify_is_true);
}
