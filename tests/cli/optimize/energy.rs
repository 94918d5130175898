//! Finding the cap that uses the least energy.

use serde_json::json;

use super::{met, search, text, write_job};
use crate::fixtures::platforms::SPARK;
use crate::harness::{Machine, workstation};

const ENERGY: &str = "--goal energy --runs 30";
/// Down to 1900 MHz it hardly slows, and each lower cap takes less energy.
const BY_CLOCK: &str = "
    cap=$(gpu_clock_cap); echo $cap >>met; cap=${cap:-2400}
    rate=$((cap < 1900 ? cap * 1000 / 2000 - 50 : 1000 - (2400 - cap) / 25))
    gpu_set celsius $((cap / 30))
    gpu_use $((cap * 50))";

/// Its GPU is busy at 2400 MHz, of the 3003 that it reports as its highest.
pub fn busy_spark() -> Machine {
    let machine = Machine::new(SPARK).with_energy_counters();
    machine.change_gpu(0, |gpu| {
        gpu.clock_mhz = 2400;
        gpu.load.busy_percent = 99;
        gpu.load.throttle_reasons = 0;
    });
    write_job(&machine, BY_CLOCK);
    machine
}

pub fn highest_cap_met(machine: &Machine) -> u32 {
    let caps = met(machine).into_iter();
    caps.map(|cap| cap.parse().unwrap_or(u32::MAX))
        .max()
        .unwrap()
}

#[test]
fn a_spark_gets_the_lowest_clock_within_the_limit_and_its_curve() {
    let machine = busy_spark();
    let report = search(&machine, &format!("{ENERGY} --save cap.toml"));
    let json = &report.exits(0).json;
    assert_eq!(json["chosen"], json!({"gpu.locked_clocks": "1960MHz"}));
    assert!((json["confirmation"]["gain"].as_f64().unwrap() - 440.0 / 2400.0).abs() < 1e-9);
    assert_eq!(json["curve"]["points"].as_array().unwrap().len(), 13);
    assert_eq!(json["curve"]["points"][12]["value"], "1200MHz");

    let run = text(&machine, ENERGY);
    run.says("Confirmed: 18.3% less energy")
        .says("1.7% more time")
        .says("not the wall's");
    let chosen = run
        .stdout
        .lines()
        .find(|line| line.ends_with("← chosen"))
        .unwrap();
    for cell in ["1960MHz", "98.3%", " W ", "98.0 J", "65 C"] {
        assert!(chosen.replace('°', "").contains(cell), "{chosen}");
    }
    machine.run("apply -p cap.toml").exits(0);
    assert_eq!(machine.gpus()[0].locked_clocks_mhz, Some((0, 1960)));
}

#[test]
fn the_limit_decides_the_cap() {
    let machine = busy_spark();
    for (limit, chosen) in [
        ("0.1%", json!({})),
        ("0.3%", json!({"gpu.locked_clocks": "2350MHz"})),
        ("1.1%", json!({"gpu.locked_clocks": "2160MHz"})),
        ("30%", json!({"gpu.locked_clocks": "1720MHz"})),
    ] {
        let report = search(&machine, &format!("{ENERGY} --max-slowdown {limit}"));
        assert_eq!(report.exits(0).json["chosen"], chosen, "{limit}");
    }
}

#[test]
fn power_limits_are_judged_by_the_joules_that_the_job_prints() {
    let machine = workstation("");
    write_job(
        &machine,
        "watts=$(($(gpu_get limit_mw) / 1000))
         [ $watts -ge 200 ] || rate=800
         echo used=$((watts * 1000 / rate))",
    );
    let tries = "--try gpu.power_limit=150W,250W,200W";
    let report = search(
        &machine,
        &format!(r"{ENERGY} {tries} --energy-metric used=(\d+)"),
    );
    assert_eq!(
        report.exits(0).json["chosen"],
        json!({"gpu.power_limit": "200W"})
    );
    assert_eq!(report.json["curve"]["points"][1]["value"], "250W");
}

#[test]
fn without_joules_there_is_no_result() {
    let machine = busy_spark();
    write_job(&machine, "echo >>met; [ $(wc -l <met) -gt 5 ] || gpu_use 5");
    let report = search(&machine, ENERGY);
    report.exits(1).says("did not move");
    assert_eq!(report.json["chosen"], json!({}));

    machine.change_gpu(0, |gpu| gpu.energy_mj = None);
    search(&machine, ENERGY).exits(1).says("--energy-metric");
    machine.driver(|driver| driver.gpus.clear());
    search(&machine, ENERGY)
        .exits(2)
        .says("there is no cap to try");
}

#[test]
fn a_gpu_that_ignores_its_lock_stops_the_search() {
    let machine = busy_spark();
    machine.change_gpu(0, |gpu| gpu.ignores_clock_lock = true);
    search(&machine, ENERGY)
        .exits(1)
        .says("it runs at 2400 MHz, above the cap");
}

#[test]
fn a_cap_under_which_the_job_often_stalls_is_too_slow() {
    let machine = workstation("");
    write_job(
        &machine,
        r#"[ -n "$CAP" ] || { echo used=100; exit 0; }
           echo used=70; echo >>met; [ $(($(wc -l <met) % 5)) != 0 ] || rate=600"#,
    );
    let report = search(
        &machine,
        r"--goal energy --try env.CAP=1 --energy-metric used=(\d+)",
    );
    assert_eq!(report.exits(0).json["chosen"], json!({}));
}

#[test]
fn the_ladder_keeps_to_only_and_skip_and_what_is_kept_lasts() {
    let machine = workstation("").with_energy_counters();
    write_job(&machine, "gpu_use $(gpu_get limit_mw)");
    text(&machine, &format!("{ENERGY} --skip gpu"))
        .exits(2)
        .says("leaves those out");
    let run = text(&machine, &format!("{ENERGY} --only gpu.power_limit"));
    let (_, keep) = run.exits(0).stdout.split_once(" apply ").unwrap();
    machine.run(&format!("apply {}", keep.trim())).exits(0);
    machine.run("verify").exits(0);
    let power = machine.gpus()[0].power.unwrap();
    assert_eq!(power.limit_mw, power.min_mw);
}
