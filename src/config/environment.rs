//! The variables that the system's files set for everyone: profile.d and its like.

use super::drop_ins;
use super::key_value::{self, Assignment, Dialect};
use crate::host::BestEffort;

const FILES: [&str; 4] = [
    "/etc/environment",
    "/etc/profile",
    "/etc/bash.bashrc",
    "/etc/dgx-tune/env",
];
/// Each with the ending of the files that count.
const FOLDERS: [(&str, &str); 3] = [
    ("/etc/profile.d", ".sh"),
    ("/etc/environment.d", ".conf"),
    ("/etc/enroot/environ.d", ".env"),
];
const SHELL: Dialect = Dialect {
    trailing_comment: Some(" #"),
    quotes: &['"', '\''],
    ..Dialect::PLAIN
};

/// File by file, in the order of their lines.
pub fn read(files: &BestEffort) -> Vec<Assignment> {
    let mut paths = FILES.map(str::to_owned).to_vec();
    for (folder, ending) in FOLDERS {
        paths.extend(files.or_gap(drop_ins::in_folder(files.host, folder, ending)));
    }
    let mut variables = vec![];
    for path in paths {
        for assignment in key_value::read(files, &path, &SHELL) {
            variables.extend(as_variable(assignment));
        }
    }
    variables
}

fn as_variable(assignment: Assignment) -> Option<Assignment> {
    // An indented line of a script is under some condition, and a lower-case name is its own.
    if assignment.is_indented || assignment.name.starts_with("nccl_") {
        return None;
    }
    let name = assignment.name.trim_start_matches("export").trim_start();
    if !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        return None;
    }
    Some(Assignment {
        name: name.to_owned(),
        ..assignment
    })
}
