//! `run` counts GPUs as CUDA does, or says that it cannot.

use crate::fixtures::platforms::{LAPTOP, SPARK};
use crate::harness::{Machine, Run, workstation};

const CANNOT: &str = "cannot count the GPUs as CUDA does";

/// No host has these CPUs, so run names those that it would have taken.
fn two_gpus() -> Machine {
    let machine = workstation("");
    machine.set("/sys/devices/system/node/node0/cpulist", 9000);
    machine.set("/sys/devices/system/node/node1/cpulist", 9001);
    machine
}

/// Where rank 0 lands. `variables` are `NAME=VALUE` words.
fn landing(machine: &Machine, variables: &str) -> &'static str {
    let variables = variables.split_whitespace();
    let mut command = machine.command("run -- true");
    command.envs(variables.map(|word| word.split_once('=').unwrap()));
    let run = Run::of(command.env("LOCAL_RANK", "0"));
    for (text, landing) in [
        ("CPUs are 9000,", "GPU 0"),
        ("CPUs are 9001,", "GPU 1"),
        (CANNOT, "cannot tell"),
    ] {
        if run.exits(0).stderr.contains(text) {
            return landing;
        }
    }
    "no GPU"
}

#[track_caller]
fn expect(machine: &Machine, cases: &[(&str, &str)]) {
    for (list, expected) in cases {
        let found = landing(machine, &format!("CUDA_VISIBLE_DEVICES={list}"));
        assert_eq!(found, *expected, "{list}");
    }
}

#[test]
fn the_list_is_read_as_cuda_reads_it() {
    expect(
        &two_gpus(),
        &[
            ("1,0", "GPU 1"),
            ("1gpu,0", "GPU 1"),
            ("+1", "GPU 1"),
            ("1,-1,1", "GPU 1"),
            ("7,1", "no GPU"),
            ("all", "no GPU"),
            ("1,0,1", "no GPU"),
            ("GPU-00000001,GPU-00000000", "GPU 1"),
            ("GPU-0000000", "no GPU"),
            ("GPU-00000001,GPU-00000001-1", "no GPU"),
            ("GPU-00000001,0", "cannot tell"),
        ],
    );
}

#[test]
fn unlike_gpus_have_known_numbers_only_in_the_buss_order() {
    let machine = two_gpus();
    assert_eq!(
        landing(&machine, "CUDA_DEVICE_ORDER=FASTEST_FIRST"),
        "GPU 0"
    );
    assert_eq!(landing(&machine, "CUDA_DEVICE_ORDER=pci"), "cannot tell");

    machine.change_gpu(0, |gpu| gpu.name = "NVIDIA T400".to_owned());
    assert_eq!(landing(&machine, ""), "cannot tell");
    assert_eq!(landing(&machine, "CUDA_DEVICE_ORDER=PCI_BUS_ID"), "GPU 0");
    expect(&machine, &[("1", "cannot tell"), ("GPU-00000001", "GPU 1")]);
    machine.run("run -- true").omits(CANNOT);
    machine
        .run("env --for docker --gpu 1")
        .says("--cpuset-cpus=9001");

    machine.set("/sys/bus/pci/devices/0000:41:00.0/numa_node", 1);
    assert_eq!(landing(&machine, ""), "GPU 1");
}

#[test]
fn a_mig_instance_is_near_its_gpu_if_that_is_known() {
    let machine = two_gpus();
    machine.change_gpu(1, |gpu| gpu.mig = Some(true));
    expect(
        &machine,
        &[
            ("MIG-c7384736", "GPU 1"),
            ("GPU-00000000", "GPU 0"),
            ("0", "cannot tell"),
            ("MIG-c7384736,MIG-a28ad590", "cannot tell"),
        ],
    );
    machine.change_gpu(0, |gpu| gpu.mig = Some(true));
    expect(
        &machine,
        &[
            ("MIG-c7384736", "cannot tell"),
            ("MIG-GPU-00000001/1/0", "GPU 1"),
        ],
    );
}

#[test]
fn without_nvml_only_the_bus_can_be_counted() {
    let mut machine = two_gpus();
    machine.has_nvml = false;
    expect(&machine, &[("1", "GPU 1"), ("GPU-00000001", "cannot tell")]);
    machine
        .run("run --gpu 1 -- true")
        .says("as the PCI bus shows them");
}

fn warns_of_no_gpu(machine: &Machine, list: &str) -> bool {
    let mut command = machine.command("run -- true");
    let run = Run::of(command.env("CUDA_VISIBLE_DEVICES", list));
    run.exits(0).stderr.contains("leaves no GPU visible")
}

#[test]
fn a_list_that_leaves_no_gpu_is_warned_of() {
    let machine = two_gpus();
    for list in ["7", "", "all", "0,0", "GPU-ffff"] {
        assert!(warns_of_no_gpu(&machine, list), "{list}");
    }
    for list in ["0", "0,7"] {
        assert!(!warns_of_no_gpu(&machine, list), "{list}");
    }
    assert!(!warns_of_no_gpu(&Machine::new(LAPTOP), "0"));

    let unlike = two_gpus();
    unlike.change_gpu(0, |gpu| gpu.name = "NVIDIA T400".to_owned());
    assert!(warns_of_no_gpu(&unlike, "2"));
    assert!(!warns_of_no_gpu(&unlike, "1"));
}

#[test]
fn on_one_node_a_list_does_not_make_a_job_wait_for_the_driver() {
    let machine = Machine::new(SPARK);
    let mut command = machine.command("run -- true");
    Run::of(command.env("CUDA_VISIBLE_DEVICES", "0")).exits(0);
    assert_eq!(machine.nvml_calls(), [""; 0]);
}
