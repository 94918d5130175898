//! `enabled = true`, which only takes back our own mask.

use super::service_machine::with_systemd;
use crate::harness::Machine;

const KEY: &str = "services.job.enabled";
const MASK: &str = "/etc/systemd/system/job.service";
const WANTED: &str = "[Service]\nExecStart=/x\n[Install]\nWantedBy=multi-user.target";
const OFF: &str = "apply -p test.toml --set services.job.enabled=false";

fn wanting_job() -> Machine {
    with_systemd("services.job.enabled = true")
}

#[track_caller]
fn assert_unmet(machine: &Machine, advice: &str) {
    machine.refuses("apply -p test.toml").says(advice);
    let verify = machine.json("verify -p test.toml");
    verify.exits(1).has(KEY, "failed").says(advice);
}

#[test]
fn it_is_met_only_by_a_unit_that_is_enabled_or_needs_no_enabling() {
    let machine = wanting_job();
    assert_unmet(&machine, "job.service is not installed");
    machine.install_unit("job.service", "[Service]\nExecStart=/x");
    machine.json("verify -p test.toml").exits(0).has(KEY, "ok");
    machine.install_unit("job.service", WANTED);
    machine.restart_service("job", 100);
    assert_unmet(&machine, "systemctl enable --now job.service");
    machine.want_at_boot("job.service");
    machine.json("verify -p test.toml").exits(0).has(KEY, "ok");
    machine.run("verify -p test.toml").omits(KEY);
    machine.run("verify -p test.toml -v").says("it is enabled");
}

#[test]
fn someone_elses_mask_stays() {
    for mask in [MASK, "/run/systemd/system/job.service"] {
        let machine = wanting_job();
        machine.run_service("job", 100);
        machine.link(mask, "/dev/null");
        let advice = "on that machine, systemctl unmask job.service && systemctl enable --now";
        assert_unmet(&machine, advice);
    }
}

#[test]
fn our_own_mask_is_drift_until_an_apply_takes_it_back() {
    for has_own_file in [false, true] {
        let machine = wanting_job();
        machine.run_service("job", 100);
        if has_own_file {
            machine.set(MASK, WANTED);
        }
        let before = machine.snapshot();
        machine.run(OFF).exits(0);
        let verify = machine.json("verify -p test.toml");
        verify.exits(1).has(MASK, "drift");
        let apply = machine.json("apply -p test.toml");
        apply.exits(0).has(MASK, "changed");
        assert!(machine.is_running("job"));
        assert_eq!(machine.has(MASK), has_own_file);
        machine.run("verify").exits(0);
        machine.run("rollback").exits(0);
        machine.assert_is(&before);
    }
}

#[test]
fn a_mask_that_systemd_has_read_awaits_a_restart() {
    let mut machine = wanting_job();
    machine.run_service("job", 100);
    machine.run(OFF).exits(0);
    machine.reboot_with_systemd();
    let apply = machine.json("apply -p test.toml");
    apply.exits(0).has(MASK, "awaits_restart");
    machine.run("verify").exits(1);
}

#[test]
fn a_unit_that_is_disabled_beneath_our_mask_is_not_enabled() {
    let machine = wanting_job();
    machine.install_unit("job.service", WANTED);
    machine.restart_service("job", 100);
    machine.run(OFF).exits(0);
    assert_unmet(&machine, "masked and disabled");
}
