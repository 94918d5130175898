//! The energy and the mean power of a command in `bench --ab`.

use serde_json::json;

use super::plain::{list, names};
use crate::harness::{Machine, Report, workstation};
use crate::nvml::Effect;

const AB: &str = "bench --ab -p test.toml --rounds 2";
const CAP: &str = "[gpu]\npersistence = true\nlocked_clocks = '1500MHz'";
const RATE: &str = r"--metric rate=(\d+) --direction higher";

/// The workstation, with a counter on each of its two GPUs and this script as `job`.
fn metered(script: &str) -> Machine {
    let machine = workstation(CAP).with_energy_counters();
    machine.write_gpu_job("job", script);
    machine
}

fn bench(machine: &Machine, options: &str) -> Report {
    Report::from(machine.run(&format!("{AB} {options} --format json -- /bin/sh job")))
}

#[test]
fn a_job_that_is_a_little_slower_on_far_less_energy_is_called_that() {
    let machine = metered(
        r#"if [ "$(gpu_clock_cap)" = 1500 ]
           then gpu_use 36000; echo rate=99
           else gpu_use 50000; echo rate=100
           fi"#,
    );
    machine.write_gpu_job("setup", "gpu_use 999000");
    machine.outside.chmod("setup", 0o755);
    let before = machine.snapshot();

    let report = bench(&machine, &format!("{RATE} --setup ./setup"));
    assert_eq!(names(report.exits(0)), ["metric", "energy", "mean_power"]);
    let metrics = list(&report.json["metrics"]);
    assert_eq!(metrics[0]["verdict"], "slower");
    assert_eq!(metrics[1]["untuned"], json!([100.0, 100.0]));
    assert_eq!(metrics[1]["tuned"], json!([72.0, 72.0]));
    assert_eq!(metrics[1]["verdict"], "lower");
    assert_eq!([&metrics[1]["unit"], &metrics[2]["unit"]], ["J", "W"]);
    machine
        .run(&format!("{AB} {RATE} -- /bin/sh job"))
        .says("energy: lower (tuned/untuned 0.720")
        .says("Tuned: 1.0% slower, 28.0% less energy, ")
        .says("the GPUs' and not the wall's")
        .says("about every 100 ms");
    machine.assert_is(&before);
}

#[test]
fn joules_in_the_output_take_the_place_of_the_counters() {
    let machine = metered(
        r#"gpu_use 1000; echo used=1
           if [ -n "$(gpu_clock_cap)" ]; then echo used=300; else echo used=200; fi"#,
    );
    let report = bench(&machine, r"--energy-metric used=(\d+)");
    report.exits(0);
    assert!(!report.json["notes"].to_string().contains("NVML"));
    let energy = &report.json["metrics"][1];
    assert_eq!(energy["tuned"], json!([300.0, 300.0]));
    assert_eq!(energy["verdict"], "higher");
    for round in list(&report.json["rounds"]) {
        let [seconds, joules, watts] =
            [0, 1, 2].map(|index| round["values"][index]["value"].as_f64().unwrap());
        assert!((watts * seconds / joules - 1.0).abs() < 1e-9, "{round}");
    }

    bench(&machine, r"--energy-metric joules=(\d+)")
        .exits(1)
        .says("--energy-metric matches nothing in the output")
        .says("give --energy-metric a pattern");
}

#[test]
fn a_counter_that_fails_is_no_measurement() {
    for (script, reason) in [
        (
            "gpu_set energy_mj $(($(gpu_get energy_mj) + 5)) 0",
            "GPU 1 did not move",
        ),
        ("gpu_use -5", "GPU 0 went backwards"),
    ] {
        let report = bench(&metered(script), "");
        assert_eq!(names(report.exits(0).says(reason)), ["wall_time"]);
    }

    let machine = metered("gpu_use 5");
    let counter = Some("nvmlDeviceGetTotalEnergyConsumption");
    machine.break_nvml(counter, Some(1), Effect::GpuLost);
    let report = bench(&machine, "");
    report.exits(0).says("GPU 1 cannot be read");
    assert_eq!(names(&report), ["wall_time"]);
}

#[test]
fn one_gpu_without_a_counter_leaves_the_energy_out() {
    let machine = metered("gpu_use 5");
    machine.change_gpu(1, |gpu| gpu.energy_mj = None);
    let report = bench(&machine, "");
    assert_eq!(names(report.exits(0)), ["wall_time"]);
    assert_eq!(list(&report.json["notes"]).len(), 1);
}

#[test]
fn a_short_job_is_sampled_while_it_runs() {
    let machine = metered("gpu_set celsius 81; sleep 0.4; gpu_set celsius 40");
    let report = bench(&machine, "");
    // The last sample of a round can fall between the job's last step and its end.
    let mut rounds = list(&report.exits(0).json["rounds"]).iter();
    assert!(rounds.any(|round| round["gpus"][1]["celsius"] == 81));
}

#[test]
fn the_clock_lock_of_the_active_profile_is_back_for_the_last_setup() {
    let machine = metered("echo \"cap $(gpu_clock_cap)\" >>met");
    machine.outside.chmod("job", 0o755);
    machine.install_profile("active", &CAP.replace("1500", "2000"));
    machine.run("apply -p active").exits(0);
    let before = machine.snapshot();

    let run = machine.run(&format!("{AB} --setup ./job -- /bin/true"));
    run.exits(0);
    let met = machine.outside.read("met");
    let mut caps: Vec<&str> = met.lines().collect();
    assert_eq!(caps.pop(), Some("cap 2000"));
    caps.sort();
    assert_eq!(caps, ["cap ", "cap ", "cap 1500", "cap 1500", "cap 1500"]);
    machine.assert_is(&before);
}
