//! The whole result in one short line, the worst first.

use std::cmp::Reverse;

use super::{Case, CaseKind, Tally};
use crate::checks::Grade;
use crate::report::Exit;
use crate::report::page::printable;

/// What node-problem-detector keeps of a plugin's output, in bytes.
const LONGEST_LINE: usize = 80;
const ELLIPSIS: &str = "...";

pub fn one_line(tally: &Tally) -> String {
    let mut notable: Vec<&Case> = tally.cases.iter().filter(|case| is_notable(case)).collect();
    notable.sort_by_key(|case| Reverse(case.exit));

    let mut parts = vec![];
    if tally.exit == Exit::Fine {
        let passed = tally.cases.iter().filter(|case| case.is_ok()).count();
        parts.push(format!("{passed} ok"));
    }
    for case in notable {
        parts.push(format!("{} {}", case.name, case.status()));
    }
    // A knob is named once, however many CPUs or GPUs have it.
    parts.dedup();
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

fn is_notable(case: &Case) -> bool {
    case.exit != Exit::Fine || case.kind == CaseKind::Check(Grade::Warn)
}
