//! Variables in the system's files.

use super::diagnose;
use crate::fixtures::platforms::{LAPTOP, small};
use crate::harness::{Machine, NCCL_CONF};

const ENVIRONMENT: &str = "/etc/environment";
const SCRIPT: &str = "/etc/profile.d/site.sh";

#[test]
fn misspelt_names() {
    diagnose(
        LAPTOP,
        "variables.names",
        &[
            ("ok", "", |it| {
                it.set(
                    SCRIPT,
                    "export NCCL_MIN_NCHANNELS=32\nexport NCCL_HOME=/opt/nccl",
                )
            }),
            ("ok", "", |it| it.set(NCCL_CONF, "# NCCL_MIN_CHANNELS=32")),
            ("warn", "site.sh:2", |it| {
                it.set(SCRIPT, "\nexport NCCL_MIN_CHANNELS=32")
            }),
            ("warn", "NCCL_MIN_NCHANNELS", |it| {
                it.set(NCCL_CONF, "NCCL_MIN_CHANNELS=32")
            }),
        ],
    );
}

#[test]
fn values_that_nccl_misreads() {
    diagnose(
        LAPTOP,
        "variables.nccl_conf",
        &[
            ("ok", "", |it| it.set(ENVIRONMENT, "NCCL_DEBUG=\"WARN\"")),
            ("warn", "quotes", |it| {
                it.set(NCCL_CONF, "NCCL_DEBUG=\"WARN\"")
            }),
            ("warn", "spaces", |it| {
                it.set(NCCL_CONF, "export NCCL_DEBUG=WARN")
            }),
            ("warn", "in the value", |it| {
                it.set(NCCL_CONF, "NCCL_DEBUG=WARN\r")
            }),
            ("warn", "line 1", |it| {
                it.set(NCCL_CONF, "NCCL_DEBUG=WARN\nNCCL_DEBUG=INFO")
            }),
            ("ok", "", |it| {
                it.set(NCCL_CONF, "NCCL_DEBUG=INFO");
                it.install_profile("quiet", "env.NCCL_DEBUG = 'WARN'");
                it.run("apply -p quiet").exits(0);
            }),
        ],
    );
}

#[test]
fn a_pinned_gid_index() {
    diagnose(
        LAPTOP,
        "variables.gid_index",
        &[
            ("ok", "", |it| it.set(NCCL_CONF, "NCCL_IB_GID_INDEX=-1")),
            ("warn", "pinned to 3", |it| {
                it.set(NCCL_CONF, "NCCL_IB_GID_INDEX=3")
            }),
        ],
    );
}

#[test]
fn gpus_hidden_from_everyone() {
    diagnose(
        LAPTOP,
        "variables.visible_devices",
        &[
            ("ok", "", |it| {
                it.set(SCRIPT, "# export CUDA_VISIBLE_DEVICES=0")
            }),
            ("ok", "", |it| {
                it.set(SCRIPT, "export CUDA_VISIBLE_DEVICES=$SLURM_JOB_GPUS")
            }),
            ("ok", "", |it| {
                it.set(
                    SCRIPT,
                    "if guest; then\n  export CUDA_VISIBLE_DEVICES=0\nfi",
                )
            }),
            ("warn", "/etc/environment:1", |it| {
                it.set(ENVIRONMENT, "CUDA_VISIBLE_DEVICES=0")
            }),
        ],
    );
}

#[test]
fn names_of_plugins_and_of_newer_nccl_are_no_typos() {
    diagnose(
        LAPTOP,
        "variables.names",
        &[
            ("ok", "", |it| {
                it.set(
                    NCCL_CONF,
                    "NCCL_SHARP_DISABLE=1\nNCCL_IBEXT_DISABLE=1\nNCCL_GPUDIRECTTCPX_CTRL_DEV=eth0\n\
                     NCCL_FASTRAK_NUM_FLOWS=2\nNCCL_TUNER_CONFIG_PATH=/a\nNCCL_IB_RAIL_POLICY=1",
                )
            }),
            ("warn", "did you mean NCCL_DEBUG?", |it| {
                it.set(NCCL_CONF, "NCCL_SHARP_DISABLE=1\nNCCL_DEBGU=INFO")
            }),
            ("warn", "did you mean NCCL_IB_RAIL_POLICY?", |it| {
                it.set(NCCL_CONF, "NCCL_IB_RAIL_POLCY=1")
            }),
            ("warn", "did you mean NCCL_PROFILER_PLUGIN?", |it| {
                it.set(NCCL_CONF, "NCCL_PROFILE_PLUGIN=inspector")
            }),
        ],
    );
}

#[test]
fn a_cr_in_nccl_conf_is_harmless_from_2_30() {
    fn with_nccl(machine: &Machine, version: &str) {
        machine.install_package("libnccl2", version);
        machine.set(NCCL_CONF, "NCCL_DEBUG=WARN\r");
    }
    diagnose(
        LAPTOP,
        "variables.nccl_conf",
        &[
            ("ok", "", |it| with_nccl(it, "2.30.3-1+cuda13.0")),
            ("warn", "in the value", |it| with_nccl(it, "2.29.7-1")),
            ("warn", "in the value", |it| {
                with_nccl(it, "2.30.3-1");
                it.folder(
                    "/opt/venv/lib/python3.12/site-packages/nvidia_nccl_cu13-2.28.9.dist-info",
                );
            }),
        ],
    );
}

/// `N` stands for NCCL_IB_GID_INDEX. Each comes with the index that it pins in bash.
#[test]
fn a_script_is_read_as_a_shell_reads_it() {
    let machine = Machine::new(small(LAPTOP));
    machine.set("/opt/site.env", "NCCL_IB_GID_INDEX=3");
    for (script, exported) in [
        ("export A=1 N=3", Some("3")),
        ("N=3; export N", Some("3")),
        ("export N\n  N='3' # why", Some("3")),
        ("export \"N=3\"", Some("3")),
        ("declare -x A=1 \\\n N=3", Some("3")),
        ("export N=3\r\n", Some("3")),
        ("I=3\nexport N=\"${N:-$I}\"", Some("3")),
        ("N=2\nexport N=${N:-3}", Some("2")),
        (": \"${N:=3}\"\nexport N", Some("3")),
        ("set -a\n. /opt/site.env\nset +a", Some("3")),
        ("if false; then\ntrue\nfi\n{ export N=3; }", Some("3")),
        ("export N=3\nexport N=-1", None),
        ("export N=3\nunset N", None),
        ("export N=3\nexport -n N", None),
        ("N=3", None),
        (". /opt/site.env", None),
        ("N=3 true\nexport N", None),
        ("export A='1 N=3'", None),
        ("true # ; export N=3", None),
        ("false && export N=3", None),
        ("(export N=3)", None),
        ("pin() {\nexport N=3\n}", None),
        ("case a in\nb) export N=3;;\nesac", None),
        ("true <<-'EOF'\nexport N=3\n\tEOF", None),
        ("return\nexport N=3", None),
        ("export N=$(true)", None),
    ] {
        let script = script.replace('N', "NCCL_IB_GID_INDEX");
        machine.set(SCRIPT, &script);
        let report = machine.json("doctor");
        let evidence = report.check("variables.gid_index")["evidence"].to_string();
        let pinned = evidence
            .split_once("pinned to ")
            .map(|(_, rest)| &rest[..1]);
        assert_eq!(pinned, exported, "{script}");
    }
}

#[test]
fn etc_environment_is_no_script() {
    diagnose(
        LAPTOP,
        "variables.gid_index",
        &[
            ("warn", "pinned to 3,", |it| {
                it.set(ENVIRONMENT, "  export NCCL_IB_GID_INDEX=3#why")
            }),
            ("ok", "", |it| {
                it.set(ENVIRONMENT, "A=1 NCCL_IB_GID_INDEX=3")
            }),
            ("ok", "", |it| {
                it.set(ENVIRONMENT, "NCCL_IB_GID_INDEX=3\nNCCL_IB_GID_INDEX=-1")
            }),
        ],
    );
}
