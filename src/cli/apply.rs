//! `dgx-tune apply`

use super::select::{Choice, Select};
use super::{Context, plan};
use crate::config::systemd;
use crate::engine::{self, Ending, OnFailure, Reconciled, Status};
use crate::error::{Failure, FailureKind};
use crate::host::hold_signals;
use crate::journal::Run;
use crate::knob::ManagedFile;
use crate::report::{Exit, Settings, View};
use crate::target::{Reach, Target, Tuner};
use crate::tuners;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    select: Select,
    /// Show what would change, as plan does
    #[arg(long)]
    dry_run: bool,
    /// Go on past a knob that fails, instead of undoing the whole apply
    #[arg(long)]
    keep_going: bool,
    /// Apply again at each boot, through a systemd unit
    #[arg(long)]
    persist: bool,
    /// Remove that unit
    #[arg(long, conflicts_with = "persist")]
    no_persist: bool,
}

pub fn run(context: &Context, args: &Args) -> anyhow::Result<Exit> {
    let persist = (args.persist || args.no_persist).then_some(args.persist);
    if args.dry_run {
        return plan::run(context, &args.select, persist);
    }
    context.require_root("apply", "`dgx-tune plan` shows what it would do")?;
    // A bad profile or a container is refused before even the lock is made.
    let seen = context.journal()?;
    let mut choice = plan::choose(context, &args.select, persist, &seen)?;
    require_the_host(context, &choice, args.persist)?;

    // Cold GPUs are started while Ctrl-C still ends the wait, and nobody else waits for the lock.
    if choice
        .target
        .of(Tuner::Gpu)
        .any(|rule| choice.scope.includes(&rule.key))
    {
        context.machine.gpus();
    }

    let stop = hold_signals()?;
    let lock = context.lock(Run::Apply)?;
    let mut journal = context.journal()?;
    if journal != seen {
        choice = plan::choose(context, &args.select, persist, &journal)?;
    }
    context.tell_of(&lock.previous, &journal);
    context.upgrade(&mut journal)?;
    context.end_any_bench(&mut journal)?;
    let plan = plan::make(context, &choice, &journal);
    if let Some(refusal) = plan.refusal {
        return Err(refusal.into());
    }
    plan.require_lasting_journal(context.host)?;
    if let Some(warning) = plan.warning(context.host) {
        context.console.warn(warning);
    }
    choice
        .target
        .boot
        .iter()
        .try_for_each(|program| program.install(context.host))?;

    let before = journal.active().cloned();
    let on_failure = if args.keep_going {
        OnFailure::KeepGoing
    } else {
        OnFailure::Undo
    };
    let Reconciled {
        rows,
        ending,
        unrecorded,
    } = engine::apply(
        context.host,
        &mut journal,
        &plan,
        Some(choice.target.clone()),
        on_failure,
        &stop,
    )?;
    let mut report = choice.report(
        context,
        if ending == Ending::Done {
            View::Done
        } else {
            View::Abandoned
        },
        rows,
    );
    report.failure = unrecorded;
    match ending {
        Ending::Done => advise(context, &mut report, &choice.target, before.as_ref()),
        Ending::Failed => apologise(
            context,
            &mut report,
            "A knob failed",
            " --keep-going keeps what works; --skip leaves a setting out.",
        ),
        Ending::Stopped => apologise(context, &mut report, "A signal stopped the apply", ""),
    }
    Ok(context.console.print(&report))
}

pub fn require_the_host(context: &Context, choice: &Choice, persist: bool) -> Result<(), Failure> {
    let needs = |tuners: &[Tuner]| {
        choice
            .target
            .rules
            .iter()
            .any(|rule| tuners.contains(&rule.key.tuner()) && choice.scope.includes(&rule.key))
    };
    let areas = [
        ("/sys", &[Tuner::Cpu, Tuner::Hugepages, Tuner::Devices][..]),
        ("/proc/sys", &[Tuner::Numa, Tuner::Sysctl]),
    ];
    let read_only: Vec<&str> = areas
        .iter()
        .filter(|(path, tuners)| needs(tuners) && context.host.is_read_only(path))
        .map(|area| area.0)
        .collect();
    if !read_only.is_empty() {
        let message = format!(
            "{} {} read-only here, as in a container",
            read_only.join(" and "),
            if read_only.len() == 1 { "is" } else { "are" }
        );
        return Err(Failure::new(
            FailureKind::ReadOnly,
            message,
            "these settings belong to the host: run apply there",
        ));
    }
    if persist && context.host.is_complete() && !systemd::is_installed(context.host)? {
        let hint = "leave out --persist, and run `dgx-tune apply` from your init system";
        return Err(Failure::new(
            FailureKind::Usage,
            "--persist needs systemd, and this machine has none",
            hint,
        ));
    }
    Ok(())
}

fn advise(context: &Context, report: &mut Settings, target: &Target, before: Option<&Target>) {
    let changed = |prefix: &str| {
        report
            .settings
            .iter()
            .any(|row| row.knob.starts_with(prefix) && row.status == Status::Changed)
    };
    let (env, pools) = (ManagedFile::Env.path(), changed("hugepages.pools"));
    let has_env = report
        .settings
        .iter()
        .any(|row| row.knob == env && [Status::Changed, Status::Ok].contains(&row.status));
    report
        .notes
        .push(match (target.boot, before.and_then(|before| before.boot)) {
            (Some(_), None) => "Applied again at each boot, by dgx-tune.service.".to_owned(),
            (Some(_), Some(_)) => {
                "The boot copy is now this profile: dgx-tune.service applies it at each boot."
                    .to_owned()
            }
            (None, _)
                if report
                    .settings
                    .iter()
                    .all(|row| row.on_disk || row.status == Status::Excluded) =>
            {
                "Only files were set, and they outlast a reboot.".to_owned()
            }
            (None, _) => "Lasts until reboot: add --persist to keep it.".to_owned(),
        });
    if let Some(before) = before.filter(|before| before.profile != target.profile) {
        let dropped = report
            .settings
            .iter()
            .any(|row| row.status == Status::Restored);
        report.note_if(
            dropped,
            format!(
                "What only {} set went back. To build on a profile, use `extends`, or `overlay = true`.",
                before.profile
            ),
        );
    }
    if has_env {
        report.notes.push(who_gets_variables(context, target));
        let docker = context
            .host
            .hints()
            .other_as_user(&format!("docker run --env-file {env}"));
        report.notes.push(format!("For containers: {docker}"));
    }
    report.note_if(
        pools && context.machine.has("/var/lib/kubelet"),
        "Restart kubelet, so that it sees the new huge page pool.",
    );
    report
        .notes
        .push(format!("Undo with: {}", context.command("rollback")));
}

fn who_gets_variables(context: &Context, target: &Target) -> String {
    let any = |reach| tuners::variables(target).any(|(_, rule)| rule.scope == reach);
    let run = context.host.hints().reading("run -- COMMAND");
    match (any(Reach::Host), any(Reach::Job)) {
        (true, false) => "Variables reach new logins.".to_owned(),
        (true, true) => {
            format!("Variables reach new logins, except those for jobs. A job gets all with: {run}")
        }
        (false, _) => format!("Logins get no variables. A job gets them with: {run}"),
    }
}

fn apologise(context: &Context, report: &mut Settings, cause: &str, advice: &str) {
    report.notes.push(match report.changed {
        true => format!(
            "{cause}, and not all could be undone. Finish with: {}",
            context.command("rollback --last")
        ),
        false => format!("{cause}, so it was all undone.{advice}"),
    });
}
