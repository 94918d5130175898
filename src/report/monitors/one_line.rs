//! The whole result in one short line, the worst first.

use std::cmp::Reverse;

use super::{Case, CaseKind, Tally};
use crate::checks::Grade;
use crate::report::Exit;
use crate::report::page::printable;

/// What node-problem-detector keeps of a plugin's output, in bytes.
const LONGEST_LINE: usize = 80;
const MOST_NAMED: usize = 2;
const ELLIPSIS: &str = "...";

pub fn one_line(tally: &Tally) -> String {
    let mut notable: Vec<&Case> = tally.cases.iter().filter(|case| is_notable(case)).collect();
    notable.sort_by_key(|case| Reverse(case.exit));

    let mut parts = vec![];
    if tally.exit == Exit::Fine {
        let passed = tally.cases.iter().filter(|case| case.is_ok()).count();
        parts.push(format!("{passed} ok"));
    }
    // A knob is named once, however many CPUs or GPUs have it.
    for alike in notable.chunk_by(|a, b| a.name == b.name && a.kind == b.kind) {
        parts.push(describe(alike));
    }
    if let Some(failure) = tally.failure {
        parts.push(failure.message.clone());
    }
    if tally.stale() == Some(true) {
        parts.push("profile stale".to_owned());
    }

    let word = match tally.exit {
        Exit::Fine => "OK",
        Exit::CouldNotTell => "UNKNOWN",
        Exit::Fault | Exit::CommandNotRunnable | Exit::CommandNotFound => "FAIL",
    };
    let mut line = printable(&format!("{word}: {}", parts.join(", ")));
    if line.len() > LONGEST_LINE {
        line.truncate(line.floor_char_boundary(LONGEST_LINE - ELLIPSIS.len()));
        line.push_str(ELLIPSIS);
    }
    line + "\n"
}

/// `gpu.ecc fail (GPU 1, GPU 2, +3)`: this becomes a drain reason, so it says where to look.
fn describe(alike: &[&Case]) -> String {
    let finding = format!("{} {}", alike[0].name, alike[0].status());
    let mut subjects: Vec<String> = alike.iter().flat_map(|it| it.subjects.clone()).collect();
    if subjects.is_empty() {
        return finding;
    }
    if subjects.len() > MOST_NAMED {
        let others = subjects.split_off(MOST_NAMED);
        subjects.push(format!("+{}", others.len()));
    }
    format!("{finding} ({})", subjects.join(", "))
}

fn is_notable(case: &Case) -> bool {
    case.exit != Exit::Fine || case.kind == CaseKind::Check(Grade::Warn)
}
