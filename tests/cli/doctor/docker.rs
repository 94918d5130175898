//! Docker and its NVIDIA runtime.

use super::{as_it_is, diagnose};
use crate::fixtures::platforms::WORKSTATION;
use crate::harness::Machine;

fn docker_with(machine: &Machine, path: &str, text: &str) {
    machine.install_package("docker-ce", "5:28.3.3");
    machine.install_package("nvidia-container-toolkit", "1.18.0");
    machine.write(path, text);
}

#[test]
fn docker() {
    const RUNTIME: &str = r#"{"runtimes": {"nvidia": {"path": "nvidia-container-runtime"}}}"#;
    diagnose(
        WORKSTATION,
        "docker.runtime",
        &[
            ("not_applicable", "", as_it_is),
            ("warn", "no NVIDIA runtime", |it| {
                it.install_package("docker-ce", "5:28.3.3")
            }),
            ("warn", "neither", |it| {
                docker_with(it, "/etc/docker/daemon.json", "{}")
            }),
            ("ok", "registered", |it| {
                docker_with(it, "/etc/docker/daemon.json", RUNTIME)
            }),
            ("ok", "--gpus", |it| {
                docker_with(it, "/usr/bin/nvidia-container-runtime-hook", "")
            }),
        ],
    );
}
