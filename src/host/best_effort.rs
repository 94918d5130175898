//! Reading for a description of the machine, which goes on past what it cannot read and names
//! those gaps afterwards. What decides a write, or judges a setting, should not read this way.

use std::cell::RefCell;
use std::collections::BTreeMap;

use nix::errno::Errno;

use super::{Host, Reading, Unreadable};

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

pub struct BestEffort<'h> {
    pub host: &'h Host,
    /// By path.
    gaps: RefCell<BTreeMap<String, Unreadable>>,
}

impl<'h> BestEffort<'h> {
    pub fn new(host: &'h Host) -> Self {
        Self {
            host,
            gaps: RefCell::default(),
        }
    }

    /// What was read; else an empty value, and one more gap.
    pub fn or_gap<T: Default>(&self, reading: Reading<T>) -> T {
        let unreadable = match reading {
            Ok(value) => return value,
            Err(unreadable) => unreadable,
        };
        let has_no_value = unreadable
            .errno
            .is_some_and(|errno| NO_VALUE.contains(&errno));
        if !has_no_value {
            let path = unreadable.path.clone();
            self.gaps.borrow_mut().insert(path, unreadable);
        }
        T::default()
    }

    /// All that could not be read so far.
    pub fn gaps(&self) -> Vec<Unreadable> {
        self.gaps.borrow().values().cloned().collect()
    }

    pub fn has(&self, path: &str) -> bool {
        self.or_gap(self.host.exists(path))
    }

    /// Empty for a file that is missing or unreadable.
    pub fn text(&self, path: &str) -> String {
        self.or_gap(self.host.text(path)).unwrap_or_default()
    }
}
