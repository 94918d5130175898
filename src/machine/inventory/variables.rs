//! Environment variables in the system's own files.

use crate::config::environment;
use crate::config::nccl::NcclConf;
use crate::machine::Machine;

/// A variable that a system file sets for everyone.
#[derive(Debug, Clone)]
pub struct Variable {
    pub name: String,
    /// As its reader sees it.
    pub value: String,
    pub file: String,
    pub line: usize,
    pub ours: bool,
}

impl Machine<'_> {
    /// In each file, in the order of its lines.
    pub fn variables(&self) -> Vec<Variable> {
        let mut variables = self.nccl_variables();
        for assignment in environment::read(&self.files) {
            variables.push(Variable {
                ours: assignment.file.contains("dgx-tune"),
                name: assignment.name,
                value: assignment.value,
                file: assignment.file,
                line: assignment.line,
            });
        }
        variables
    }

    pub(in crate::machine) fn nccl_variables(&self) -> Vec<Variable> {
        let bytes = self.host.read_bytes(NcclConf::PATH).unwrap_or_default();
        let mut variables = vec![];
        for definition in NcclConf::new(&bytes).definitions() {
            variables.push(Variable {
                name: definition.name,
                value: definition.value,
                file: NcclConf::PATH.to_owned(),
                line: definition.line,
                ours: definition.ours,
            });
        }
        variables
    }
}
