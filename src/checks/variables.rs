//! Variables in the system's files that do nothing, or do harm.

use std::collections::HashMap;

use super::Grade::{Ok, Warn};
use super::{Check, Facts, Verdict};
use crate::knob::NcclConf;
use crate::machine::inventory::Variable;
use crate::tuners::nccl_doubt;

pub const CHECKS: &[Check] = &[
    ("variables.names", |facts| {
        each(facts, "no misspelt NCCL names", misspelt)
    }),
    ("variables.nccl_conf", |facts| {
        each(facts, "no quoted or repeated values", misread)
    }),
    ("variables.gid_index", |facts| {
        each(facts, "no GID index is pinned", pinned_gid)
    }),
    ("variables.visible_devices", |facts| {
        each(facts, "no GPU is hidden from everyone", hidden_gpus)
    }),
];

const MOST_NAMED: usize = 50;

/// What is wrong with a variable, and what to do.
type Complaint = Option<(String, &'static str)>;

/// `complain` also gets the first line in the same file that sets the same name.
fn each(facts: &Facts, fine: &str, complain: fn(&Variable, &Variable) -> Complaint) -> Verdict {
    let mut first_lines = HashMap::new();
    let mut verdicts = vec![];
    for variable in &facts.health.variables {
        let first = *first_lines
            .entry((&variable.file, &variable.name))
            .or_insert(variable);
        let Some((wrong, next)) = complain(variable, first) else {
            continue;
        };
        if verdicts.len() == MOST_NAMED {
            verdicts.push(Warn.because("and more"));
            break;
        }
        verdicts.push(
            Warn.because(format!("{}:{}: {wrong}", variable.file, variable.line))
                .then(next),
        );
    }
    Verdict::worst(verdicts).unwrap_or_else(|| Ok.because(fine))
}

fn misspelt(variable: &Variable, _: &Variable) -> Complaint {
    // Build scripts, PyTorch and the clouds' network plugins read these.
    const OTHERS: [&str; 11] = [
        "HOME",
        "ROOT",
        "PATH",
        "DIR",
        "VERSION",
        "INCLUDE",
        "LIB",
        "ASYNC_ERROR",
        "BLOCKING_WAIT",
        "FASTRAK",
        "OFI",
    ];
    let is_others = |name: &str| {
        name.strip_prefix("NCCL_")
            .is_some_and(|rest| OTHERS.iter().any(|start| rest.starts_with(start)))
    };
    let name = Some(variable.name.as_str())
        .filter(|name| !name.contains(char::is_whitespace) && !is_others(name))?;
    Some((
        nccl_doubt(name, &variable.value)?,
        "correct or remove the line",
    ))
}

fn misread(
    Variable {
        name,
        value,
        file,
        line,
        ..
    }: &Variable,
    first: &Variable,
) -> Complaint {
    if file != NcclConf::PATH {
        return None;
    }
    if name.contains(char::is_whitespace) {
        Some((
            format!("NCCL takes `{name}` as the name, spaces and all"),
            "write NAME=value, with no export and no spaces",
        ))
    } else if value.starts_with(['"', '\'']) || value.contains(" #") || value.trim() != value {
        Some((
            format!("NCCL keeps the quotes, comment or spaces in the value of {name}"),
            "write the bare value",
        ))
    } else {
        // Overriding other lines is what our block is for.
        (first.line != *line && !first.ours).then(|| {
            (
                format!("{name} is ignored, since line {} sets it first", first.line),
                "keep one line for each name",
            )
        })
    }
}

fn pinned_gid(variable: &Variable, _: &Variable) -> Complaint {
    (variable.name == "NCCL_IB_GID_INDEX" && variable.value != "-1").then(|| {
        (
            format!(
                "the GID index is pinned to {}, but it differs between nodes and boots",
                variable.value
            ),
            "remove it: NCCL finds the index itself",
        )
    })
}

fn hidden_gpus(variable: &Variable, _: &Variable) -> Complaint {
    (variable.name == "CUDA_VISIBLE_DEVICES" && !variable.value.contains('$')).then(|| {
        (
            "CUDA_VISIBLE_DEVICES is set for everyone, which hides GPUs and overrides schedulers"
                .to_owned(),
            "set it in the job that needs it",
        )
    })
}
