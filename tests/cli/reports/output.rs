//! `--output`: where a report may go, and that this is settled before anything is done.

use nix::sys::stat::Mode;
use nix::unistd::{geteuid, mkfifo};

use crate::harness::{Machine, workstation};

fn machine() -> Machine {
    workstation("sysctl.vm.swappiness = 10")
}

#[test]
fn a_place_that_cannot_be_written_stops_the_command_before_it_starts() {
    let machine = machine();
    machine.outside.folder("folder");
    for place in ["missing/report", "folder", "report/", "test.toml/report"] {
        machine
            .refuses(&format!("apply -p test.toml --output {place}"))
            .says("cannot write the report to");
    }
}

#[test]
fn the_callers_own_link_and_mode_stay() {
    let machine = machine();
    machine.outside.set("reports/last", "old");
    machine.outside.chmod("reports/last", 0o640);
    machine.outside.link("here", "reports");
    machine.outside.link("report", "here/last");
    machine.run("plan -p test.toml --output report").exits(0);
    assert!(
        machine.outside.path("report").is_symlink()
            && machine.outside.read("reports/last").contains("swappiness")
    );
    assert_eq!(machine.outside.mode("reports/last"), 0o640);
    assert_eq!(
        machine.outside.path("reports").read_dir().unwrap().count(),
        1
    );
}

#[test]
fn the_standard_streams_and_dev_null_are_written_as_they_are() {
    assert!(
        machine()
            .run("plan -p test.toml --output /dev/stderr")
            .exits(0)
            .stderr
            .contains("swappiness")
    );
    machine()
        .run("plan -p test.toml --output /dev/null")
        .exits(0)
        .omits("swappiness");
}

/// The guest's tests have a second user. Here a folder that all can write stands in for one.
#[test]
fn root_trusts_no_link_or_pipe_in_a_folder_that_others_can_write() {
    let machine = machine();
    machine.outside.set("safe/file", "precious");
    machine.outside.link("shared/sub", "../safe");
    machine.outside.link("shared/link", "../safe/file");
    machine.outside.chmod("shared", 0o777);
    for place in ["shared/sub/file", "shared/link"] {
        machine.run(&format!("plan -p test.toml --output {place}"));
        assert_eq!(
            machine.outside.get("safe/file") == "precious",
            geteuid().is_root(),
            "{place}"
        );
    }
    if geteuid().is_root() {
        mkfifo(&machine.outside.path("shared/pipe"), Mode::S_IRWXU).unwrap();
        machine
            .refuses("apply -p test.toml --output shared/pipe")
            .says("another user");
    }
}
