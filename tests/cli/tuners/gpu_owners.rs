//! The GPU settings of other people, which tuning and its undo must not lose.

use nix::sys::signal::Signal;

use crate::fixtures::platforms::SPARK;
use crate::harness::{Machine, Run, workstation};
use crate::nvml::Effect;

const THEIR_CAP: Option<(u32, u32)> = Some((300, 2000));

fn capped_spark(service: &str) -> Machine {
    let machine = Machine::new(SPARK);
    machine.enable_unit("cap.service", service);
    machine.set(
        "/usr/local/bin/cap",
        "#!/bin/sh\nTOP=2000\nnvidia-smi -i 0 --lock-gpu-clocks=300,$TOP",
    );
    machine.change_gpu(0, |gpu| gpu.locked_clocks_mhz = THEIR_CAP);
    machine
}

/// The tops of the locks that the last command set. A reset counts as no limit.
fn tops(machine: &Machine) -> Vec<u32> {
    let locks = machine
        .gpu_writes()
        .into_iter()
        .filter(|call| call.contains("LockedClocks"));
    locks
        .map(|call| call.rsplit(' ').next().unwrap().parse().unwrap_or(u32::MAX))
        .collect()
}

#[test]
fn a_bench_never_runs_above_a_units_cap_and_puts_it_back() {
    for service in [
        "ExecStart=/usr/bin/nvidia-smi -lgc 300,2000",
        "ExecStartPre=-/usr/local/bin/cap\nExecStart=/bin/true",
    ] {
        let machine = capped_spark(service);
        let before = machine.snapshot();
        machine
            .run("bench --ab -p cool --rounds 2 -- /bin/true")
            .exits(0)
            .says("as cap.service sets it");
        assert_eq!(tops(&machine).into_iter().max(), Some(2000));
        machine.assert_is(&before);
    }
}

#[test]
fn apply_may_only_lower_a_units_cap() {
    for (asked, expected) in [
        ("2200MHz", THEIR_CAP),
        ("1500MHz", Some((0, 1500))),
        ("2100-2400MHz", Some((2000, 2000))),
    ] {
        let machine = capped_spark("ExecStart=/usr/local/bin/cap")
            .with_profile(&format!("gpu.locked_clocks = '{asked}'"));
        machine
            .run("plan -p test.toml")
            .says("never goes above the 2000 MHz of cap.service");
        machine.round_trip(|_| assert_eq!(machine.gpus()[0].locked_clocks_mhz, expected));
    }
}

#[test]
fn a_units_cap_counts_only_for_the_gpus_that_it_names() {
    let machine = workstation("gpu = { persistence = true, locked_clocks = '2200MHz' }");
    machine.enable_unit(
        "cap.service",
        "ExecStart=/usr/bin/nvidia-smi -i 1 -lgc 300,2000",
    );
    machine.change_gpu(1, |gpu| {
        (gpu.persistence, gpu.locked_clocks_mhz) = (true, THEIR_CAP)
    });
    machine.round_trip(|_| assert_eq!(tops(&machine), [2200, 2000]));
}

#[test]
fn a_lock_that_cannot_be_known_is_warned_of_before_the_first_write() {
    let machine = Machine::new(SPARK);
    let killed =
        Run::of(
            machine
                .command("bench --ab -p cool --")
                .args(["/bin/sh", "-c", "kill -9 $PPID"]),
        );
    assert!(
        killed
            .stderr
            .contains("if someone has set one by hand, this ends it"),
        "{killed}"
    );
    machine.run("rollback").exits(0);

    machine
        .run("bench --ab -p cool --rounds 2 -- /bin/true")
        .exits(0)
        .omits("as it was")
        .says("set by hand");
    for command in [
        "apply -p cool",
        "apply",
        "bench --ab --rounds 2 -- /bin/true",
        "rollback",
    ] {
        machine
            .run(command)
            .exits(0)
            .says("warning: the driver cannot show a GPU clock lock");
    }
    machine.run("apply -p dgx-spark").exits(0).omits("warning");
}

#[test]
fn persistence_off_is_refused_where_it_would_drop_a_units_cap() {
    let machine =
        capped_spark("ExecStart=/usr/local/bin/cap").with_profile("gpu.persistence = false");
    machine.refuses("apply -p test.toml").says("cap.service");
}

#[test]
fn what_persistence_off_made_a_gpu_forget_comes_back() {
    for commands in [
        &["apply -p off", "rollback"][..],
        &["apply -p off", "apply", "rollback --last"],
        &["apply -p off", "apply -p other", "rollback"],
        &["apply -p test.toml", "apply -p off", "rollback"],
        &["apply -p test.toml -p off", "rollback"],
    ] {
        let machine = workstation("gpu.power_limit = '300W'");
        machine.install_profile("off", "gpu.persistence = false");
        machine.install_profile("other", "numa.balancing = false");
        machine.change_gpu(0, |gpu| (gpu.persistence, gpu.compute_mode) = (true, 3));
        machine.change_gpu(0, |gpu| gpu.power.as_mut().unwrap().limit_mw = 150_000);
        let before = machine.snapshot();
        for command in commands {
            machine.run(command).exits(0);
        }
        machine.assert_is(&before);
    }
}

#[test]
fn rollback_keeps_persistence_for_a_limit_that_was_set_since() {
    let machine = workstation("gpu.persistence = true");
    let before = machine.snapshot();
    machine.run("apply -p test.toml").exits(0);
    machine.change_gpu(1, |gpu| gpu.power.as_mut().unwrap().limit_mw = 150_000);

    machine
        .run("rollback")
        .exits(1)
        .says("would drop someone else's gpu.power_limit");
    assert_eq!(machine.gpus()[1].power.unwrap().limit_mw, 150_000);
    machine.run("rollback --force").exits(0);
    machine.assert_is(&before);
}

#[test]
fn verify_sees_what_an_earlier_profile_could_not_release() {
    let machine = workstation("gpu = { persistence = true, power_limit = '80%' }");
    machine.install_profile("other", "numa.balancing = false");
    machine.run("apply -p test.toml").exits(0);
    machine.break_nvml(Some("nvmlInit"), None, Effect::VersionMismatch);
    machine.run("apply -p other").exits(2);
    machine
        .json("verify")
        .exits(2)
        .has("gpu.power_limit", "unknown");

    machine.driver(|driver| driver.faults.clear());
    for verify in ["verify", "verify -p other"] {
        machine
            .json(verify)
            .exits(1)
            .has("gpu.power_limit", "drift");
    }
    machine.run("verify --skip gpu").exits(0);
    machine.run("apply").exits(0);
    machine.run("verify").exits(0);
}

#[test]
fn their_limit_is_still_kept_after_an_apply_has_made_it_the_baseline() {
    for way_back in ["rollback", "apply -p other"] {
        let machine = workstation("gpu = { persistence = true, power_limit = '300W' }");
        machine.install_profile("other", "numa.balancing = false");
        machine.run("apply -p test.toml").exits(0);
        machine.change_gpu(1, |gpu| gpu.power.as_mut().unwrap().limit_mw = 150_000);
        machine.run("apply").exits(0);

        machine
            .run(way_back)
            .exits(1)
            .says("would drop someone else's gpu.power_limit");
        assert_eq!(machine.gpus()[1].power.unwrap().limit_mw, 150_000);
    }
}

#[test]
fn a_bench_does_not_turn_persistence_off_under_their_limit() {
    let machine = workstation("gpu.persistence = true");
    machine.run("apply -p test.toml").exits(0);
    machine.change_gpu(1, |gpu| gpu.power.as_mut().unwrap().limit_mw = 150_000);
    let before = machine.snapshot();
    machine
        .run("bench --ab --rounds 2 -- /bin/true")
        .exits(1)
        .says("someone else's gpu.power_limit");
    machine.assert_is(&before);
}

#[test]
fn a_cap_whose_unit_came_after_the_apply_survives_the_rollback() {
    let machine = workstation("gpu = { persistence = true, locked_clocks = '2200MHz' }");
    machine.run("apply -p test.toml").exits(0);
    machine.enable_unit("cap.service", "ExecStart=/usr/bin/nvidia-smi -lgc 300,2000");
    machine
        .run("rollback")
        .exits(1)
        .says("as cap.service sets it")
        .says("someone else's gpu.locked_clocks");
    assert_eq!(machine.gpus()[0].locked_clocks_mhz, THEIR_CAP);
}

#[test]
fn a_cap_that_a_timer_sets_at_night_is_not_put_in_force() {
    let machine = Machine::new(SPARK);
    machine.set(
        "/etc/systemd/system/night.service",
        "[Service]\nExecStart=/usr/bin/nvidia-smi -lgc 300,900",
    );
    machine.set(
        "/etc/systemd/system/night.timer",
        "[Timer]\nOnCalendar=22:00",
    );
    machine.link(
        "/etc/systemd/system/timers.target.wants/night.timer",
        "../night.timer",
    );
    machine.round_trip_with("-p cool", |_| {
        assert_eq!(machine.gpus()[0].locked_clocks_mhz, Some((0, 2200)))
    });
}

#[test]
fn persistence_that_a_bench_had_to_leave_on_stays_in_the_journal() {
    let machine = workstation("gpu.persistence = true");
    let before = machine.snapshot();
    let kill_once_on =
        "case $(/bin/cat root/var/lib/dgx-tune/journal.json) in *persistence*) kill -9 $PPID; esac";
    Run::of(
        machine
            .command("bench --ab -p test.toml --")
            .args(["/bin/sh", "-c", kill_once_on]),
    );
    machine.change_gpu(1, |gpu| gpu.compute_mode = 3);

    machine
        .run("rollback")
        .exits(0)
        .says("another rollback undoes that");
    machine
        .json("rollback")
        .exits(1)
        .has("gpu.persistence", "pending");
    machine.run("rollback --force").exits(0);
    machine.assert_is(&before);
}

#[test]
fn a_bench_does_not_start_from_a_lock_that_may_or_may_not_be_set() {
    let machine = workstation("gpu = { persistence = true, locked_clocks = '2200MHz' }");
    machine.install_profile("other", "overlay = true\nnuma.balancing = false");
    machine.run("apply -p test.toml").exits(0);
    let last_save = machine
        .steps()
        .iter()
        .rposition(|step| step.contains("journal"))
        .unwrap();
    machine.run("rollback").exits(0);
    Run::of(&mut machine.interrupted("apply -p test.toml", last_save - 1, Signal::SIGKILL));
    machine.run("apply -p other --only numa").exits(0);
    machine
        .refuses("bench --ab --rounds 2 -- /bin/true")
        .says("interrupted");
}
