//! What a plan does to one knob.

use super::Row;
use super::observation::Observation;
use crate::journal::{self, Replaced};
use crate::knob::{Content, Value};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Action {
    /// It is right, and nothing in this plan disturbs it.
    Leave,
    /// It is recorded, and written unless it is right by then.
    Set,
    /// It reads right but has lost its effect, so it is written again.
    Renew,
    /// It is write-only and may have been lost unseen, so it is written again. Its entry stays.
    Repeat,
    /// It goes back, unless it is back by then.
    Restore,
    /// It goes back first of all, and is then a companion that the kernel may change.
    HandOver,
    /// A companion that has to stay as it is. If the kernel changes it, it is written back.
    Preserve,
    /// A companion that the kernel may change. We record the result, and never write it.
    RecordOnly,
}

impl Action {
    /// Whether the knob is written although it reads right.
    pub fn is_repeated(self) -> bool {
        self == Self::Renew || self == Self::Repeat
    }

    pub fn is_for_a_setting(self) -> bool {
        match self {
            Self::Leave | Self::Set | Self::Renew | Self::Repeat => true,
            Self::Restore | Self::HandOver | Self::Preserve | Self::RecordOnly => false,
        }
    }
}

#[derive(Debug, Clone)]
pub(super) struct Change {
    pub seen: Observation,
    pub action: Action,
    /// Text that someone else may have written into our file, and that this change would lose.
    pub edits: Vec<Content>,
}

impl Change {
    /// Whether it touches the journal.
    pub fn is_work(&self) -> bool {
        self.action != Action::Leave && self.action != Action::Repeat
    }

    /// Whether it writes an earlier value back.
    pub fn restores(&self) -> bool {
        self.action == Action::Restore && self.seen.differs()
    }

    /// Whether what it goes back to is an earlier apply's file, which may await a restart again.
    pub fn restores_a_file_of_ours(&self) -> bool {
        let seen = &self.seen;
        self.action == Action::Restore
            && seen.knob.needs_restart()
            && !seen.knob.holds(&seen.wanted, &seen.baseline)
    }

    /// The record of the value that it replaces. `left` is what it has left in its place.
    pub fn replaced(&self, left: Option<Value>) -> Replaced {
        Replaced {
            knob: self.seen.knob.clone(),
            cause: self.seen.cause.clone(),
            value: self.seen.now.clone(),
            left,
        }
    }

    pub fn with_copy_note(&self, mut row: Row) -> Row {
        if self.edits.is_empty() {
            return row;
        }
        let mut paths = vec![];
        for edit in &self.edits {
            paths.push(journal::copy_path(&self.seen.knob, edit));
        }
        let paths = paths.join(" and ");
        let note = format!("it may hold someone else's edit, so a copy goes to {paths}");
        row.copy = Some(note.clone());
        row.with_detail(note)
    }
}
