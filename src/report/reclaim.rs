//! Free memory before and after `reclaim`.

use schemars::JsonSchema;
use serde::Serialize;

use super::page::{Page, Tone};
use super::{Detail, Report};
use crate::units::Bytes;

#[derive(Serialize, JsonSchema)]
pub struct Reclaimed {
    pub free_before_bytes: Bytes,
    pub free_after_bytes: Bytes,
    /// False on a kernel without compaction.
    pub compacted: bool,
}

impl Report for Reclaimed {
    fn text(&self, page: &mut Page, _: Detail) {
        let done = if self.compacted {
            "Dropped the page cache and compacted memory."
        } else {
            "Dropped the page cache. This kernel cannot compact."
        };
        page.line(Tone::Plain, done);
        let before = self.free_before_bytes.rounded();
        let after = self.free_after_bytes.rounded();
        page.labelled(Tone::Strong, "Free memory:", &format!("{before} → {after}"));
    }
}
