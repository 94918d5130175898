//! The sysctls that are set at boot, from sysctl.d and sysctl.conf.

use super::drop_ins;
use super::key_value::{self, Dialect, KeyValue};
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
        assignments.extend(key_value::read(files, &path, &Dialect::INI));
    }
    assignments
}
