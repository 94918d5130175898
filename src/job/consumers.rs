//! A job's needs in the syntax of the program that starts it, quoted by that program's rules.

use schemars::JsonSchema;
use serde::Serialize;

use super::{Job, Placement};
use crate::error::Invalid;
use crate::host::{FIRST_VICTIM, shell_word};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, clap::ValueEnum, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Consumer {
    /// `export` lines, for eval
    Shell,
    /// Options for `docker run`
    Docker,
    /// A drop-in for a service
    Systemd,
    /// `export` lines, and srun's options in DGX_TUNE_SRUN
    Slurm,
    /// A container's `env:` list
    Kubernetes,
}

impl Job {
    pub fn for_shell(&self) -> String {
        let mut text = String::new();
        for (name, value) in &self.variables {
            text += &format!("export {name}={}\n", shell_word(value));
        }
        text
    }

    pub fn for_systemd(&self) -> String {
        let mut text = "[Service]\n".to_owned();
        for (name, value) in &self.variables {
            text += &format!("Environment=\"{name}={}\"\n", escape_for_systemd(value));
        }
        if self.has_rdma {
            text += "LimitMEMLOCK=infinity\n";
        }
        if self.is_first_victim {
            text += &format!("OOMScoreAdjust={FIRST_VICTIM}\n");
        }
        text
    }

    pub fn for_kubernetes(&self) -> String {
        if self.variables.is_empty() {
            return "env: []\n".to_owned();
        }
        let mut text = "env:\n".to_owned();
        for (name, value) in &self.variables {
            text += &format!("  - name: {}\n", quote_for_kubernetes(name));
            text += &format!("    value: {}\n", quote_for_kubernetes(value));
        }
        text
    }

    /// `gpu` is the one that the container gets; none means all.
    pub fn for_docker(&self, gpu: Option<usize>, placement: &Placement) -> Result<String, Invalid> {
        let mut options = vec![];
        if self.has_gpus {
            match gpu {
                Some(index) => options.push(format!("--gpus=device={index}")),
                None => options.push("--gpus=all".to_owned()),
            }
            // NCCL and data loaders need more than Docker's 64 MiB of /dev/shm.
            options.push("--ipc=host".to_owned());
        }
        if self.has_gpus || self.has_rdma {
            options.push("--ulimit=memlock=-1".to_owned());
        }
        if self.has_rdma {
            options.push("--device=/dev/infiniband".to_owned());
        }
        if self.has_rdma || self.variables.contains_key("NCCL_SOCKET_IFNAME") {
            options.push("--network=host".to_owned());
        }
        if self.is_first_victim {
            options.push(format!("--oom-score-adj={FIRST_VICTIM}"));
        }
        if let Some(cpus) = &placement.cpus {
            options.push(format!("--cpuset-cpus={cpus}"));
        }
        if let Some(path) = &self.topology_file {
            options.push(format!("--volume={}", read_only_mount(path)?));
        }
        for (name, value) in &self.variables {
            options.push(format!("--env={name}={value}"));
        }
        let words: Vec<_> = options.iter().map(|option| shell_word(option)).collect();
        Ok(words.join(" ") + "\n")
    }

    pub fn for_slurm(&self, cpu_bind: Option<String>) -> Result<String, Invalid> {
        let mut options = vec![];
        if let Some(masks) = cpu_bind {
            options.push(format!("--cpu-bind={masks}"));
        }
        // Under pyxis an image's own values win, unless `--container-env` names the variables.
        if !self.variables.is_empty() {
            let names: Vec<&str> = self.variables.keys().map(String::as_str).collect();
            options.push(format!("--container-env={}", names.join(",")));
        }
        if let Some(path) = &self.topology_file {
            options.push(format!("--container-mounts={}", read_only_mount(path)?));
        }
        let exports = self.for_shell();
        let options = shell_word(&options.join(" "));
        Ok(format!("{exports}DGX_TUNE_SRUN={options}\n"))
    }
}

/// `%` starts a specifier; `$` means nothing in `Environment=`.
fn escape_for_systemd(value: &str) -> String {
    value
        .replace('\\', "\\\\")
        .replace('"', "\\\"")
        .replace('%', "%%")
}

/// A JSON string is a YAML string. Kubernetes expands `$(NAME)`, and reads `$$` as `$`.
fn quote_for_kubernetes(text: &str) -> String {
    serde_json::Value::from(text.replace('$', "$$")).to_string()
}

fn read_only_mount(path: &str) -> Result<String, Invalid> {
    if !path.starts_with('/') || path.contains([':', ',', ' ', '*', '?', '[']) {
        return Err(Invalid::new(
            format!("a mount option cannot carry the path {path}"),
            "give NCCL_TOPO_FILE a full path without spaces, commas, colons or wildcards",
        ));
    }
    Ok(format!("{path}:{path}:ro"))
}
