//! The user's own variable wins under `env`, as it does under `run`.

use std::process::Command;

use serde_json::json;

use crate::harness::{Machine, Report, Run, SHELL_FILE, workstation};

const PROFILE: &str = "[env]
NCCL_DEBUG = 'WARN'
MODEL_CACHE = \"/it's ours\"
PYTORCH_CUDA_ALLOC_CONF = 'ours'";
const SHELL_FORMS: [&str; 3] = ["shell", "slurm", "srun"];

type Variables<'a> = &'a [(&'a str, &'a str)];

fn run_with(machine: &Machine, variables: Variables, arguments: &str) -> Run {
    let mut command = machine.command(arguments);
    Run::of(command.env("HOME", ".").envs(variables.to_vec()))
}

/// The environment after a real shell with these variables has run `script`, with `text` as `$1`.
fn after_script(variables: Variables, script: &str, text: &str) -> Run {
    let mut sh = Command::new("sh");
    sh.args(["-euc", &format!("{script}; env"), "sh", text]);
    let run = Run::of(sh.env_clear().envs(variables.to_vec()));
    run.exits(0);
    run
}

/// A job's environment under `run`, and under the eval of each of `forms`.
fn environments(machine: &Machine, variables: Variables, forms: &[&str]) -> Vec<Run> {
    let mut seen = vec![run_with(machine, variables, "run -p test.toml -- env")];
    for form in forms {
        let output = run_with(
            machine,
            variables,
            &format!("env -p test.toml --for {form}"),
        );
        let text = &output.exits(0).stdout;
        seen.push(after_script(variables, r#"eval "$1""#, text));
    }
    seen
}

#[test]
fn the_environment_wins_even_when_it_is_empty_or_uses_another_name() {
    let machine = workstation(PROFILE);
    let mine = [
        ("NCCL_DEBUG", "INFO"),
        ("MODEL_CACHE", ""),
        ("PYTORCH_ALLOC_CONF", "mine"),
    ];
    for job in environments(&machine, &mine, &SHELL_FORMS) {
        job.says("NCCL_DEBUG=INFO\n")
            .says("MODEL_CACHE=\n")
            .says("PYTORCH_ALLOC_CONF=mine\n")
            .omits("ours");
    }
}

#[test]
fn saved_lines_yield_to_the_shell_that_reads_them() {
    let machine = workstation(PROFILE);
    let mine = [("NCCL_DEBUG", "INFO")];
    for form in SHELL_FORMS {
        let arguments = format!("env -p test.toml --for {form}");
        let plain = run_with(&machine, &[], &arguments);
        assert_eq!(plain.stderr, "");
        after_script(&mine, r#"eval "$1""#, &plain.stdout).says("NCCL_DEBUG=INFO\n");
        let overruled = run_with(&machine, &mine, &arguments);
        overruled.says("warning: you have set NCCL_DEBUG");
        after_script(&[], r#"eval "$1""#, &overruled.stdout).says("NCCL_DEBUG=WARN\n");
    }
}

#[test]
fn the_lines_need_no_quotes_around_them_and_pass_over_what_is_not_exported() {
    let machine = workstation(PROFILE);
    let output = machine.run("env -p test.toml --for srun");
    after_script(&[], "NCCL_DEBUG=INFO; eval $1", &output.stdout)
        .says("NCCL_DEBUG=WARN\n")
        .says("MODEL_CACHE=/it's ours\n");
}

#[test]
fn a_profile_may_set_both_names_of_one_variable() {
    let machine = workstation("env = { PYTORCH_ALLOC_CONF = 'a', PYTORCH_CUDA_ALLOC_CONF = 'b' }");
    for job in environments(&machine, &[], &SHELL_FORMS) {
        job.says("PYTORCH_ALLOC_CONF=a\n")
            .says("PYTORCH_CUDA_ALLOC_CONF=b\n");
    }
}

#[test]
fn the_users_nccl_conf_is_left_to_nccl_on_the_host_and_passed_to_a_container() {
    let machine = workstation(PROFILE);
    let conf = "NCCL_DEBUG=INFO\r\nNCCL_DEBUG=TRACE\nNCCL_ALGO=Ring\n";
    machine.outside.write(".nccl.conf", conf);
    for job in environments(&machine, &[], &["shell", "srun"]) {
        job.omits("NCCL_").says("MODEL_CACHE=");
    }
    let slurm = run_with(&machine, &[], "env -p test.toml --for slurm");
    slurm.says("--container-env=MODEL_CACHE,NCCL_ALGO,NCCL_DEBUG,");
    after_script(&[], r#"eval "$1""#, &slurm.stdout).says("NCCL_DEBUG=INFO\n");

    let docker = "env -p test.toml --for docker";
    run_with(&machine, &[], docker).says("--env=NCCL_ALGO=Ring --env=NCCL_DEBUG=INFO ");
    run_with(&machine, &[("NCCL_DEBUG", "VERSION")], docker).says("=NCCL_DEBUG=VERSION ");
    run_with(&machine, &[("NCCL_CONF_FILE", "none.conf")], docker)
        .says("=NCCL_DEBUG=WARN ")
        .omits("NCCL_ALGO");
}

#[test]
fn what_our_login_script_set_is_not_the_users() {
    let machine = workstation(PROFILE);
    machine.run("apply -p test.toml").exits(0);
    after_script(&[], r#"eval "$1""#, &machine.read(SHELL_FILE)).says("MODEL_CACHE=/it's ours\n");
    let machine = machine.with_profile(
        "env = { MODEL_CACHE = '/other', PYTORCH_CUDA_ALLOC_CONF = 'other', NCCL_DEBUG = 'INFO' }",
    );
    let after_login = [
        ("MODEL_CACHE", "/it's ours"),
        ("PYTORCH_CUDA_ALLOC_CONF", "ours"),
        // The user's choices. No login sets the second, although the active profile has it.
        ("PYTORCH_ALLOC_CONF", "mine"),
        ("NCCL_DEBUG", "WARN"),
    ];
    for job in environments(&machine, &after_login, &SHELL_FORMS) {
        job.says("MODEL_CACHE=/other\n")
            .says("NCCL_DEBUG=WARN\n")
            .says("PYTORCH_ALLOC_CONF=mine\n")
            .omits("PYTORCH_CUDA_ALLOC_CONF");
    }
    run_with(&machine, &after_login, "env -p test.toml --for docker")
        .says("--env=MODEL_CACHE=/other --env=NCCL_DEBUG=WARN --env=PYTORCH_ALLOC_CONF=mine\n");
    for job in environments(&machine, &[("MODEL_CACHE", "/mine")], &SHELL_FORMS) {
        job.says("MODEL_CACHE=/mine\n");
    }
}

#[test]
fn docker_gets_by_name_what_is_secret_or_would_need_quotes() {
    let machine = workstation("env = { A = 'ours', B = 'ours', C = 'ours', D = 'ours' }");
    let token = "hf_abcdefghijklmnopqrstuvwxyz";
    let mine = [("A", "two words"), ("B", token), ("C", ""), ("OTHER", "1")];
    let arguments = "env -p test.toml --for docker --format json";
    let run = run_with(&machine, &mine, arguments);
    run.says(" --env=A --env=B --env=C= --env=D=ours\\n")
        .omits(token);
    let report = Report::from(run);
    let expected = json!({ "A": "two words", "C": "", "D": "ours" });
    assert_eq!(report.json["variables"], expected);
}

#[test]
fn the_users_own_topology_file_is_mounted_at_its_full_path() {
    let machine = workstation("env.NCCL_TOPO_FILE = '/opt/topo.xml'");
    let path = machine.outside.path("mine.xml").display().to_string();
    machine.write("/opt/topo.xml", "");
    machine.write(&path, "");
    let mine = [("NCCL_TOPO_FILE", "mine.xml")];
    run_with(&machine, &mine, "env -p test.toml --for docker").says(&format!(
        "=-1 --volume={path}:{path}:ro --env=NCCL_TOPO_FILE={path}\n"
    ));
    let slurm = run_with(&machine, &mine, "env -p test.toml --for slurm");
    slurm.says(&format!("--container-mounts={path}:{path}:ro'"));
    after_script(&mine, r#"eval "$1""#, &slurm.stdout).says(&format!("TOPO_FILE={path}\n"));
    run_with(
        &machine,
        &[("NCCL_TOPO_FILE", "")],
        "env -p test.toml --for docker",
    )
    .says("=-1 --env=NCCL_TOPO_FILE=\n");
}

#[test]
fn a_service_and_a_pod_get_nothing_from_the_callers_shell() {
    let machine = workstation(PROFILE);
    machine.outside.set(".nccl.conf", "NCCL_ALGO=Ring");
    for form in ["systemd", "kubernetes"] {
        let arguments = format!("env -p test.toml --for {form}");
        run_with(&machine, &[("NCCL_DEBUG", "INFO")], &arguments)
            .says("WARN")
            .omits("INFO")
            .omits("Ring");
    }
}
