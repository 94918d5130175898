//! Environment variables in the system's own files.

use std::collections::BTreeMap;

use super::Version;
use crate::config::environment;
use crate::config::nccl::NcclConf;
use crate::host::if_present;
use crate::machine::Machine;

/// A variable that a system file sets for everyone.
#[derive(Debug, Clone)]
pub struct Variable {
    pub name: String,
    /// As its reader sees it.
    pub value: String,
    /// False if the value takes a command or the user's own variables to work out.
    pub is_known: bool,
    pub file: String,
    pub line: usize,
    pub ours: bool,
}

impl Machine<'_> {
    /// In each file, in the order of its lines.
    pub fn variables(&self) -> Vec<Variable> {
        let mut variables = self.nccl_variables();
        for variable in environment::read(&self.files) {
            variables.push(Variable {
                is_known: variable.is_known(),
                ours: variable.file.contains("dgx-tune"),
                name: variable.name,
                value: variable.value,
                file: variable.file,
                line: variable.line,
            });
        }
        variables
    }

    /// NCCL takes the first value of each name.
    pub(super) fn nccl_conf(&self) -> Option<BTreeMap<String, String>> {
        let mut values = BTreeMap::new();
        for variable in self.nccl_variables() {
            values.entry(variable.name).or_insert(variable.value);
        }
        let is_unreadable = self.gaps().iter().any(|gap| gap.path == NcclConf::PATH);
        (!is_unreadable).then_some(values)
    }

    pub(in crate::machine) fn nccl_variables(&self) -> Vec<Variable> {
        let file = if_present(NcclConf::PATH, self.host.read_bytes(NcclConf::PATH));
        let bytes = self.or_gap(file).unwrap_or_default();
        let mut variables = vec![];
        for definition in NcclConf::new(&bytes).definitions() {
            variables.push(Variable {
                name: definition.name,
                value: definition.value,
                is_known: true,
                file: NcclConf::PATH.to_owned(),
                line: definition.line,
                ours: definition.ours,
            });
        }
        if bytes.contains(&b'\r') && self.every_nccl_drops_cr() {
            for variable in &mut variables {
                if variable.value.ends_with('\r') {
                    variable.value.pop();
                }
            }
        }
        variables
    }

    /// From 2.30, NCCL drops the CR that ends a line. False if no NCCL is found, since a job may
    /// bring an older one.
    fn every_nccl_drops_cr(&self) -> bool {
        let mut versions = vec![];
        versions.extend(self.components().remove("NCCL"));
        for python in self.pythons() {
            for (package, version) in python.packages {
                if package.starts_with("nvidia_nccl") {
                    versions.push(version);
                }
            }
        }
        let oldest = versions.iter().map(Version::numbers).min();
        oldest.is_some_and(|oldest| oldest >= vec![2, 30])
    }
}
