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

const DAEMON_JSON: &str = "/etc/docker/daemon.json";
const NVIDIA: &str = r#"{"runtimes": {"nvidia": {"path": "nvidia-container-runtime"}}}"#;
const CDI: &str = "cdiVersion: 0.5.0\nkind: nvidia.com/gpu";

/// The options reach dockerd as they do on Debian.
fn docker_started_with(machine: &Machine, options: &str, config: &str) {
    docker_with(machine, DAEMON_JSON, config);
    machine.set(
        "/usr/lib/systemd/system/docker.service",
        "[Service]\nEnvironmentFile=-/etc/default/docker\nExecStart=/usr/bin/dockerd -H fd:// $OPTS",
    );
    machine.set("/etc/default/docker", format!("OPTS=\"{options}\""));
}

#[test]
fn a_config_that_dockerd_refuses() {
    diagnose(
        WORKSTATION,
        "docker.runtime",
        &[
            ("warn", "daemon.json: trailing comma at line 1", |it| {
                docker_with(it, "/usr/bin/nvidia-container-runtime-hook", "");
                it.set(DAEMON_JSON, r#"{"debug": true,}"#);
            }),
            ("ok", "--gpus", |it| {
                docker_with(it, "/usr/bin/nvidia-container-runtime-hook", "");
                it.set(DAEMON_JSON, " ");
            }),
            ("ok", "is registered", |it| {
                docker_with(it, DAEMON_JSON, &format!("\u{feff}{NVIDIA}\r\n"))
            }),
            ("warn", "will not start", |it| {
                docker_with(it, DAEMON_JSON, r#"{"runtimes": ["nvidia"]}"#)
            }),
            ("warn", "`default_runtime` is no option", |it| {
                docker_with(it, DAEMON_JSON, r#"{"default_runtime": "nvidia"}"#)
            }),
            ("warn", "`Runtimes` is no option", |it| {
                docker_with(it, DAEMON_JSON, &NVIDIA.replace("runtimes", "Runtimes"))
            }),
            ("warn", "nvidia, is not registered", |it| {
                docker_with(it, DAEMON_JSON, r#"{"default-runtime": "nvidia"}"#)
            }),
            ("warn", "sets `hosts`, and so does the unit's -H", |it| {
                docker_started_with(it, "", r#"{"hosts": ["fd://"]}"#)
            }),
        ],
    );
}

#[test]
fn options_in_dockers_unit() {
    diagnose(
        WORKSTATION,
        "docker.runtime",
        &[
            ("ok", "is registered", |it| {
                let config = r#"{"default-runtime": "nvidia", "runtimes": {"crun": {}}}"#;
                docker_started_with(it, "--add-runtime nvidia=/usr/bin/runtime", config)
            }),
            ("warn", "neither", |it| {
                docker_started_with(it, "--add-runtime=crun=/usr/bin/crun", "{}")
            }),
            ("warn", "nvidia, is not registered", |it| {
                docker_started_with(it, "--default-runtime=nvidia", "{}")
            }),
            ("ok", "is registered", |it| {
                docker_started_with(it, "--config-file /etc/site.json", "broken");
                it.set("/etc/site.json", NVIDIA);
            }),
            ("warn", "/etc/site.json: it is missing", |it| {
                docker_started_with(it, "--config-file=/etc/site.json", NVIDIA)
            }),
        ],
    );
}

#[test]
fn dockers_snap_has_a_config_of_its_own() {
    const SNAPS: &str = "/var/snap/docker/current/config/daemon.json";
    diagnose(
        WORKSTATION,
        "docker.runtime",
        &[
            ("ok", "is registered", |it| it.set(SNAPS, NVIDIA)),
            ("warn", "snap has no NVIDIA runtime", |it| {
                it.set(SNAPS, "{}");
                it.set(DAEMON_JSON, NVIDIA);
            }),
            ("ok", "is registered", |it| {
                it.set(SNAPS, "broken");
                docker_started_with(it, "", NVIDIA);
            }),
        ],
    );
}

#[test]
fn cdi_counts_where_docker_uses_it() {
    fn older_docker(machine: &Machine, config: &str) {
        machine.install_package("docker-ce", "5:27.5.1");
        machine.install_package("nvidia-container-toolkit-base", "1.18.0");
        machine.set("/etc/cdi/nvidia.yaml", CDI);
        machine.set(DAEMON_JSON, config);
    }
    diagnose(
        WORKSTATION,
        "docker.runtime",
        &[
            ("ok", "CDI", |it| {
                docker_with(it, "/run/cdi/nvidia.yaml", CDI)
            }),
            ("warn", "neither", |it| {
                docker_with(it, "/etc/cdi/fpga.yaml", "kind: example.com/fpga")
            }),
            ("warn", "neither", |it| {
                docker_with(it, "/etc/cdi/nvidia.yaml.old", CDI)
            }),
            ("warn", "neither", |it| {
                docker_with(it, "/etc/cdi/nvidia.yaml", CDI);
                it.set(DAEMON_JSON, r#"{"cdi-spec-dirs": ["/opt/cdi"]}"#);
            }),
            ("warn", "neither", |it| older_docker(it, "{}")),
            ("ok", "CDI", |it| {
                older_docker(it, r#"{"features": {"cdi": true}}"#)
            }),
        ],
    );
}

#[test]
fn a_config_that_cannot_be_read_is_not_an_empty_one() {
    diagnose(
        WORKSTATION,
        "docker.runtime",
        &[("not_checked", DAEMON_JSON, |it| {
            docker_with(it, &format!("{DAEMON_JSON}/in-a-folder"), "")
        })],
    );
}
