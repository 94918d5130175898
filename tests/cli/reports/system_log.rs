//! The record of each change, as a logger on the tree's /dev/log receives it.

use std::os::unix::net::UnixDatagram;
use std::thread;

use nix::sys::signal::Signal;

use crate::harness::{Machine, Run, workstation};

const SOCKET: &str = "/dev/log";
const PROFILE: &str = "sysctl.vm.swappiness = 10";

fn logged(machine: &Machine, command: &str) -> Vec<String> {
    logged_during(machine, || {
        Run::of(machine.command(command).env("SUDO_USER", "admin"));
    })
}

/// The socket's queue is short, so it is read while the command runs.
fn logged_during(machine: &Machine, work: impl FnOnce()) -> Vec<String> {
    machine.folder("/dev");
    let logger = UnixDatagram::bind(machine.path(SOCKET)).unwrap();
    let reader = thread::spawn(move || {
        let mut lines = vec![];
        let mut buffer = [0; 8192];
        while let length @ 1.. = logger.recv(&mut buffer).unwrap() {
            lines.push(String::from_utf8(buffer[..length].to_vec()).unwrap());
        }
        lines
    });
    work();
    let end = UnixDatagram::unbound().unwrap();
    end.send_to(b"", machine.path(SOCKET)).unwrap();
    machine.remove(SOCKET);
    reader.join().unwrap()
}

#[track_caller]
fn line_with<'a>(lines: &'a [String], text: &str) -> &'a str {
    let found = lines.iter().find(|line| line.contains(text));
    found.unwrap_or_else(|| panic!("expected {text:?} in {lines:#?}"))
}

#[test]
fn a_change_is_logged_with_its_user_command_version_hash_and_values() {
    let machine = workstation(PROFILE);
    let lines = logged(&machine, "apply -p test.toml");
    let line = line_with(
        &lines,
        ": changed knob=vm.swappiness old=60 new=10 user=admin ",
    );
    let hash = machine.json("verify").json["profile_hash"].clone();
    let version = env!("CARGO_PKG_VERSION");
    let end = format!(
        "apply -p test.toml\" profile=test hash={} version={version}",
        hash.as_str().unwrap()
    );
    assert!(
        line.starts_with("<29>dgx-tune[") && line.ends_with(&end),
        "{line}"
    );
    machine.run("status").says("by admin");
    assert_eq!(machine.json("status").json["history"][0]["user"], "admin");
}

#[test]
fn a_boot_a_lease_and_a_rollback_are_logged_too() {
    let mut machine = workstation(PROFILE).with_stand_in();
    machine.run("apply -p test.toml --persist").exits(0);
    machine.reboot();
    for (command, change) in [
        ("boot", "old=60 new=10 user="),
        (
            "apply --lease a --set vm.swappiness=1",
            "old=10 new=1 lease=a",
        ),
        ("rollback --lease a", "old=1 new=10 lease=a"),
        ("rollback", "old=10 new=60 user="),
    ] {
        let lines = logged(&machine, command);
        let line = line_with(&lines, &format!("changed knob=vm.swappiness {change}"));
        assert!(line.contains(command) && line.contains(" hash="), "{line}");
    }
}

#[test]
fn a_full_rollback_names_the_leases_that_it_ends() {
    let machine = workstation(PROFILE);
    machine.run("apply --lease a -p test.toml").exits(0);
    line_with(&logged(&machine, "rollback"), "lease-ended lease=a ");
}

#[test]
fn what_changes_nothing_is_not_logged() {
    let machine = workstation(PROFILE);
    for command in ["plan -p test.toml", "rollback", "rollback --lease a"] {
        assert_eq!(logged(&machine, command), [""; 0], "{command}");
    }
    machine.run("apply -p test.toml").exits(0);
    for command in ["apply", "verify", "rollback --dry-run"] {
        assert_eq!(logged(&machine, command), [""; 0], "{command}");
    }
}

#[test]
fn a_failed_apply_logs_its_way_there_and_back() {
    let mut machine = workstation("sysctl.vm.swappiness = 10\nhugepages.pools.2MiB = 4000");
    machine.kernel.huge_page_limit = Some(100);
    let lines = logged(&machine, "apply -p test.toml");
    line_with(&lines, "changed knob=vm.swappiness old=60 new=10");
    line_with(&lines, "changed knob=vm.swappiness old=10 new=60");
    assert!(!lines.concat().contains(": applied "), "{lines:#?}");
}

#[test]
fn a_run_that_is_killed_has_announced_what_it_changed() {
    let mut changes = 0;
    for step in 0..14 {
        let machine = workstation(PROFILE);
        let lines = logged_during(&machine, || {
            Run::of(&mut machine.interrupted("apply -p test.toml", step, Signal::SIGKILL));
        });
        if machine.sysctl("vm.swappiness") == "10" {
            line_with(&lines, "writing knob=vm.swappiness old=60 new=10");
            changes += 1;
        }
    }
    assert!(changes > 1);
}

#[test]
fn a_files_lines_are_logged_but_no_line_of_anyone_elses() {
    let machine = workstation("env.NCCL_DEBUG = 'WARN'");
    machine.set("/etc/nccl.conf", "THEIR_LINE=1");
    let mut lines = logged(&machine, "apply -p test.toml");
    line_with(&lines, "added=\"NCCL_DEBUG=WARN\"");
    lines.extend(logged(&machine, "rollback"));
    line_with(&lines, "removed=\"NCCL_DEBUG=WARN\"");
    assert!(!lines.concat().contains("THEIR_LINE"), "{lines:#?}");
}

#[test]
fn a_users_text_cannot_pose_as_another_field_or_line() {
    let machine = workstation(PROFILE);
    let lines = logged_during(&machine, || {
        let mut command = machine.command("apply -p test.toml --lease");
        Run::of(command.arg("a user=root").env("SUDO_USER", "x\n\"y")).exits(0);
    });
    line_with(&lines, r#" lease="a user=root" user="x\n\"y" "#);
    assert!(!lines.concat().contains('\n'));
}

#[test]
fn a_logger_that_is_down_is_warned_of_and_blocks_no_change() {
    let machine = workstation(PROFILE);
    machine.folder("/dev");
    drop(UnixDatagram::bind(machine.path(SOCKET)).unwrap());
    machine
        .run("apply -p test.toml")
        .exits(0)
        .says("the system's log lacks");
    assert_eq!(machine.sysctl("vm.swappiness"), "10");
}
