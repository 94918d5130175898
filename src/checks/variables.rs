//! Variables in the system's files that do nothing, or do harm.

use std::collections::HashMap;

use super::{Check, Facts, Verdict};
use crate::config::nccl::NcclConf;
use crate::machine::inventory::Variable;
use crate::tuners::nccl_warning;

pub const CHECKS: &[Check] = &[
    ("variables.names", names),
    ("variables.nccl_conf", nccl_conf),
    ("variables.gid_index", gid_index),
    ("variables.visible_devices", visible_devices),
];

const MAX_LISTED: usize = 50;

fn names(facts: &Facts) -> Verdict {
    each_variable(facts, "no misspelt NCCL names", misspelt)
}

fn nccl_conf(facts: &Facts) -> Verdict {
    let mut first_definitions = HashMap::new();
    for variable in &facts.health.variables {
        if variable.file == NcclConf::PATH {
            first_definitions.entry(&variable.name).or_insert(variable);
        }
    }
    each_variable(facts, "no quoted or repeated values", |variable| {
        misread(variable, first_definitions.get(&variable.name)?)
    })
}

fn gid_index(facts: &Facts) -> Verdict {
    each_variable(facts, "no GID index is pinned", pinned_gid)
}

fn visible_devices(facts: &Facts) -> Verdict {
    each_variable(facts, "no GPU is hidden from everyone", hidden_gpus)
}

/// Lists each variable in which `find_problem` finds one, with its file and line.
fn each_variable(
    facts: &Facts,
    if_none: &str,
    find_problem: impl Fn(&Variable) -> Option<Verdict>,
) -> Verdict {
    let mut problems = vec![];
    for variable in &facts.health.variables {
        let Some(problem) = find_problem(variable) else {
            continue;
        };
        if problems.len() == MAX_LISTED {
            problems.push(Verdict {
                evidence: "and more".to_owned(),
                next_step: None,
                ..problem
            });
            break;
        }
        problems.push(problem.about(&format!("{}:{}", variable.file, variable.line)));
    }
    Verdict::worst(problems).unwrap_or_else(|| Verdict::ok(if_none))
}

fn misspelt(variable: &Variable) -> Option<Verdict> {
    let name = &variable.name;
    if name.contains(char::is_whitespace) {
        return None;
    }
    let warning = nccl_warning(name, &variable.value)?;
    Some(Verdict::warn(warning, "correct or remove the line"))
}

/// `first` is the first line of nccl.conf that sets the same name.
fn misread(variable: &Variable, first: &Variable) -> Option<Verdict> {
    let Variable { name, value, .. } = variable;
    if variable.file != NcclConf::PATH {
        return None;
    }
    if name.contains(char::is_whitespace) {
        return Some(Verdict::warn(
            format!("NCCL takes `{name}` as the name, spaces and all"),
            "write NAME=value, with no export and no spaces",
        ));
    }
    if value.starts_with(['"', '\'']) || value.contains(" #") || value.trim() != value {
        return Some(Verdict::warn(
            format!("NCCL keeps the quotes, comment or spaces in the value of {name}"),
            "write the bare value",
        ));
    }
    // Overriding other lines is what our block is for.
    if first.line != variable.line && !first.ours {
        return Some(Verdict::warn(
            format!("{name} is ignored, since line {} sets it first", first.line),
            "keep one line for each name",
        ));
    }
    None
}

fn pinned_gid(variable: &Variable) -> Option<Verdict> {
    let index = variable.value.trim();
    if variable.name != "NCCL_IB_GID_INDEX" || index == "-1" || !variable.is_known {
        return None;
    }
    Some(Verdict::warn(
        format!("the GID index is pinned to {index}, but it differs between nodes and boots"),
        "remove it: NCCL finds the index itself",
    ))
}

fn hidden_gpus(variable: &Variable) -> Option<Verdict> {
    if variable.name != "CUDA_VISIBLE_DEVICES" || !variable.is_known {
        return None;
    }
    Some(Verdict::warn(
        "CUDA_VISIBLE_DEVICES is set for everyone, which hides GPUs and overrides schedulers",
        "set it in the job that needs it",
    ))
}
