//! Interrupt coalescing of NVMe controllers, and read-ahead of NFS shares.

use std::fs;

use nix::errno::Errno;

use crate::fixtures::platforms::SPARK;
use crate::harness::{JOURNAL, Machine};
use crate::undo::interruptions::sweep;

const COALESCING: &str = "devices.nvme_interrupt_coalescing";
const CONTROLLERS: &str = "/sys/bus/pci/devices/0004:01:00.0/nvme";
const FEATURE: &str = "/sys/class/nvme/nvme0/feature-8";
const STATE: &str = "/sys/class/nvme/nvme0/state";

const READ_AHEAD: &str = "devices.nfs_read_ahead";
const MOUNTINFO: &str = "/proc/self/mountinfo";
const MOUNTS: &str = "\
25 1 259:2 / / rw,relatime shared:1 - ext4 /dev/nvme0n1p2 rw
40 25 0:50 / /proc/fs/nfsd rw - nfsd nfsd rw
41 25 0:51 / /mnt/a\\040-\\040nfs rw - fuse.sshfs nfs: rw
42 25 0:52 / /home rw,relatime shared:7 master:2 - nfs4 filer:/home rw,vers=4.2
43 25 0:52 /models /srv/models rw - nfs4 filer:/home rw,vers=4.2
44 25 0:53 / /mnt/old\u{a0}data\u{1b}[2J rw - nfs filer:/data rw,vers=3";

fn drive(coalescing: bool, now: u32) -> Machine {
    let profile = format!("{COALESCING} = {coalescing}");
    let machine = Machine::new(SPARK).with_profile(&profile).with_stand_in();
    machine.set(STATE, "live");
    machine.set(FEATURE, now);
    machine
}

fn bdi(minor: u32) -> String {
    format!("/sys/class/bdi/0:{minor}/read_ahead_kb")
}

fn with_shares(machine: Machine) -> Machine {
    machine.set(MOUNTINFO, MOUNTS);
    for minor in 50..=53 {
        machine.set(&bdi(minor), 128);
    }
    machine
}

fn shares(value: &str) -> Machine {
    with_shares(Machine::new(SPARK).with_profile(&format!("{READ_AHEAD} = {value}")))
}

fn read_aheads(machine: &Machine) -> [String; 4] {
    [50, 51, 52, 53].map(|minor| machine.get(&bdi(minor)))
}

#[test]
fn coalescing_goes_back_to_its_exact_value() {
    for (on, before, after) in [(false, 0x107, "0"), (false, 0x203, "0"), (true, 0, "263")] {
        let machine = drive(on, before);
        machine.set("/sys/class/nvme/nvme1/transport", "tcp");
        machine.round_trip(|apply| {
            assert_eq!(apply.column(COALESCING, "status"), ["changed"]);
            assert_eq!(machine.get(FEATURE), after);
        });
    }
}

#[test]
fn a_controller_is_followed_to_its_new_name() {
    let machine = drive(false, 0x107);
    machine.run("apply -p test.toml").exits(0);
    let controllers = machine.path(CONTROLLERS);
    fs::rename(controllers.join("nvme0"), controllers.join("nvme3")).unwrap();
    machine.remove("/sys/class/nvme/nvme0");
    machine.link(
        "/sys/class/nvme/nvme3",
        CONTROLLERS.replace("/sys", "../..") + "/nvme3",
    );
    machine.run("rollback").exits(0).says("nvme3");
    assert_eq!(machine.get("/sys/class/nvme/nvme3/feature-8"), "263");
}

#[test]
fn a_drive_that_was_replaced_or_pulled_is_forgotten() {
    let machine = drive(false, 0x107);
    machine.run("apply -p test.toml").exits(0);
    machine.set("/sys/class/nvme/nvme0/serial", "ANOTHER");
    machine.run("rollback").exits(0);
    assert_eq!(machine.get(FEATURE), "0");
    assert!(!machine.has(JOURNAL));

    let machine = drive(false, 0x107);
    machine.run("apply -p test.toml").exits(0);
    // While it is only unbound, it may come back.
    machine.remove(CONTROLLERS);
    machine.json("rollback").exits(1).has(COALESCING, "pending");
    machine.remove("/sys/bus/pci/devices/0004:01:00.0");
    machine.run("rollback").exits(0);
    assert!(!machine.has(JOURNAL));
}

#[test]
fn a_controller_that_is_resetting_is_unknown_and_not_forgotten() {
    let machine = drive(false, 0x107);
    let before = machine.snapshot();
    machine.run("apply -p test.toml").exits(0);
    machine.set(STATE, "resetting");
    for command in ["verify", "rollback"] {
        let report = machine.json(command);
        report.exits(2).has(COALESCING, "unknown").says("resetting");
    }
    machine.set(STATE, "live");
    machine.run("rollback").exits(0);
    machine.assert_is(&before);
}

#[test]
fn a_controller_that_refuses_is_reported_as_it_answers() {
    for (status, why) in [(0x410e, "not changeable"), (0x6, "status 0x0006")] {
        let mut machine = drive(false, 0x107);
        let before = machine.snapshot();
        machine.kernel.rejects.insert(FEATURE.to_owned(), status);
        let apply = machine.json("apply -p test.toml");
        apply.exits(1).has(COALESCING, "failed").says(why);
        machine.assert_is(&before);
    }

    let mut machine = drive(false, 0);
    machine.remove(FEATURE);
    let apply = machine.json("apply -p test.toml");
    apply.exits(0).has(COALESCING, "unsupported");

    let denied = Errno::EACCES as i32;
    machine.kernel.rejects.insert("/dev/nvme0".into(), denied);
    let verify = machine.json("verify");
    verify.exits(2).has(COALESCING, "unknown").says("only root");

    machine.has_stand_in = false;
    let verify = machine.json("verify");
    verify
        .exits(2)
        .has(COALESCING, "unknown")
        .says("/dev/nvme0");
}

#[test]
fn read_ahead_is_set_once_on_each_nfs_share() {
    let machine = shares("'15MiB'");
    let plan = machine.run("plan -p test.toml");
    plan.exits(0).says("/home").omits("\u{1b}");
    machine.round_trip(|apply| {
        assert_eq!(apply.instances(READ_AHEAD, "changed"), ["0:52", "0:53"]);
        assert_eq!(read_aheads(&machine), ["128", "128", "15360", "15360"]);
    });
}

#[test]
fn a_floor_for_read_ahead_lowers_nothing() {
    let machine = shares("{ at_least = '15MiB' }");
    machine.set(&bdi(53), 16384);
    machine.round_trip(|_| assert_eq!(read_aheads(&machine)[2..], ["15360", "16384"]));
}

#[test]
fn the_next_owner_of_a_device_number_is_left_alone() {
    let machine = shares("'15MiB'");
    machine.run("apply -p test.toml").exits(0);
    // The old folder stays, since a disk could give its inode to the new one.
    let old = machine.path("/sys/class/bdi/0:52");
    fs::rename(old, machine.outside.path("unmounted")).unwrap();
    machine.set(&bdi(52), 15360);
    machine.remove("/sys/class/bdi/0:53");

    machine.run("rollback").exits(0);
    assert_eq!(machine.get(&bdi(52)), "15360");
    assert!(!machine.has(JOURNAL));
}

#[test]
fn a_share_that_is_only_out_of_sight_is_not_forgotten() {
    let machine = shares("'15MiB'");
    machine.run("apply -p test.toml").exits(0);
    machine.drop_lines(MOUNTINFO, "4");
    let class = machine.path("/sys/class/bdi");
    fs::rename(&class, machine.outside.path("hidden")).unwrap();
    machine.json("rollback").exits(1).has(READ_AHEAD, "pending");

    fs::rename(machine.outside.path("hidden"), &class).unwrap();
    machine.run("rollback").exits(0);
    assert_eq!(read_aheads(&machine), ["128"; 4]);
}

#[test]
fn no_share_is_unsupported_and_no_mount_table_is_unknown() {
    let machine = shares("'15MiB'");
    machine.drop_lines(MOUNTINFO, "4");
    let plan = machine.json("plan -p test.toml");
    plan.exits(0).has(READ_AHEAD, "unsupported");
    machine.remove(MOUNTINFO);
    let verify = machine.json("verify -p test.toml");
    verify.exits(2).has(READ_AHEAD, "unknown");
}

#[test]
fn both_can_be_killed_anywhere() {
    let profile = format!("{COALESCING} = false\n{READ_AHEAD} = '15MiB'");
    let machine = with_shares(drive(false, 0x107)).with_profile(&profile);
    sweep(&machine, &[], "apply -p test.toml");
    sweep(&machine, &["apply -p test.toml"], "rollback");
}
