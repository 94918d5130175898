//! `dgx-tune bench --ab`: untuned against tuned, as one trial that is always taken back.

use std::sync::atomic::Ordering;

use super::bench::BenchArgs;
use super::{Context, apply};
use crate::bench::{Comparison, Experiment, MetricResult, Workload};
use crate::engine;
use crate::error::{Failure, FailureKind};
use crate::journal::{Journal, Run};
use crate::profile::Active;
use crate::report::{AbReport, Exit};
use crate::target::Tuner;

pub fn run(context: &Context, args: &BenchArgs, workload: Workload) -> anyhow::Result<Exit> {
    let Context {
        host,
        machine,
        console,
    } = *context;
    context.require_root(
        "bench --ab",
        "plain `dgx-tune bench` measures the machine as it is",
    )?;
    let stop = context.hold_signals()?;
    let _lock = context.lock(Run::Bench)?;
    let mut journal = settled_journal(context)?;
    let mut choice = context.choose(&args.select, &journal, Active::Reread)?;
    apply::require_writable_kernel(context, &choice)?;
    context.warn_all(choice.warnings(machine));
    choice.scope.skip.push(Tuner::Boot.into());

    let scope = &choice.scope;
    let whole = Comparison::whole(&journal, &choice.target, scope, choice.settings(machine))?;
    let usual_variables = whole.usual_variables(&journal, scope)?;
    let plan = whole.plan(host, &journal, scope)?;
    let warning = Comparison::warning(host, &journal, scope, &plan);
    context.warn_all(warning);
    let (changing, idle) = whole.tuners(host, &journal, &plan);
    let mut notes = vec![];
    let mut comparisons = vec![];
    if changing.is_empty() {
        notes.push("This profile changes nothing here, so both sides were the same.".to_owned());
        comparisons.push(whole);
    } else if args.each {
        comparisons.extend(changing.into_iter().map(|tuner| whole.part(tuner)));
        for tuner in idle {
            notes.push(format!(
                "{} changes nothing here, so it was not tried.",
                tuner.name()
            ));
        }
    } else {
        comparisons.push(whole);
    }

    let experiment = Experiment {
        host,
        machine,
        scope,
        workload,
        setup: args.setup.as_deref(),
        rounds: args.rounds,
        stop: &stop,
    };
    let rounds = experiment.run(&mut journal, &comparisons, &console.progress());
    // It takes a second signal to stop the last setup.
    let was_stopped = stop.swap(false, Ordering::Relaxed);
    if let Err(failure) = experiment.wind_down(&mut journal, &usual_variables) {
        context.warn(format!("the last --setup did not finish: {failure}"));
    }
    let state = put_back(context, &mut journal, warning.is_some());

    let exit = match rounds {
        Ok(rounds) => {
            notes.push(format!("The machine {state}."));
            context.print(&AbReport {
                machine: machine.summary(),
                profile: choice.target.profile,
                metrics: MetricResult::of(&rounds),
                rounds,
                notes,
            })
        }
        Err(mut failure) => {
            if was_stopped {
                let message = "a signal stopped the bench";
                failure = Failure::new(FailureKind::Command, message, "run it again");
            }
            failure.hint += &format!("; the machine {state}");
            console.fail(failure).max(Exit::Fault)
        }
    };
    if journal.trial.is_some() {
        return Ok(exit.max(Exit::Fault));
    }
    Ok(exit)
}

/// A journal that says what every knob holds, since the bench has to come back to that.
fn settled_journal(context: &Context) -> Result<Journal, Failure> {
    let mut journal = context.journal()?;
    // A later run can finish and still leave such an entry.
    let mut entries = journal.entries.iter();
    let has_uncertain =
        entries.any(|(knob, entry)| knob.is_write_only() && entry.observed().is_none());
    if journal.unfinished.is_some() || has_uncertain {
        return Err(Failure::new(
            FailureKind::Journal,
            "an earlier run was interrupted, so there is no known state to come back to",
            format!("finish with `{}` first", context.command("rollback")),
        ));
    }
    context.upgrade(&mut journal)?;
    Ok(journal)
}

/// Ends the trial. Returns the end of a sentence that begins with "The machine".
fn put_back(context: &Context, journal: &mut Journal, may_have_ended_a_lock: bool) -> String {
    let mut before = journal.trial.iter().flat_map(|trial| &trial.before);
    let cap = before.find_map(|one| one.knob.left_after_undo(context.host, &one.value));
    let Some(ended) = engine::end_trial(context.host, journal) else {
        return state_after_undo(may_have_ended_a_lock, cap);
    };
    for row in &ended.rows {
        if let Some(copy) = &row.copy {
            context.warn(format!("{}: {copy}", row.name));
        }
    }
    let mut is_all_back = true;
    for row in ended.rows.iter().filter(|row| row.status.is_not_back()) {
        let why = row.detail.as_deref().unwrap_or_default();
        context.warn(format!("{} is not back: {why}", row.name));
        is_all_back = false;
    }
    context.warn_all(&ended.unrecorded);
    if journal.trial.is_some() || ended.unrecorded.is_some() {
        format!(
            "needs `{}` to finish undoing the bench",
            context.command("rollback")
        )
    } else if !is_all_back {
        "is as it was, but for what cannot be undone".to_owned()
    } else {
        state_after_undo(may_have_ended_a_lock, cap)
    }
}

fn state_after_undo(may_have_ended_a_lock: bool, cap: Option<String>) -> String {
    if may_have_ended_a_lock {
        return "is back, but for any GPU clock lock that was set by hand".to_owned();
    }
    match cap {
        Some(cap) => format!("is as it was: {cap}"),
        None => "is as it was".to_owned(),
    }
}
