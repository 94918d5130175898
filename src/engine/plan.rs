//! What a run is going to do to each knob.

use std::collections::BTreeMap;

use super::compare::Sight;
use super::{Row, Status};
use crate::error::{Failure, FailureKind};
use crate::host::{Host, Storage};
use crate::journal::{self, FOLDER};
use crate::knob::{Content, Knob};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    /// Overwrites other people's later values, which become the baselines, and their edits, of which it keeps copies.
    Apply,
    /// Leaves them, unless forced.
    Undo { force: bool },
    /// Takes back the writes of a trial, whatever it finds. It keeps copies of edits.
    EndTrial,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Action {
    /// It is right, and nothing in this plan disturbs it.
    Leave,
    Set,
    /// It reads right but has lost its effect, so it is written again.
    Renew,
    /// It is ours by the journal, and may have been lost unseen. Writing it again changes no record.
    Repeat,
    Restore,
    /// It is restored first of all, and is then a companion that the kernel may move.
    HandOver,
    /// A companion that has to stay as it is.
    Hold,
    /// A companion that the kernel may move; we only record where.
    Follow,
}

#[derive(Debug, Clone)]
pub(super) struct Move {
    pub sight: Sight,
    pub action: Action,
    /// Text that someone else may have written into our file, and that this move would lose.
    pub edits: Vec<Content>,
}

impl Move {
    pub fn is_work(&self) -> bool {
        !matches!(self.action, Action::Leave | Action::Repeat)
    }

    pub fn with_copy_note(&self, row: Row) -> Row {
        let paths: Vec<String> = self
            .edits
            .iter()
            .map(|edit| journal::copy_path(&self.sight.knob, edit))
            .collect();
        if paths.is_empty() {
            return row;
        }
        let copy = format!(
            "it may hold someone else's edit, so a copy goes to {}",
            paths.join(" and ")
        );
        Row {
            copy: Some(copy.clone()),
            ..row
        }
        .with_detail(copy)
    }
}

pub struct Plan {
    pub(super) moves: BTreeMap<Knob, Move>,
    /// Rows that no write can change.
    pub(super) settled: Vec<Row>,
    /// Entries whose knob is never put back, or no longer exists.
    pub(super) dropped: Vec<Knob>,
    /// The first reason not to start.
    pub refusal: Option<Failure>,
}

impl Plan {
    /// Whether carrying it out would touch a knob or an entry.
    pub fn has_work(&self) -> bool {
        !self.dropped.is_empty() || self.moves.values().any(Move::is_work)
    }

    pub(super) fn work(&self) -> impl Iterator<Item = &Move> {
        self.moves.values().filter(|step| step.is_work())
    }

    /// What carrying it out would change, as `drift`.
    pub fn preview(&self, host: &Host) -> Vec<Row> {
        let mut rows = vec![];
        for step in self.moves.values() {
            let sight = &step.sight;
            let row = match step.action {
                Action::Leave | Action::Set | Action::Renew | Action::Repeat => {
                    let caveat = sight
                        .differs()
                        .then(|| sight.knob.caveat(host, &sight.now))
                        .flatten();
                    sight.verdict(host).with_detail(caveat)
                }
                Action::Restore | Action::HandOver if sight.differs() => sight
                    .row(host, Status::Drift)
                    .with_detail("goes back to what it was".to_owned()),
                Action::Restore | Action::HandOver | Action::Hold | Action::Follow => continue,
            };
            rows.push(step.with_copy_note(row));
        }
        rows.extend(self.settled.iter().cloned());
        rows
    }

    /// What people have to hear before the first write, since it cannot be taken back.
    pub fn warning(&self, host: &Host) -> Option<&'static str> {
        let ends_lock = |Move { sight, action, .. }: &Move| match action {
            Action::Repeat | Action::Renew => sight.knob.hidden_loss(host).is_some(),
            Action::Set if sight.differs() => {
                sight.knob.hidden_loss(host).is_some()
                    || !sight.knob.wipes(&sight.wanted).is_empty()
            }
            Action::Restore if sight.differs() => sight.knob.hidden_loss(host).is_some(),
            Action::Set
            | Action::Restore
            | Action::Leave
            | Action::HandOver
            | Action::Hold
            | Action::Follow => false,
        };
        self.moves.values().any(ends_lock).then_some(
            "the driver cannot show a GPU clock lock, and none could be read from a unit; \
             if someone has set one by hand, this ends it, and nothing puts it back",
        )
    }

    /// Nothing is changed unless its record lasts as long as the change does.
    pub fn require_lasting_journal(&self, host: &Host) -> Result<(), Failure> {
        if host.storage(FOLDER) != Storage::Private {
            return Ok(());
        }
        let ends_with_it = |knob: &Knob| {
            knob.is_persistent()
                && knob
                    .path_on_disk()
                    .is_some_and(|path| host.is_same_mount(&path, FOLDER))
        };
        if self
            .work()
            .all(|step| step.sight.cause.companion || ends_with_it(&step.sight.knob))
        {
            return Ok(());
        }
        Err(Failure::new(
            FailureKind::Journal,
            format!(
                "{FOLDER} is this container's own, so the host would be changed and have no journal of it"
            ),
            format!("run it on the host, or mount the host's {FOLDER} there"),
        ))
    }

    /// Comes before the journal is marked, which forgets what was ours and what was an edit.
    pub(super) fn keep_edits(&self, host: &Host) -> Result<(), Failure> {
        for step in self.work() {
            for edit in &step.edits {
                journal::keep_copy(host, &step.sight.knob, edit)?;
            }
        }
        Ok(())
    }
}
