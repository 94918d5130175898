//! Expectations from a user's own file, which root does not trust when it reads it again.

use nix::unistd::geteuid;
use serde_json::Value;

use super::{server, set_port};
use crate::harness::Machine;

const PROFILE: &str = "sysctl.vm.swappiness = 10\nexpect.rdma_ports = 8\n";

/// None unless the tests run as root, since nobody else asks whose a file is.
fn applied_from_another_users_file() -> Option<Machine> {
    if !geteuid().is_root() {
        return None;
    }
    let machine = server().with_profile(PROFILE);
    std::os::unix::fs::chown(machine.outside.path("test.toml"), Some(65534), None).unwrap();
    machine.run("apply -p test.toml").exits(0);
    Some(machine)
}

#[test]
fn those_that_root_applied_are_checked() {
    let Some(machine) = applied_from_another_users_file() else {
        return;
    };
    let verify = machine.json("verify");
    verify.exits(0).has("expect.rdma_ports", "ok");
    assert_eq!(verify.json["stale"], false);
    set_port(&machine, 5, "state", "1: DOWN");
    machine.run("verify").exits(1).says("mlx5_5");
}

#[test]
fn nothing_else_is_taken_or_shown_from_the_file() {
    let Some(machine) = applied_from_another_users_file() else {
        return;
    };
    for (text, code, key, status) in [
        (
            format!("{PROFILE}env.PLANTED = 1"),
            0,
            "expect.rdma_ports",
            "ok",
        ),
        (
            format!("{PROFILE}expect.kernel = '6-PLANTED'"),
            2,
            "expect",
            "unknown",
        ),
        (PROFILE.replace('8', "7"), 2, "expect", "unknown"),
        (format!("{PROFILE}PLANTED"), 2, "expect", "unknown"),
        (
            "extends = './PLANTED.toml'".to_owned(),
            2,
            "expect",
            "unknown",
        ),
    ] {
        machine.outside.write("test.toml", text);
        let verify = machine.json("verify");
        verify.exits(code).has(key, status);
        assert_eq!(verify.json["stale"], Value::Null);
        machine.run("verify -vv").omits("PLANTED");
        machine.run("apply").exits(2).says("will not trust");
    }
    machine.outside.remove("test.toml");
    machine.json("verify").exits(2).has("expect", "unknown");
}

#[test]
fn apply_says_that_verify_will_read_the_file_again() {
    const NOTE: &str = "verify reads the expectations from";
    let machine = server().with_profile(PROFILE);
    machine.run("apply -p test.toml").exits(0).says(NOTE);
    let skipped = machine.run("apply -p test.toml --skip expect");
    skipped.exits(0).omits(NOTE);
    machine.install_profile("site", PROFILE);
    machine.run("apply -p site").exits(0).omits(NOTE);
}
