//! Short forms of [`BestEffort`](crate::host::BestEffort) reading, for describing the machine.

use std::str::FromStr;

use super::Machine;
use crate::host::{Reading, Unreadable};

impl Machine<'_> {
    /// What was read; else an empty value, and one more gap.
    pub fn or_gap<T: Default>(&self, reading: Reading<T>) -> T {
        self.files.or_gap(reading)
    }

    /// All that could not be read so far.
    pub fn gaps(&self) -> Vec<Unreadable> {
        self.files.gaps()
    }

    pub fn has(&self, path: &str) -> bool {
        self.files.has(path)
    }

    pub(super) fn text(&self, path: &str) -> String {
        self.files.text(path)
    }

    /// A file's text with its padding trimmed, if it has any text.
    pub(super) fn word(&self, path: &str) -> Option<String> {
        non_empty(self.text(path).trim())
    }

    /// None too for what does not parse, such as the -1 of a device without a node.
    pub(super) fn value<T: FromStr>(&self, path: &str) -> Option<T> {
        self.or_gap(self.host.text(path))?.trim().parse().ok()
    }

    pub(super) fn names(&self, folder: &str) -> Vec<String> {
        self.or_gap(self.host.list(folder))
    }

    pub(super) fn numbered(&self, folder: &str, prefix: &str) -> Vec<u32> {
        self.or_gap(self.host.numbered(folder, prefix))
    }
}

pub(super) fn non_empty(text: &str) -> Option<String> {
    if text.is_empty() {
        None
    } else {
        Some(text.to_owned())
    }
}
