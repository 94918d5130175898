//! Doctor as a whole: its screen, exit codes and flags, and `verify --health`.

use crate::fixtures::platforms::{HGX_H100, small};
use crate::harness::{Machine, workstation};
use crate::nvml::Effect;

fn with_ecc_error() -> Machine {
    let machine = workstation("sysctl.vm.swappiness = 60");
    machine.change_gpu(1, |gpu| gpu.ecc.as_mut().unwrap().uncorrected = 2);
    machine
}

#[test]
fn a_sick_server() {
    let machine = Machine::new(small(HGX_H100));
    machine.change_gpu(1, |gpu| {
        (gpu.nvlinks[3].far_end, gpu.load.celsius) = (None, 91)
    });
    let screen = machine.terminal(&["doctor --skip gpu.count", "doctor -q --skip gpu.count"]);
    insta::assert_snapshot!(screen);
}

#[test]
fn warnings_and_what_was_not_checked_fail_only_under_strict() {
    let machine = workstation("");
    machine.run("doctor --strict").exits(0);
    machine.set("/proc/cmdline", "ro");
    machine.remove("/dev/kmsg");

    machine.run("doctor").exits(0);
    machine.run("doctor --strict --skip log").exits(1);
    machine.run("doctor --strict --skip boot").exits(1);
    machine.run("doctor --strict --skip log,boot").exits(0);
}

#[test]
fn a_gate_can_fail_on_warnings_alone() {
    const VERIFY: &str = "verify -p test.toml --health --fail-on-warning";
    let machine = workstation("sysctl.vm.swappiness = 60");
    machine.remove("/dev/kmsg");
    machine.run("doctor --fail-on-warning").exits(0);
    machine.run(VERIFY).exits(0);
    machine.set("/proc/cmdline", "ro");
    machine.run("doctor --fail-on-warning").exits(1);
    machine.run(VERIFY).exits(1);
}

#[test]
fn quiet_shows_warnings_and_nothing_else() {
    let machine = workstation("sysctl.vm.swappiness = 60");
    for command in ["doctor -q", "verify -p test.toml --health -q"] {
        machine.set("/proc/cmdline", "ro init_on_alloc=0");
        assert_eq!(machine.run(command).exits(0).stdout, "");
        machine.set("/proc/cmdline", "ro");
        let run = machine.run(command);
        run.exits(0).says("boot.parameters");
        assert_eq!(run.stdout.lines().count(), 2, "{run}");
    }
}

#[test]
fn a_check_is_skipped_by_its_name_or_its_family() {
    let machine = with_ecc_error();
    machine.run("doctor --skip gpu.pcie").exits(1);
    for name in ["gpu.ecc", "gpu"] {
        let report = machine.json(&format!("doctor --skip {name}"));
        assert_eq!(report.exits(0).check("gpu.ecc")["status"], "skipped");
    }
    machine.refuses("doctor --skip gpu.eec").says("gpu.ecc");
}

#[test]
fn a_hung_gpu_is_named_and_hides_no_fault_of_another() {
    let machine = with_ecc_error();
    machine.break_nvml(Some("nvmlDeviceGetTemperature"), Some(0), Effect::Hang);
    let report = machine.json("doctor --nvml-timeout 1");
    report.exits(1).says("nvmlDeviceGetTemperature");
    assert_eq!(report.check("gpu.visible")["status"], "unknown");
    assert_eq!(report.check("gpu.ecc")["status"], "fail");
}

#[test]
fn verify_with_health_gives_both_in_one_report() {
    let machine = with_ecc_error();
    machine.run("verify -p test.toml").exits(0);
    let report = machine.json("verify -p test.toml --health");
    assert_eq!(
        report.exits(1).has("vm.swappiness", "ok").check("gpu.ecc")["status"],
        "fail"
    );

    let without_ecc = "verify -p test.toml --health --skip gpu.ecc";
    machine.run(without_ecc).exits(0);
    machine.set_sysctl("vm.swappiness", "1");
    machine.run(without_ecc).exits(1).says("drift");
}

#[test]
fn every_check_is_documented_and_has_cases() {
    const PAGE: &str = include_str!("../../../docs/health.md");
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/doctor");
    for check in workstation("").json("doctor").checks() {
        let name = check["name"].as_str().unwrap();
        let family = name.split('.').next().unwrap();
        assert!(
            PAGE.contains(&format!("`{name}`")) || PAGE.contains(&format!("`{family}.*`")),
            "{name}"
        );

        let mut tests = folder
            .read_dir()
            .unwrap()
            .flat_map(|file| std::fs::read_to_string(file.unwrap().path()));
        assert!(
            tests.any(|text| text.contains(&format!("\"{name}\","))),
            "{name} has no cases"
        );
    }
}

#[test]
fn the_one_line_names_the_device() {
    let machine = with_ecc_error();
    let line = machine.run("doctor --format oneline").stdout;
    assert_eq!(line, "FAIL: gpu.ecc fail (GPU 1)\n");

    let machine = workstation("gpu.persistence = true");
    machine.run("apply -p test.toml").exits(0);
    machine.change_gpu(1, |gpu| gpu.persistence = false);
    let line = machine.run("verify --format oneline").stdout;
    assert_eq!(line, "FAIL: gpu.persistence drift (gpu1)\n");

    let machine = Machine::new(small(HGX_H100)).with_profile("expect.rdma_ports = 8");
    for device in ["mlx5_2", "mlx5_4", "mlx5_5"] {
        machine.set(
            &format!("/sys/class/infiniband/{device}/ports/1/state"),
            "1: DOWN",
        );
    }
    let line = machine.run("verify -p test.toml --format oneline").stdout;
    assert_eq!(line, "FAIL: expect.rdma_ports drift (mlx5_2, mlx5_4, +1)\n");
}

#[test]
fn the_one_line_gives_a_fault_before_drift_and_admits_what_it_did_not_check() {
    const VERIFY: &str = "verify -p test.toml --health --format oneline";
    let machine = with_ecc_error();
    machine.set_sysctl("vm.swappiness", "1");
    let line = machine.run(VERIFY).stdout;
    assert_eq!(line, "FAIL: gpu.ecc fail (GPU 1), vm.swappiness drift\n");

    let machine = workstation("sysctl.vm.swappiness = 1");
    machine.break_nvml(None, Some(1), Effect::Hang);
    let run = machine.run(&format!("{VERIFY} --nvml-timeout 1"));
    run.says("FAIL: gpu.visible unknown (driver), vm.swappiness drift");

    let machine = workstation("gpu.persistence = true");
    machine.run("apply -p test.toml").exits(0);
    machine.remove("/dev/kmsg");
    machine.run(VERIFY).exits(0).says(" ok, 5 not checked");
    machine.break_nvml(None, Some(1), Effect::GpuLost);
    machine
        .run("verify --format oneline")
        .exits(2)
        .says("(GPU 1: ");
}
