//! The variables that the system's files set for everyone: /etc/environment and its like.

use std::collections::HashSet;

use super::key_value::{self, Dialect};
use super::login::{self, Visibility};
use super::{drop_ins, enroot, shell};
use crate::host::BestEffort;

pub(super) const PAM_FILE: &str = "/etc/environment";
const OUR_FILE: &str = "/etc/dgx-tune/env";
const ENROOT_FOLDER: &str = "/etc/enroot/environ.d";
/// Each with the ending of the files that count.
const FOLDERS: [(&str, &str); 2] = [("/etc/environment.d", ".conf"), (ENROOT_FOLDER, ".env")];

/// pam_env is no shell: a line sets one variable, and a `#` ends it even within quotes.
const PAM: Dialect = Dialect {
    trailing_comments: &["#"],
    quotes: &['"', '\''],
    ..Dialect::PLAIN
};
const ENV_FILE: Dialect = Dialect {
    trailing_comments: &[" #"],
    ..PAM
};

#[derive(Debug, Clone)]
pub struct SystemVariable {
    pub name: String,
    pub value: String,
    pub file: String,
    pub line: usize,
}

impl SystemVariable {
    /// False if its value takes a command or the user's own variables to work out.
    pub fn is_known(&self) -> bool {
        shell::is_known(&self.value)
    }
}

/// Those that reach some program: through any session, a login shell, systemd or enroot.
pub fn read(files: &BestEffort) -> Vec<SystemVariable> {
    // A session without a login shell has these, whatever the scripts do to them.
    let mut variables = from_pam(files);
    for found in login::read(files) {
        if found.visibility == Visibility::Exported && found.script != PAM_FILE {
            variables.push(found.variable);
        }
    }
    variables.extend(read_file(files, OUR_FILE, &ENV_FILE));
    for (folder, ending) in FOLDERS {
        for path in files.or_gap(drop_ins::in_folder(files.host, folder, ending)) {
            variables.extend(read_file(files, &path, &ENV_FILE));
        }
    }
    // A lower-case name is some script's own.
    variables.retain(|variable| !variable.name.starts_with("nccl_"));
    variables
}

pub(super) fn from_pam(files: &BestEffort) -> Vec<SystemVariable> {
    read_file(files, PAM_FILE, &PAM)
}

/// Of two lines for one name, the later wins.
fn read_file(files: &BestEffort, path: &str, dialect: &Dialect) -> Vec<SystemVariable> {
    let mut variables: Vec<SystemVariable> = vec![];
    for assignment in key_value::read(files, path, dialect) {
        let mut name = assignment.name.trim_start_matches("export ");
        if path.starts_with(ENROOT_FOLDER) {
            name = enroot::name_by_default(name);
        }
        if shell::is_name(name) {
            variables.push(SystemVariable {
                name: name.to_owned(),
                value: assignment.value,
                file: assignment.file,
                line: assignment.line,
            });
        }
    }
    let mut seen = HashSet::new();
    variables.reverse();
    variables.retain(|variable| seen.insert(variable.name.clone()));
    variables.reverse();
    variables
}
