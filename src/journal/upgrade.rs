//! Making up for what the first release did not keep beside its journal, and for a mistake of its.

use std::io;

use super::{Journal, copy_path, keep_copy};
use crate::config::nccl::NcclConf;
use crate::error::Failure;
use crate::host::{Access, Host, decode};
use crate::knob::kinds::nccl_block::NcclBlock;
use crate::knob::{BACKUPS, ManagedFile, Value};
use crate::target::Reach;

/// An empty file among the backups, which says that the journal needs none of this.
/// It has no place in format 1, and the first release deletes it whenever it saves.
pub(super) const UP_TO_DATE: &str = "up-to-date";

pub(super) fn is_up_to_date(host: &Host) -> bool {
    host.exists(&format!("{BACKUPS}/{UP_TO_DATE}")) != Ok(false)
}

impl Journal {
    /// Whether it matters which release wrote it.
    pub(super) fn depends_on_release(&self) -> bool {
        let env_file = self.entries.get(&ManagedFile::Env.knob());
        let has_env_baseline = env_file.is_some_and(|entry| entry.baseline != Value::Absent);
        has_env_baseline || self.entries.keys().any(|knob| knob.is_inherited())
    }

    pub(super) fn mark_up_to_date(&self, host: &Host) -> io::Result<()> {
        if !self.depends_on_release() || is_up_to_date(host) {
            return Ok(());
        }
        host.make_folder(BACKUPS, 0o700)?;
        host.replace(&format!("{BACKUPS}/{UP_TO_DATE}"), b"", Access::PRIVATE)
    }

    /// For whoever holds the lock. Returns the path of a copy, if it had to keep one.
    pub fn upgrade(&mut self, host: &Host) -> Result<Option<String>, Failure> {
        self.recover_nccl_receipt(host);
        if is_up_to_date(host) {
            return Ok(None);
        }
        self.drop_own_env_baseline(host)
    }

    fn recover_nccl_receipt(&self, host: &Host) {
        let Some(entry) = self.entries.get(&NcclBlock {}.into()) else {
            return;
        };
        let Some(active) = self.active() else {
            return;
        };
        let mut lines = String::new();
        for (name, rule) in active.below("env") {
            if NcclConf::takes(name) && rule.reach == Reach::Host {
                lines += &format!("{name}={}\n", rule.value);
            }
        }
        if entry.observed() == Some(&NcclBlock::value(&lines)) {
            // Without a receipt, the markers still tell our lines.
            NcclBlock::recover_receipt(host, &lines).ok();
        }
    }

    /// That release took our own env file for the baseline after an edit to it, or `--forget`.
    fn drop_own_env_baseline(&mut self, host: &Host) -> Result<Option<String>, Failure> {
        let knob = ManagedFile::Env.knob();
        let Some(mut entry) = self.entries.get(&knob).cloned() else {
            return Ok(None);
        };
        let Value::File(old) = &entry.baseline else {
            return Ok(None);
        };
        if !self.has_marked_baseline() && !self.has_our_line(&decode(entry.baseline.bytes())) {
            return Ok(None);
        }
        keep_copy(host, &knob, old)?;
        let copy = copy_path(&knob, old);
        entry.baseline = Value::Absent;
        self.entries.insert(knob, entry);
        Ok(Some(copy))
    }

    /// The env file has no header, but the files that were taken in the same way do.
    fn has_marked_baseline(&self) -> bool {
        self.entries
            .iter()
            .any(|(knob, entry)| knob.bears_our_mark(&entry.baseline))
    }

    fn has_our_line(&self, text: &str) -> bool {
        for step in &self.history {
            for (name, rule) in step.target.below("env") {
                let ours = format!("{name}={}", rule.value);
                if text.lines().any(|line| line == ours) {
                    return true;
                }
            }
        }
        false
    }
}
