//! `dgx-tune boot`: the stored target again, from fresh baselines.

use std::sync::atomic::AtomicBool;

use super::{Context, late_sysctls, plan};
use crate::engine::{self, OnFailure};
use crate::error::Failure;
use crate::journal::{Journal, Run};
use crate::profile::Choice;
use crate::report::{Exit, View};

pub fn run(context: &Context) -> anyhow::Result<Exit> {
    let host = context.host;
    let _lock = context.lock(Run::Boot)?;
    let mut journal = Journal::adopt(host, context.machine.identity()?)?;
    context.upgrade(&mut journal)?;
    context.end_any_bench(&mut journal)?;
    let choice = match journal.active() {
        Some(target) if target.boot.is_some() => Choice::stored(target),
        _ => {
            return Ok(idle(
                context,
                "Nothing to do: no profile was applied with --persist.",
            ));
        }
    };
    if let Some(why) = reason_to_skip(context, &journal)? {
        // Only one boot is skipped for a run that did not finish.
        if journal.unfinished == Some(Run::Boot) {
            journal.unfinished = None;
        }
        journal.boot_skipped = Some(why.clone());
        journal.save(host)?;
        let apply = context.command("apply");
        return Ok(idle(
            context,
            &format!("This boot was skipped: {why}. To tune now: {apply}"),
        ));
    }

    // Set before anything can hang. Signals are not held: a run that was stopped has not finished.
    journal.unfinished = Some(Run::Boot);
    journal.save(host)?;
    let plan = plan::make(context, &choice, &journal);
    let never_stop = AtomicBool::new(false);
    let mut done = engine::apply(
        host,
        &mut journal,
        &plan,
        None,
        OnFailure::KeepGoing,
        &never_stop,
    )?;
    late_sysctls::set(
        context,
        &choice,
        &mut journal,
        &mut done,
        OnFailure::KeepGoing,
        &never_stop,
    );
    let mut report = context.report_on(&choice, View::Done, done.rows);
    report.failure = done.unrecorded;
    Ok(context.print(&report))
}

fn idle(context: &Context, note: &str) -> Exit {
    let mut report = context.report(View::Done, vec![]);
    report.note(note);
    context.print(&report)
}

fn reason_to_skip(context: &Context, journal: &Journal) -> Result<Option<String>, Failure> {
    let why = if context.machine.has_boot_parameter("dgx-tune=off")? {
        "the kernel command line has dgx-tune=off"
    } else if journal.unfinished == Some(Run::Boot) && journal.rebooted {
        "the last boot's apply did not finish"
    } else if journal.unfinished == Some(Run::Rollback) {
        "a rollback was interrupted"
    } else {
        // The late unit skips a boot that the first unit has skipped.
        return Ok(journal.boot_skipped.clone());
    };
    Ok(Some(why.to_owned()))
}
