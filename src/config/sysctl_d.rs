//! The sysctls that are set at boot, from sysctl.d and sysctl.conf.

use super::drop_ins;
use super::key_value::{self, Dialect, KeyValue};
use super::saved::SavedFile;
use crate::host::BestEffort;

/// An earlier folder hides a file of the same name in a later one.
const FOLDERS: [&str; 5] = [
    "/etc/sysctl.d",
    "/run/sysctl.d",
    "/usr/local/lib/sysctl.d",
    "/usr/lib/sysctl.d",
    "/lib/sysctl.d",
];
const MAIN: &str = "/etc/sysctl.conf";

/// In the order that they are applied. The names are as written.
pub fn read(files: &BestEffort) -> Vec<KeyValue> {
    let mut found = vec![];
    for folder in FOLDERS {
        found.extend(files.or_gap(drop_ins::in_folder(files.host, folder, ".conf")));
    }
    let mut paths = drop_ins::merge(found);
    // Debian links sysctl.conf into sysctl.d.
    paths.retain(|path| files.host.link_name(path).as_deref() != Some("sysctl.conf"));
    paths.push(MAIN.to_owned());

    let mut assignments = vec![];
    for path in paths {
        assignments.extend(parse(&path, &files.text(&path)).assignments);
    }
    assignments
}

#[derive(Default)]
pub struct SysctlLines {
    pub assignments: Vec<KeyValue>,
    /// A `-name` with no value, which keeps every glob from that key. Each is whole in its value.
    pub exclusions: Vec<KeyValue>,
    /// Each is whole in its value.
    pub malformed: Vec<KeyValue>,
}

pub fn parse(file: &str, text: &str) -> SysctlLines {
    let mut lines = SysctlLines {
        assignments: key_value::parse(file, text, &Dialect::INI),
        ..SysctlLines::default()
    };
    for assignment in &mut lines.assignments {
        assignment.section.clear();
    }
    for (index, written) in text.lines().enumerate() {
        let line = written.trim();
        let is_assignment = line.contains('=') && !line.starts_with('[');
        if line.is_empty() || key_value::is_comment(line) || is_assignment {
            continue;
        }
        let whole = KeyValue::at(file, index + 1, "").with_value(line);
        if line.starts_with('-') && line.contains(['.', '/']) {
            lines.exclusions.push(whole);
        } else {
            lines.malformed.push(whole);
        }
    }
    lines
}

/// Puts files into the order in which they are applied: by name, and sysctl.conf last.
pub fn sort(files: &mut [SavedFile]) {
    files.sort_by_key(|file| (file.name() == "sysctl.conf", file.name().to_owned()));
}

/// The file among `others` that is read in the place of `file`, as /etc's is for /usr/lib's.
pub fn hider_of<'a>(file: &SavedFile, others: &'a [SavedFile]) -> Option<&'a SavedFile> {
    let rank = folder_rank(file)?;
    others.iter().find(|other| {
        other.name() == file.name() && folder_rank(other).is_some_and(|other| other < rank)
    })
}

/// The folder may be in a copy of a machine's tree.
fn folder_rank(file: &SavedFile) -> Option<usize> {
    let folder = std::path::absolute(file.folder()).ok()?;
    FOLDERS
        .iter()
        .position(|known| folder.ends_with(&known[1..]))
}
