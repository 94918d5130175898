//! Making up for what the first release did not keep beside its journal, and for one of its mistakes.

use std::io;

use super::{Journal, keep_copy};
use crate::error::Failure;
use crate::host::{Access, Host, decode};
use crate::knob::kinds::nccl_block::NcclBlock;
use crate::knob::{BACKUPS, Knob, ManagedFile, Value};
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
        self.entries.keys().any(|knob| knob.is_inherited())
            || self
                .entries
                .get(&ManagedFile::Env.knob())
                .is_some_and(|it| it.baseline != Value::Absent)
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
            Ok(None)
        } else {
            self.drop_own_env_baseline(host)
        }
    }

    fn recover_nccl_receipt(&self, host: &Host) {
        let (Some(entry), Some(active)) = (
            self.entries
                .get(&Knob::from(crate::knob::kinds::nccl_block::NcclBlock {})),
            self.active(),
        ) else {
            return;
        };
        let in_block = active
            .below("env")
            .filter(|(name, rule)| name.starts_with("NCCL_") && rule.scope == Reach::Host);
        let lines: String = in_block
            .map(|(name, rule)| format!("{name}={}\n", rule.value))
            .collect();
        if entry.observed() == Some(&NcclBlock::value(&lines)) {
            // Without a receipt, the markers still tell our lines.
            NcclBlock::recover_receipt(host, &lines).ok();
        }
    }

    /// That release took our own env file for the baseline once someone had edited it, or after `--forget`.
    /// Our lines give it away, or the header of another file that it took in the same way.
    fn drop_own_env_baseline(&mut self, host: &Host) -> Result<Option<String>, Failure> {
        let variables = self
            .history
            .iter()
            .flat_map(|step| step.target.below("env"));
        let ours: Vec<String> = variables
            .map(|(name, rule)| format!("{name}={}", rule.value))
            .collect();
        let has_marked_baseline = self
            .entries
            .iter()
            .any(|(knob, entry)| knob.bears_our_mark(&entry.baseline));
        let Some(entry) = self.entries.get_mut(&ManagedFile::Env.knob()) else {
            return Ok(None);
        };
        let Value::File(old) = &entry.baseline else {
            return Ok(None);
        };
        let text = decode(old.bytes.as_deref().unwrap_or_default());
        if !has_marked_baseline && !text.lines().any(|line| ours.iter().any(|our| our == line)) {
            return Ok(None);
        }
        keep_copy(host, &ManagedFile::Env.knob(), old)?;
        let copy = super::copy_path(&ManagedFile::Env.knob(), old);
        entry.baseline = Value::Absent;
        Ok(Some(copy))
    }
}
