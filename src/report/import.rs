//! The report of `profile import`.

use std::collections::BTreeMap;

use super::page::{Page, plural};
use super::{Detail, Report};
use crate::profile::{Imported, OmissionKind};

impl Report for Imported {
    fn is_data(&self) -> bool {
        true
    }

    fn text(&self, page: &mut Page, _: Detail) {
        page.exact(&self.toml);
    }
}

/// One line that counts all that became of the files.
pub fn import_summary(imported: &Imported) -> String {
    let count = imported.count;
    let left_out = imported.left_out.len();
    let mut text = format!(
        "{count} setting{} imported, {left_out} left out",
        plural(count)
    );
    let mut by_kind = BTreeMap::new();
    for omission in &imported.left_out {
        *by_kind.entry(omission.kind).or_insert(0) += 1;
    }
    let mut parts = vec![];
    for (kind, count) in by_kind {
        parts.push(counted(kind, count));
    }
    if !parts.is_empty() {
        text += &format!(" ({})", parts.join(", "));
    }
    let without_effect = imported.without_effect.len();
    if without_effect > 0 {
        text += &format!(", {without_effect} without effect in the original");
    }
    if left_out + without_effect > 0 {
        text += "; the comments at the profile's end give each reason";
    }
    text
}

fn counted(kind: OmissionKind, count: usize) -> String {
    let ending = plural(count);
    match kind {
        OmissionKind::Unsupported => format!("{count} unsupported"),
        OmissionKind::Refused => format!("{count} refused"),
        OmissionKind::Conditional => format!("{count} conditional"),
        OmissionKind::Script => format!("{count} script{ending}"),
        OmissionKind::Computed => format!("{count} computed"),
        OmissionKind::DeadKey => format!("{count} dead key{ending}"),
        OmissionKind::Malformed => format!("{count} malformed"),
        OmissionKind::MissingFile => format!("{count} missing file{ending}"),
        OmissionKind::Overridden => format!("{count} overridden"),
        OmissionKind::Ignored => format!("{count} ignored"),
    }
}
