//! Variables in the system's files.

use super::diagnose;
use crate::fixtures::platforms::LAPTOP;
use crate::harness::NCCL_CONF;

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
