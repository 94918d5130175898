//! `optimize`. The jobs print their own speed, so no test depends on a clock.

mod arguments;
mod endings;
mod energy;
mod failures;
mod safety;
mod speed;

use serde_json::Value;

use crate::harness::{Machine, Report, Run};

/// Gives a job the machine's values, and a `rate` to change. It is printed at the end.
const PRELUDE: &str = "
    knob() { cat root/proc/sys/vm/$1; }
    rate=1000
    trap '[ $? != 0 ] || echo rate=$rate' EXIT";

fn write_job(machine: &Machine, script: &str) {
    machine.write_gpu_job("job", &format!("{PRELUDE}\n{script}"));
}

fn arguments(options: &str) -> String {
    let runs = if options.contains("--runs") {
        ""
    } else {
        "--runs 24"
    };
    let metric = r"--metric rate=(\d+) --direction higher";
    format!("optimize --seed 1 {runs} {metric} {options} -- /bin/sh job")
}

/// Searches with the job that was written last. It must leave the machine as it was.
#[track_caller]
fn text(machine: &Machine, options: &str) -> Run {
    let before = machine.snapshot();
    let run = machine.run(&arguments(options));
    machine.assert_is(&before);
    run
}

#[track_caller]
fn search(machine: &Machine, options: &str) -> Report {
    Report::from(text(machine, &format!("{options} --format json")))
}

fn runs(report: &Report) -> &[Value] {
    report.json["runs"].as_array().unwrap()
}

fn runs_with(report: &Report, key: &str) -> usize {
    let runs = runs(report).iter();
    runs.filter(|run| !run["settings"][key].is_null()).count()
}

/// Each line that the job has added to `met`, once.
fn met(machine: &Machine) -> Vec<String> {
    let mut lines: Vec<String> = machine
        .outside
        .read("met")
        .lines()
        .map(String::from)
        .collect();
    lines.sort();
    lines.dedup();
    lines
}
