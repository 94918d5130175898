//! Which topology file NCCL would read.

use std::path::PathBuf;

use crate::config::nccl::{Definition, NcclConf};
use crate::machine::Machine;

const FILE_VARIABLE: &str = "NCCL_TOPO_FILE";
/// What NCCL tries when that is not set.
const DEFAULT_FILE: &str = "/var/run/nvidia-topologyd/virtualTopology.xml";
/// What is set there reaches only containers.
const ENROOT: &str = "/etc/enroot/";

/// The lines of the user's own file, which NCCL reads before /etc/nccl.conf. `variable` looks into
/// the user's environment.
pub fn own_nccl_conf(variable: impl Fn(&str) -> Option<String>) -> Vec<Definition> {
    let path = match variable("NCCL_CONF_FILE") {
        Some(path) if !path.is_empty() => Some(PathBuf::from(path)),
        _ => variable("HOME").map(|home| PathBuf::from(home).join(".nccl.conf")),
    };
    // NCCL, too, goes on without a file that it cannot read.
    let bytes = path.and_then(|path| std::fs::read(path).ok());
    NcclConf::new(&bytes.unwrap_or_default()).definitions()
}

impl Machine<'_> {
    /// `wanted` is the profile's, which a job gets unless the user has chosen another.
    pub fn topology_path(&self, wanted: Option<&str>) -> Option<String> {
        if let Some(path) = self.callers_topology_path() {
            // An empty path is an error here, and to NCCL it names no file, not even the default.
            let path = std::path::absolute(path).ok()?;
            return Some(path.to_string_lossy().into_owned());
        }
        match wanted
            .map(str::to_owned)
            .or_else(|| self.system_topology_path())
        {
            Some(path) if path.is_empty() => None,
            Some(path) => Some(path),
            None if self.has(DEFAULT_FILE) => Some(DEFAULT_FILE.to_owned()),
            None => None,
        }
    }

    fn callers_topology_path(&self) -> Option<String> {
        if let Some(path) = self.host.callers_variable(FILE_VARIABLE) {
            return Some(path);
        }
        let own = own_nccl_conf(|name| self.host.callers_variable(name));
        let first = own.iter().find(|line| line.name == FILE_VARIABLE)?;
        Some(without_carriage_return(&first.value))
    }

    /// A login's environment wins over nccl.conf. In the first the last line counts, and in the
    /// second the first.
    fn system_topology_path(&self) -> Option<String> {
        let mut at_login = None;
        let mut in_conf = None;
        let mut in_containers = None;
        for variable in self.variables() {
            if variable.name != FILE_VARIABLE {
                continue;
            }
            if variable.file == NcclConf::PATH {
                in_conf.get_or_insert(without_carriage_return(&variable.value));
            } else if variable.file.starts_with(ENROOT) {
                in_containers = Some(variable.value);
            } else {
                // A path that differs with the user, or takes a command, names no file here.
                let is_known = variable.is_known && !variable.value.starts_with('~');
                at_login = Some(if is_known {
                    variable.value
                } else {
                    String::new()
                });
            }
        }
        at_login.or(in_conf).or(in_containers)
    }
}

/// As NCCL reads a line from 2.30 on.
fn without_carriage_return(value: &str) -> String {
    value.strip_suffix('\r').unwrap_or(value).to_owned()
}
