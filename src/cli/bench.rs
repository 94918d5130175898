//! `dgx-tune bench`

use std::ffi::OsString;
use std::sync::atomic::Ordering;
use std::time::Duration;

use regex_lite::Regex;

use super::select::Select;
use super::{Context, apply};
use crate::bench::probes::{Probe, Probes};
use crate::bench::{Better, Comparison, Experiment, Metric, MetricResult, Workload};
use crate::engine::{self, Status};
use crate::error::{Failure, FailureKind};
use crate::host::{Host, hold_signals, nvml};
use crate::journal::{Journal, Run};
use crate::machine::Machine;
use crate::report::{AbReport, Exit, Origin, Probed};
use crate::target::Tuner;
use crate::units::Bytes;

#[derive(clap::Args)]
#[command(mut_arg("profiles", |arg| arg.requires("ab")))]
#[command(mut_arg("only", |arg| arg.requires("ab")), mut_arg("skip", |arg| arg.requires("ab")))]
pub struct Args {
    /// Run only these probes
    #[arg(
        long = "probe",
        value_enum,
        value_name = "PROBE,..",
        value_delimiter = ',',
        conflicts_with = "command"
    )]
    probes: Vec<Probe>,
    /// The probes' buffer [default: four times the caches, from 512MiB to 2GiB]
    #[arg(long, value_name = "SIZE", value_parser = size, conflicts_with = "command")]
    buffer: Option<Bytes>,
    /// Alternate untuned and tuned rounds, and say which is faster. Needs root
    #[arg(long)]
    ab: bool,
    #[command(flatten)]
    select: Select,
    /// Rounds of each side
    #[arg(long, value_name = "N", default_value_t = Experiment::DEFAULT_ROUNDS, requires = "ab")]
    #[arg(value_parser = clap::value_parser!(u16).range(2..=1000))]
    rounds: u16,
    /// Try each tuner by itself
    #[arg(long, requires = "ab")]
    each: bool,
    /// Judge the number in this pattern's first group, in place of CMD's wall time
    #[arg(long, value_name = "REGEX", requires_all = ["command", "direction"])]
    metric: Option<Regex>,
    /// Which way that number is better
    #[arg(long, value_enum, requires = "metric")]
    direction: Option<Better>,
    /// A shell command to run, untimed, after each switch
    #[arg(long, value_name = "CMD", requires = "ab")]
    setup: Option<String>,
    /// Your own command, in place of the probes
    #[arg(last = true, value_name = "CMD", requires = "ab")]
    command: Vec<OsString>,
}

fn size(text: &str) -> Result<Bytes, String> {
    text.parse()
        .map_err(|invalid: crate::error::Invalid| invalid.hint)
}

pub fn run(context: &Context, args: &Args) -> anyhow::Result<Exit> {
    // The probes run on this machine, whatever tree is being switched.
    let live_host = Host::new(
        None,
        nvml::Options {
            library: None,
            deadlines: context.host.nvml.deadlines.clone(),
        },
    )?;
    let live = Machine::new(&live_host);
    let live = if context.host.root().is_none() {
        context.machine
    } else {
        &live
    };
    let probes = |duration| {
        Probes::new(
            live,
            &args.probes,
            args.buffer,
            Duration::from_millis(duration),
        )
    };
    if !args.ab {
        let found = probes(500)?.measure(&context.console.progress(), &|| true);
        return Ok(context.console.print(&Probed {
            machine: live.summary(),
            found,
        }));
    }
    let metric = args
        .metric
        .clone()
        .zip(args.direction)
        .map(|(pattern, better)| Metric { pattern, better });
    let workload = match &args.command[..] {
        [] => Workload::Probes(probes(200)?),
        words => Workload::Command { words, metric },
    };
    a_against_b(context, args, workload)
}

fn a_against_b(context: &Context, args: &Args, workload: Workload) -> anyhow::Result<Exit> {
    let Context {
        host,
        machine,
        console,
    } = *context;
    context.require_root(
        "bench --ab",
        "plain `dgx-tune bench` measures the machine as it is",
    )?;
    let stop = hold_signals()?;
    let _lock = context.lock(Run::Bench)?;
    let mut journal = settled_journal(context)?;
    let mut choice = args.select.choose(context, &journal, Origin::Reread)?;
    apply::require_the_host(context, &choice, false)?;
    choice.warn(context);
    choice.scope.skip.push(Tuner::Boot.into());

    let (scope, setup) = (&choice.scope, args.setup.as_deref());
    let whole = Comparison::whole(&journal, &choice.target, scope, choice.settings(context))?;
    let usual = whole.usual_variables(&journal, scope)?;
    let plan = whole.plan(host, &journal, scope)?;
    let warning = Comparison::warning(host, &journal, scope, &plan);
    if let Some(warning) = warning {
        console.warn(warning);
    }
    let (moving, idle) = whole.tuners(host, &journal, &plan);
    let (comparisons, mut notes) = line_up(whole, &moving, &idle, args.each);
    let experiment = Experiment {
        host,
        machine,
        scope,
        workload,
        setup,
        rounds: args.rounds,
        stop: &stop,
    };
    let rounds = experiment.run(&mut journal, &comparisons, &console.progress());

    // It takes a second signal to stop the last setup.
    let stopped = stop.swap(false, Ordering::Relaxed);
    if let Err(failure) = experiment.wind_down(&mut journal, &usual) {
        console.warn(format!("the last --setup did not finish: {failure}"));
    }
    let state = put_back(context, &mut journal, warning.is_some());
    let exit = match rounds {
        Ok(rounds) => {
            notes.push(format!("The machine {state}."));
            let (machine, profile) = (machine.summary(), choice.target.profile);
            let metrics = MetricResult::of(&rounds);
            console.print(&AbReport {
                machine,
                profile,
                metrics,
                rounds,
                notes,
            })
        }
        Err(failure) => {
            let Failure {
                kind,
                message,
                hint,
                location,
            } = if stopped {
                Failure::new(
                    FailureKind::Command,
                    "a signal stopped the bench",
                    "run it again",
                )
            } else {
                failure
            };
            let hint = format!("{hint}; the machine {state}");
            console
                .fail(Failure {
                    kind,
                    message,
                    hint,
                    location,
                })
                .max(Exit::Fault)
        }
    };
    Ok(if journal.trial.is_some() {
        exit.max(Exit::Fault)
    } else {
        exit
    })
}

fn settled_journal(context: &Context) -> Result<Journal, Failure> {
    let mut journal = context.journal()?;
    // A later run can finish while it leaves such an entry, and the driver cannot say what that knob holds.
    let has_unknown_lock = journal
        .entries
        .iter()
        .any(|(knob, entry)| knob.is_write_only() && entry.observed().is_none());
    if journal.unfinished.is_some() || has_unknown_lock {
        return Err(Failure::new(
            FailureKind::Journal,
            "an earlier run was interrupted, so there is no known state to come back to",
            format!("finish with `{}` first", context.command("rollback")),
        ));
    }
    context.upgrade(&mut journal)?;
    Ok(journal)
}

/// The comparisons to run, and notes on what is pointless here.
fn line_up(
    whole: Comparison,
    moving: &[Tuner],
    idle: &[Tuner],
    each: bool,
) -> (Vec<Comparison>, Vec<String>) {
    let same = "This profile changes nothing here, so both sides were the same.";
    let untried = |tuner: &Tuner| {
        format!(
            "{} changes nothing here, so it was not tried.",
            tuner.name()
        )
    };
    match (moving, each) {
        ([], _) => (vec![whole], vec![same.to_owned()]),
        (_, false) => (vec![whole], vec![]),
        (_, true) => (
            moving.iter().map(|tuner| whole.part(*tuner)).collect(),
            idle.iter().map(untried).collect(),
        ),
    }
}

/// Ends the trial, and says how that leaves the machine.
fn put_back(context: &Context, journal: &mut Journal, may_have_ended_a_lock: bool) -> String {
    let mut before = journal.trial.iter().flat_map(|trial| &trial.before);
    let cap = before.find_map(|prior| prior.knob.left_after_undo(context.host, &prior.value));
    let ended = engine::end_trial(context.host, journal);
    let (rows, unrecorded) = ended.map(|it| (it.rows, it.unrecorded)).unwrap_or_default();
    for row in &rows {
        if let Some(copy) = &row.copy {
            context.console.warn(format!("{}: {copy}", row.knob));
        }
    }
    let left: Vec<_> = rows
        .iter()
        .filter(|row| row.status.is_unfinished() || row.status == Status::Kept)
        .collect();
    for row in &left {
        let why = row.detail.as_deref().unwrap_or_default();
        context
            .console
            .warn(format!("{} is not back: {why}", row.knob));
    }
    unrecorded
        .iter()
        .for_each(|failure| context.console.warn(failure.message.clone()));
    if journal.trial.is_some() || unrecorded.is_some() {
        format!(
            "needs `{}` to finish undoing the bench",
            context.command("rollback")
        )
    } else if !left.is_empty() {
        "is as it was, but for what cannot be undone".to_owned()
    } else if may_have_ended_a_lock {
        "is back, but for any GPU clock lock that was set by hand".to_owned()
    } else if let Some(cap) = cap {
        format!("is as it was: {cap}")
    } else {
        "is as it was".to_owned()
    }
}
