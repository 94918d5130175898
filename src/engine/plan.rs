//! What a run is going to do to each knob.

use std::collections::BTreeMap;

use super::compare::Sight;
use super::{Row, Status};
use crate::error::Failure;
use crate::host::Host;
use crate::knob::Knob;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    /// Overwrites other people's later values, which become the baselines.
    Apply,
    /// Leaves them, unless forced.
    Undo { force: bool },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Action {
    /// It is right, and nothing in this plan disturbs it.
    Leave,
    Set,
    /// It reads right but has lost its effect, so it is written again.
    Renew,
    Restore,
    /// A companion that has to stay as it is.
    Hold,
    /// A companion that the kernel may move; we only record where.
    Follow,
}

#[derive(Debug, Clone)]
pub(super) struct Move {
    pub sight: Sight,
    pub action: Action,
}

pub struct Plan {
    pub(super) moves: BTreeMap<Knob, Move>,
    /// Rows that no write can change.
    pub(super) settled: Vec<Row>,
    /// Entries whose knob is never put back.
    pub(super) kept: Vec<Knob>,
    /// The first reason not to start.
    pub refusal: Option<Failure>,
}

impl Plan {
    /// Whether carrying it out would touch a knob or an entry.
    pub fn has_work(&self) -> bool {
        !self.kept.is_empty() || self.moves.values().any(|step| step.action != Action::Leave)
    }

    /// What carrying it out would change, as `drift`.
    pub fn preview(&self, host: &Host) -> Vec<Row> {
        let row = |Move { sight, action }: &Move| match action {
            Action::Leave | Action::Set | Action::Renew => {
                let caveat = sight.knob.caveat(host, &sight.now).filter(|_| sight.differs());
                Some(sight.verdict(host).saying(caveat))
            }
            Action::Restore if sight.differs() => {
                Some(sight.row(host, Status::Drift).saying("goes back to what it was".to_owned()))
            }
            Action::Restore | Action::Hold | Action::Follow => None,
        };
        self.moves.values().filter_map(row).chain(self.settled.iter().cloned()).collect()
    }
}
