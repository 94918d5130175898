//! How much memory jobs may lock.

use super::{as_it_is, diagnose};
use crate::fixtures::platforms::{GH200, WORKSTATION, small};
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

const LATER_LIMITS: &str = "/etc/security/limits.d/20-site.conf";

#[test]
fn logins_get_what_pam_limits_gives_them() {
    const RDMA: &str = "/etc/security/limits.d/10-rdma.conf";
    diagnose(
        GH200,
        "rdma.memlock",
        &[
            ("warn", "logins can lock only 64 MiB", |it| {
                it.set(LATER_LIMITS, "* hard memlock 65536")
            }),
            ("ok", "", |it| {
                it.set("/etc/security/limits.conf", "* hard memlock 65536")
            }),
            ("warn", "8 MiB", |it| {
                it.set(RDMA, "* soft memlock unlimited")
            }),
            ("ok", "", |it| {
                it.set(RDMA, "* soft memlock unlimited");
                it.set(
                    "/proc/self/limits",
                    "Max locked memory 65536 unlimited bytes",
                );
            }),
            ("ok", "", |it| {
                it.set(RDMA, "1000: - memlock unlimited\n* - memlock 64")
            }),
            ("warn", "64 KiB", |it| {
                it.set(RDMA, "5000: - memlock unlimited\n* - memlock 64")
            }),
            ("ok", "@guests can lock only 64 KiB", |it| {
                it.set("/etc/security/limits.conf", "@guests hard memlock 64")
            }),
            ("not_checked", LATER_LIMITS, |it| it.folder(LATER_LIMITS)),
        ],
    );
}

/// Of slurmd, whose unit sets a low limit. Each of the files sets another.
fn is_enough_with(files: &[(&str, &str)]) -> bool {
    let machine = Machine::new(small(GH200));
    unit(&machine, "slurmd", "LimitMEMLOCK=64K");
    for (path, value) in files {
        machine.set(path, format!("[Service]\nLimitMEMLOCK = {value}"));
    }
    let report = machine.json("doctor");
    let check = report.check("rdma.memlock");
    assert!(check["status"] == "ok" || check["status"] == "warn");
    check["status"] == "ok"
}

#[test]
fn drop_ins_are_merged_as_systemd_merges_them() {
    const ADMIN: &str = "/etc/systemd/system/slurmd.service.d/50-a.conf";
    const PACKAGE: &str = "/usr/lib/systemd/system/slurmd.service.d/50-a.conf";
    const LATER: &str = "/usr/lib/systemd/system/slurmd.service.d/60-b.conf";
    const FOR_ALL: &str = "/etc/systemd/system/service.d/50-a.conf";
    const BY_SYSTEMCTL: &str = "/etc/systemd/system.control/slurmd.service.d/50-a.conf";
    const HIDDEN: &str = "/etc/systemd/system/slurmd.service.d/.50-a.conf";
    for (files, is_enough) in [
        (&[(ADMIN, "infinity"), (PACKAGE, "1M")][..], true),
        (&[(ADMIN, "infinity"), (LATER, "1M")], false),
        (&[(FOR_ALL, "infinity")], true),
        (&[(FOR_ALL, "infinity"), (PACKAGE, "1M")], false),
        (&[(BY_SYSTEMCTL, "2G"), (ADMIN, "1M")], true),
        (&[(HIDDEN, "infinity")], false),
        (&[(ADMIN, "unlimited")], false),
        (&[(ADMIN, "1M:infinity")], false),
        (&[(ADMIN, "infinity"), (LATER, "")], true),
        (&[(ADMIN, "1M\n[Unit]\nLimitMEMLOCK=infinity")], false),
    ] {
        assert_eq!(is_enough_with(files), is_enough, "{files:?}");
    }
}

#[test]
fn a_unit_is_found_under_its_other_names() {
    const UNLIMITED: &str = "[Service]\nLimitMEMLOCK=infinity";
    fn renamed(machine: &Machine) {
        unit(machine, "site-slurm-node", "");
        machine.link(
            "/etc/systemd/system/slurmd.service",
            "/usr/lib/systemd/system/site-slurm-node.service",
        );
    }
    diagnose(
        GH200,
        "rdma.memlock",
        &[
            ("warn", "slurmd", renamed),
            ("ok", "", |it| {
                renamed(it);
                it.set("/etc/systemd/system/site-.service.d/a.conf", UNLIMITED);
            }),
            ("ok", "", |it| {
                renamed(it);
                it.set("/etc/systemd/system/slurmd.service.d/a.conf", UNLIMITED);
            }),
            ("ok", "", |it| {
                unit(it, "slurmd", "");
                it.link("/run/systemd/system/slurmd.service", "/dev/null");
            }),
        ],
    );
}

#[test]
fn systemds_own_default() {
    fn default_in(machine: &Machine, path: &str) {
        unit(machine, "slurmd", "");
        machine.set(path, "[Manager]\nDefaultLimitMEMLOCK = infinity");
    }
    diagnose(
        GH200,
        "rdma.memlock",
        &[
            ("ok", "", |it| default_in(it, "/etc/systemd/system.conf")),
            ("ok", "", |it| {
                default_in(it, "/usr/lib/systemd/system.conf.d/a.conf")
            }),
            ("warn", "8 MiB", |it| {
                default_in(it, "/etc/systemd/system.conf.d/a.conf.bak")
            }),
            ("warn", "8 MiB", |it| {
                default_in(it, "/usr/lib/systemd/system.conf.d/a.conf");
                it.link("/etc/systemd/system.conf.d/a.conf", "/dev/null");
            }),
        ],
    );
}

#[test]
fn containers_get_dockers_default_or_containerds_limit() {
    fn soft_limit(machine: &Machine, bytes: u64) {
        let config = format!(r#"{{"default-ulimits": {{"memlock": {{"Soft": {bytes}}}}}}}"#);
        machine.set("/etc/docker/daemon.json", config);
        unit(machine, "docker", "");
    }
    diagnose(
        GH200,
        "rdma.memlock",
        &[
            ("ok", "", |it| soft_limit(it, 64 << 30)),
            ("warn", "containers can lock only 64 MiB", |it| {
                soft_limit(it, 64 << 20);
                unit(it, "containerd", "LimitMEMLOCK=infinity");
            }),
            ("ok", "", |it| {
                unit(
                    it,
                    "docker",
                    "ExecStart=dockerd --default-ulimit memlock=-1:-1",
                )
            }),
            ("warn", "containers", |it| {
                unit(
                    it,
                    "docker",
                    "ExecStart=dockerd --default-ulimit nofile=-1:-1",
                )
            }),
            ("ok", "", |it| {
                unit(it, "docker", "");
                unit(it, "containerd", "LimitMEMLOCK=infinity");
            }),
            ("warn", "containers", |it| {
                unit(it, "docker", "LimitMEMLOCK=infinity");
                unit(it, "containerd", "");
            }),
        ],
    );
}

#[test]
fn the_advice_for_a_service_mends_the_finding() {
    for (installed, service) in [
        (&["slurmd"][..], "slurmd"),
        (&["docker"], "docker"),
        (&["docker", "containerd"], "containerd"),
        (&["snap.docker.dockerd"], "snap.docker.dockerd"),
    ] {
        let machine = Machine::new(small(GH200));
        for name in installed {
            unit(&machine, name, "LimitMEMLOCK=64K");
        }
        let apply = format!("apply --set services.{service}.limits.memlock=unlimited");
        let before = machine.json("doctor");
        assert_eq!(before.check("rdma.memlock")["status"], "warn");
        before.says(&apply);
        machine.run(&format!("{apply} --only services")).exits(0);
        let after = machine.json("doctor");
        assert_eq!(after.check("rdma.memlock")["status"], "ok", "{service}");
    }
}
