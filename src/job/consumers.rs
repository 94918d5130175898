//! A job's needs in the words of whatever starts it, quoted by that program's own rules.

use schemars::JsonSchema;
use serde::Serialize;

use super::{Job, Placement};
use crate::error::Invalid;
use crate::host::shell_word;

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
    fn lines(&self, line: impl Fn(&str, &str) -> String) -> String {
        self.variables
            .iter()
            .map(|(name, value)| line(name, value) + "\n")
            .collect()
    }

    pub fn for_shell(&self) -> String {
        self.lines(|name, value| format!("export {name}={}", shell_word(value)))
    }

    /// `%` starts a specifier; `$` means nothing in `Environment=`.
    pub fn for_systemd(&self) -> String {
        let quoted = |value: &str| {
            value
                .replace('\\', "\\\\")
                .replace('"', "\\\"")
                .replace('%', "%%")
        };
        let memlock = if self.has_rdma {
            "LimitMEMLOCK=infinity\n"
        } else {
            ""
        };
        format!(
            "[Service]\n{}{memlock}",
            self.lines(|name, value| format!("Environment=\"{name}={}\"", quoted(value)))
        )
    }

    /// A JSON string is a YAML string. Kubernetes expands `$(NAME)`, and reads `$$` as `$`.
    pub fn for_kubernetes(&self) -> String {
        let quoted = |text: &str| serde_json::Value::from(text.replace('$', "$$"));
        let list = self.lines(|name, value| {
            format!("  - name: {}\n    value: {}", quoted(name), quoted(value))
        });
        if list.is_empty() {
            "env: []\n".to_owned()
        } else {
            format!("env:\n{list}")
        }
    }

    /// `gpu` is the one that the container gets; none means all.
    pub fn for_docker(&self, gpu: Option<usize>, placement: &Placement) -> Result<String, Invalid> {
        let own_network = self.variables.contains_key("NCCL_SOCKET_IFNAME") || self.has_rdma;
        let options = [
            self.has_gpus.then(|| {
                format!(
                    "--gpus={}",
                    gpu.map_or("all".to_owned(), |gpu| format!("device={gpu}"))
                )
            }),
            // NCCL and data loaders need more than Docker's 64 MiB of /dev/shm.
            self.has_gpus.then(|| "--ipc=host".to_owned()),
            (self.has_gpus || self.has_rdma).then(|| "--ulimit=memlock=-1".to_owned()),
            self.has_rdma.then(|| "--device=/dev/infiniband".to_owned()),
            own_network.then(|| "--network=host".to_owned()),
            placement
                .cpus
                .as_ref()
                .map(|cpus| format!("--cpuset-cpus={cpus}")),
            self.mount()?.map(|mount| format!("--volume={mount}")),
        ];
        let variables = self
            .variables
            .iter()
            .map(|(name, value)| format!("--env={name}={value}"));
        Ok(options
            .into_iter()
            .flatten()
            .chain(variables)
            .map(|word| shell_word(&word))
            .collect::<Vec<_>>()
            .join(" ")
            + "\n")
    }

    /// Under pyxis an image's own values win, unless `--container-env` names the variables.
    pub fn for_slurm(&self, cpu_bind: Option<String>) -> Result<String, Invalid> {
        let names = self
            .variables
            .keys()
            .cloned()
            .reduce(|all, name| format!("{all},{name}"));
        let options = [
            cpu_bind.map(|masks| format!("--cpu-bind={masks}")),
            names.map(|names| format!("--container-env={names}")),
            self.mount()?
                .map(|mount| format!("--container-mounts={mount}")),
        ];
        let options = options.into_iter().flatten().collect::<Vec<_>>().join(" ");
        Ok(format!(
            "{}DGX_TUNE_SRUN={}\n",
            self.for_shell(),
            shell_word(&options)
        ))
    }

    fn mount(&self) -> Result<Option<String>, Invalid> {
        match &self.topology_file {
            Some(path)
                if path.contains([':', ',', ' ', '*', '?', '[']) || !path.starts_with('/') =>
            {
                Err(Invalid::new(
                    format!("a mount option cannot carry the path {path}"),
                    "give NCCL_TOPO_FILE a full path without spaces, commas, colons or wildcards",
                ))
            }
            path => Ok(path.as_ref().map(|path| format!("{path}:{path}:ro"))),
        }
    }
}
