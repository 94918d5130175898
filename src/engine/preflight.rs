//! What has to be safe before a plan's first write.

use super::Plan;
use super::change::Change;
use crate::error::{Failure, FailureKind};
use crate::host::{Host, STATE, Storage};
use crate::journal;

impl Plan {
    /// Nothing is changed unless its record lasts as long as the change does.
    pub fn require_lasting_journal(&self, host: &Host) -> Result<(), Failure> {
        if host.storage(STATE) != Storage::Private {
            return Ok(());
        }
        if self
            .work()
            .all(|change| ends_with_the_journal(host, change))
        {
            return Ok(());
        }
        Err(Failure::new(
            FailureKind::Journal,
            format!(
                "{STATE} is this container's own, \
                 so the host would be changed and have no journal of it"
            ),
            format!("run it on the host, or mount the host's {STATE} there"),
        ))
    }

    /// Comes before the journal is marked, which forgets what was ours and what was an edit.
    pub(super) fn keep_edits(&self, host: &Host) -> Result<(), Failure> {
        for change in self.work() {
            for edit in &change.edits {
                journal::keep_copy(host, &change.seen.knob, edit)?;
            }
        }
        Ok(())
    }
}

/// A companion lasts as long as its leader, which is judged by itself.
fn ends_with_the_journal(host: &Host, Change { seen, .. }: &Change) -> bool {
    let path = seen.knob.path_on_disk();
    seen.cause.companion || path.is_some_and(|path| host.is_same_mount(&path, STATE))
}
