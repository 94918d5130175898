//! Carrying out a plan: mark the entries, write the knobs, read them back.

use std::collections::{BTreeMap, BTreeSet};

use super::compare::{Sight, baseline};
use super::plan::{Action, Move};
use super::{Plan, Row, Status};
use crate::host::Host;
use crate::journal::{Entry, Journal, Outcome, Prior};
use crate::knob::{Fault, Key, Knob, Stage, Value};

/// How each write went. A knob that is not in it was never reached.
pub(super) type Writes = BTreeMap<Knob, Result<(), Fault>>;

pub(super) struct ReadBack {
    pub rows: Vec<Row>,
    /// The earlier values of the knobs that moved, or may have.
    pub replaced: Vec<Prior>,
}

impl Move {
    fn prior(&self, left: Option<Value>) -> Prior {
        let Sight { knob, cause, now, .. } = self.sight.clone();
        Prior { knob, cause, value: now, left }
    }

    fn stage(&self) -> Stage {
        self.sight.knob.stage(&self.sight.wanted)
    }

    fn write_if_needed(&self, host: &Host) -> Result<(), Fault> {
        let Sight { knob, wanted, .. } = &self.sight;
        // An earlier write of this run may have moved it, either way.
        let now = if knob.is_blind() { self.sight.now.clone() } else { knob.read(host)? };
        if self.action == Action::Renew || !knob.holds(&now, wanted) { knob.write(host, wanted) } else { Ok(()) }
    }

    /// Holding someone else's value, or another setting's, must not rewrite that knob's story.
    fn owns_entry(&self, journal: &Journal) -> bool {
        self.action != Action::Hold
            || journal
                .entries
                .get(&self.sight.knob)
                .is_none_or(|entry| entry.outcome == Outcome::Interrupted && entry.baseline == self.sight.now)
    }
}

impl Plan {
    fn work(&self) -> impl Iterator<Item = &Move> {
        self.moves.values().filter(|step| step.action != Action::Leave)
    }

    pub(super) fn priors(&self) -> Vec<Prior> {
        self.work().map(|step| step.prior(None)).collect()
    }

    /// Whether it only puts back baselines, which can be done again without any record of it.
    pub(super) fn only_returns(&self, journal: &Journal) -> bool {
        let returns = |sight: &Sight| {
            journal.entries.get(&sight.knob).is_some_and(|entry| sight.knob.holds(&sight.wanted, &entry.baseline))
        };
        self.work().all(|Move { sight, .. }| !sight.differs() || returns(sight))
    }

    /// Gives every knob that may move a baseline and an unfinished write.
    pub(super) fn mark(&self, journal: &mut Journal) {
        for step in self.work() {
            let Sight { knob, cause, now, .. } = &step.sight;
            if !step.owns_entry(journal) {
                continue;
            }
            let baseline = match journal.entries.get(knob) {
                Some(entry) if step.action == Action::Restore => entry.baseline.clone(),
                _ => baseline(journal, knob, now),
            };
            journal
                .entries
                .insert(knob.clone(), Entry { cause: cause.clone(), baseline, outcome: Outcome::Interrupted });
        }
    }

    /// Writes stage by stage. Before each write, `go_on` hears whether one has failed.
    pub(super) fn write(&self, host: &Host, go_on: impl Fn(bool) -> bool) -> Writes {
        let mut order: Vec<&Move> = self.work().filter(|step| step.action != Action::Follow).collect();
        // Within a stage, what is given back comes first: one pool's pages can then go to another.
        order.sort_by_key(|step| (step.stage(), step.action == Action::Set));
        let (mut writes, mut failed) = (Writes::new(), false);
        for stage in order.chunk_by(|a, b| a.stage() == b.stage()) {
            let mut ahead = stage.to_vec();
            while !ahead.is_empty() {
                let tried = ahead.len();
                let mut refused = vec![];
                for step in ahead {
                    if !go_on(failed) {
                        return writes;
                    }
                    let result = step.write_if_needed(host);
                    match (&result, &step.sight.knob) {
                        (Ok(()) | Err(Fault::Missing(_)), _) => {}
                        // Sysctls can bound each other, so one may pass once its partner has moved.
                        (Err(_), Knob::Sysctl { .. }) => refused.push(step),
                        // A knob that can no longer be read is unknown, which does not stop the others.
                        (Err(_), knob) => failed |= knob.read(host).is_ok(),
                    }
                    writes.insert(step.sight.knob.clone(), result);
                }
                failed |= refused.len() == tried;
                ahead = if refused.len() < tried { refused } else { vec![] };
            }
        }
        writes
    }

    /// Reads every knob again, once all writes are done, and records what is there.
    pub(super) fn read_back(&self, host: &Host, journal: &mut Journal, writes: &Writes) -> ReadBack {
        let (mut rows, mut replaced, mut moot) = (self.settled.clone(), vec![], vec![]);
        for step in self.moves.values() {
            let Move { sight, action } = step;
            if *action == Action::Leave {
                rows.push(sight.verdict(host));
                continue;
            }
            let write = writes.get(&sight.knob);
            let after = observe(host, sight, write);
            if !after.as_ref().is_ok_and(|after| sight.knob.holds(after, &sight.now)) {
                replaced.push(step.prior(after.clone().ok()));
            }
            let row = match &after {
                Ok(after) if is_moot(step, after) => {
                    moot.push(sight);
                    None
                }
                Ok(after) => step.result(host, after, write),
                Err(Fault::Failed(why)) => {
                    Some(Row { actual: None, ..sight.row(host, Status::Unknown) }.saying(why.clone()))
                }
                Err(away) => Some(Row { actual: None, ..sight.row(host, Status::Pending) }.saying(away.to_string())),
            };
            if let Ok(after) = after
                && step.owns_entry(journal)
            {
                record(journal, &sight.knob, after, row.as_ref().is_some_and(|row| row.status == Status::Pending));
            }
            rows.extend(row);
        }
        self.kept.iter().for_each(|knob| _ = journal.entries.remove(knob));
        let leaders: BTreeSet<Key> = journal
            .entries
            .values()
            .filter(|entry| !entry.cause.companion)
            .map(|entry| entry.cause.key.clone())
            .collect();
        for sight in moot.into_iter().filter(|sight| !leaders.contains(&sight.cause.key)) {
            journal.entries.remove(&sight.knob);
        }
        ReadBack { rows, replaced }
    }
}

fn observe(host: &Host, sight: &Sight, write: Option<&Result<(), Fault>>) -> Result<Value, Fault> {
    match sight.knob.read(host) {
        Ok(_) if sight.knob.is_blind() => Ok(if write == Some(&Ok(())) { &sight.wanted } else { &sight.now }.clone()),
        Err(Fault::Missing(_)) if sight.cause.companion => Ok(Value::Absent),
        other => other,
    }
}

/// A companion with nothing to go back to: a tunable of a governor not in use, a folder that others have filled.
fn is_moot(Move { sight, action }: &Move, after: &Value) -> bool {
    let stuck = *action != Action::Follow && sight.cause.companion && *after != sight.wanted;
    stuck && (*after == Value::Absent || sight.wanted == Value::Absent)
}

fn record(journal: &mut Journal, knob: &Knob, after: Value, pending: bool) {
    let Some(entry) = journal.entries.get_mut(knob) else { return };
    if knob.holds(&after, &entry.baseline) && !pending {
        journal.entries.remove(knob);
    } else {
        entry.outcome = Outcome::Observed(after);
    }
}

impl Move {
    /// The row for a knob that now holds `after`; none for a companion that nobody needs to hear of.
    fn result(&self, host: &Host, after: &Value, write: Option<&Result<(), Fault>>) -> Option<Row> {
        let (before, action) = (&self.sight, self.action);
        let wanted = if action == Action::Follow { after } else { &before.wanted };
        let sight = Sight { now: after.clone(), wanted: wanted.clone(), ..before.clone() };
        let moved = !sight.knob.holds(after, &before.now) || (action == Action::Renew && write == Some(&Ok(())));
        let previous = sight.show(&before.now).filter(|_| moved);
        let row = |status| Row { previous: previous.clone(), ..sight.row(host, status) };
        Some(match (action, write) {
            (_, None) if sight.differs() => row(Status::Drift).saying("not tried".to_owned()),
            (Action::Set, Some(Err(Fault::Missing(why)))) => row(Status::Unsupported).saying(why.clone()),
            (Action::Restore, Some(Err(Fault::Away(why)))) => row(Status::Pending).saying(why.clone()),
            (_, Some(Err(fault))) if sight.differs() => row(Status::Failed).saying(fault.to_string()),
            _ if sight.differs() => {
                row(Status::Failed).saying("the write was accepted, but another value is in force".to_owned())
            }
            _ if sight.cause.companion && (!moved || sight.knob.is_on_disk() || *after == Value::Absent) => {
                return None;
            }
            (Action::Hold, _) => return None,
            (Action::Follow, _) => {
                row(Status::Changed).saying(format!("moved by the kernel, with {}", sight.cause.key))
            }
            (Action::Restore, _) => match sight.knob.unfinished_undo(host) {
                Some(why) => row(Status::Pending).saying(why),
                None => row(if moved { Status::Restored } else { Status::Ok }),
            },
            (Action::Set | Action::Renew | Action::Leave, _) => {
                let verdict = sight.verdict(host);
                let changed = moved && verdict.status == Status::Ok;
                let note = sight.note.clone().filter(|_| moved);
                Row { status: if changed { Status::Changed } else { verdict.status }, previous, ..verdict }.saying(note)
            }
        })
    }
}
