//! Plain `bench`. It measures the host, so no test holds it to a figure.

use serde_json::Value;

use crate::harness::{Machine, Report, Run};

pub fn list(value: &Value) -> &[Value] {
    value.as_array().expect("a list")
}

pub fn names(report: &Report) -> Vec<&str> {
    list(&report.json["metrics"])
        .iter()
        .filter_map(|metric| metric["name"].as_str())
        .collect()
}

/// Each with its reason.
pub fn skipped(report: &Report) -> Vec<(&str, &str)> {
    let skipped = list(&report.json["skipped"]).iter();
    skipped
        .filter_map(|it| it["name"].as_str().zip(it["reason"].as_str()))
        .collect()
}

#[test]
fn every_probe_gives_a_figure_and_without_cuda_the_gpu_is_skipped() {
    let machine = Machine::empty();
    let mut bench = machine.command("bench --buffer 4MiB --format json");
    let report = Report::from(Run::of(bench.env("CUDA_VISIBLE_DEVICES", "")));
    report.exits(0);

    for name in [
        "latency.default_pages",
        "latency.base_pages",
        "latency.thp",
        "page_fault",
        ".one_thread",
        ".all_threads",
        "wakeup.median",
        "wakeup.p99",
    ] {
        assert!(
            names(&report).iter().any(|found| found.ends_with(name)),
            "no {name}"
        );
    }
    for metric in list(&report.json["metrics"]) {
        assert!(
            metric["value"].as_f64().is_some_and(|value| value > 0.0),
            "{metric}"
        );
    }
    assert_eq!(skipped(&report).last().unwrap().0, "gpu");
    assert_eq!(machine.steps(), [""; 0]);
}

#[test]
fn compare_reads_the_results() {
    let machine = Machine::empty();
    let mut result = machine.json("bench --probe faults --buffer 2MiB").json;
    for (file, nanoseconds) in [("a.json", 500.0), ("b.json", 900.0)] {
        result["metrics"][0]["value"] = nanoseconds.into();
        machine.outside.write(file, result.to_string());
    }
    machine
        .run("compare a.json b.json")
        .says("page_fault")
        .says("500")
        .says("900");
}

#[test]
fn a_buffer_that_does_not_fit_is_refused() {
    Machine::empty()
        .refuses("bench --probe wakeup --buffer 999999GiB")
        .says("does not fit");
}

#[test]
fn options_that_would_do_nothing_are_refused() {
    let machine = Machine::empty();
    for (arguments, wanted) in [
        ("-p cool", "--ab"),
        ("-- /bin/true", "--ab"),
        ("--ab --metric x -- /bin/true", "--direction"),
        ("--ab --probe gpu -- /bin/true", "cannot be used with"),
        ("--ab --rounds 1", "2..=1000"),
    ] {
        machine.refuses(&format!("bench {arguments}")).says(wanted);
    }
}
