//! A service's limits and OOM score.

use super::service_machine::{UNITS, with_systemd};
use crate::harness::{Machine, workstation};

const FOLDER: &str = "/etc/systemd/system/containerd.service.d";
const DROP_IN: &str = "/etc/systemd/system/containerd.service.d/zz-dgx-tune.conf";
const MEMLOCK: &str = "[services.containerd]\nlimits.memlock = 'unlimited'";
const LOCKED: &str = "Max locked memory";
const RESTART: &str = "systemctl restart containerd.service";

fn with_containerd(toml: &str) -> Machine {
    let machine = with_systemd(toml);
    machine.run_service("containerd", 100);
    machine
}

fn in_force() -> Machine {
    let machine = with_containerd(MEMLOCK);
    machine.run("apply -p test.toml").exits(0);
    machine.daemon_reload();
    machine.restart_service("containerd", 200);
    machine.set_limit(200, LOCKED, "unlimited unlimited");
    machine
}

fn lines(machine: &Machine, path: &str) -> Vec<String> {
    let text = machine.read(path);
    text.lines().skip(1).map(String::from).collect()
}

#[test]
fn an_image_gets_a_drop_in_in_systemds_units() {
    let machine = workstation(
        "[services.containerd]\noom_score_adjust = -500\n\
         limits = { memlock = -1, stack = '64MiB', nofile = 65536, nproc = 4096, core = 2 }",
    );
    machine.install_unit("containerd.service", "[Service]");
    let expected = [
        "[Service]",
        "LimitCORE=2048",
        "LimitMEMLOCK=infinity",
        "LimitNOFILE=65536",
        "LimitNPROC=4096",
        "LimitSTACK=67108864",
        "OOMScoreAdjust=-500",
    ];
    machine.round_trip(|report| {
        report.has(DROP_IN, "changed").says("stack 64MiB");
        assert_eq!(lines(&machine, DROP_IN), expected);
    });
}

#[test]
fn a_limit_awaits_a_restart_on_the_way_in_and_on_the_way_back() {
    let machine = with_containerd(MEMLOCK);
    let before = machine.snapshot();
    machine.run("plan -p test.toml").says("has memlock 8MiB");
    let apply = machine.json("apply -p test.toml");
    apply.exits(0).has(DROP_IN, "awaits_restart");
    assert_eq!(machine.jobs(), [""; 0]);
    machine.run("verify").exits(1).says("daemon-reload");

    // Without a reload, a restart brings the old limit again.
    machine.restart_service("containerd", 150);
    machine.run("verify").exits(1).says("daemon-reload");
    machine.daemon_reload();
    machine.run("verify").exits(1).says(RESTART).omits("reload");
    machine.restart_service("containerd", 200);
    machine.set_limit(200, LOCKED, "unlimited unlimited");
    machine.json("verify").exits(0).has(DROP_IN, "ok");

    for _ in 0..2 {
        let rollback = machine.json("rollback");
        rollback.exits(0).has(DROP_IN, "awaits_restart");
        rollback.says("keeps memlock unlimited");
    }
    machine.assert_files_are(before);
    machine.daemon_reload();
    machine.run("rollback").says(RESTART).omits("reload");
    machine.restart_service("containerd", 300);
    machine.json("rollback").exits(0).lacks(DROP_IN);
}

#[test]
fn a_file_that_systemd_never_read_leaves_nothing_behind() {
    let machine = with_containerd(MEMLOCK);
    machine.run("apply -p test.toml").exits(0);
    machine.json("rollback").exits(0).has(DROP_IN, "restored");
}

#[test]
fn a_limit_that_their_own_file_gives_too_does_not_linger() {
    let machine = in_force();
    let theirs = format!("{FOLDER}/10-site.conf");
    machine.set(&theirs, "[Service]\nLimitMEMLOCK=infinity");
    machine.json("rollback").exits(0).has(DROP_IN, "restored");
    assert!(machine.has(&theirs));
}

#[test]
fn a_stopped_service_awaits_only_the_reload() {
    let machine = with_systemd(MEMLOCK);
    machine.install_unit("containerd.service", "[Service]");
    for command in ["apply -p test.toml", "rollback"] {
        let run = machine.run(command);
        run.exits(0).says("until systemd reloads").omits(RESTART);
        machine.daemon_reload();
        machine.run(command).exits(0).omits("awaits");
    }
}

#[test]
fn only_the_main_process_counts() {
    let machine = in_force();
    machine.add_child_of_init("containerd", "containerd-shim", 50);
    machine.add_child_of_init("containerd", "containerd-shim", 250);
    machine.add_child_of_init("other", "containerd", 260);
    machine.json("verify").exits(0).has(DROP_IN, "ok");
}

#[test]
fn a_process_that_cannot_be_seen_is_unknown() {
    let machine = in_force();
    machine.remove("/proc/1");
    machine.json("verify").has(DROP_IN, "unknown");
}

#[test]
fn a_process_that_changes_its_own_limit_has_drifted() {
    let machine = in_force();
    machine.set_limit(200, LOCKED, "65536 unlimited");
    let verify = machine.json("verify");
    verify.exits(1).has(DROP_IN, "drift");
    verify.says("main process 200 now has memlock 64KiB (hard unlimited)");
}

#[test]
fn go_may_keep_one_file_in_reserve() {
    let machine = with_containerd("[services.containerd]\nlimits.nofile = 65536");
    machine.run("apply -p test.toml").exits(0);
    machine.set_limit(100, "Max open files", "65535 65536");
    machine.run("verify").exits(0);
    machine.set_limit(100, "Max open files", "1024 65536");
    machine.run("verify").exits(1);
}

#[test]
fn a_later_drop_in_is_named() {
    let machine = in_force();
    machine.set(&format!("{FOLDER}/site.conf"), "[Service]\nLimitMEMLOCK=1M");
    machine.run("verify").exits(0);
    machine.set(&format!("{FOLDER}/zzz.conf"), "[Service]\nLimitMEMLOCK=2M");
    let verify = machine.json("verify");
    verify.exits(1).has(DROP_IN, "drift");
    verify.says("zzz.conf sets memlock 2MiB");
}

#[test]
fn sshd_hands_its_score_on_and_hides_it() {
    const SSH: &str = "/etc/systemd/system/ssh.service.d/zz-dgx-tune.conf";
    let machine = with_systemd("[services.sshd]\noom_score_adjust = -100");
    machine.run_service("ssh", 100);
    machine.link(&format!("{UNITS}/sshd.service"), "ssh.service");
    machine.run("plan -p test.toml").says("every login");
    let never = machine.refuses("apply -p test.toml --set services.ssh.oom_score_adjust=-1000");
    never.says("no job started there could be killed");

    let apply = machine.json("apply -p test.toml");
    apply.exits(0).has(SSH, "awaits_restart");
    machine.daemon_reload();
    machine.restart_service("ssh", 200);
    machine.set("/proc/200/oom_score_adj", -1000);
    machine.json("verify").exits(0).says("sshd hides");
    let rollback = machine.json("rollback --only services.sshd.service");
    rollback.exits(0).has(SSH, "awaits_restart");
}

#[test]
fn every_spelling_of_a_unit_is_one_key() {
    let machine = workstation("[services.'snap.a.b.service']\nlimits.core = 0");
    machine.install_unit("snap.a.b.service", "[Service]");
    machine.install_unit("worker@.service", "[Service]");
    let shown = machine.run("profile show test.toml");
    shown.exits(0).says("services.snap/a/b.limits.core");
    for name in ["snap.a.b", "snap/a/b", "snap.a.b.service", "'snap.a.b'"] {
        let options = format!("-p test.toml --set services.{name}.limits.core=1");
        machine.round_trip_with(&options, |_| {
            let path = format!("{UNITS}/snap.a.b.service.d/zz-dgx-tune.conf");
            assert_eq!(lines(&machine, &path), ["[Service]", "LimitCORE=1024"]);
        });
    }
    let options = "-p test.toml --set services.worker@1.limits.core=0 --skip services.snap.a.b";
    machine.round_trip_with(options, |_| {
        assert!(machine.has(&format!("{UNITS}/worker@1.service.d")));
        assert!(!machine.has(&format!("{UNITS}/snap.a.b.service.d")));
    });
}

#[test]
fn a_unit_that_is_not_installed_is_unsupported() {
    let machine = with_systemd(MEMLOCK);
    let apply = machine.json("apply -p test.toml");
    apply.has("services.containerd.limits.memlock", "unsupported");
    assert!(!machine.has(FOLDER));
}

#[test]
fn bad_keys_and_harmful_values_are_refused() {
    let machine = with_containerd("");
    machine.run_service("ssh", 101);
    for (setting, complaint) in [
        ("containerd.enable=false", "did you mean `enabled`"),
        ("containerd=false", "is a unit, not a setting"),
        ("enabled=false", "is for no unit"),
        ("containerd.limits.rss=1", "is not a limit"),
        ("containerd.limits.nofile=1MiB", "is a count"),
        ("containerd.limits.memlock=100B", "whole KiB"),
        ("containerd.limits.nofile=unlimited", "fs.nr_open"),
        ("containerd.limits.stack=67108864", "a bare number is KiB"),
        ("containerd.oom_score_adjust=-1001", "not an OOM score"),
        ("ssh.limits.nofile=8", "may fail to start"),
        ("fstrim.timer.limits.core=0", "takes only `enabled`"),
        ("worker@.limits.core=0", "is a template"),
        ("a*.limits.core=0", "not the name of a unit"),
        ("'../x'.limits.core=0", "not the name of a unit"),
    ] {
        let command = format!("apply -p test.toml --set services.{setting}");
        machine.refuses(&command).says(complaint);
    }
}

#[test]
fn a_drop_in_that_has_lost_its_journal_is_removed() {
    let machine = in_force();
    machine.remove("/var/lib/dgx-tune");
    machine.run("rollback").exits(0);
    assert!(!machine.has(DROP_IN));
}

#[test]
fn a_drop_in_survives_a_kill_at_any_step() {
    let machine = with_containerd(MEMLOCK);
    machine.sweep_kills(&[], "apply -p test.toml");
    machine.sweep_kills(&["apply -p test.toml"], "rollback");
}
