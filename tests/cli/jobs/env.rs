//! `env`: a job's variables and options, in each consumer's words.

use std::process::Command;

use insta::assert_snapshot;
use serde_json::json;

use crate::fixtures::platforms::{AZURE_NDV5, DGX_A100, LAPTOP, SPARK, SPARK_OEM};
use crate::harness::{Machine, Run, workstation};

const HOSTILE: &str = r#"it's "$(touch hacked)" `touch hacked` $HOME $$ %h * ; #é"#;

fn with_hostile_value() -> Machine {
    workstation(&format!("[env]\nGREETING = '''{HOSTILE}'''"))
}

/// The lines that `script` prints in a real shell, with the output of `arguments` as `$1`.
fn in_sh(machine: &Machine, arguments: &str, script: &str) -> Vec<String> {
    let output = machine.run(arguments);
    let mut sh = Command::new("sh");
    sh.args(["-ec", script, "sh", &output.exits(0).stdout])
        .env_clear()
        .current_dir(&machine.outside.root);
    let lines = Run::of(&mut sh)
        .exits(0)
        .stdout
        .lines()
        .map(String::from)
        .collect();
    assert!(!machine.outside.has("hacked"));
    lines
}

/// Leaves these of the Spark's four RDMA devices up. Even ones are its first port, odd ones its second.
fn spark_with_up(up: &[usize]) -> Machine {
    let machine = Machine::new(SPARK);
    for device in (0..4).filter(|device| !up.contains(device)) {
        machine.set(
            &format!("/sys/class/infiniband/mlx5_{device}/ports/1/state"),
            "1: DOWN",
        );
    }
    machine
}

#[test]
fn every_consumer_on_azure() {
    let screen = Machine::new(AZURE_NDV5).terminal(&[
        "env",
        "env --for docker --gpu 4",
        "env --for systemd",
        "env --for slurm",
        "env --for srun",
        "env --for kubernetes",
    ]);
    assert_snapshot!(screen);
}

#[test]
fn a_value_stays_text_in_a_real_shell() {
    let machine = with_hostile_value();
    for consumer in ["shell", "slurm", "srun"] {
        let arguments = format!("env -p test.toml --for {consumer}");
        assert_eq!(
            in_sh(&machine, &arguments, r#"eval "$1"; printenv GREETING"#),
            [HOSTILE]
        );
    }
    assert_eq!(
        in_sh(
            &machine,
            "env -p test.toml --for docker",
            r#"eval "printf '%s\n' $1""#
        ),
        [
            "--gpus=all",
            "--ipc=host",
            "--ulimit=memlock=-1",
            &format!("--env=GREETING={HOSTILE}")
        ]
    );
}

#[test]
fn systemd_and_kubernetes_have_their_own_escapes() {
    let machine = with_hostile_value();
    machine.run("env -p test.toml --for systemd").says(
        r#"Environment="GREETING=it's \"$(touch hacked)\" `touch hacked` $HOME $$ %%h * ; #é""#,
    );
    machine
        .run("env -p test.toml --for kubernetes")
        .says(r#"value: "it's \"$$(touch hacked)\" `touch hacked` $$HOME $$$$ %h * ; #é""#);
}

#[test]
fn sruns_options_split_into_words() {
    let machine = workstation("[env]\nNCCL_TOPO_FILE = '/opt/topo.xml'\nA = 'b c'");
    machine.write("/opt/topo.xml", "");
    let script = r#"eval "$1"; printf '%s\n' $DGX_TUNE_SRUN"#;
    assert_eq!(
        in_sh(&machine, "env -p test.toml --for slurm --ranks 4", script),
        [
            "--cpu-bind=mask_cpu:1,4,2,8",
            "--container-env=A,NCCL_TOPO_FILE",
            "--container-mounts=/opt/topo.xml:/opt/topo.xml:ro"
        ]
    );
}

#[test]
fn srun_without_pyxis_gets_only_options_of_its_own() {
    let machine = workstation("[env]\nNCCL_TOPO_FILE = '/opt/topo.xml'");
    machine.write("/opt/topo.xml", "");
    let script = r#"eval "$1"; printf '%s\n' $DGX_TUNE_SRUN; printenv NCCL_TOPO_FILE"#;
    assert_eq!(
        in_sh(&machine, "env -p test.toml --for srun --ranks 4", script),
        ["--cpu-bind=mask_cpu:1,4,2,8", "/opt/topo.xml"]
    );
}

#[test]
fn a_path_that_no_mount_option_can_carry_is_refused() {
    let machine = workstation("[env]\nNCCL_TOPO_FILE = '/opt/a:b.xml'");
    machine.write("/opt/a:b.xml", "");
    machine
        .refuses("env -p test.toml --for docker")
        .says("/opt/a:b.xml");
}

#[test]
fn a_missing_topology_file_is_named_and_not_mounted() {
    let machine = workstation("[env]\nNCCL_TOPO_FILE = '/opt/topo.xml'");
    let docker = machine.run("env -p test.toml --for docker");
    docker
        .exits(0)
        .omits("--volume")
        .says("/opt/topo.xml is missing");
}

#[test]
fn the_active_profile_is_the_default_with_its_job_variables() {
    let machine = workstation("[env]\nNCCL_PXN_DISABLE = { value = 1, scope = 'job' }");
    assert_eq!(machine.run("env").exits(0).stdout, "");
    machine.run("apply -p test.toml").exits(0);
    assert_eq!(
        machine.json("env").json["variables"],
        json!({ "NCCL_PXN_DISABLE": "1" })
    );
}

#[test]
fn a_container_is_confined_only_when_it_has_part_of_the_machine() {
    let machine = Machine::new(DGX_A100);
    machine.run("env --for docker").exits(0).omits("cpuset");
    machine
        .run("env --for docker --gpu 2")
        .says("--cpuset-cpus=16-31,144-159");
    machine.refuses("env --for docker --gpu 8").says("no GPU 8");
    machine.refuses("env --gpu 0").says("--for docker");
}

#[test]
fn performance_cores_go_by_part_and_else_by_frequency() {
    let spark = Machine::new(SPARK);
    spark.set(
        "/sys/devices/system/cpu/cpufreq/policy0/cpuinfo_max_freq",
        4_500_000,
    );
    spark
        .run("env --for docker --cores performance")
        .says("--cpuset-cpus=5-9,15-19 ");
    let laptop = Machine::new(LAPTOP).run("env --for docker --cores performance");
    assert_eq!(laptop.stdout, "--cpuset-cpus=0-1\n");
}

#[test]
fn a_spark_gets_its_cabled_port_and_both_of_its_devices() {
    let screen = spark_with_up(&[1, 3]).terminal(&["env", "env --for docker"]);
    assert_snapshot!(screen);
}

#[test]
fn a_spark_prefers_the_interface_with_an_address() {
    let machine = spark_with_up(&[0, 2]);
    machine.set("/proc/net/route", "Iface\tDestination\nrdma2\t0064A8C0");
    machine
        .run("env")
        .says("NCCL_SOCKET_IFNAME=rdma2;\n")
        .says("NCCL_IB_HCA=mlx5_0,mlx5_2;\n");
}

#[test]
fn half_a_port_is_pointed_out() {
    spark_with_up(&[2])
        .run("env")
        .says("IFNAME=rdma2;\n")
        .says("mlx5_0 is down");
}

#[test]
fn a_spark_with_no_cable_gets_no_network_settings() {
    for machine in [spark_with_up(&[]), Machine::new(SPARK_OEM)] {
        assert_eq!(
            machine.run("env --for docker").stdout,
            "--gpus=all --ipc=host --ulimit=memlock=-1 \
             --env=PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True\n"
        );
    }
}

#[test]
fn a_job_gets_only_the_devices_that_can_carry_traffic() {
    spark_with_up(&[2]).run("env").says("NCCL_IB_HCA=mlx5_2;\n");

    let machine = Machine::new(SPARK);
    machine.cable_spark(None, Some("192.168.101.10"));
    machine
        .run("run -- env")
        .says("NCCL_IB_HCA=mlx5_2\n")
        .says("NCCL_SOCKET_IFNAME=rdma2\n")
        .says("mlx5_0 has no IPv4 address");

    machine.cable_spark(None, None);
    machine.run("env").omits("NCCL_").says("topo --netplan");

    machine.cable_spark(Some("192.168.100.10"), Some("192.168.101.10"));
    let env = machine.run("env");
    assert_eq!(env.says("NCCL_IB_HCA=mlx5_0,mlx5_2;\n").stderr, "");

    machine.set("/sys/class/net/rdma0/mtu", 9000);
    machine.run("env").says("differ in MTU");
}
