//! `run`: the command's variables and status, and which GPU is its own. tests/guest shows the binding.

use std::os::unix::process::ExitStatusExt;

use nix::sys::signal::Signal;

use crate::harness::{Machine, Run, workstation};

const PROFILE: &str = "[env]
NCCL_DEBUG = 'WARN'
NCCL_PXN_DISABLE = { value = 1, scope = 'job' }
PYTORCH_CUDA_ALLOC_CONF = 'expandable_segments:True'";

/// `variables` are `NAME=VALUE` words.
fn run_with(machine: &Machine, variables: &str, arguments: &str) -> Run {
    let variables = variables
        .split_whitespace()
        .map(|word| word.split_once('=').unwrap());
    Run::of(machine.command(arguments).envs(variables))
}

#[test]
fn the_command_gets_the_variables_and_the_machine_is_left_alone() {
    let machine = workstation(PROFILE);
    let before = machine.snapshot();
    let run = machine.run("run -p test.toml -- printenv NCCL_DEBUG NCCL_PXN_DISABLE");
    assert_eq!((&*run.stdout, &*run.stderr), ("WARN\n1\n", ""));
    machine.assert_is(&before);
}

#[test]
fn the_users_own_variables_win() {
    let machine = workstation(PROFILE);
    let seen = |variables| run_with(&machine, variables, "run -p test.toml -- env");
    seen("NCCL_DEBUG=INFO")
        .says("NCCL_DEBUG=INFO\n")
        .says("NCCL_PXN_DISABLE=1\n");
    seen("NCCL_DEBUG=").says("NCCL_DEBUG=\n");
    seen("PYTORCH_ALLOC_CONF=mine").omits("expandable_segments");

    machine.outside.set(".nccl.conf", "NCCL_DEBUG=INFO");
    machine.outside.set("job.conf", "NCCL_PXN_DISABLE=0");
    seen("HOME=.")
        .omits("NCCL_DEBUG")
        .says("NCCL_PXN_DISABLE=1");
    seen("HOME=. NCCL_CONF_FILE=job.conf")
        .says("NCCL_DEBUG=WARN")
        .omits("NCCL_PXN_DISABLE");
}

#[test]
fn arguments_status_and_signals_are_the_commands_own() {
    let machine = workstation("");
    let sh = |script| Run::of(machine.command("run -- sh -c").arg(script));
    sh("exit 42").exits(42);
    assert_eq!(
        sh("kill -PIPE $$").status.signal(),
        Some(Signal::SIGPIPE as i32)
    );
    assert_eq!(
        machine.run("run echo --gpu 9 --format json").stdout,
        "--gpu 9 --format json\n"
    );
    machine
        .run("run -- no-such-program")
        .exits(127)
        .says("cannot run no-such-program");
    machine.run("run -- ./test.toml").exits(126);
}

#[test]
fn the_innermost_launcher_names_the_gpu() {
    // No host has these CPUs, so run names those that it would have taken.
    let machine = workstation("");
    machine.set("/sys/devices/system/node/node0/cpulist", 9000);
    machine.set("/sys/devices/system/node/node1/cpulist", 9001);
    for (variables, gpu) in [
        ("", None),
        ("LOCAL_RANK=0 SLURM_LOCALID=1", Some(0)),
        ("LOCAL_RANK=3", Some(1)),
        ("OMPI_COMM_WORLD_LOCAL_RANK=1 SLURM_LOCALID=0", Some(1)),
        (
            "OMPI_COMM_WORLD_LOCAL_RANK=0 OMPI_COMM_WORLD_LOCAL_SIZE=1",
            None,
        ),
        (
            "SLURM_LOCALID=0 SLURM_JOB_ID=7 SLURM_STEP_TASKS_PER_NODE=2(x4)",
            Some(0),
        ),
        (
            "SLURM_LOCALID=1 SLURM_JOB_ID=7 SLURM_STEP_TASKS_PER_NODE=1(x3),2",
            Some(1),
        ),
        (
            "SLURM_LOCALID=0 SLURM_JOB_ID=7 SLURM_STEP_TASKS_PER_NODE=1(x4)",
            None,
        ),
        ("SLURM_LOCALID=0 SLURM_JOB_ID=7", None),
        ("LOCAL_RANK=0 CUDA_VISIBLE_DEVICES=1,0", Some(1)),
        ("CUDA_VISIBLE_DEVICES=GPU-00000001", Some(1)),
        ("LOCAL_RANK=1 CUDA_VISIBLE_DEVICES=0,-1,1", Some(0)),
        ("LOCAL_RANK=1 CUDA_VISIBLE_DEVICES=", None),
    ] {
        let run = run_with(&machine, variables, "run -- true");
        let named = (0..2).find(|gpu| run.stderr.contains(&format!("CPUs are 900{gpu},")));
        assert_eq!(named, gpu, "{variables}: {run}");
        run.exits(0);
    }
    run_with(&machine, "LOCAL_RANK=0", "run --gpu 1 -- true").says("CPUs are 9001,");
}

#[test]
fn nothing_runs_on_a_gpu_or_cores_that_are_not_there() {
    let machine = workstation("");
    let hidden = run_with(
        &machine,
        "CUDA_VISIBLE_DEVICES=1",
        "run --gpu 1 -- echo started",
    );
    hidden
        .exits(2)
        .says("CUDA_VISIBLE_DEVICES")
        .omits("started");
    machine
        .refuses("run --cores efficiency -- echo started")
        .omits("started");
}
