//! Governors, idle states, boost, energy preference and prefetchers.

use crate::fixtures::platforms::{CLOUD_B200, LAPTOP, SPARK};
use crate::harness::{Machine, workstation};

const CPU: &str = "/sys/devices/system/cpu";
const PERFORMANCE: &str = "[cpu]\ngovernor = 'performance'";

fn policy(machine: &Machine, policy: u32, file: &str) -> String {
    machine.get(&format!("{CPU}/cpufreq/policy{policy}/{file}"))
}

/// Takes the workstation's second policy, CPUs 2 and 3, offline or back.
fn set_online(machine: &Machine, online: bool) {
    let (flag, all, members) = if online {
        (1, "0-3", "2 3")
    } else {
        (0, "0-1", "")
    };
    machine.set_all(
        CPU,
        &[
            ("cpu2/online", &flag),
            ("cpu3/online", &flag),
            ("online", &all),
            ("cpufreq/policy2/affected_cpus", &members),
        ],
    );
}

#[test]
fn a_shared_policy_is_written_once() {
    let machine = workstation(PERFORMANCE);
    machine.round_trip(|apply| {
        assert_eq!(
            apply.column("cpu.governor", "instance"),
            ["policy0", "policy2"]
        );
        let writes =
            [0, 2].map(|id| format!("{CPU}/cpufreq/policy{id}/scaling_governor performance"));
        assert_eq!(machine.knob_writes(), writes);
    });
}

#[test]
fn each_policy_gets_its_own_governor_back() {
    let machine = workstation(PERFORMANCE);
    machine.set(
        &format!("{CPU}/cpufreq/policy2/scaling_governor"),
        "powersave",
    );
    machine.round_trip(|apply| {
        assert_eq!(
            apply.column("cpu.governor", "previous"),
            ["schedutil", "powersave"]
        )
    });
}

#[test]
fn a_governor_that_the_driver_lacks_is_not_written() {
    let machine = Machine::new(LAPTOP).with_profile("[cpu]\ngovernor = 'schedutil'");
    machine
        .json("apply -p test.toml")
        .has("cpu.governor", "unsupported")
        .says("powersave");
    assert_eq!(machine.knob_writes(), [""; 0]);
}

#[test]
fn offline_cpus_are_left_alone() {
    let machine = workstation(PERFORMANCE);
    set_online(&machine, false);
    machine.round_trip(|_| {
        assert_eq!(
            machine.knob_writes(),
            [format!(
                "{CPU}/cpufreq/policy0/scaling_governor performance"
            )]
        );
    });
}

#[test]
fn a_cpu_that_went_offline_waits_for_a_later_rollback() {
    let machine = workstation(PERFORMANCE);
    let before = machine.snapshot();
    machine.run("apply -p test.toml").exits(0);

    set_online(&machine, false);
    let rollback = machine.json("rollback");
    assert_eq!(
        rollback.exits(1).instances("cpu.governor", "restored"),
        ["policy0"]
    );
    assert_eq!(rollback.instances("cpu.governor", "pending"), ["policy2"]);
    set_online(&machine, true);
    machine.run("rollback").exits(0);
    machine.assert_is(&before);
}

#[test]
fn idle_states_slower_than_the_limit_are_disabled() {
    for (limit, disabled) in [
        (40, ["0", "1", "1", "1"]),
        (42, ["0", "0", "1", "1"]),
        (433, ["0"; 4]),
    ] {
        let machine =
            Machine::new(SPARK).with_profile(&format!("[cpu]\nmax_idle_latency_us = {limit}"));
        machine.run("apply -p test.toml").exits(0);
        for cpu in 0..20 {
            let state =
                |state| machine.get(&format!("{CPU}/cpu{cpu}/cpuidle/state{state}/disable"));
            assert_eq!([0, 1, 2, 3].map(state), disabled, "cpu{cpu} at {limit} us");
        }
    }
}

#[test]
fn an_idle_state_that_was_already_off_stays_off() {
    let machine = workstation("[cpu]\nmax_idle_latency_us = 40");
    machine.set(&format!("{CPU}/cpu1/cpuidle/state2/disable"), 1);
    machine.round_trip(|apply| {
        assert_eq!(
            apply.column("cpu.idle.C2", "status"),
            ["changed", "ok", "changed", "changed"]
        );
    });
}

#[test]
fn boost_is_set_through_cpufreq() {
    let machine = workstation("[cpu]\nboost = true");
    machine.round_trip(|_| assert_eq!(machine.get(&format!("{CPU}/cpufreq/boost")), "1"));
}

#[test]
fn boost_is_set_through_intel_pstate() {
    let machine = Machine::new(LAPTOP).with_profile("[cpu]\nboost = false");
    machine.round_trip(|_| assert_eq!(machine.get(&format!("{CPU}/intel_pstate/no_turbo")), "1"));
}

#[test]
fn prefetchers_are_set_under_each_cache_that_offers_it() {
    let machine = workstation("[cpu]\nprefetch = true");
    machine
        .json("plan -p test.toml")
        .exits(0)
        .has("cpu.prefetch", "unsupported");

    let controls = ["cpu0/cache/index0", "cpu3/cache/index2"]
        .map(|cache| format!("{CPU}/{cache}/prefetch_control"));
    for control in &controls {
        machine.set(control, 0);
    }
    machine.round_trip(|_| assert_eq!(controls.map(|control| machine.get(&control)), ["1", "1"]));
}

#[test]
fn a_guest_without_cpufreq_or_cpuidle_is_unsupported() {
    let toml = "[cpu]\ngovernor = 'performance'\nmax_idle_latency_us = 40\nboost = true\nenergy_preference = 'performance'";
    let apply = Machine::new(CLOUD_B200)
        .with_profile(toml)
        .json("apply -p test.toml");
    let statuses: Vec<_> = apply.exits(0).rows().map(|row| &row["status"]).collect();
    assert_eq!(statuses, ["unsupported"; 4]);
}

#[test]
fn the_energy_preference_that_a_governor_overrode_comes_back() {
    let machine = Machine::new(LAPTOP).with_profile(PERFORMANCE);
    machine.set(
        &format!("{CPU}/cpufreq/policy1/energy_performance_preference"),
        "power",
    );
    machine.round_trip(|_| {
        assert_eq!(
            policy(&machine, 1, "energy_performance_preference"),
            "performance"
        )
    });
}

#[test]
fn the_governor_makes_way_for_an_energy_preference() {
    let machine = Machine::new(LAPTOP)
        .with_profile("[cpu]\nenergy_preference = 'power'\ngovernor = 'powersave'");
    machine.set_all(
        &format!("{CPU}/cpufreq/policy0"),
        &[
            ("scaling_governor", &"performance"),
            ("energy_performance_preference", &"performance"),
        ],
    );
    machine.round_trip(|_| {
        assert_eq!(
            policy(&machine, 0, "energy_performance_preference"),
            "power"
        )
    });
}

#[test]
fn an_energy_preference_that_the_governor_forbids_is_refused() {
    let machine = Machine::new(LAPTOP)
        .with_profile("[cpu]\ngovernor = 'performance'\nenergy_preference = 'power'");
    machine.refuses("plan -p test.toml").says("governor");
    machine.refuses("apply -p test.toml");
}

#[test]
fn a_frequency_cap_goes_by_core_type() {
    for (cap, [small, large]) in [
        ("'2.4GHz'", ["2400000", "2400000"]),
        ("'3GHz'", ["2808000", "3000000"]),
        ("{ X925 = '3GHz' }", ["2808000", "3000000"]),
        (
            "{ efficiency = '2GHz', performance = '3GHz' }",
            ["2000000", "3000000"],
        ),
        (
            "{ efficiency = '2GHz', A725 = '1GHz' }",
            ["1000000", "3900000"],
        ),
    ] {
        let machine = Machine::new(SPARK).with_profile(&format!("cpu.max_frequency = {cap}"));
        let khz = |id| {
            machine.get(&format!(
                "/sys/devices/system/cpu/cpufreq/policy{id}/scaling_max_freq"
            ))
        };
        machine.round_trip(|_| {
            assert_eq!(
                [0, 5, 14, 19].map(khz),
                [small, large, small, large],
                "{cap}"
            )
        });
    }
}

#[test]
fn a_frequency_cap_below_the_slowest_step_is_refused() {
    workstation("cpu.max_frequency = '300MHz'")
        .refuses("apply -p test.toml")
        .says("400 MHz");
}

#[test]
fn one_cpus_odd_name_for_an_idle_state_is_not_given_to_the_others() {
    let machine = Machine::new(SPARK);
    machine.set(&format!("{CPU}/cpu0/cpuidle/state3/name"), "LPI-1+LPI-0");
    let plan = machine.json("plan");
    assert_eq!(plan.column("cpu.idle.LPI-3", "status").len(), 19);
}
