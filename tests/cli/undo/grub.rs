//! grub.cfg stays whole and true, whatever fails and whatever others do.

use crate::fixtures::platforms::LAPTOP;
use crate::harness::{GRUB_CFG, GRUB_DROP_IN, Machine};

const APPLY: &str = "apply -p test.toml";
const CHANGE: &str = "apply -p test.toml --set cmdline.nohz=off";
const BROKEN: &str = "/etc/default/grub.d/broken.cfg";

fn machine() -> Machine {
    let machine = Machine::new(LAPTOP).with_grub();
    machine.with_profile("[cmdline]\niommu = 'pt'")
}

/// Kills `command` at each of its steps in turn, and calls `afterwards` before the rollback.
fn sweep(setup: &[&str], command: &str, afterwards: fn(&Machine)) {
    let machine = machine();
    let steps = machine.kill_at_each_step(setup, command, |_| {
        assert!(machine.read(GRUB_CFG).ends_with("}\n}\n"));
        afterwards(&machine);
        machine.run("rollback").exits(0);
    });
    assert!(steps > 15, "only {steps} steps were seen");
}

#[test]
fn a_kill_anywhere_is_rolled_back() {
    sweep(&[], APPLY, |_| {});
    sweep(&[APPLY], "rollback", |_| {});
    sweep(&[APPLY, CHANGE], "rollback --last", |_| {});
}

#[test]
fn a_kill_anywhere_and_then_an_update_grub_is_rolled_back() {
    sweep(&[], APPLY, Machine::update_grub);
}

#[test]
fn after_a_kill_anywhere_a_reboot_is_promised_only_if_it_helps() {
    sweep(&[], APPLY, verify_and_apply_again);
    sweep(&[APPLY], "rollback", verify_and_apply_again);
}

fn verify_and_apply_again(machine: &Machine) {
    let verify = machine.json("verify -p test.toml");
    if verify.column(GRUB_DROP_IN, "status") == ["awaits_restart"] {
        assert!(machine.next_boot().ends_with("quiet iommu=pt"));
    }
    machine.run(APPLY).exits(0);
    assert!(machine.next_boot().ends_with("quiet iommu=pt"));
}

#[test]
fn a_drop_in_that_was_deleted_by_hand_is_still_undone() {
    let mut machine = machine();
    let before = machine.snapshot();
    machine.run(APPLY).exits(0);
    machine.boot_through_grub();
    machine.remove(GRUB_DROP_IN);
    machine.json("verify").exits(1).has(GRUB_DROP_IN, "drift");
    let rollback = machine.json("rollback");
    rollback.exits(0).has(GRUB_DROP_IN, "awaits_restart");
    machine.boot_through_grub();
    machine.assert_is(&before);
}

#[test]
fn a_drop_in_that_outlived_its_journal_is_undone() {
    let machine = machine();
    machine.run(APPLY).exits(0);
    machine.remove("/var/lib/dgx-tune");
    machine.run("rollback").exits(0);
    assert!(!machine.has(GRUB_DROP_IN));
    assert!(machine.next_boot().ends_with("quiet"));
}

#[test]
fn a_new_kernel_is_no_drift_and_stays_in_the_menu() {
    let mut machine = machine();
    machine.run(APPLY).exits(0);
    machine.set("/boot/vmlinuz-6.9.0-1", "");
    machine.remove("/boot/vmlinuz-6.8.0-45");
    machine.update_grub();
    machine.boot_through_grub();
    machine.run("verify").exits(0);
    machine.run(APPLY).exits(0);
    assert!(!machine.ran_grub_mkconfig());
    machine.run("rollback").exits(0);
    assert_eq!(
        machine.next_boot(),
        "/boot/vmlinuz-6.9.0-1 root=/dev/nvme0n1p2 ro quiet"
    );
}

#[test]
fn a_grub_cfg_that_lost_our_parameter_is_drift_and_is_made_again() {
    let mut machine = machine();
    machine.run(APPLY).exits(0);
    machine.boot_through_grub();
    machine.edit(GRUB_CFG, |text| text.replace(" iommu=pt", ""));
    let verify = machine.json("verify");
    verify.exits(1).says("`Ubuntu` lacks iommu=pt");
    machine.run(APPLY).exits(0);
    assert!(machine.next_boot().ends_with("iommu=pt"));
}

#[test]
fn an_apply_that_cannot_make_a_good_grub_cfg_changes_nothing() {
    let drop_if_true = "true && GRUB_CMDLINE_LINUX_DEFAULT=quiet";
    for (path, text, reason) in [
        (BROKEN, "echo 'no device' >&2; exit 1", "no device"),
        ("/etc/grub.d/40_custom", "menuentry x {", "syntax error"),
        (
            "/etc/default/grub.d/zzz.cfg",
            drop_if_true,
            "lacks iommu=pt",
        ),
        (BROKEN, "GRUB_DEFAULT='1>1'", "(recovery)` lacks"),
        (BROKEN, "GRUB_DEFAULT=saved", "(recovery)` lacks"),
        ("/boot/grub/.grub.cfg.dgx-tune-new/in-the-way", "", "exists"),
    ] {
        let machine = machine();
        let saved = "saved_entry=advanced>vmlinuz-6.8.0-45-recovery";
        machine.set("/boot/grub/grubenv", saved);
        machine.set(path, text);
        let before = machine.snapshot();
        let apply = machine.json(APPLY);
        apply.has(GRUB_DROP_IN, "failed").says(reason).exits(1);
        machine.assert_is(&before);
    }
}

#[test]
fn a_grub_cfg_that_another_program_wrote_meanwhile_is_kept() {
    let machine = machine();
    let theirs = machine.path(GRUB_CFG);
    machine.set(BROKEN, format!("echo '# theirs' >>{}", theirs.display()));
    machine.run(APPLY).exits(1).says("another program");
    assert!(machine.read(GRUB_CFG).ends_with("# theirs\n"));
}

#[test]
fn a_rollback_that_cannot_make_grub_cfg_is_pending_until_it_can() {
    let mut machine = machine();
    let before = machine.snapshot();
    machine.run(APPLY).exits(0);
    machine.boot_through_grub();
    machine.remove("/boot/vmlinuz-6.8.0-45");
    for _ in 0..2 {
        let rollback = machine.json("rollback");
        rollback.exits(1).has(GRUB_DROP_IN, "pending");
        rollback.says("found no kernel");
        let verify = machine.json("verify --only cmdline");
        verify.exits(1).has(GRUB_DROP_IN, "pending");
        machine.boot_through_grub();
    }
    machine.set("/boot/vmlinuz-6.8.0-45", "");
    let rollback = machine.json("rollback");
    rollback.exits(0).has(GRUB_DROP_IN, "awaits_restart");
    machine.boot_through_grub();
    machine.assert_is(&before);
}

#[test]
fn what_a_drop_in_prints_stays_out_of_grub_cfg_and_a_link_stays_a_link() {
    let machine = machine();
    machine.set("/etc/default/grub.d/chatty.cfg", "echo Sourcing");
    machine.write("/boot/efi/grub.cfg", machine.read(GRUB_CFG));
    machine.remove(GRUB_CFG);
    machine.link(GRUB_CFG, "../efi/grub.cfg");
    let before = machine.snapshot();
    machine.run(APPLY).exits(0);
    assert!(machine.read("/boot/efi/grub.cfg").contains("iommu=pt"));
    machine.run("rollback").exits(0);
    machine.assert_is(&before);
}
