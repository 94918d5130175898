//! Reading for a description of the machine, which goes on past what it cannot read and names it afterwards.
//!
//! Nothing that decides a write or a verdict on a setting reads this way.

use std::str::FromStr;

use nix::errno::Errno;

use super::Machine;
use crate::host::{Reading, Unreadable};

/// How sysfs says that an attribute has no value now, like the speed of a link that is down.
const NO_VALUE: [Errno; 7] = [
    Errno::EINVAL,
    Errno::ENODATA,
    Errno::EOPNOTSUPP,
    Errno::EBUSY,
    Errno::ENODEV,
    Errno::EAGAIN,
    Errno::ESRCH,
];

impl Machine<'_> {
    /// What was read; else an empty value, and one more gap.
    pub fn or_gap<T: Default>(&self, reading: Reading<T>) -> T {
        reading.unwrap_or_else(|unreadable| {
            if !unreadable
                .errno
                .is_some_and(|errno| NO_VALUE.contains(&errno))
            {
                self.gaps
                    .borrow_mut()
                    .insert(unreadable.path.clone(), unreadable);
            }
            T::default()
        })
    }

    /// All that could not be read so far.
    pub fn gaps(&self) -> Vec<Unreadable> {
        self.gaps.borrow().values().cloned().collect()
    }

    pub fn has(&self, path: &str) -> bool {
        self.or_gap(self.host.exists(path))
    }

    pub(super) fn text(&self, path: &str) -> String {
        self.or_gap(self.host.text(path)).unwrap_or_default()
    }

    /// A file's text with its padding trimmed, if it has any text.
    pub(super) fn word(&self, path: &str) -> Option<String> {
        Some(self.text(path).trim().to_owned()).filter(|text| !text.is_empty())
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
