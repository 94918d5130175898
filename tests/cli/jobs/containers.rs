//! `env` for containers: Docker's words, the host's nccl.conf, and the files that NCCL reads.

use std::process::Command;

use serde_json::json;

use crate::harness::{Machine, NCCL_CONF, Run, workstation};

const DOCKER: &str = "env -p test.toml --for docker";
const WITH_EVAL: &str = r#"eval "printf '%s\n' $1""#;
const WITHOUT_EVAL: &str = r"printf '%s\n' $1";

/// Each printable character alone and within a word, and what shells and NCCL make more of.
fn values() -> Vec<String> {
    let mut values = vec![];
    for c in ('!'..='~').filter(|c| *c != '\\') {
        values.push(format!("a{c}b"));
        if !['"', '\''].contains(&c) {
            values.push(c.to_string());
        }
    }
    let others =
        "^lo,docker =mlx5_0:1 ^=eth[0-3]* ~/x a:~/x {} {a,b} {1..3} {x}{a,b} é !! tree;ring";
    values.extend(others.split(' ').map(String::from));
    values
}

fn with_values(values: &[String]) -> (Machine, Vec<String>) {
    let mut profile = String::new();
    let mut options = vec![];
    for (index, value) in values.iter().enumerate() {
        profile += &format!("env.V{index:03} = {}\n", json!(value));
        options.push(format!("--env=V{index:03}={value}"));
    }
    (workstation(&profile), options)
}

#[track_caller]
fn assert_shells_give(machine: &Machine, script: &str, output: &Run, expected: &[String]) {
    for shell in ["sh", "bash"] {
        let mut command = Command::new(shell);
        command.args(["-ec", script, shell, output.exits(0).stdout.trim_end()]);
        let run = Run::of(command.current_dir(&machine.outside.root));
        let mut words: Vec<&str> = run.exits(0).stdout.lines().collect();
        words.retain(|word| word.contains("--env"));
        assert_eq!(words, expected, "{shell}: {script}");
    }
}

#[test]
fn a_value_without_a_shells_syntax_works_with_and_without_eval() {
    let mut values = values();
    values
        .retain(|value| !value.contains(['$', '`', '"', '\'', ';', '&', '|', '<', '>', '(', ')']));
    values.retain(|value| !value.contains("{a,b}") && value != "{1..3}");
    let (machine, expected) = with_values(&values);
    let output = machine.run(DOCKER);
    assert_eq!(output.stderr, "");
    assert_shells_give(&machine, WITH_EVAL, &output, &expected);
    assert_shells_give(&machine, WITHOUT_EVAL, &output, &expected);
}

#[test]
fn any_other_value_works_under_eval_or_with_no_quotes() {
    let (machine, expected) = with_values(&values());
    let output = machine.run(DOCKER);
    output.says("work only under eval; without eval, add --no-quotes");
    assert_shells_give(&machine, WITH_EVAL, &output, &expected);
    let output = machine.run(&format!("{DOCKER} --no-quotes"));
    assert_eq!(output.stderr, "");
    assert_shells_give(&machine, WITHOUT_EVAL, &output, &expected);
}

#[test]
fn a_value_with_a_space_is_named() {
    let machine = workstation("env.XLA_FLAGS = '--a --b'");
    machine
        .run(DOCKER)
        .exits(0)
        .says("the value of XLA_FLAGS needs quotes")
        .omits("--no-quotes");
    machine
        .refuses(&format!("{DOCKER} --no-quotes"))
        .says("the value of XLA_FLAGS has a space")
        .omits("--gpus");
    machine.refuses("env --no-quotes").says("--for docker");
}

#[test]
fn containers_get_the_hosts_nccl_conf_below_the_profile() {
    let machine = workstation("env.NCCL_DEBUG = 'WARN'");
    machine.write(
        NCCL_CONF,
        "#NCCL_PROTO=LL\nNCCL_DEBUG=INFO\nNCCL_ALGO=Ring\r\nNCCL_ALGO=Tree\nNCCL_IB_HCA==mlx5_0",
    );
    let all = json!({ "NCCL_ALGO": "Ring", "NCCL_DEBUG": "WARN", "NCCL_IB_HCA": "=mlx5_0" });
    for (form, text) in [
        ("docker", "--env=NCCL_ALGO=Ring --env"),
        ("slurm", "export NCCL_ALGO=Ring;"),
        ("kubernetes", "\"NCCL_ALGO\"\n    value: \"Ring\""),
    ] {
        let arguments = format!("env -p test.toml --for {form}");
        assert_eq!(machine.run(&arguments).says(text).stderr, "");
        assert_eq!(machine.json(&arguments).json["variables"], all);
    }
    for form in ["shell", "srun", "systemd"] {
        let report = machine.json(&format!("env -p test.toml --for {form}"));
        assert_eq!(report.json["variables"], json!({ "NCCL_DEBUG": "WARN" }));
    }
}

#[test]
fn a_line_that_is_held_back_is_named() {
    let machine = workstation("");
    machine.write(
        NCCL_CONF,
        "PATH=/opt\nexport NCCL_ALGO=Ring\nNCCL_A;B=1\nNCCL_CONF_FILE=/x\n\
         NCCL_PROTO=\x1b[2J\nNCCL_OFI_TOKEN=abcdef\n",
    );
    let run = machine.run("env --for docker");
    assert_eq!(run.stdout, "--gpus=all --ipc=host --ulimit=memlock=-1\n");
    run.says("`PATH` of /etc/nccl.conf is not passed on")
        .omits("abcdef");
    assert_eq!(run.stderr.matches("is not passed on").count(), 6);
}

#[test]
fn the_hosts_interfaces_come_with_the_hosts_network() {
    let machine = workstation("");
    machine.set(NCCL_CONF, "NCCL_SOCKET_IFNAME=ib0");
    machine.run("env --for docker").says("--network=host");
    machine
        .run("env --for kubernetes")
        .says("hostNetwork: true");
    machine.set(NCCL_CONF, "NCCL_SOCKET_IFNAME=^lo,docker");
    machine.run("env --for kubernetes").omits("hostNetwork");
    machine.run("env --for docker").omits("--network");
}

#[test]
fn the_graph_file_is_mounted_too() {
    let machine = workstation("");
    machine.set(NCCL_CONF, "NCCL_TOPO_FILE=/t.xml\nNCCL_GRAPH_FILE=/g.xml");
    machine.write("/t.xml", "");
    machine.run("env --for docker").omits("--volume=/g.xml");
    machine.write("/g.xml", "");
    machine
        .run("env --for docker")
        .says("--volume=/g.xml:/g.xml:ro --volume=/t.xml:/t.xml:ro");
    machine
        .run("env --for slurm")
        .says("--container-mounts=/g.xml:/g.xml:ro,/t.xml:/t.xml:ro");
    machine
        .run("env --for kubernetes")
        .says("- name: nccl-graph-file\n    hostPath:\n      path: \"/g.xml\"");
}

#[test]
fn a_pod_gets_a_volume_only_for_a_file_that_it_can_mount() {
    let machine = workstation("env.NCCL_TOPO_FILE = '/opt/a $b.xml'");
    let kubernetes = "env -p test.toml --for kubernetes";
    machine.run(kubernetes).says("is missing").omits("volume");
    machine.write("/opt/a $b.xml", "");
    machine
        .run(kubernetes)
        .says("value: \"/opt/a $$b.xml\"")
        .says("mountPath: \"/opt/a $b.xml\"");

    let machine = machine.with_profile("env.NCCL_TOPO_FILE = '/opt/a:b.xml'");
    machine.write("/opt/a:b.xml", "");
    machine.refuses(kubernetes).says("/opt/a:b.xml");
}
