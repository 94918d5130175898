//! Every check, on a sick machine and on the healthy one that looks like it.

mod board;
mod command;
mod docker;
mod fabric;
mod gpu;
mod kernel_log;
mod memlock;
mod pci_links;
mod presence;
mod rdma;
mod rdma_ports;
mod rdma_rails;
mod software;
mod spark;
mod spark_cable;
mod spark_memory;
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
    // A small machine has two GPUs, whatever its board is for.
    diagnose_with("doctor --skip gpu.count", small(platform), name, cases);
}

#[track_caller]
fn diagnose_with(command: &str, platform: Platform, name: &str, cases: &[Case]) {
    for (index, (status, evidence, prepare)) in cases.iter().enumerate() {
        let machine = Machine::new(platform);
        prepare(&machine);
        let report = machine.json(command);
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

fn cap_by_unit(machine: &Machine, clocks: &str) {
    const UNITS: &str = "/etc/systemd/system";
    let unit = format!("[Service]\nExecStart=/usr/bin/nvidia-smi -lgc {clocks}\n");
    machine.write(&format!("{UNITS}/cap.service"), unit);
    let link = format!("{UNITS}/multi-user.target.wants/cap.service");
    machine.link(&link, "../cap.service");
}

/// A GT 710, which current drivers do not support.
fn add_display_card(machine: &Machine) {
    machine.set_all(
        "/sys/bus/pci/devices/0000:f1:00.0",
        &[
            ("vendor", &"0x10de"),
            ("device", &"0x128b"),
            ("class", &"0x030000"),
        ],
    );
}
