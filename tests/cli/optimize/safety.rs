//! What a search never tries.

use serde_json::json;

use super::energy::{busy_spark, highest_cap_met};
use super::{met, search, text, write_job};
use crate::harness::{Machine, Report, workstation};

const LADDER: &str = "--goal energy";
const BY_POWER: &str = "echo $(($(gpu_get limit_mw) / 1000)) >>met; gpu_use $(gpu_get limit_mw)";

fn cap_power(machine: &Machine, watts: u32) {
    machine.driver(|driver| {
        for gpu in &mut driver.gpus {
            gpu.persistence = true;
            gpu.power.as_mut().unwrap().limit_mw = watts * 1000;
        }
    });
}

fn reason<'a>(report: &'a Report, key: &str) -> &'a str {
    let mut all = report.json["not_tried"].as_array().unwrap().iter();
    let found = all.find(|one| one["setting"] == key);
    found.map_or("it was tried", |one| one["reason"].as_str().unwrap())
}

#[test]
fn no_run_goes_above_a_power_limit_not_even_when_named() {
    let machine = workstation("gpu.power_limit = 'max'\nenv.A = 1").with_energy_counters();
    cap_power(&machine, 250);
    write_job(&machine, BY_POWER);
    for options in ["-p test.toml", "--try gpu.power_limit=max,260W,200W"] {
        let report = search(&machine, options);
        assert!(reason(report.exits(0), "gpu.power_limit").contains("above the cap"));
    }
    assert_eq!(met(&machine), ["200", "250"]);
    text(&machine, "--try gpu.power_limit=max")
        .exits(2)
        .says("above the cap");
}

#[test]
fn no_run_goes_above_the_clock_cap_of_a_unit_or_of_the_active_profile() {
    for is_ours in [false, true] {
        let machine = busy_spark();
        if is_ours {
            machine
                .run("apply --set gpu.locked_clocks=2100MHz")
                .exits(0);
        } else {
            machine.enable_unit("cap.service", "ExecStart=/usr/bin/nvidia-smi -lgc 0,2100");
            machine.change_gpu(0, |gpu| gpu.locked_clocks_mhz = Some((0, 2100)));
        }
        for options in [
            LADDER,
            "--try gpu.locked_clocks=2300MHz,2000MHz",
            "--set env.A=1",
        ] {
            search(&machine, options).exits(0);
        }
        assert_eq!(highest_cap_met(&machine), 2100);
    }
}

#[test]
fn a_clock_cap_that_was_set_by_hand_is_not_ended() {
    let machine = busy_spark();
    machine.change_gpu(0, |gpu| gpu.locked_clocks_mhz = Some((0, 2200)));
    let declare = "apply --only gpu.locked_clocks --set gpu.locked_clocks=2200MHz";
    for options in [LADDER, "--try gpu.locked_clocks=2000MHz"] {
        text(&machine, options)
            .exits(1)
            .says("capped by hand")
            .says(declare);
    }
    assert_eq!(machine.gpu_writes(), [""; 0]);
    machine.run(declare).exits(0);
    text(&machine, LADDER).exits(0);
    assert_eq!(highest_cap_met(&machine), 2200);
}

#[test]
fn beside_such_a_cap_the_ladder_is_one_of_power_limits() {
    let machine = workstation("").with_energy_counters();
    machine.change_gpu(1, |gpu| {
        gpu.locked_clocks_mhz = Some((0, gpu.max_clock_mhz - 100));
        gpu.load.busy_percent = 99;
        gpu.load.throttle_reasons = 2;
    });
    cap_power(&machine, 250);
    write_job(&machine, BY_POWER);
    let report = search(&machine, LADDER);
    assert_eq!(report.exits(0).json["searched"], json!(["gpu.power_limit"]));
    assert_eq!(highest_cap_met(&machine), 250);
}

#[test]
fn a_cap_that_someone_lowers_meanwhile_stops_the_search_and_stays() {
    for (run, message) in [(2, "something else has lowered"), (3, "was not in force")] {
        let machine = workstation("");
        cap_power(&machine, 300);
        let lower = format!("[ $(wc -l <met) != {run} ] || gpu_set limit_mw 160000");
        write_job(&machine, &format!("{BY_POWER}; {lower}"));
        let options = "--try gpu.power_limit=250W,200W,180W";
        machine
            .run(&super::arguments(options))
            .exits(1)
            .says(message);
        assert_eq!(machine.outside.read("met").lines().count(), run);
        assert_eq!(machine.gpus()[0].power.unwrap().limit_mw, 160_000);
    }
}

#[test]
fn restarts_numerics_and_memory_are_tried_only_when_named() {
    let machine = busy_spark().with_profile(
        "hugepages.pools.2MiB = 16
         sysctl.vm.min_free_kbytes = 900000
         devices.limits.nofile = 70000
         env.NVIDIA_TF32_OVERRIDE = 1
         env.PLAIN = 1",
    );
    write_job(&machine, "");
    let report = search(&machine, "-p test.toml");
    assert_eq!(report.exits(0).json["searched"], json!(["env.PLAIN"]));
    assert_eq!(machine.knob_writes(), [""; 0]);
    for (key, value, why) in [
        ("hugepages.pools.2MiB", 16, "sets memory aside"),
        ("vm.min_free_kbytes", 900_000, "sets memory aside"),
        ("devices.limits.nofile", 70_000, "needs a new login"),
        ("env.NVIDIA_TF32_OVERRIDE", 1, "changes numerics"),
    ] {
        assert!(reason(&report, key).contains(why), "{key}: {}", report.json);
        let named = search(&machine, &format!("--try {key}={value} --runs 8"));
        assert_eq!(named.exits(0).json["searched"], json!([key]));
        assert_eq!(
            named.json["warnings"].to_string().contains("next login"),
            why.contains("login")
        );
    }
}

#[test]
fn a_low_cap_by_hand_is_not_taken_for_an_idle_gpu() {
    for (busy, message) in [(40, "capped by hand"), (0, "no GPU was seen working")] {
        let machine = busy_spark();
        machine.change_gpu(0, |gpu| {
            gpu.locked_clocks_mhz = Some((0, 1100));
            gpu.load.busy_percent = busy;
        });
        text(&machine, LADDER).exits(1).says(message);
        assert_eq!(machine.gpu_writes(), [""; 0]);
    }
}

#[test]
fn a_cap_by_hand_is_seen_below_that_of_a_unit() {
    let machine = busy_spark();
    machine.enable_unit("cap.service", "ExecStart=/usr/bin/nvidia-smi -lgc 0,2300");
    machine.change_gpu(0, |gpu| gpu.locked_clocks_mhz = Some((0, 1500)));
    text(&machine, LADDER).exits(1).says("capped by hand");
    assert_eq!(machine.gpu_writes(), [""; 0]);
}

#[test]
fn a_gpu_that_its_power_limit_holds_below_a_known_cap_is_searched() {
    let machine = busy_spark();
    machine
        .run("apply --set gpu.locked_clocks=2300MHz")
        .exits(0);
    machine.change_gpu(0, |gpu| {
        gpu.clock_mhz = 2100;
        gpu.load.throttle_reasons = 6;
    });
    text(&machine, LADDER).exits(0);
}
