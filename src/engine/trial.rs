//! Many switches as one transaction, which leaves no mark on the history.

use super::reconcile::conclude;
use super::{Ending, Plan, Reconciled, Row};
use crate::error::Failure;
use crate::host::Host;
use crate::journal::{Journal, Run, Trial};

/// Carries out one switch, having first recorded the way back to before the whole trial.
pub fn try_out(host: &Host, journal: &mut Journal, plan: &Plan) -> Result<Vec<Row>, Failure> {
    if plan.has_work() || journal.trial.is_none() {
        let found = journal.clone();
        let trial = journal.trial.get_or_insert_with(|| Trial { entries: found.entries.clone(), before: vec![] });
        let known: std::collections::BTreeSet<_> = trial.before.iter().map(|prior| prior.knob.clone()).collect();
        trial.before.extend(plan.priors().into_iter().filter(|prior| !known.contains(&prior.knob)));
        plan.mark(journal);
        journal.unfinished = Some(Run::Bench);
        journal.save(host).inspect_err(|_| *journal = found)?;
    }
    // What is read back need not be saved: until the trial ends, its own record overrules the entries.
    Ok(plan.read_back(host, journal, &plan.write(host, |_| true)).rows)
}

impl Plan {
    /// The way back from an open trial. Whatever a knob holds in the middle of one counts as ours.
    pub fn after_trial(host: &Host, journal: &Journal) -> Option<Self> {
        Some(Self::for_values(host, journal, &journal.trial.as_ref()?.before, true))
    }
}

/// Puts the machine and the entries back as they were. None if no trial is open.
pub fn end_trial(host: &Host, journal: &mut Journal) -> Option<Reconciled> {
    let plan = Plan::after_trial(host, journal)?;
    plan.mark(journal);
    let rows = plan.read_back(host, journal, &plan.write(host, |_| true)).rows;
    if let Some(trial) = journal.trial.take_if(|_| !rows.iter().any(|row| row.status.is_unfinished())) {
        (journal.entries, journal.unfinished) = (trial.entries, None);
    }
    Some(Reconciled { rows, ending: Ending::Done, unrecorded: conclude(host, journal) })
}
