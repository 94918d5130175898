//! A job's needs as lines for a shell, and as options of `srun`.
//!
//! The shell that reads the lines decides whether the user has set a variable, so they can be
//! saved. Each ends in `;`, since `eval $(…)` without quotes joins them into one.

use std::collections::BTreeMap;

use super::{Container, Job, JobValue, JobVariables, OwnVariables};
use crate::error::Invalid;
use crate::host::shell_word;
use crate::tuners::yields_to;

impl Job {
    pub fn for_shell(&self, own: &OwnVariables) -> String {
        // NCCL reads the user's file itself, and an exported value would hide it.
        let mut wanted = self.variables.clone();
        wanted.retain(|name, _| !own.conf_overrules(name));
        unset_lines(&own.login_values_among(&self.variables)) + &export_lines(&wanted)
    }

    pub fn for_srun(&self, own: &OwnVariables, cpu_bind: Option<String>) -> String {
        self.for_shell(own) + &srun_line(cpu_bind, vec![])
    }
}

impl Container {
    pub fn for_pyxis(
        &self,
        own: &OwnVariables,
        cpu_bind: Option<String>,
    ) -> Result<String, Invalid> {
        let mut text = unset_lines(&own.login_values_among(&self.defaults));
        text += &export_lines(&self.defaults);
        for (name, path) in &self.files {
            let is_own = matches!(self.values.get(name), Some(JobValue::Own(_)));
            // The user gave a relative path, and the file is mounted at its full one.
            if is_own && own.in_environment(name) != Some(path.into()) {
                text += &format!("export {name}={};\n", shell_word(path));
            }
        }

        let mut options = vec![];
        // Under pyxis an image's own values win, unless `--container-env` names the variables.
        if !self.values.is_empty() {
            let names: Vec<&str> = self.values.keys().map(String::as_str).collect();
            options.push(format!("--container-env={}", names.join(",")));
        }
        if !self.files.is_empty() {
            options.push(format!("--container-mounts={}", self.mounts()?.join(",")));
        }
        Ok(text + &srun_line(cpu_bind, options))
    }
}

fn unset_lines(from_login: &JobVariables) -> String {
    let mut lines = String::new();
    for (name, value) in from_login {
        let value = shell_word(value);
        lines += &format!("[ \"${{{name}-}}\" != {value} ] || unset {name};\n");
    }
    lines
}

/// `printenv` finds an empty variable, and none that is not exported, which no job would see.
fn export_lines(variables: &JobVariables) -> String {
    // Two names for one variable share a line, or the first would pass for the user's.
    let mut by_names: BTreeMap<Vec<&str>, String> = BTreeMap::new();
    for (name, value) in variables {
        let assignments = by_names.entry(yields_to(name)).or_default();
        *assignments += &format!(" {name}={}", shell_word(value));
    }
    let mut lines = String::new();
    for (names, assignments) in by_names {
        for name in names {
            lines += &format!("printenv {name} >/dev/null || ");
        }
        lines += &format!("export{assignments};\n");
    }
    lines
}

fn srun_line(cpu_bind: Option<String>, mut options: Vec<String>) -> String {
    if let Some(masks) = cpu_bind {
        options.insert(0, format!("--cpu-bind={masks}"));
    }
    format!("DGX_TUNE_SRUN={}\n", shell_word(&options.join(" ")))
}
