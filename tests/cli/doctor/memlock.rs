//! How much memory jobs may lock.

use super::{as_it_is, diagnose};
use crate::fixtures::platforms::{GH200, WORKSTATION};
use crate::harness::Machine;

fn unit(machine: &Machine, name: &str, lines: &str) {
    machine.set(
        &format!("/usr/lib/systemd/system/{name}.service"),
        format!("[Service]\n{lines}"),
    );
}

#[test]
fn memlock() {
    const LIMITS: &str = "/etc/security/limits.d/10-rdma.conf";
    const DOCKER: &str = r#"{"default-ulimits": {"memlock": {"Soft": -1, "Hard": -1}}}"#;
    diagnose(
        GH200,
        "rdma.memlock",
        &[
            ("ok", "", as_it_is),
            ("warn", "logins", |it| it.remove(LIMITS)),
            ("warn", "64 KiB", |it| {
                it.set("/etc/security/limits.d/20-low.conf", "* soft memlock 64")
            }),
            ("warn", "64 KiB", |it| {
                it.set(LIMITS, "* soft memlock 64\n* hard memlock unlimited")
            }),
            ("warn", "logins", |it| {
                it.set(LIMITS, "* hard memlock unlimited")
            }),
            ("warn", "logins", |it| {
                it.set(LIMITS, "root - memlock unlimited")
            }),
            ("ok", "", |it| {
                it.set(LIMITS, "* - memlock unlimited\nbackup - memlock 64")
            }),
            ("warn", "slurmd", |it| unit(it, "slurmd", "")),
            ("ok", "", |it| unit(it, "slurmd", "LimitMEMLOCK=infinity")),
            ("warn", "docker", |it| {
                unit(it, "docker", "LimitMEMLOCK=64M")
            }),
            ("ok", "", |it| {
                unit(it, "docker", "");
                it.set("/etc/docker/daemon.json", DOCKER);
            }),
        ],
    );
    diagnose(
        WORKSTATION,
        "rdma.memlock",
        &[("not_applicable", "", as_it_is)],
    );
}
