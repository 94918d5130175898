//! `dgx-tune bench`

use std::ffi::OsString;
use std::sync::atomic::Ordering;
use std::time::Duration;

use regex_lite::Regex;

use super::select::{Choice, Select};
use super::{Context, apply};
use crate::bench::probes::{Probe, Probes};
use crate::bench::{Better, Contest, Experiment, Metric, Outcome, Variables, Workload};
use crate::engine::{self, Intent, Plan, Setting, Status};
use crate::error::{Failure, Kind};
use crate::host::{Host, hold_signals, nvml};
use crate::journal::{Journal, Run};
use crate::knob::{Scope, Tuner};
use crate::machine::Machine;
use crate::report::{Contested, Exit, Origin, Probed};
use crate::tuners;
use crate::units::Bytes;

#[derive(clap::Args)]
#[command(mut_arg("profiles", |arg| arg.requires("ab")), mut_arg("only", |arg| arg.requires("ab")), mut_arg("skip", |arg| arg.requires("ab")))]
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
    #[arg(long, value_name = "N", default_value_t = Experiment::DEFAULT_ROUNDS, value_parser = clap::value_parser!(u16).range(2..=1000), requires = "ab")]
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
    text.parse().map_err(|invalid: crate::error::Invalid| invalid.hint)
}

pub fn run(context: &Context, args: &Args) -> anyhow::Result<Exit> {
    // The probes run on this machine, whatever tree is being switched.
    let live_host =
        Host::new(None, nvml::Options { library: None, deadline: Duration::from_secs(10) })?;
    let live = Machine::new(&live_host);
    let live = if context.host.is_live() { context.machine } else { &live };
    let probes =
        |duration| Probes::new(live, &args.probes, args.buffer, Duration::from_millis(duration));
    if !args.ab {
        let found = probes(500).measure(&context.console.progress(), &|| true);
        return Ok(context.console.print(&Probed { machine: live.summary(), found }));
    }
    let metric =
        args.metric.clone().zip(args.direction).map(|(pattern, better)| Metric { pattern, better });
    contest(
        context,
        args,
        if args.command.is_empty() {
            Workload::Probes(probes(200))
        } else {
            Workload::Command { words: &args.command, metric }
        },
    )
}

fn contest(context: &Context, args: &Args, workload: Workload) -> anyhow::Result<Exit> {
    context.require_root("bench --ab", "plain `dgx-tune bench` measures the machine as it is")?;
    let stop = hold_signals()?;
    let _lock = context.lock(Run::Bench)?;
    let mut journal = context.journal()?;
    if journal.unfinished.is_some() {
        let hint = format!("finish with `{}` first", context.command("rollback"));
        return Err(Failure::new(
            Kind::Journal,
            "an earlier run was interrupted, so there is no known state to come back to",
            hint,
        )
        .into());
    }
    let mut choice = args.select.choose(context, &journal, Origin::Reread)?;
    apply::require_the_host(context, &choice, false)?;
    choice.warn(context);
    choice.scope.skip.push(Tuner::Boot.into());

    let (plain, tuned) = variables(&choice, &journal)?;
    let (contests, mut notes) = contests(context, &choice, &journal, args.each, &plain, &tuned)?;
    let (host, machine, setup) = (context.host, context.machine, args.setup.as_deref());
    let experiment = Experiment {
        host,
        machine,
        scope: &choice.scope,
        workload,
        setup,
        rounds: args.rounds,
        plain,
        stop: &stop,
    };
    let rounds = experiment.run(&mut journal, &contests, &context.console.progress());

    let ended = engine::end_trial(host, &mut journal);
    let mut left = ended
        .iter()
        .flat_map(|ended| &ended.rows)
        .filter(|row| row.status.is_unfinished() || row.status == Status::Kept)
        .peekable();
    notes.extend(left.peek().is_none().then(|| "The machine is as it was.".to_owned()));
    left.for_each(|row| {
        context.console.warn(format!(
            "{} is not back: {}",
            row.knob,
            row.detail.as_deref().unwrap_or_default()
        ))
    });
    let stopped = stop.swap(false, Ordering::Relaxed);
    // A server should not go on with the last round's settings.
    let active = journal
        .active()
        .map(|active| tuners::job_variables(active, &Scope::default()))
        .transpose()?
        .into_iter()
        .flatten();
    let as_before = experiment
        .plain
        .clone()
        .into_iter()
        .chain(active.map(|(name, value)| (name, Some(value))))
        .collect();
    let set_up = if rounds.is_ok() { experiment.set_up(&as_before).err() } else { None };
    set_up
        .into_iter()
        .chain(ended.and_then(|ended| ended.unrecorded))
        .for_each(|failure| context.console.warn(failure.message));

    let exit = match rounds {
        Ok(rounds) => context.console.print(&Contested {
            machine: machine.summary(),
            profile: choice.target.profile.clone(),
            metrics: Outcome::of(&rounds),
            rounds,
            notes,
        }),
        Err(_) if stopped => context
            .console
            .fail(Failure::new(
                Kind::Command,
                "a signal stopped the bench",
                notes.pop().unwrap_or_default(),
            ))
            .max(Exit::Fault),
        Err(failure) => context.console.fail(failure).max(Exit::Fault),
    };
    if journal.trial.is_some() {
        context
            .console
            .warn(format!("`{}` finishes undoing the bench", context.command("rollback")));
        return Ok(exit.max(Exit::Fault));
    }
    Ok(exit)
}

/// For untuned rounds and for tuned ones. A login shell may have handed us the active profile's variables.
fn variables(choice: &Choice, journal: &Journal) -> Result<(Variables, Variables), Failure> {
    let wanted = tuners::job_variables(&choice.target, &choice.scope)?;
    let active =
        journal.active().map(|active| tuners::job_variables(active, &choice.scope)).transpose()?;
    let ours = wanted
        .iter()
        .chain(active.iter().flatten())
        .filter(|(name, value)| std::env::var(name).as_ref() == Ok(value));
    let plain: Variables = ours.map(|(name, _)| (name.clone(), None)).collect();
    let tuned = plain
        .clone()
        .into_iter()
        .chain(wanted.into_iter().map(|(name, value)| (name, Some(value))))
        .collect();
    Ok((plain, tuned))
}

fn contests(
    context: &Context,
    choice: &Choice,
    journal: &Journal,
    each: bool,
    plain: &Variables,
    tuned: &Variables,
) -> Result<(Vec<Contest>, Vec<String>), Failure> {
    let settings = choice.settings(context);
    let plan = Plan::for_settings(context.host, journal, &settings, &choice.scope, Intent::Apply);
    plan.refusal.clone().map_or(Ok(()), Err)?;
    // A tuner matters if it would change a knob now, or has changed one already.
    let drifts = plan
        .preview(context.host)
        .into_iter()
        .filter(|row| row.status == Status::Drift)
        .map(|row| row.tuner);
    let moving: Vec<Tuner> =
        drifts.chain(journal.entries.values().map(|entry| entry.cause.key.tuner())).collect();
    let of = |tuner: Tuner| {
        settings
            .iter()
            .filter(|setting| setting.key.tuner() == tuner)
            .cloned()
            .collect::<Vec<Setting>>()
    };
    let (matter, idle): (Vec<Tuner>, Vec<Tuner>) = Tuner::SECTIONS
        .into_iter()
        .filter(|tuner| !of(*tuner).is_empty())
        .partition(|tuner| moving.contains(tuner));
    let mut notes = vec![];
    if !each || matter.is_empty() {
        notes.extend(
            matter.is_empty().then(|| {
                "This profile changes nothing here, so both sides were the same.".to_owned()
            }),
        );
        return Ok((vec![Contest { tuner: None, settings, variables: tuned.clone() }], notes));
    }
    notes.extend(
        idle.iter()
            .map(|tuner| format!("{} changes nothing here, so it was not tried.", tuner.name())),
    );
    let alone = |tuner| Contest {
        tuner: Some(tuner),
        settings: of(tuner),
        variables: if tuner == Tuner::Env { tuned } else { plain }.clone(),
    };
    Ok((matter.into_iter().map(alone).collect(), notes))
}
