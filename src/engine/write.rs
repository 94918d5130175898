//! The writes, and their order.

use std::collections::BTreeMap;

use super::change::{Action, Change};
use super::observation::Observation;
use super::{Plan, Row, Status};
use crate::host::Host;
use crate::journal::{Entry, Journal, Outcome};
use crate::knob::{Fault, Knob, Stage};

#[derive(Default)]
pub(super) struct Writes {
    /// A knob that is not in it was never reached.
    pub results: BTreeMap<Knob, Result<(), Fault>>,
    /// Whether they were stopped before the last.
    pub cut_short: bool,
    pub any_failed: bool,
}

/// What an error in one write means for the others.
enum OnError {
    /// Its own row reports it, and it holds nothing up.
    GoOn,
    /// It may pass once the other knobs of its stage have been written.
    Retry,
    Fail,
}

/// Writes stage by stage, for as long as `go_on` agrees.
pub(super) fn plan(host: &Host, plan: &Plan, go_on: &dyn Fn(&Writes) -> bool) -> Writes {
    plan.note_earlier_files(host);
    let mut order = vec![];
    for change in plan.changes.values() {
        if change.action != Action::Leave && change.action != Action::RecordOnly {
            order.push(change);
        }
    }
    // Within a stage, what is given back comes first: one pool's pages can then go to another.
    order.sort_by_key(|change| (stage(change), change.action == Action::Set, rank(change)));

    let mut writes = Writes::default();
    for changes in order.chunk_by(|a, b| stage(a) == stage(b)) {
        write_stage(host, changes.to_vec(), go_on, &mut writes);
        if writes.cut_short {
            break;
        }
    }
    writes
}

fn stage(Change { seen, action, .. }: &Change) -> Stage {
    if *action == Action::HandOver {
        return Stage::Prepare;
    }
    seen.knob.stage(&seen.wanted)
}

fn rank(Change { seen, .. }: &Change) -> i64 {
    seen.knob.rank(&seen.now, &seen.wanted)
}

/// Goes over the refused writes again, for as long as each pass gets at least one through.
fn write_stage(
    host: &Host,
    mut changes: Vec<&Change>,
    go_on: &dyn Fn(&Writes) -> bool,
    writes: &mut Writes,
) {
    while !changes.is_empty() {
        let mut refused = vec![];
        for &change in &changes {
            if !go_on(writes) {
                writes.cut_short = true;
                return;
            }
            let result = write_if_needed(host, change);
            if let Err(fault) = &result {
                match on_error(host, change, fault) {
                    OnError::GoOn => {}
                    OnError::Retry => refused.push(change),
                    OnError::Fail => writes.any_failed = true,
                }
            }
            writes.results.insert(change.seen.knob.clone(), result);
        }
        if refused.len() == changes.len() {
            writes.any_failed = true;
            return;
        }
        changes = refused;
    }
}

fn write_if_needed(host: &Host, Change { seen, action, .. }: &Change) -> Result<(), Fault> {
    let Observation { knob, wanted, .. } = seen;
    // An earlier write of this run may have changed it, either way.
    let now = if knob.is_write_only() {
        seen.now.clone()
    } else {
        knob.read(host)?
    };
    let is_unfinished = *action == Action::Restore && knob.unfinished_undo(host).is_some();
    if action.is_repeated() || is_unfinished || !knob.holds(&now, wanted) {
        knob.write(host, wanted)?;
    }
    Ok(())
}

fn on_error(host: &Host, Change { seen, action, .. }: &Change, fault: &Fault) -> OnError {
    match fault {
        // It is then unsupported.
        Fault::Missing(_) => return OnError::GoOn,
        // It is then pending.
        Fault::Unavailable(_) if *action == Action::Restore => return OnError::GoOn,
        Fault::Unavailable(_) | Fault::Failed(_) => {}
    }
    if seen.cause.companion && seen.knob.is_gone(host) {
        return OnError::GoOn;
    }
    if seen.knob.behaviour().errno.retries() {
        return OnError::Retry;
    }
    match seen.knob.read(host) {
        Ok(_) => OnError::Fail,
        // It is then unknown.
        Err(_) => OnError::GoOn,
    }
}

/// Restores the interfaces that were made during this run, and that inherited our value of a
/// default just before it went back.
pub(super) fn late_heirs(host: &Host, journal: &mut Journal, default: &Observation) -> Vec<Row> {
    let entry = Entry {
        cause: default.cause.clone(),
        baseline: default.baseline.clone(),
        outcome: Outcome::Observed(default.now.clone()),
    };
    let wanted = &default.wanted;
    let mut rows = vec![];
    for heir in journal.adopt_heirs(host, &default.knob, &entry) {
        let value = heir.write(host, wanted).and_then(|()| heir.read(host));
        if heir.is_gone(host) {
            journal.entries.remove(&heir);
        } else if value.as_ref() == Ok(wanted) {
            if let Some(entry) = journal.entries.get_mut(&heir) {
                entry.outcome = Outcome::Observed(wanted.clone());
            }
            rows.push(Row {
                previous: Some(default.show(&default.now)),
                actual: Some(default.show(wanted)),
                ..Row::of(&default.cause.key, &heir, wanted, Status::Restored)
            });
        } else {
            let row = Row::of(&default.cause.key, &heir, wanted, Status::Pending);
            rows.push(row.with_detail("a later rollback finishes this".to_owned()));
        }
    }
    rows
}
