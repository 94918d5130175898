//! Carrying out the start and the end of a lease.

use std::sync::atomic::AtomicBool;

use super::audit::Audit;
use super::change::Action;
use super::lease_plan::THEIRS_STAYS;
use super::ownership::Ownership;
use super::transaction::{attempt, carry_out, is_finished, prepare_undo};
use super::{Ending, OnFailure, Plan, Reconciled, Row, Status, record};
use crate::error::Failure;
use crate::host::Host;
use crate::journal::{Journal, Lease};
use crate::knob::Knob;

/// Starts `lease`, and undoes what is left of those that have ended. An error means that nothing
/// was written.
pub fn begin_lease(
    host: &Host,
    journal: &mut Journal,
    plan: &Plan,
    lease: &Lease,
    on_failure: OnFailure,
    stop: &AtomicBool,
) -> Result<Reconciled, Failure> {
    plan.require_lasting_journal(host)?;
    plan.keep_edits(host)?;
    let found = journal.clone();
    // It counts only once it is set, so that no other job carries on a prolog that was killed.
    journal.add_lease(lease.clone());
    journal.mark_as_ended(&lease.name);
    save_intent(host, journal, plan)?;

    let audit = Audit::of_lease(host, lease);
    let attempt = attempt(&audit, journal, &found, plan, on_failure, stop);
    if attempt.ending == Ending::Done {
        audit.event("lease-started");
        journal.put_last_lease_in_force();
        if is_finished(&attempt.rows) {
            forget_what_is_undone(journal, plan);
        }
    } else if attempt.is_undone {
        *journal = found;
        journal.keep_sign_of_reboot();
    }
    Ok(Reconciled {
        rows: attempt.rows,
        ending: attempt.ending,
        unrecorded: journal.save_and_clean_up(host).err(),
    })
}

/// Sets more for a lease that has just started. If that fails, the lease stays as it was.
pub fn extend_lease(
    host: &Host,
    journal: &mut Journal,
    plan: &Plan,
    lease: &Lease,
    on_failure: OnFailure,
    stop: &AtomicBool,
) -> Result<Reconciled, Failure> {
    let found = journal.clone();
    save_intent(host, journal, plan)?;
    let audit = Audit::of_lease(host, lease);
    let attempt = attempt(&audit, journal, &found, plan, on_failure, stop);
    Ok(Reconciled {
        rows: attempt.rows,
        ending: attempt.ending,
        unrecorded: journal.save_and_clean_up(host).err(),
    })
}

/// Undoes the leases that are marked as ended, `lease` among them. They stay in the journal until
/// all of them is undone.
pub fn end_leases(
    host: &Host,
    journal: &mut Journal,
    plan: &Plan,
    lease: &Lease,
) -> Result<Reconciled, Failure> {
    prepare_undo(host, plan, || save_intent(host, journal, plan))?;

    let audit = Audit::of_lease(host, lease);
    let mut rows = carry_out(&audit, journal, plan);
    explain_what_others_keep(plan, &mut rows);
    if is_finished(&rows) && plan.refusal.is_none() {
        audit.event("lease-ended");
        forget_what_is_undone(journal, plan);
    }
    Ok(Reconciled {
        rows,
        ending: Ending::Done,
        unrecorded: journal.save_and_clean_up(host).err(),
    })
}

/// `unfinished` is left alone: it is about the profile, and decides whether the next boot runs.
fn save_intent(host: &Host, journal: &mut Journal, plan: &Plan) -> Result<(), Failure> {
    for drifted in &plan.drifted {
        journal.drifted.retain(|one| one.knob != drifted.knob);
        journal.drifted.push(drifted.clone());
    }
    record::before_writes(journal, plan);
    journal.keep_sign_of_reboot();
    journal.save(host)
}

/// The leases that have ended, and the companions that `plan` has given back.
fn forget_what_is_undone(journal: &mut Journal, plan: &Plan) {
    journal.drop_ended_leases(|_| true);
    for change in plan.changes.values().filter(|change| change.restores()) {
        if change.seen.cause.companion {
            let all = &mut journal.drifted;
            all.retain(|found| !found.cause.companion || found.knob != change.seen.knob);
        }
    }
}

fn explain_what_others_keep(plan: &Plan, rows: &mut [Row]) {
    let mut theirs: Vec<&Knob> = vec![];
    for (knob, change) in &plan.changes {
        if change.seen.owner == Ownership::Other && change.action == Action::Restore {
            theirs.push(knob);
        }
    }
    for row in rows {
        if row.status == Status::Ok && row.knob.iter().any(|knob| theirs.contains(&knob)) {
            row.status = Status::Kept;
            row.add_detail(THEIRS_STAYS.to_owned());
        }
    }
}
