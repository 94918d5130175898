//! The driver, and the GPUs that it does not show or cannot use.

use super::{add_display_card, as_it_is, diagnose, enter_container};
use crate::fixtures::platforms::{LAPTOP, WORKSTATION};
use crate::harness::{Machine, Report, Run, workstation};
use crate::nvml::Effect;

const LAST: &str = "0000:c1:00.0";

fn unlist(machine: &Machine) {
    machine.driver(|driver| driver.gpus.pop());
}

fn bind(machine: &Machine, address: &str, driver: &str) {
    let link = format!("/sys/bus/pci/devices/{address}/driver");
    machine.remove(&link);
    machine.link(&link, format!("../../../bus/pci/drivers/{driver}"));
}

fn fail_to_start(machine: &Machine, effect: Effect) {
    machine.break_nvml(Some("nvmlInit"), None, effect);
}

fn with_variables(machine: &Machine, arguments: &str, variables: &[(&str, &str)]) -> Report {
    let mut command = machine.command(&format!("{arguments} --format json"));
    Report::from(Run::of(command.envs(variables.iter().copied())))
}

#[test]
fn visible() {
    diagnose(
        WORKSTATION,
        "gpu.visible",
        &[
            ("ok", "2", as_it_is),
            ("fail", LAST, unlist),
            ("warn", "display card", add_display_card),
            ("fail", "0000:f1:00.0", |it| {
                add_display_card(it);
                it.set("/sys/bus/pci/devices/0000:f1:00.0/device", "0x2bb1");
            }),
            ("fail", "lost", |it| {
                it.break_nvml(None, Some(1), Effect::GpuLost)
            }),
            (
                "fail",
                "GPU 1: nvmlDeviceGetHandleByIndex: the GPU requires a reset",
                |it| it.break_nvml(None, Some(1), Effect::ResetRequired),
            ),
            ("ok", "1", |it| {
                unlist(it);
                enter_container(it);
            }),
            ("fail", LAST, |it| {
                unlist(it);
                enter_container(it);
                it.remove(&format!("/sys/bus/pci/devices/{LAST}/driver"));
            }),
            ("ok", "1", |it| {
                unlist(it);
                bind(it, LAST, "vfio-pci");
            }),
            ("ok", "1", |it| {
                unlist(it);
                bind(it, LAST, "nvgrace_gpu_vfio_pci");
            }),
        ],
    );
    diagnose(
        LAPTOP,
        "gpu.visible",
        &[("not_applicable", "no NVIDIA GPU", as_it_is)],
    );
}

#[test]
fn a_dead_driver_is_a_fault() {
    diagnose(
        WORKSTATION,
        "gpu.visible",
        &[
            ("fail", "mismatch", |it| {
                fail_to_start(it, Effect::VersionMismatch)
            }),
            ("fail", "not loaded", |it| {
                fail_to_start(it, Effect::DriverNotLoaded)
            }),
            ("unknown", "not loaded", |it| {
                fail_to_start(it, Effect::DriverNotLoaded);
                enter_container(it);
            }),
        ],
    );
}

#[test]
fn without_the_library_the_bus_tells_whether_there_is_a_driver() {
    let mut machine = workstation("");
    machine.has_nvml = false;
    machine.json("doctor").exits(2);
    for gpu in machine.gpus() {
        bind(&machine, &gpu.address, "nouveau");
    }
    machine.json("doctor").exits(1).says("holds no GPU");
}

#[test]
fn a_gpu_that_requires_a_reset() {
    diagnose(
        WORKSTATION,
        "gpu.reset",
        &[
            ("ok", "", as_it_is),
            ("fail", "GPU 1: it requires a reset", |it| {
                let call = Some("nvmlDeviceGetTemperature");
                it.break_nvml(call, Some(1), Effect::ResetRequired)
            }),
            ("fail", "GPU 1: the driver asks for a reset", |it| {
                it.change_gpu(1, |gpu| gpu.recovery_action = 1)
            }),
            ("fail", "a reboot", |it| {
                it.change_gpu(0, |gpu| gpu.recovery_action = 2)
            }),
        ],
    );
}

#[test]
fn a_slurm_job_answers_only_for_its_own_gpus() {
    const VERIFY: &str = "verify -p test.toml --health --strict";
    const JOB: (&str, &str) = ("SLURM_JOB_ID", "7");
    let machine = workstation("gpu.persistence = true");
    machine.run("apply -p test.toml").exits(0);
    unlist(&machine);
    machine.run(VERIFY).exits(1);

    with_variables(&machine, VERIFY, &[JOB]).exits(0);
    with_variables(&machine, VERIFY, &[JOB, ("SLURM_GPUS_ON_NODE", "1")]).exits(0);
    with_variables(&machine, VERIFY, &[JOB, ("SLURM_GPUS_ON_NODE", "2")]).exits(1);
    with_variables(&machine, VERIFY, &[JOB, ("SLURM_STEP_GPUS", "0,1")]).exits(1);
    let prolog = ("SLURM_SCRIPT_CONTEXT", "prolog_slurmd");
    with_variables(&machine, VERIFY, &[JOB, prolog]).exits(1);
    with_variables(&machine, "apply -p test.toml", &[JOB]).exits(2);

    let cgroup = "0::/system.slice/slurmstepd.scope/job_7/step_0/user/task_0";
    machine.set("/proc/self/cgroup", cgroup);
    machine.run(VERIFY).exits(0);
    bind(&machine, LAST, "nouveau");
    machine.run(VERIFY).exits(1);
}
