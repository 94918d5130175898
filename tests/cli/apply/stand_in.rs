//! Modules, mounts and ioctls, with `--stand-in` playing the kernel's part.

use std::process::Command;

use nix::errno::Errno;
use nix::sys::signal::Signal;

use crate::fixtures::platforms::SPARK;
use crate::harness::{FAKES, Machine, Run, workstation};

const APPLY: &str = "apply -p test.toml";
const MOUNT_POINT: &str = "/dev/hugepages-1GiB";
const MOUNT: &str = "run mount hugetlbfs /dev/hugepages-1GiB pagesize=1048576K,mode=1777";

fn with_hugetlbfs() -> Machine {
    workstation("devices.hugetlbfs = '1GiB'").with_stand_in()
}

fn is_mounted(machine: &Machine) -> bool {
    machine.get("/proc/mounts").contains(MOUNT_POINT)
}

fn with_bbr() -> Machine {
    let machine = workstation("sysctl.net.ipv4.tcp_congestion_control = 'bbr'").with_stand_in();
    machine.set_sysctl("net.ipv4.tcp_available_congestion_control", "reno cubic");
    machine.offer_module("tcp_bbr");
    machine
}

#[test]
fn hugetlbfs_is_mounted_and_unmounted() {
    let machine = with_hugetlbfs();
    machine.round_trip(|apply| {
        apply.has("devices.hugetlbfs", "changed");
        assert!(is_mounted(&machine));
    });
}

#[test]
fn a_busy_mount_is_left_for_a_later_rollback() {
    let mut machine = with_hugetlbfs();
    let before = machine.snapshot();
    machine.run(APPLY).exits(0);

    let busy = Errno::EBUSY as i32;
    machine.kernel.rejects.insert(MOUNT_POINT.into(), busy);
    machine.run("rollback").exits(1).says("in use");
    machine.kernel.rejects.clear();
    machine.run("rollback").exits(0);
    machine.assert_is(&before);
}

#[test]
fn a_kill_lands_before_a_mount_and_after_it() {
    let machine = with_hugetlbfs();
    machine.run(APPLY).exits(0);
    let steps = machine.steps();
    let mount = steps.iter().position(|step| step == MOUNT).unwrap();

    for (step, is_after) in [(mount, false), (mount + 1, true)] {
        let machine = with_hugetlbfs();
        let apply = Run::of(&mut machine.interrupted(APPLY, step, Signal::SIGKILL));
        assert_eq!(apply.status.code(), None, "it was not killed");
        assert_eq!(machine.steps().len(), step);
        assert_eq!(is_mounted(&machine), is_after);
    }
}

#[test]
fn a_congestion_control_gets_its_module() {
    let machine = with_bbr();
    machine.run(APPLY).exits(0);
    assert!(machine.has("/sys/module/tcp_bbr"));
    assert_eq!(machine.sysctl("net.ipv4.tcp_congestion_control"), "bbr");
}

#[test]
fn modprobes_complaint_is_passed_on() {
    let mut machine = with_bbr();
    let module = "/sys/module/tcp_bbr";
    let unsigned = Errno::EKEYREJECTED as i32;
    machine.kernel.rejects.insert(module.into(), unsigned);
    machine
        .run(APPLY)
        .exits(1)
        .says("could not insert 'tcp_bbr'");
    assert!(!machine.has(module));
}

#[test]
fn an_interface_is_found_by_its_index() {
    let machine = Machine::new(SPARK).with_profile("devices.rdma_mtu = 9000");
    let machine = machine.with_stand_in();
    machine.round_trip(|_| assert_eq!(machine.get("/sys/class/net/rdma0/mtu"), "9000"));
}

#[test]
fn a_stand_in_that_its_group_can_write_is_not_run() {
    let machine = workstation("devices.hugetlbfs = '1GiB'");
    std::fs::copy(&FAKES.stand_in, machine.outside.path("shared")).unwrap();
    machine.outside.chmod("shared", 0o775);
    machine
        .refuses("apply -p test.toml --stand-in shared")
        .says("others can write");
}

/// A shell exits 2 on a syntax error, and that is also ENOENT's number.
#[test]
fn the_exit_code_of_a_broken_stand_in_is_no_errno() {
    let machine = workstation("devices.hugetlbfs = '1GiB'");
    let working = FAKES.stand_in.display();
    machine
        .run(&format!("{APPLY} --stand-in {working}"))
        .exits(0);
    machine.outside.write("broken", "#!/bin/sh\nexit 2\n");
    machine.outside.chmod("broken", 0o755);
    machine
        .run("rollback --stand-in broken")
        .exits(2)
        .says("the stand-in ended");
    machine
        .run(&format!("rollback --stand-in {working}"))
        .exits(0);
    assert!(!is_mounted(&machine));
}

#[test]
fn a_stand_in_needs_a_tree() {
    for root in [&[][..], &["--root", "/"]] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_dgx-tune"));
        command.args(root).args(["profile", "list", "--stand-in"]);
        Run::of(command.arg(&FAKES.stand_in))
            .exits(2)
            .says("only on a tree");
    }
}
