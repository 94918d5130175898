//! A journal with things that this version does not know, or would refuse in a profile.

use serde_json::{Value, json};

use crate::harness::{EVERY_TUNER, JOURNAL, Machine, workstation};

fn journal(machine: &Machine) -> Value {
    serde_json::from_str(&machine.read(JOURNAL)).unwrap()
}

fn add_to_journal(machine: &Machine, list: &str, item: &Value) {
    let mut stored = journal(machine);
    stored
        .pointer_mut(list)
        .unwrap()
        .as_array_mut()
        .unwrap()
        .push(item.clone());
    machine.set(JOURNAL, stored);
}

fn tuned_with(list: &str, item: &Value) -> Machine {
    let machine = workstation("sysctl.vm.swappiness = 10");
    machine.run("apply -p test.toml --persist").exits(0);
    add_to_journal(&machine, list, item);
    machine
}

#[test]
fn an_unknown_kind_is_kept_and_reported_and_the_rest_is_undone() {
    for knob in [
        json!({"kind": "warp", "coil": 3}),
        json!({"kind": "sysctl", "key": "vm.dirty_ratio", "zone": 1}),
    ] {
        let entry = json!({"knob": knob, "key": "drive.warp", "baseline": {"on": [1]}, "outcome": "queued", "by": "x"});
        let mut machine = tuned_with("/entries", &entry);
        machine.run("status").exits(0).omits("damaged");
        machine
            .run("verify")
            .exits(2)
            .says("a newer one can undo it");
        machine
            .json("rollback")
            .exits(2)
            .has("vm.swappiness", "restored")
            .says("a newer one can undo it");

        machine.reboot();
        machine.run("rollback").exits(2);
        assert_eq!(journal(&machine)["entries"], json!([entry]));
        machine.run("rollback --forget --only drive.warp").exits(0);
        assert!(!machine.has(JOURNAL));
    }
}

#[test]
fn an_unknown_kind_in_the_history_keeps_last_unfinished() {
    let prior = json!({"knob": {"kind": "warp"}, "key": "drive.warp", "value": 3});
    let machine = workstation("sysctl.vm.swappiness = 10");
    machine.install_profile("first", "numa.balancing = false");
    machine.run("apply -p first").exits(0);
    machine.run("apply -p test.toml").exits(0);
    add_to_journal(&machine, "/history/1/before", &prior);
    machine
        .json("rollback --last")
        .exits(2)
        .has("vm.swappiness", "restored")
        .has("warp", "unknown");
}

#[test]
fn a_sysctl_that_a_profile_may_no_longer_set_is_still_undone() {
    const KEY: &str = "net.ipv4.neigh.default.unres_qlen";
    let entry = json!({"knob": {"kind": "sysctl", "key": KEY}, "key": KEY, "baseline": "101", "outcome": {"observed": "7"}});
    let machine = tuned_with("/entries", &entry);
    machine.set_sysctl(KEY, "7");
    machine.run("rollback").exits(0);
    assert_eq!(machine.sysctl(KEY), "101");
}

#[test]
fn a_stored_rule_that_is_not_known_is_kept_and_never_passes() {
    for rule in [
        json!({"key": "devices.from_the_future", "value": "1"}),
        json!({"key": "cpu.from_the_future", "value": "2GHz"}),
        json!({"key": "gpu.power_limit_scope", "value": "300W"}),
        json!({"key": "numa.from_the_future", "value": "1"}),
        json!({"key": "hugepages.transparent", "value": "sometimes"}),
        json!({"key": "firmware.init_on_alloc", "value": "0"}),
        json!({"key": "vm.max_map_count", "value": "1048576", "bound": "near"}),
        json!({"key": "vm.max_map_count", "value": "1048576", "until": "noon"}),
    ] {
        let mut machine = tuned_with("/history/0/target/rules", &rule);
        machine
            .json("verify")
            .exits(2)
            .has(rule["key"].as_str().unwrap(), "unknown")
            .has("vm.swappiness", "ok");
        machine.reboot();
        machine.run("boot").exits(2);
        assert_eq!(machine.knob_writes(), ["/proc/sys/vm/swappiness 10"]);
        assert_eq!(journal(&machine)["history"][0]["target"]["rules"][1], rule);
        machine.run("rollback").exits(0);
    }
}

#[test]
fn format_2_is_written_only_while_format_1_cannot_hold_the_journal() {
    let machine = workstation(EVERY_TUNER);
    machine.run("apply -p test.toml --persist").exits(0);
    assert_eq!(journal(&machine)["format"], 1);
    for setting in [
        "devices.limits.memlock = 'unlimited'",
        "sysctl.net.ipv4.conf.eth0.arp_ignore = 1",
    ] {
        machine.install_profile("more", &format!("overlay = true\n{setting}"));
        machine.run("apply -p more").exits(0);
        assert_eq!(journal(&machine)["format"], 2, "{setting}");
        machine.run("rollback --last").exits(0);
        assert_eq!(journal(&machine)["format"], 1, "{setting}");
    }
}

#[test]
fn an_unknown_boot_program_does_not_stop_the_undo() {
    let machine = workstation("sysctl.vm.swappiness = 10");
    let before = machine.snapshot();
    machine.run("apply -p test.toml --persist").exits(0);
    let mut stored = journal(&machine);
    stored["history"][0]["target"]["boot"] = json!({"snap": "dgx-tune"});
    machine.set(JOURNAL, stored);
    machine.run("rollback").exits(0);
    machine.assert_is(&before);
}
