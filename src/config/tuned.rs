//! TuneD's active profile.

use super::key_value::{self, Assignment, Dialect};
use crate::host::BestEffort;

const FOLDERS: [&str; 4] = [
    "/etc/tuned/profiles",
    "/etc/tuned",
    "/usr/lib/tuned/profiles",
    "/usr/lib/tuned",
];

pub struct ActiveProfile {
    /// Several names, if profiles are merged.
    pub name: String,
    /// A profile's own come before those of the profiles that it includes, which they override.
    pub assignments: Vec<Assignment>,
}

pub fn active_profile(files: &BestEffort) -> ActiveProfile {
    let name = files.text("/etc/tuned/active_profile");
    let mut ahead: Vec<String> = name.split_whitespace().map(str::to_owned).collect();
    let mut already_read = vec![];
    let mut assignments = vec![];
    while let Some(profile) = ahead.pop() {
        let Some(path) = find(files, &profile, &already_read) else {
            continue;
        };
        for assignment in key_value::read(files, &path, &Dialect::INI) {
            if assignment.section == "main" && assignment.name == "include" {
                let parents = assignment.value.split([',', ';']);
                ahead.extend(parents.map(|parent| parent.trim().to_owned()));
            } else {
                assignments.push(assignment);
            }
        }
        already_read.push(path);
    }
    ActiveProfile { name, assignments }
}

/// A profile that includes its own name means the one in a later folder.
fn find(files: &BestEffort, profile: &str, already_read: &[String]) -> Option<String> {
    for folder in FOLDERS {
        let path = format!("{folder}/{profile}/tuned.conf");
        if !already_read.contains(&path) && files.has(&path) {
            return Some(path);
        }
    }
    None
}
