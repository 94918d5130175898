//! The first rollback after a killed trial, of `bench --ab` or `optimize`, undoes only that.

use super::Context;
use super::rollback::report_of;
use crate::engine;
use crate::journal::{Activity, Journal};
use crate::report::{Settings, View};
use crate::target::Target;

/// Undoes an interrupted bench. None if there was none.
pub fn end(context: &Context, journal: &mut Journal, activity: &Activity) -> Option<Settings> {
    let report = if is_idle(journal, activity) {
        journal.clean_up(context.host);
        context.report(View::Done, vec![])
    } else {
        report_of(context, engine::end_trial(context.host, journal)?)
    };
    let mut report = with_notes(report, journal.active());
    if journal.active().is_none() && !journal.is_empty() {
        report.note("The journal holds more; another rollback undoes that.");
    }
    Some(report)
}

/// A bench that was killed before its first switch, or after its last, has left at most a draft.
/// The first rollback still has to leave the profile in force.
pub fn is_idle(journal: &Journal, activity: &Activity) -> bool {
    let is_closed = journal.trial.is_none() && journal.unfinished.is_none();
    is_closed && *activity == Activity::InterruptedBench
}

pub fn with_notes(mut report: Settings, active: Option<&Target>) -> Settings {
    report.note("This undoes only the interrupted bench or optimize run.");
    if let Some(Target { profile, .. }) = active {
        report.note(format!(
            "Profile {profile} stays active; another rollback undoes that."
        ));
    }
    report
}
