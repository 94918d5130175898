//! The name and version of the operating system, from os-release and dgx-release.

use super::key_value::{self, Dialect, KeyValue, last};
use crate::host::BestEffort;

const QUOTED: Dialect = Dialect {
    quotes: &['"', '\''],
    ..Dialect::PLAIN
};

pub fn os(files: &BestEffort) -> Option<String> {
    let fields = read_first(files, &["/etc/os-release", "/usr/lib/os-release"]);
    if let Some(name) = last(&fields, "PRETTY_NAME") {
        return Some(name.to_owned());
    }
    let id = last(&fields, "ID")?;
    let version = last(&fields, "VERSION_ID")?;
    Some(format!("{id} {version}"))
}

/// DGX OS's update level, else its factory image. Each update adds its lines to the file.
pub fn dgx_os(files: &BestEffort) -> Option<String> {
    let fields = read_first(files, &["/etc/dgx-release"]);
    let version = last(&fields, "DGX_OTA_VERSION").or(last(&fields, "DGX_SWBUILD_VERSION"))?;
    Some(version.to_owned())
}

/// The fields of the first of these files that has any text.
fn read_first(files: &BestEffort, paths: &[&str]) -> Vec<KeyValue> {
    for path in paths {
        let text = files.text(path);
        if !text.is_empty() {
            let mut fields = key_value::parse(path, text.trim_start(), &QUOTED);
            fields.retain(|field| !field.is_indented);
            return fields;
        }
    }
    vec![]
}
