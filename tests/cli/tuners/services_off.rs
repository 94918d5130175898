//! Turning a service off, and on again.

use nix::errno::Errno;
use nix::sys::signal::Signal;

use super::service_machine::{UNITS, with_systemd};
use crate::fixtures::platforms::SPARK;
use crate::harness::{Machine, Run};

const OFF: &str = "[services.irqbalance]\nenabled = false";
const STATE: &str = "services.irqbalance.enabled";
const MASK: &str = "/etc/systemd/system/irqbalance.service";
const STOP: &str = "stop -- irqbalance.service";
const START: &str = "start -- irqbalance.service";

fn with_irqbalance() -> Machine {
    let machine = with_systemd(OFF);
    machine.run_service("irqbalance", 100);
    machine
}

fn refuses_to_turn_off(machine: &Machine, unit: &str) -> Run {
    let setting = format!("services.{unit}.enabled=false");
    machine.refuses(&format!("apply --only services --set {setting}"))
}

#[test]
fn a_service_is_stopped_and_masked_and_then_started_again() {
    let machine = with_irqbalance();
    let before = machine.snapshot();
    machine.json("verify -p test.toml").has(STATE, "drift");
    let apply = machine.json("apply -p test.toml");
    apply.exits(0).has(STATE, "changed").has(MASK, "changed");
    assert_eq!(machine.jobs(), [STOP]);
    assert!(!machine.is_running("irqbalance"));
    let link = machine.path(MASK).read_link().unwrap();
    assert_eq!(link.as_os_str(), "/dev/null");

    machine.run("verify").exits(0);
    assert_eq!(machine.jobs(), [""; 0]);
    machine.run("apply").exits(0);
    assert_eq!(machine.jobs(), [""; 0]);
    let rollback = machine.json("rollback --only services.irqbalance.service");
    rollback.exits(0).has(MASK, "restored");
    assert_eq!(machine.jobs(), [START]);
    machine.run("rollback").exits(0);
    machine.assert_is(&before);
}

#[test]
fn a_service_that_was_stopped_is_not_started() {
    let machine = with_irqbalance();
    machine.remove("/run/systemd/units/invocation:irqbalance.service");
    machine.round_trip(|_| assert!(machine.has(MASK)));
    assert_eq!(machine.jobs(), [""; 0]);
}

#[test]
fn what_is_off_already_is_left_alone() {
    let machine = with_systemd(OFF);
    let disabled = "[Service]\nExecStart=/x\n[Install]\nWantedBy=multi-user.target";
    for stage in ["missing", "disabled", "masked"] {
        match stage {
            "disabled" => machine.install_unit("irqbalance.service", disabled),
            "masked" => machine.link(MASK, "/dev/null"),
            _ => {}
        }
        machine.round_trip(|report| {
            report.has(STATE, "ok");
            assert_eq!(machine.has(MASK), stage == "masked");
        });
    }
}

#[test]
fn true_takes_back_the_false_of_a_lower_layer() {
    let machine = with_irqbalance();
    machine.run("apply -p test.toml").exits(0);
    machine.run(&format!("apply --set {STATE}=true")).exits(0);
    assert!(machine.is_running("irqbalance") && !machine.has(MASK));
}

#[test]
fn an_administrators_own_unit_file_comes_back() {
    let machine = with_irqbalance();
    machine.set(MASK, "[Service]\nExecStart=/opt/irqbalance");
    machine.chmod(MASK, 0o640);
    machine.round_trip(|_| assert!(machine.path(MASK).is_symlink()));
    machine.sweep_kills(&[], "apply -p test.toml");
    machine.sweep_kills(&["apply -p test.toml"], "rollback");
}

#[test]
fn a_service_that_came_back_has_drifted() {
    let machine = with_irqbalance();
    machine.run("apply -p test.toml").exits(0);
    machine.run("verify -v").says("can still start it");
    machine.remove("/run/dgx-tune/stops");
    machine.restart_service("irqbalance", 200);
    machine.json("verify").exits(1).has(STATE, "drift");
    machine.run("apply").exits(0);
    assert_eq!(machine.jobs(), [STOP]);
}

#[test]
fn once_systemd_has_read_the_mask_rollback_gives_the_command() {
    for reboots in [false, true] {
        let mut machine = with_irqbalance();
        let before = machine.snapshot();
        machine.run("apply -p test.toml").exits(0);
        if reboots {
            machine.reboot_with_systemd();
        } else {
            machine.daemon_reload();
        }
        machine.run("verify").exits(0);
        let rollback = machine.run("rollback");
        rollback.exits(0).says("systemctl daemon-reload");
        rollback.says("systemctl restart irqbalance.service");
        assert_eq!(machine.jobs(), [""; 0]);
        machine.assert_files_are(before);

        machine.daemon_reload();
        machine.json("rollback").has(MASK, "awaits_restart");
        machine.restart_service("irqbalance", 200);
        machine.json("rollback").exits(0).lacks(MASK);
    }
}

#[test]
fn a_stop_that_fails_is_taken_back() {
    let mut machine = with_irqbalance();
    let before = machine.snapshot();
    let job = "stop irqbalance.service".to_owned();
    machine.kernel.rejects.insert(job, Errno::EIO as i32);
    machine.run("apply -p test.toml").exits(1).says("Job for");
    assert_eq!(machine.jobs(), [STOP, START]);
    machine.assert_is(&before);
}

#[test]
fn a_start_that_fails_is_tried_again_by_the_next_rollback() {
    let mut machine = with_irqbalance();
    let before = machine.snapshot();
    machine.run("apply -p test.toml").exits(0);
    let job = "start irqbalance.service".to_owned();
    machine.kernel.rejects.insert(job, Errno::EIO as i32);
    machine.json("rollback").exits(1).has(STATE, "failed");
    machine.kernel.rejects.clear();
    machine.run("rollback").exits(0);
    machine.assert_is(&before);
}

#[test]
fn a_stop_that_may_still_be_under_way_is_followed_by_a_start() {
    let machine = with_irqbalance();
    machine.run("apply -p test.toml").exits(0);
    machine.run("rollback").exits(0);
    machine.run("apply -p test.toml").exits(0);
    let stop = machine.steps().iter().position(|it| it.ends_with(STOP));
    machine.run("rollback").exits(0);
    Run::of(&mut machine.interrupted("apply -p test.toml", stop.unwrap(), Signal::SIGKILL));
    assert!(machine.is_running("irqbalance"));
    machine.run("rollback").exits(0);
    assert_eq!(machine.jobs(), [START]);
}

#[test]
fn what_would_start_it_again_has_to_go_off_too() {
    const TIMER: &str = "/etc/systemd/system/nightly.timer";
    let mut machine = with_irqbalance();
    machine.install_unit("nightly.timer", "[Timer]\nUnit=irqbalance.service");
    machine.run("plan -p test.toml").exits(0);
    machine.want_at_boot("nightly.timer");
    let option = "--set services.nightly/timer.enabled=false";
    machine.refuses("apply -p test.toml").says(option);

    let apply = machine.json(&format!("apply -p test.toml {option}"));
    apply.exits(0).has(TIMER, "awaits_restart");
    machine.reboot_with_systemd();
    machine.json("verify").exits(0).has(TIMER, "ok");
    let rollback = machine.run("rollback");
    rollback.exits(0).says("irqbalance.service nightly.timer");
}

#[test]
fn no_other_unit_goes_off_with_it() {
    for tie in ["Requires", "BindsTo", "PartOf"] {
        let machine = with_irqbalance();
        machine.run_service("job", 101);
        machine.link(&format!("{UNITS}/alias.service"), "irqbalance.service");
        let drop_in = format!("{UNITS}/job.service.d/a.conf");
        machine.set(&drop_in, format!("[Unit]\n{tie}=alias.service"));
        let refusal = machine.refuses("apply -p test.toml");
        refusal.says("is needed by job.service");
        machine.round_trip_with("-p test.toml --set services.job.enabled=false", |_| {
            assert!(!machine.is_running("job"));
        });
    }
}

#[test]
fn what_the_machine_needs_stays_on() {
    let machine = with_systemd("");
    for (name, pid) in [
        "ssh",
        "NetworkManager",
        "systemd-networkd",
        "dbus",
        "cloud-init",
        "sssd",
        "wg-quick@wg0",
        "serial-getty@ttyS0",
        "dgx-tune",
    ]
    .into_iter()
    .zip(100..)
    {
        machine.run_service(name, pid);
        refuses_to_turn_off(&machine, name).says("does not turn it off");
    }
    machine.link(&format!("{UNITS}/door.service"), "ssh.service");
    refuses_to_turn_off(&machine, "door").says("ssh.service is how people log in");
    machine.install_unit("ssh.socket", "[Socket]");
    refuses_to_turn_off(&machine, "ssh.socket").says("log in");
    refuses_to_turn_off(&machine, "home.mount").says("leaves mount units alone");

    machine.run_service("keys", 200);
    machine.link(&format!("{UNITS}/ssh.service.requires/keys.service"), "x");
    let refusal = refuses_to_turn_off(&machine, "keys");
    refusal
        .says("is needed by ssh.service")
        .omits("turn all off");
}

#[test]
fn avahi_stays_on_only_on_a_spark() {
    let spark = Machine::new(SPARK).with_stand_in();
    spark.start_systemd(std::time::SystemTime::UNIX_EPOCH);
    spark.run_service("avahi-daemon", 100);
    refuses_to_turn_off(&spark, "avahi-daemon").says(".local");
    let other = with_systemd("[services.avahi-daemon]\nenabled = false");
    other.run_service("avahi-daemon", 100);
    other.round_trip(|_| assert!(!other.is_running("avahi-daemon")));
}

#[test]
fn a_stop_that_could_not_be_undone_is_refused() {
    const DROP_IN: &str = "/etc/systemd/system/irqbalance.service.d/a.conf";
    for (path, text, complaint) in [
        (DROP_IN, "[Service]\nType=oneshot", "middle of a task"),
        (DROP_IN, "[Unit]\nRefuseManualStart=yes", "by hand"),
        (
            "/run/systemd/transient/irqbalance.service",
            "[Unit]",
            "hide",
        ),
        ("/proc/self/cgroup", "0::/irqbalance.service", "runs inside"),
    ] {
        let machine = with_irqbalance();
        machine.set(path, text);
        machine.refuses("apply -p test.toml").says(complaint);
    }
    let machine = with_systemd("");
    machine.run_service("tuned", 100);
    refuses_to_turn_off(&machine, "tuned").says("systemctl stop tuned.service");
}

#[test]
fn only_our_own_mask_is_removed_after_the_journal_is_forgotten() {
    let theirs = format!("{UNITS}/cups.service");
    let machine = with_irqbalance();
    machine.link(&theirs, "/dev/null");
    machine.run("apply -p test.toml").exits(0);
    machine.run("rollback --forget");
    machine.run("rollback").exits(0);
    assert!(machine.has(&theirs) && !machine.has(MASK));
    assert!(!machine.has("/var/lib/dgx-tune/forgotten"));
}

#[test]
fn a_service_between_two_automatic_restarts_awaits_a_reload() {
    let machine = with_irqbalance();
    let restarts = format!("{UNITS}/irqbalance.service.d/a.conf");
    machine.set(&restarts, "[Service]\nRestart=always");
    machine.round_trip(|report| {
        report.has(MASK, "changed");
    });

    machine.remove("/run/systemd/units/invocation:irqbalance.service");
    let apply = machine.json("apply -p test.toml");
    apply.exits(0).has(MASK, "awaits_restart");
    machine.run("verify").exits(1).says("daemon-reload");
    machine.daemon_reload();
    machine.run("verify").exits(0);
}

#[test]
fn a_misspelt_unit_is_shown_as_not_installed() {
    let machine = Machine::new(SPARK).with_profile("services.irqbalanse.enabled = false");
    let plan = machine.run("plan -p test.toml");
    plan.exits(0).says("it is not installed");
}
