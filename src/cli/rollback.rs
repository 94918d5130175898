//! `dgx-tune rollback`

use super::Context;
use super::select::keys;
use crate::engine::{self, Intent, Plan, Status};
use crate::error::{Failure, FailureKind};
use crate::host::{STATE, Storage, hold_signals};
use crate::journal::{self, Activity, Extent, Journal, Run, WayBack};
use crate::report::{Exit, Report, Settings, View};
use crate::target::{Key, Scope, Setting, Target, Tuner};
use crate::tuners;

#[derive(clap::Args)]
pub struct Args {
    /// Only these tuners or settings; they stay out until asked for again
    #[arg(long, value_name = "X,..", value_delimiter = ',')]
    only: Vec<String>,
    /// Undo only the last apply
    #[arg(long, conflicts_with = "only")]
    last: bool,
    /// Also restore what someone else has changed since
    #[arg(long)]
    force: bool,
    /// Show what would be restored. Needs no root
    #[arg(long)]
    dry_run: bool,
    /// Set the journal aside, or with --only drop those entries, without touching the machine
    #[arg(long, conflicts_with_all = ["last", "force", "dry_run"])]
    forget: bool,
}

pub fn run(context: &Context, args: &Args) -> anyhow::Result<Exit> {
    // A rollback always finishes.
    let _signals = hold_signals()?;
    let lock = if args.dry_run {
        None
    } else {
        Some(context.lock(Run::Rollback)?)
    };
    if args.forget && args.only.is_empty() {
        return Ok(context.console.print(&forget_all(context)?));
    }
    let load = if args.force {
        Journal::adopt
    } else {
        Journal::load
    };
    let mut journal = load(context.host, context.machine.identity()?)?;
    if !args.dry_run {
        require_a_journal_in_sight(context, &journal)?;
        context.upgrade(&mut journal)?;
    }
    let activity = lock
        .as_ref()
        .map_or_else(|| Activity::of(context.host), |lock| lock.previous.clone());
    context.tell_of(&activity, &journal);
    let report = match end_bench(context, &mut journal, &activity, args.dry_run) {
        // Settings that were named still have to go.
        Some(bench) if !args.only.is_empty() && !args.dry_run && bench.exit() == Exit::Fine => {
            let mut report = roll_back(context, args, &mut journal)?;
            report
                .notes
                .insert(0, "The interrupted bench was undone first.".to_owned());
            report
        }
        Some(bench) => bench,
        None => roll_back(context, args, &mut journal)?,
    };
    Ok(context.console.print(&report))
}

/// That a container has no journal says nothing about its host.
fn require_a_journal_in_sight(context: &Context, journal: &Journal) -> Result<(), Failure> {
    if !journal.is_empty() || context.host.storage(STATE) != Storage::Private {
        return Ok(());
    }
    let message = "this container has no journal of its own, and the host's is not visible from it";
    Err(Failure::new(
        FailureKind::Journal,
        message,
        format!("run it on the host, or mount the host's {} here", STATE),
    ))
}

fn roll_back(context: &Context, args: &Args, journal: &mut Journal) -> Result<Settings, Failure> {
    let active = journal.active().cloned();
    let extent = match &args.only[..] {
        [] if args.last && active.is_some() => Extent::LastApply,
        [] => Extent::All,
        // With no journal, nothing knows a setting's name.
        names
            if journal.is_empty()
                && !args.forget
                && names.iter().all(|name| name.contains('.')) =>
        {
            Extent::Only(names.iter().map(Key::new).collect())
        }
        names => {
            // The boot unit is no setting, so it can only be given up.
            let (boot, names): (Vec<String>, Vec<String>) = names
                .iter()
                .cloned()
                .partition(|name| args.forget && name == Tuner::Boot.name());
            let mut keys = keys(
                context,
                &names,
                &active.clone().unwrap_or_default(),
                journal,
            )?;
            keys.extend(boot.iter().map(Key::new));
            Extent::Only(keys)
        }
    };
    if let (true, Extent::Only(keys)) = (args.forget, &extent) {
        return forget_some(context, journal, keys);
    }
    let last = journal
        .history()
        .last()
        .filter(|_| matches!(extent, Extent::LastApply));
    let undoes = last.map(|step| {
        format!(
            "This undoes the apply of {} at {}.",
            step.target.profile, step.time
        )
    });
    let plan = plan(
        context,
        journal,
        &extent,
        if args.force {
            Intent::ForcedUndo
        } else {
            Intent::Undo
        },
    );
    let mut report = if args.dry_run {
        context.report(View::Preview, plan.preview(context.host))
    } else {
        if let (Extent::LastApply, [.., previous, _]) = (&extent, &journal.history()[..]) {
            previous
                .target
                .boot
                .iter()
                .try_for_each(|program| program.install(context.host))?;
        }
        if let Some(warning) = plan.warning(context.host) {
            context.console.warn(warning);
        }
        let done = engine::undo(context.host, journal, &plan, &extent)?;
        let mut report = Settings {
            failure: done.unrecorded,
            ..context.report(View::Done, done.rows)
        };
        advise(context, &mut report, journal.active());
        report
    };
    report.notes.splice(..0, undoes);
    report.profile = active.map(|target| target.profile);
    report.note_if(report.settings.is_empty(), "Nothing to undo.");
    Ok(report)
}

fn plan(context: &Context, journal: &Journal, extent: &Extent, intent: Intent) -> Plan {
    let mut scope = Scope::default();
    let mut settings = vec![];
    match extent {
        Extent::All => {}
        Extent::Only(keys) => {
            scope.only.clone_from(keys);
            settings = remaining_files(context, journal, &scope);
        }
        Extent::LastApply => match journal.before_last_apply() {
            WayBack::Values(values) => {
                return Plan::for_values(context.host, journal, values, intent);
            }
            WayBack::Target(target) => settings = tuners::settings(target, context.machine, &scope),
            WayBack::Baselines => {}
        },
    }
    Plan::for_settings(context.host, journal, &settings, &scope, intent)
}

/// A file that the settings in `scope` share with others is written anew, without them.
fn remaining_files(context: &Context, journal: &Journal, scope: &Scope) -> Vec<Setting> {
    let mut rest = journal.active().cloned().unwrap_or_default();
    rest.withdraw(&scope.only);
    let mut settings = tuners::settings(&rest, context.machine, scope);
    settings.retain(|setting| match setting.knob() {
        Some(knob) => knob.is_persistent(),
        None => setting.is_undecided(),
    });
    settings
}

fn advise(context: &Context, report: &mut Settings, active: Option<&Target>) {
    let any = |test: &dyn Fn(&engine::Row) -> bool| report.settings.iter().any(test);
    let variables = any(&|row| row.tuner == Tuner::Env && row.previous.is_some());
    let (conflicts, waiting) = (
        any(&|row| row.status == Status::Conflict),
        any(&|row| row.status.is_unfinished() && row.status != Status::Conflict),
    );
    report.note_if(
        variables,
        "Running programs and existing containers keep the old values of the variables \
         until they are restarted or recreated.",
    );
    report.note_if(
        waiting,
        "The journal keeps what is unfinished: run the same command again later.",
    );
    report.note_if(
        conflicts,
        format!(
            "Add --force to overwrite the conflicts. To keep them for good: {}",
            context.command("rollback --forget --only SETTING")
        ),
    );
    if let Some(active) = active {
        let boot = if active.boot.is_some() {
            ", and the boot copy is the same"
        } else {
            ""
        };
        report
            .notes
            .push(format!("Profile {} is active{boot}.", active.profile));
    }
}

fn end_bench(
    context: &Context,
    journal: &mut Journal,
    activity: &Activity,
    dry_run: bool,
) -> Option<Settings> {
    let closed = journal.trial.is_none() && journal.unfinished.is_none();
    let mut report = if closed && *activity == Activity::InterruptedBench {
        // Killed before its first switch or after its last, it has left at most a draft. The profile still has to stay.
        if !dry_run {
            journal.clean_up(context.host);
        }
        context.report(View::Done, vec![])
    } else if dry_run {
        context.report(
            View::Preview,
            Plan::after_trial(context.host, journal)?.preview(context.host),
        )
    } else {
        let done = engine::end_trial(context.host, journal)?;
        Settings {
            failure: done.unrecorded,
            ..context.report(View::Done, done.rows)
        }
    };
    report
        .notes
        .push("This undoes only the interrupted bench.".to_owned());
    match journal.active() {
        Some(active) => report.notes.push(format!(
            "Profile {} stays active; another rollback undoes that.",
            active.profile
        )),
        None => report.note_if(
            !dry_run && !journal.is_empty(),
            "The journal holds more; another rollback undoes that.",
        ),
    }
    Some(report)
}

fn forget_some(
    context: &Context,
    journal: &mut Journal,
    keys: &[Key],
) -> Result<Settings, Failure> {
    if let Some((key, file)) = keys.iter().find_map(|key| Some((key, key.shared_file()?))) {
        context.console.warn(format!(
            "the next apply or boot writes its file without {key}; to keep the file, forget {file}"
        ));
    }
    let forgotten = journal.forget(context.host, keys)?;
    journal.save_and_clean_up(context.host)?;
    let notes = vec![format!(
        "Entries forgotten: {forgotten}. Their values stay on the machine."
    )];
    Ok(Settings {
        notes,
        ..context.report(View::Done, vec![])
    })
}

fn forget_all(context: &Context) -> Result<Settings, Failure> {
    let mut report = context.report(View::Done, vec![]);
    let moved = journal::set_aside(context.host)?;
    report.changed = moved.is_some();
    report.notes.push(match moved {
        Some(path) => {
            format!("The journal is now {path}. The machine was not touched; a rollback still removes our files.")
        }
        None => "There is no journal.".to_owned(),
    });
    Ok(report)
}
