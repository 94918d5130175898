//! A trial is many switches as one transaction, which leaves no mark on the history.

use std::collections::BTreeSet;

use super::audit::Audit;
use super::observe::was_wiped;
use super::ownership::{self, Evidence, Ownership};
use super::transaction::{carry_out, is_finished, save_intent};
use super::{Ending, Intent, Plan, Reconciled, Row, record};
use crate::error::Failure;
use crate::host::Host;
use crate::journal::{Journal, Replaced, Run, Trial};
use crate::knob::{Knob, ReadBack, Value};

/// Carries out one switch, having first recorded the way back to before the whole trial.
pub fn try_out(host: &Host, journal: &mut Journal, plan: &Plan) -> Result<Vec<Row>, Failure> {
    if !plan.has_work() && journal.trial.is_some() {
        return Ok(carry_out(&Audit::new(host, journal), journal, plan));
    }
    plan.require_lasting_journal(host)?;
    plan.keep_edits(host)?;
    let found = journal.clone();
    let trial = journal.trial.get_or_insert_with(|| Trial {
        entries: found.entries.clone(),
        before: vec![],
    });
    trial.before = way_back(host, trial);
    extend_way_back(trial, plan);
    if let Err(failure) = save_intent(host, journal, plan, Run::Bench) {
        *journal = found;
        return Err(failure);
    }

    let rows = carry_out(&Audit::new(host, journal), journal, plan);
    if let Some(trial) = &mut journal.trial {
        for replaced in &mut trial.before {
            if can_be_watched(&replaced.knob) {
                replaced.left = replaced.knob.read(host).ok();
            }
        }
    }
    journal.save(host)?;
    Ok(rows)
}

/// Puts the machine and the entries back as they were. None if no trial is open.
pub fn end_trial(host: &Host, journal: &mut Journal) -> Option<Reconciled> {
    journal.follow_interfaces(host);
    let trial = journal.trial.as_mut()?;
    trial.before = way_back(host, trial);
    let plan = Plan::for_values(
        host,
        journal,
        &journal.trial.as_ref()?.before,
        Intent::EndTrial,
    );
    // A full disk must not keep the trial's settings in force, so neither error stops the undo.
    let uncopied = plan.keep_edits(host).err();
    record::before_writes(journal, &plan);
    // Without this, a kill would leave the values that are back looking like someone else's.
    journal.save(host).ok();
    let rows = carry_out(&Audit::new(host, journal), journal, &plan);
    if is_finished(&rows) {
        close(journal, &plan);
    }
    Some(Reconciled {
        rows,
        ending: Ending::Done,
        unrecorded: journal.save_and_clean_up(host).err().or(uncopied),
    })
}

impl Plan {
    /// The way back from an open trial.
    pub fn after_trial(host: &Host, journal: &Journal) -> Option<Self> {
        let replaced = way_back(host, journal.trial.as_ref()?);
        Some(Self::for_values(host, journal, &replaced, Intent::EndTrial))
    }
}

/// Brings back the entries from before the trial, once `undo` has finished.
fn close(journal: &mut Journal, undo: &Plan) {
    let Some(trial) = journal.trial.take() else {
        return;
    };
    let mut during = std::mem::replace(&mut journal.entries, trial.entries);
    // What a guard kept from going back is still ours to undo.
    for Replaced { knob, .. } in &trial.before {
        if !undo.changes.contains_key(knob) {
            journal.entries.extend(during.remove_entry(knob));
        }
    }
    journal.unfinished = None;
}

/// Adds the knobs that `plan` is the first to change.
fn extend_way_back(trial: &mut Trial, plan: &Plan) {
    let known: BTreeSet<Knob> = trial.before.iter().map(|one| one.knob.clone()).collect();
    for change in plan.work() {
        let seen = &change.seen;
        if known.contains(&seen.knob) {
            continue;
        }
        let mut replaced = change.replaced(None);
        // An interface that was made during the trial has had the trial's value from the start.
        if seen.owner == Ownership::Us && !trial.entries.contains_key(&seen.knob) {
            replaced.value = seen.baseline.clone();
        }
        trial.before.push(replaced);
    }
}

/// Whether a new value that is seen in it between two switches can be taken as the way back.
fn can_be_watched(knob: &Knob) -> bool {
    !knob.is_persistent() && knob.behaviour().read_back == ReadBack::Exact
}

/// The values from before the trial, but for those that others have set since its last switch.
fn way_back(host: &Host, trial: &Trial) -> Vec<Replaced> {
    let mut all = trial.before.clone();
    for replaced in &mut all {
        let knob = &replaced.knob;
        if let Some(left) = replaced.left.take()
            && let Ok(now) = knob.read(host)
            && now != left
            && ownership::is_changed_by_others(knob, &left, &now, evidence(host, knob, &now))
        {
            replaced.value = now;
        }
    }
    all
}

fn evidence(host: &Host, knob: &Knob, now: &Value) -> Evidence {
    let default = knob.inherits_from();
    let is_inherited = default.is_some_and(|default| default.read(host).as_ref() == Ok(now));
    if is_inherited || was_wiped(host, knob, now) {
        Evidence::SideEffect
    } else {
        Evidence::None
    }
}
