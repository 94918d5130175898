//! Many switches as one transaction, which leaves no mark on the history.

use std::collections::BTreeSet;

use super::ownership::Ownership;
use super::reconcile::conclude;
use super::{Ending, Intent, Plan, Reconciled, Row};
use crate::error::Failure;
use crate::host::Host;
use crate::journal::{Journal, Replaced, Run, Trial};
use crate::knob::Knob;

/// Carries out one switch, having first recorded the way back to before the whole trial.
pub fn try_out(host: &Host, journal: &mut Journal, plan: &Plan) -> Result<Vec<Row>, Failure> {
    if !plan.has_work() && journal.trial.is_some() {
        return Ok(plan
            .read_back(host, journal, &plan.write(host, |_| true))
            .rows);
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
    plan.mark(journal);
    journal.unfinished = Some(Run::Bench);
    journal.save(host).inspect_err(|_| *journal = found)?;

    let rows = plan
        .read_back(host, journal, &plan.write(host, |_| true))
        .rows;
    for prior in journal
        .trial
        .iter_mut()
        .flat_map(|trial| &mut trial.before)
        .filter(|prior| is_watched(prior))
    {
        prior.left = prior.knob.read(host).ok();
    }
    journal.save(host)?;
    Ok(rows)
}

fn extend_way_back(trial: &mut Trial, plan: &Plan) {
    let known: BTreeSet<Knob> = trial
        .before
        .iter()
        .map(|prior| prior.knob.clone())
        .collect();
    for step in plan.work().filter(|step| !known.contains(&step.sight.knob)) {
        let mut prior = step.prior(None);
        // An interface that was made during the trial has had the trial's value from the start.
        if step.sight.owner == Ownership::Us && !trial.entries.contains_key(&prior.knob) {
            prior.value = step.sight.baseline.clone();
        }
        trial.before.push(prior);
    }
}

/// Whether a change that is seen in it between two switches can only be someone else's.
fn is_watched(Replaced { knob, .. }: &Replaced) -> bool {
    !(knob.is_persistent()
        || knob.is_write_only()
        || (knob.behaviour().read_back == crate::knob::ReadBack::Drifting))
}

/// The values from before the trial, but for those that someone else has set since its last switch.
fn way_back(host: &Host, trial: &Trial) -> Vec<Replaced> {
    let mut priors = trial.before.clone();
    for prior in &mut priors {
        if let Some(left) = prior.left.take()
            && let Ok(now) = prior.knob.read(host)
            && !prior.knob.holds(&now, &left)
            && !prior.knob.was_wiped(host, &now)
            && prior
                .knob
                .inherits_from()
                .is_none_or(|default| default.read(host).as_ref() != Ok(&now))
        {
            prior.value = now;
        }
    }
    priors
}

impl Plan {
    /// The way back from an open trial.
    pub fn after_trial(host: &Host, journal: &Journal) -> Option<Self> {
        Some(Self::for_values(
            host,
            journal,
            &way_back(host, journal.trial.as_ref()?),
            Intent::EndTrial,
        ))
    }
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
    // A full disk must not keep the trial's settings in force.
    let uncopied = plan.keep_edits(host).err();
    plan.mark(journal);
    // Without this, a kill would leave the values that are back looking like someone else's.
    journal.save(host).ok();
    let rows = plan
        .read_back(host, journal, &plan.write(host, |_| true))
        .rows;
    if let Some(trial) = journal
        .trial
        .take_if(|_| !rows.iter().any(|row| row.status.is_unfinished()))
    {
        let mut during = std::mem::replace(&mut journal.entries, trial.entries);
        // What a guard kept from going back is still ours to undo.
        for Replaced { knob, .. } in &trial.before {
            if !plan.moves.contains_key(knob) {
                journal.entries.extend(during.remove_entry(knob));
            }
        }
        journal.unfinished = None;
    }
    Some(Reconciled {
        rows,
        ending: Ending::Done,
        unrecorded: conclude(host, journal).or(uncopied),
    })
}
