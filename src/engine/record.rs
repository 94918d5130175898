//! A plan's two marks on the journal: one before its first write, and one after the read-back.

use std::collections::BTreeSet;

use super::Plan;
use super::change::{Action, Change};
use super::judge::WriteResult;
use super::observation::{AfterWrite, Observation};
use crate::journal::{Cause, Entry, Journal, Outcome};
use crate::knob::Knob;
use crate::target::Key;

/// Gives every knob that may change a baseline, and says that its write has not finished.
pub(super) fn before_writes(journal: &mut Journal, plan: &Plan) {
    for change in plan.work() {
        if owns_entry(journal, change) {
            let entry = Entry {
                cause: change.seen.cause.clone(),
                baseline: change.seen.baseline.clone(),
                outcome: Outcome::Interrupted,
            };
            journal.entries.insert(change.seen.knob.clone(), entry);
        }
    }
}

/// Records what a knob holds now, and closes its entry if nothing is left to undo.
pub(super) fn after_write(
    journal: &mut Journal,
    change: &Change,
    after: &AfterWrite,
    result: &WriteResult,
) {
    let knob = &change.seen.knob;
    if *result == WriteResult::Gone {
        journal.entries.remove(knob);
        return;
    }
    // A knob that cannot be read keeps its unfinished write, so the next undo takes it for ours.
    if let Ok(value) = &after.value
        && owns_entry(journal, change)
        && let Some(entry) = journal.entries.get_mut(knob)
    {
        entry.outcome = Outcome::Observed(value.clone());
        let is_pending = matches!(result, WriteResult::Pending(_));
        if knob.holds(value, &entry.baseline) && !is_pending && !after.needs_witness {
            journal.entries.remove(knob);
        }
    }
}

/// To preserve someone else's value, or another setting's, must not change that knob's entry.
fn owns_entry(journal: &Journal, Change { seen, action, .. }: &Change) -> bool {
    match journal.entries.get(&seen.knob) {
        // Only the entry that `before_writes` has made for it is its own.
        Some(entry) if *action == Action::Preserve => {
            entry.outcome == Outcome::Interrupted && entry.baseline == seen.now
        }
        _ => true,
    }
}

/// A witness lasts as long as the entry of the knob that governs it, and belongs to that setting.
pub(super) fn update_witnesses(journal: &mut Journal) {
    let mut witnesses: Vec<(Knob, Option<Cause>)> = vec![];
    for (knob, entry) in &journal.entries {
        if entry.is_witness(knob) {
            let governing = knob
                .governed_by()
                .and_then(|other| journal.entries.get(&other));
            let cause = governing.map(|entry| Cause::companion_of(&entry.cause.key));
            witnesses.push((knob.clone(), cause));
        }
    }
    for (knob, cause) in witnesses {
        if let Some(cause) = cause
            && let Some(entry) = journal.entries.get_mut(&knob)
        {
            entry.cause = cause;
        } else {
            journal.entries.remove(&knob);
        }
    }
}

/// A stale companion can come back with its leader, so it stays for as long as its setting does.
pub(super) fn drop_stale_companions(journal: &mut Journal, stale: &[&Observation]) {
    let leaders = journal
        .entries
        .values()
        .filter(|entry| !entry.cause.companion);
    let in_force: BTreeSet<Key> = leaders.map(|entry| entry.cause.key.clone()).collect();
    for seen in stale {
        if !in_force.contains(&seen.cause.key) {
            journal.entries.remove(&seen.knob);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::examples::{self, applied, change, interrupted, journal_of};
    use crate::knob::{Fault, Value};

    #[test]
    fn an_entry_is_closed_only_when_its_knob_is_seen_at_its_baseline() {
        let knob = examples::sysctl();
        let undo = change(&knob, Action::Restore, "10", "60");
        let failed = WriteResult::Failed(String::new());
        let pending = WriteResult::Pending(String::new());
        let unknown = WriteResult::Unknown(String::new());
        for (reads, result, expected) in [
            (Some("60"), WriteResult::Restored, None),
            (Some("60"), pending, Some(applied("60", "60"))),
            (Some("10"), failed, Some(applied("60", "10"))),
            (None, unknown, Some(interrupted("60"))),
            (None, WriteResult::Gone, None),
        ] {
            let mut journal = journal_of(&knob, interrupted("60"));
            let value = reads.map(Value::new).ok_or(Fault::Failed(String::new()));
            after_write(&mut journal, &undo, &AfterWrite::new(None, value), &result);
            assert_eq!(journal.entries.get(&knob), expected.as_ref(), "{result:?}");
        }
    }

    #[test]
    fn preserving_a_knob_leaves_the_entry_of_its_own_setting() {
        let knob = examples::sysctl();
        let mut journal = journal_of(&knob, applied("60", "10"));
        let mut plan = Plan::default();
        plan.changes
            .insert(knob.clone(), change(&knob, Action::Preserve, "10", "10"));
        before_writes(&mut journal, &plan);
        assert_eq!(journal.entries[&knob], applied("60", "10"));
    }
}
