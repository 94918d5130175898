//! A plan as a transaction: what is made durable when, and what happens when a write fails.

use std::sync::atomic::{AtomicBool, Ordering};

use super::record::ReadBack;
use super::{Intent, Plan, Row, Status};
use crate::error::Failure;
use crate::host::Host;
use crate::journal::{Journal, Run};
use crate::target::Target;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnFailure {
    Undo,
    KeepGoing,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Done,
    /// A write failed, and the rest was put back.
    Failed,
    /// A signal came, and all was put back.
    Stopped,
}

pub struct Reconciled {
    pub rows: Vec<Row>,
    pub ending: Ending,
    /// The knobs were written, but the journal could not say so afterwards.
    pub unrecorded: Option<Failure>,
}

/// Makes `target` the active one. An error means that nothing was written.
///
/// Without a target the plan renews the active one, as at boot, and history stays as it is.
pub fn apply(
    host: &Host,
    journal: &mut Journal,
    plan: &Plan,
    target: Option<Target>,
    on_failure: OnFailure,
    stop: &AtomicBool,
) -> Result<Reconciled, Failure> {
    plan.require_lasting_journal(host)?;
    plan.keep_edits(host)?;
    let (found, is_step) = (journal.clone(), target.is_some());
    if let Some(target) = target {
        journal.push(target, plan.priors());
    }
    if plan.has_work() {
        plan.mark(journal);
        journal.unfinished = Some(if is_step { Run::Apply } else { Run::Boot });
        if let Err(failure) = journal.save(host) {
            // The failure may have come after the rename, at the folder's fsync.
            *journal = found;
            if journal.is_empty() {
                conclude(host, journal);
            }
            return Err(failure);
        }
    }

    let stopped = || stop.load(Ordering::Relaxed);
    let writes = plan.write(host, |failed| {
        !stopped() && (!failed || on_failure == OnFailure::KeepGoing)
    });
    let ReadBack { mut rows, replaced } = plan.read_back(host, journal, &writes);
    let ending = match on_failure {
        _ if stopped() => Ending::Stopped,
        OnFailure::Undo
            if writes.cut_short || rows.iter().any(|row| row.status == Status::Failed) =>
        {
            Ending::Failed
        }
        _ => Ending::Done,
    };

    let mut stands = !replaced.is_empty() || journal.active() != found.active();
    if ending != Ending::Done {
        // The journal on disk already covers every one of these knobs.
        let back = Plan::for_values(host, journal, &replaced, Intent::Undo { force: true });
        back.mark(journal);
        let undone = back
            .read_back(host, journal, &back.write(host, |_| true))
            .rows;
        stands = undone.iter().any(|row| row.status.is_unfinished());
        if !stands {
            // An edit that was a conflict before is one again, and a baseline that was replaced is back.
            journal.entries.clone_from(&found.entries);
        }
        rows = after_undo(rows, undone);
    }
    match journal.history.last_mut() {
        Some(step) if is_step && stands => step.before = Some(replaced),
        Some(_) if is_step => _ = journal.history.pop(),
        // What a boot run replaced is in no step, so the way back is through the target before.
        Some(step) if !replaced.is_empty() => step.before = None,
        _ => {}
    }
    journal.trim();
    (journal.unfinished, journal.boot_skipped) = (None, None);
    let unrecorded = if plan.has_work() || journal.rebooted || *journal != found {
        conclude(host, journal)
    } else {
        None
    };
    Ok(Reconciled {
        rows,
        ending,
        unrecorded,
    })
}

/// Carries out a rollback. `update` then adjusts the history, knowing whether all was finished.
pub fn undo(
    host: &Host,
    journal: &mut Journal,
    plan: &Plan,
    update: impl FnOnce(&mut Journal, bool),
) -> Result<Reconciled, Failure> {
    if plan.has_work() {
        let repeatable = plan.only_returns();
        if !repeatable {
            plan.require_lasting_journal(host)?;
        }
        plan.keep_edits(host)?;
        plan.mark(journal);
        journal.unfinished = Some(Run::Rollback);
        // A full disk must not block the way back to the baselines.
        journal
            .save(host)
            .or_else(|failure| if repeatable { Ok(()) } else { Err(failure) })?;
    }
    let rows = plan
        .read_back(host, journal, &plan.write(host, |_| true))
        .rows;
    update(journal, !rows.iter().any(|row| row.status.is_unfinished()));
    journal.unfinished = None;
    Ok(Reconciled {
        rows,
        ending: Ending::Done,
        unrecorded: conclude(host, journal),
    })
}

pub(super) fn conclude(host: &Host, journal: &mut Journal) -> Option<Failure> {
    journal.save(host).map(|()| journal.sweep(host)).err()
}

/// The rows of a failed apply, once its undo has had the last word on each knob.
fn after_undo(mut rows: Vec<Row>, undone: Vec<Row>) -> Vec<Row> {
    let left: Vec<Row> = undone
        .into_iter()
        .filter(|row| row.status.is_unfinished() || row.status == Status::Kept)
        .collect();
    for row in rows.iter_mut().filter(|row| row.previous.is_some()) {
        if !left
            .iter()
            .any(|other| other.knob == row.knob && other.instance == row.instance)
        {
            let reached =
                std::mem::replace(&mut row.actual, row.previous.take()).unwrap_or_default();
            if row.status == Status::Failed {
                *row = row
                    .clone()
                    .with_detail(format!("it read {reached}, and was put back"));
            } else {
                (row.status, row.detail) = (Status::Undone, None);
            }
        }
    }
    rows.extend(
        left.into_iter()
            .map(|row| row.with_detail("while undoing this apply".to_owned())),
    );
    rows
}
