//! A job's needs as options of `docker run`, which reach it through `$(…)` with or without `eval`.

use super::{Container, Job, JobValue, Placement};
use crate::error::Invalid;
use crate::host::{FIRST_VICTIM, quoted};

/// What a shell acts on under `eval`, even within a word that begins with `--`.
///
/// Wildcards are not among them. With or without `eval`, they could match only a file whose name
/// begins with the option itself, and otherwise stay as they are.
const SYNTAX: [char; 12] = ['$', '`', '"', '\'', '\\', ';', '&', '|', '<', '>', '(', ')'];

pub struct DockerRun(Vec<String>);

impl Job {
    /// `gpu` is the one that the container gets; none means all.
    pub fn for_docker(
        &self,
        container: &Container,
        gpu: Option<usize>,
        placement: &Placement,
    ) -> Result<DockerRun, Invalid> {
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
        let is_in_profile = self.variables.contains_key("NCCL_SOCKET_IFNAME");
        if self.has_rdma || is_in_profile || container.hosts_interfaces().is_some() {
            options.push("--network=host".to_owned());
        }
        if self.is_first_victim {
            options.push(format!("--oom-score-adj={FIRST_VICTIM}"));
        }
        if let Some(cpus) = &placement.cpus {
            options.push(format!("--cpuset-cpus={cpus}"));
        }
        for mount in container.mounts()? {
            options.push(format!("--volume={mount}"));
        }
        for (name, value) in &container.values {
            options.push(variable_option(name, value));
        }
        Ok(DockerRun(options))
    }
}

/// For a name alone, Docker takes the value from its own environment.
fn variable_option(name: &str, value: &JobValue) -> String {
    match value {
        JobValue::Own(text) if needs_quotes(text) => format!("--env={name}"),
        JobValue::Hidden => format!("--env={name}"),
        JobValue::Default(text) | JobValue::Own(text) => format!("--env={name}={text}"),
    }
}

impl DockerRun {
    /// Always right under `eval`. Without it, quotes stay in the word, and Docker refuses that.
    pub fn quoted_if_needed(&self) -> String {
        let mut words = vec![];
        for option in &self.0 {
            if needs_quotes(option) {
                words.push(quoted(option));
            } else {
                words.push(option.clone());
            }
        }
        words.join(" ") + "\n"
    }

    /// One for each option that `quoted_if_needed` has quoted.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = vec![];
        for option in self.0.iter().filter(|option| needs_quotes(option)) {
            let mut warning = format!(
                "{} needs quotes, so these options work only under eval",
                subject(option)
            );
            if !option.contains(' ') {
                warning += "; without eval, add --no-quotes";
            }
            warnings.push(warning);
        }
        warnings
    }

    /// Only for a `$(…)` without `eval`, whose words the shell splits but does not read again.
    pub fn without_quotes(&self) -> Result<String, Invalid> {
        if let Some(option) = self.0.iter().find(|option| option.contains(' ')) {
            return Err(Invalid::new(
                format!(
                    "{} has a space, at which the shell would split it",
                    subject(option)
                ),
                "leave out --no-quotes and use eval, or export the variable first",
            ));
        }
        Ok(self.0.join(" ") + "\n")
    }
}

fn needs_quotes(text: &str) -> bool {
    text.contains(SYNTAX) || text.contains(char::is_whitespace) || has_brace_list(text)
}

/// bash makes several words of `{a,b}` and of `{1..3}`.
fn has_brace_list(text: &str) -> bool {
    let Some((_, rest)) = text.split_once('{') else {
        return false;
    };
    rest.contains(',') || rest.contains("..")
}

fn subject(option: &str) -> String {
    let assignment = option.strip_prefix("--env=");
    match assignment.and_then(|assignment| assignment.split_once('=')) {
        Some((name, _)) => format!("the value of {name}"),
        None => option.to_owned(),
    }
}
