//! Every check, on a sick machine and on the healthy one that looks like it.

mod command;
mod docker;
mod fabric;
mod gpu;
mod memlock;
mod rdma;
mod software;
mod spark;
mod spark_cable;
mod system;
mod topology;
mod variables;

use crate::fixtures::Platform;
use crate::fixtures::platforms::small;
use crate::harness::Machine;

/// The status to expect, a part of its evidence, and what is done to a healthy machine first.
type Case = (&'static str, &'static str, fn(&Machine));

/// Runs doctor once for each case. The exit code must follow from this one check.
#[track_caller]
fn diagnose(platform: Platform, name: &str, cases: &[Case]) {
    for (index, (status, evidence, prepare)) in cases.iter().enumerate() {
        let machine = Machine::new(small(platform));
        prepare(&machine);
        let report = machine.json("doctor");
        let check = report.check(name);

        let found = check["evidence"].as_str().unwrap();
        assert!(
            check["status"] == *status && found.contains(evidence),
            "case {index}: {check}"
        );
        let (code, needs_advice) = match *status {
            "fail" => (1, true),
            "unknown" => (2, true),
            other => (0, other == "warn"),
        };
        assert!(
            !needs_advice || check["next_step"].is_string(),
            "case {index}: {check}"
        );
        report.exits(code);
    }
}

fn as_it_is(_: &Machine) {}

fn enter_container(machine: &Machine) {
    machine.write("/.dockerenv", "");
    machine.write("/dev/nvidia-uvm", "");
}
