//! `dgx-tune boot`: the stored target again, from fresh baselines.

use std::sync::atomic::AtomicBool;

use super::select::Choice;
use super::{Context, plan};
use crate::engine::{self, OnFailure};
use crate::error::Failure;
use crate::journal::{Journal, Run};
use crate::report::{Exit, Settings, View};

pub fn run(context: &Context) -> anyhow::Result<Exit> {
    let _lock = context.lock(Run::Boot)?;
    let mut journal = Journal::adopt(context.host, context.machine.identity()?)?;
    context.upgrade(&mut journal)?;
    context.end_any_bench(&mut journal)?;
    let idle = |note: String| {
        context.console.print(&Settings {
            notes: vec![note],
            ..context.report(View::Done, vec![])
        })
    };
    let Some(choice) = journal
        .active()
        .filter(|target| target.boot.is_some())
        .map(Choice::stored)
    else {
        return Ok(idle(
            "Nothing to do: no profile was applied with --persist.".to_owned(),
        ));
    };
    if let Some(why) = reason_to_skip(context, &journal)? {
        journal.unfinished.take_if(|run| *run == Run::Boot);
        journal.boot_skipped = Some(why.clone());
        journal.save(context.host)?;
        return Ok(idle(format!(
            "This boot was skipped: {why}. To tune now: {}",
            context.command("apply")
        )));
    }

    // Set before anything can hang. Signals are not held: a run that systemd had to stop has not finished.
    journal.unfinished = Some(Run::Boot);
    journal.save(context.host)?;
    let plan = plan::make(context, &choice, &journal);
    let done = engine::apply(
        context.host,
        &mut journal,
        &plan,
        None,
        OnFailure::KeepGoing,
        &AtomicBool::new(false),
    )?;
    Ok(context.console.print(&Settings {
        failure: done.unrecorded,
        ..choice.report(context, View::Done, done.rows)
    }))
}

fn reason_to_skip(context: &Context, journal: &Journal) -> Result<Option<String>, Failure> {
    let why = match journal.unfinished {
        _ if context.machine.has_boot_parameter("dgx-tune=off")? => {
            "the kernel command line has dgx-tune=off"
        }
        Some(Run::Boot) if journal.rebooted => "the last boot's apply did not finish",
        Some(Run::Rollback) => "a rollback was interrupted",
        _ => return Ok(journal.boot_skipped.clone()),
    };
    Ok(Some(why.to_owned()))
}
