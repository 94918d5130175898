//! What NCCL reads from the host's files, none of which a container sees.

use super::JobVariables;
use super::own::is_printable;
use crate::config::nccl::{Definition, NcclConf};
use crate::host::if_present;
use crate::machine::Machine;

/// Each names a file that NCCL reads.
pub const FILE_VARIABLES: [&str; 2] = ["NCCL_TOPO_FILE", "NCCL_GRAPH_FILE"];
/// NCCL has looked at this before it reads any file, so there it means nothing.
const CONF_VARIABLE: &str = "NCCL_CONF_FILE";

/// The first line for a name wins. From 2.30 on, NCCL drops the CR that ends a line.
pub fn in_force(definitions: Vec<Definition>) -> JobVariables {
    let mut variables = JobVariables::new();
    for Definition { name, value, .. } in definitions {
        let value = value.strip_suffix('\r').unwrap_or(&value);
        variables.entry(name).or_insert_with(|| value.to_owned());
    }
    variables
}

pub fn of_host(machine: &Machine) -> JobVariables {
    let file = if_present(NcclConf::PATH, machine.host.read_bytes(NcclConf::PATH));
    let bytes = machine.or_gap(file).unwrap_or_default();
    in_force(NcclConf::new(&bytes).definitions())
}

/// Why a container does not get this line of an nccl.conf, if it does not.
pub fn reason_to_hold_back(name: &str, value: &str) -> Option<&'static str> {
    let is_a_name = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !is_a_name {
        return Some("that is not a variable's name");
    }
    // NCCL sets any variable, but so late that a PATH or CUDA_VISIBLE_DEVICES there does little.
    if !NcclConf::takes(name) {
        return Some("it is not NCCL's own; put it in a profile");
    }
    if name == CONF_VARIABLE {
        return Some("it has no effect there");
    }
    if !is_printable(name, value) {
        return Some("its value looks like a secret, or has a control character");
    }
    None
}
