//! A plan's two marks on the journal: before its first write, and once every knob has been read back.

use std::collections::BTreeSet;

use super::compare::Sight;
use super::execute::Writes;
use super::plan::{Action, Move};
use super::{Plan, Row, Status};
use crate::host::Host;
use crate::journal::{Cause, Entry, Journal, Outcome, Replaced};
use crate::knob::{Fault, Value};
use crate::target::Key;

pub(super) struct ReadBack {
    pub rows: Vec<Row>,
    /// The earlier values of the knobs that moved, or may have.
    pub replaced: Vec<Replaced>,
}

type Write<'a> = Option<&'a Result<(), Fault>>;

impl Plan {
    pub(super) fn priors(&self) -> Vec<Replaced> {
        self.work().map(|step| step.prior(None)).collect()
    }

    /// Whether it only puts back baselines, which can be done again without any record of it.
    pub(super) fn only_returns(&self) -> bool {
        self.work().all(|Move { sight, .. }| {
            !sight.differs() || sight.knob.holds(&sight.wanted, &sight.baseline)
        })
    }

    /// Gives every knob that may move a baseline and an unfinished write.
    pub(super) fn mark(&self, journal: &mut Journal) {
        for step in self.work() {
            if step.owns_entry(journal) {
                let Sight {
                    knob,
                    cause,
                    baseline,
                    ..
                } = step.sight.clone();
                journal.entries.insert(
                    knob,
                    Entry {
                        cause,
                        baseline,
                        outcome: Outcome::Interrupted,
                    },
                );
            }
        }
    }

    /// Reads every knob again, once all writes are done, and records what is there.
    pub(super) fn read_back(
        &self,
        host: &Host,
        journal: &mut Journal,
        writes: &Writes,
    ) -> ReadBack {
        let mut rows = self.settled.clone();
        let mut replaced = vec![];
        let mut moot = vec![];
        let mut returned = vec![];
        for step in self.moves.values() {
            let sight = &step.sight;
            let write = writes.results.get(&sight.knob);
            if !step.is_work() {
                rows.push(match write {
                    Some(Err(fault)) => sight
                        .row(host, Status::Failed)
                        .with_detail(fault.to_string()),
                    _ => sight.verdict(host),
                });
                continue;
            }
            let after = read_again(host, sight, write);
            if sight.cause.companion && sight.knob.is_gone(host) {
                journal.entries.remove(&sight.knob);
                continue;
            }
            if !after
                .as_ref()
                .is_ok_and(|after| sight.knob.holds(after, &sight.now))
            {
                replaced.push(step.prior(after.clone().ok()));
            }
            let after = match after {
                Ok(after) => after,
                Err(fault) => {
                    rows.push(step.unreadable_row(host, &fault, write));
                    continue;
                }
            };
            let row = if is_moot(step, &after) {
                moot.push(sight);
                None
            } else {
                step.result(host, &after, write)
            };
            let is_pending = row
                .as_ref()
                .is_some_and(|row| row.status == Status::Pending);
            rows.extend(row.map(|row| step.with_copy_note(row)));
            if step.owns_entry(journal)
                && let Some(entry) = journal.entries.get_mut(&sight.knob)
            {
                if sight.knob.holds(&after, &entry.baseline) && !is_pending {
                    returned.push(step);
                }
                entry.outcome = Outcome::Observed(after);
            }
        }
        for knob in &self.dropped {
            journal.entries.remove(knob);
        }
        rows.extend(self.restore_latecomers(host, journal));
        close_entries(host, journal, &returned, &moot);
        ReadBack { rows, replaced }
    }

    /// Restores the interfaces that were made during this run, and inherited our default just before it went back.
    fn restore_latecomers(&self, host: &Host, journal: &mut Journal) -> Vec<Row> {
        let mut rows = vec![];
        for Move { sight, .. } in self
            .work()
            .filter(|step| step.action == Action::Restore && step.sight.differs())
        {
            let outcome = Outcome::Observed(sight.now.clone());
            let entry = Entry {
                cause: sight.cause.clone(),
                baseline: sight.baseline.clone(),
                outcome,
            };
            for heir in journal.adopt_heirs(host, &sight.knob, &entry) {
                let row = |status| Row::of(host, &sight.cause.key, &heir, &sight.wanted, status);
                let written = heir
                    .write(host, &sight.wanted)
                    .and_then(|()| heir.read(host));
                if heir.is_gone(host) {
                    journal.entries.remove(&heir);
                } else if written.as_ref() == Ok(&sight.wanted) {
                    journal
                        .entries
                        .entry(heir.clone())
                        .and_modify(|it| it.outcome = Outcome::Observed(sight.wanted.clone()));
                    rows.push(Row {
                        previous: sight.show(&sight.now),
                        actual: sight.show(&sight.wanted),
                        ..row(Status::Restored)
                    });
                } else {
                    rows.push(
                        row(Status::Pending)
                            .with_detail("a later rollback finishes this".to_owned()),
                    );
                }
            }
        }
        rows
    }
}

/// Drops the entries that have nothing left to undo, but for the witnesses that another entry still needs.
fn close_entries(host: &Host, journal: &mut Journal, returned: &[&Move], moot: &[&Sight]) {
    for Move { sight, .. } in returned
        .iter()
        .filter(|step| step.sight.knob.governed_by().is_none())
    {
        journal.entries.remove(&sight.knob);
    }
    let returned: BTreeSet<_> = returned.iter().map(|step| &step.sight.knob).collect();
    let witnesses = journal
        .entries
        .iter()
        .filter(|(knob, entry)| entry.is_witness(knob));
    for (knob, mut entry) in witnesses
        .map(|(knob, entry)| (knob.clone(), entry.clone()))
        .collect::<Vec<_>>()
    {
        let governor = knob
            .governed_by()
            .and_then(|governor| journal.entries.get(&governor));
        let is_needed = knob.inherits_from().is_some()
            || !returned.contains(&knob)
            || knob.differs_from_default(host, &entry.baseline);
        match governor {
            Some(governor) if is_needed => {
                entry.cause = Cause {
                    key: governor.cause.key.clone(),
                    companion: true,
                };
                journal.entries.insert(knob, entry);
            }
            _ => _ = journal.entries.remove(&knob),
        }
    }

    let leaders = journal
        .entries
        .values()
        .filter(|entry| !entry.cause.companion);
    let leaders: BTreeSet<Key> = leaders.map(|entry| entry.cause.key.clone()).collect();
    for sight in moot
        .iter()
        .filter(|sight| !leaders.contains(&sight.cause.key))
    {
        journal.entries.remove(&sight.knob);
    }
}

fn read_again(host: &Host, sight: &Sight, write: Write) -> Result<Value, Fault> {
    match sight.knob.read(host) {
        Ok(_) if sight.knob.is_write_only() => Ok(if write == Some(&Ok(())) {
            &sight.wanted
        } else {
            &sight.now
        }
        .clone()),
        Err(Fault::Missing(_)) if sight.cause.companion => Ok(Value::Absent),
        other => other,
    }
}

/// A companion with nothing to go back to: a tunable of a governor not in use, a folder that others have filled.
fn is_moot(Move { sight, action, .. }: &Move, after: &Value) -> bool {
    let stuck = *action != Action::Follow && sight.cause.companion && *after != sight.wanted;
    stuck && (*after == Value::Absent || sight.wanted == Value::Absent)
}

impl Move {
    pub(super) fn prior(&self, left: Option<Value>) -> Replaced {
        let Sight {
            knob, cause, now, ..
        } = self.sight.clone();
        Replaced {
            knob,
            cause,
            value: now,
            left,
        }
    }

    /// Holding someone else's value, or another setting's, must not change that knob's journal entry.
    fn owns_entry(&self, journal: &Journal) -> bool {
        self.action != Action::Hold
            || journal.entries.get(&self.sight.knob).is_none_or(|entry| {
                entry.outcome == Outcome::Interrupted && entry.baseline == self.sight.now
            })
    }

    /// The row for a knob that cannot be read after the writes.
    fn unreadable_row(&self, host: &Host, fault: &Fault, write: Write) -> Row {
        let status = match fault {
            Fault::Failed(_) => Status::Unknown,
            Fault::Missing(_) | Fault::Unavailable(_) => Status::Pending,
        };
        let write_error = write
            .and_then(|write| write.as_ref().err())
            .filter(|error| *error != fault);
        let row = Row {
            actual: None,
            ..self.sight.row(host, status)
        };
        row.with_detail(write_error.map(Fault::to_string))
            .with_detail(fault.to_string())
    }

    /// The row for a knob that now holds `after`; none for a companion that nobody needs to hear of.
    fn result(&self, host: &Host, after: &Value, write: Write) -> Option<Row> {
        let (before, action) = (&self.sight, self.action);
        let wanted = if matches!(action, Action::Follow | Action::HandOver) {
            after
        } else {
            &before.wanted
        };
        let sight = Sight {
            now: after.clone(),
            wanted: wanted.clone(),
            ..before.clone()
        };
        let moved = !sight.knob.holds(after, &before.now)
            || (action == Action::Renew && write == Some(&Ok(())));
        let previous = sight.show(&before.now).filter(|_| moved);
        let row = |status| Row {
            previous: previous.clone(),
            ..sight.row(host, status)
        };
        Some(match (action, write) {
            (_, None) if sight.differs() => row(Status::Drift).with_detail("not tried".to_owned()),
            (Action::Set, Some(Err(Fault::Missing(why)))) => {
                row(Status::Unsupported).with_detail(why.clone())
            }
            (Action::Restore, Some(Err(Fault::Unavailable(why)))) => {
                row(Status::Pending).with_detail(why.clone())
            }
            // A value can read right although its write failed: it was to be renewed, or did not reach the disk.
            (_, Some(Err(fault @ Fault::Failed(_)))) => {
                row(Status::Failed).with_detail(fault.to_string())
            }
            (_, Some(Err(fault))) if sight.differs() || action == Action::Renew => {
                row(Status::Failed).with_detail(fault.to_string())
            }
            _ if sight.differs() => row(Status::Failed)
                .with_detail("the write was accepted, but another value is in force".to_owned()),
            _ if sight.cause.companion
                && (!moved || sight.knob.is_persistent() || *after == Value::Absent) =>
            {
                return None;
            }
            (Action::Hold, _) => return None,
            (Action::HandOver, _) if *after == before.wanted => row(Status::Restored),
            (Action::Follow | Action::HandOver, _) => row(Status::Changed)
                .with_detail(format!("moved by the kernel, with {}", sight.cause.key)),
            (Action::Restore, _) => match sight.knob.unfinished_undo(host) {
                Some(why) => row(Status::Pending).with_detail(why),
                None if moved => {
                    row(Status::Restored).with_detail(sight.knob.left_after_undo(host, after))
                }
                None => row(Status::Ok),
            },
            (Action::Set | Action::Renew | Action::Repeat | Action::Leave, _) => {
                let verdict = sight.verdict(host);
                let changed = moved && verdict.status == Status::Ok;
                let note = sight.note.clone().filter(|_| moved);
                Row {
                    status: if changed {
                        Status::Changed
                    } else {
                        verdict.status
                    },
                    previous,
                    ..verdict
                }
                .with_detail(note)
            }
        })
    }
}
