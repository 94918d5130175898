//! `dgx-tune apply`

use std::path::{Path, PathBuf};

use super::plan::{self, Persist, PlanArgs};
use super::select::Select;
use super::wait::Wait;
use super::{Context, boot_devices, late_sysctls, lease, replacement};
use crate::config::systemd;
use crate::engine::{self, Ending, OnFailure, Reconciled, Row, Status};
use crate::error::{Failure, FailureKind};
use crate::journal::{Journal, LeaseName, Run};
use crate::profile::{self, Active, Choice};
use crate::report::{Exit, Settings, View};
use crate::target::{Reach, Target, Tuner};
use crate::tuners;

/// The kernel's file systems, and the tuners that write to each.
const WRITTEN_BY: [(&str, &[Tuner]); 2] = [
    ("/sys", &[Tuner::Cpu, Tuner::Hugepages, Tuner::Devices]),
    ("/proc/sys", &[Tuner::Numa, Tuner::Sysctl]),
];
/// Also a rule of theirs that needed no write holds after a reboot.
const KEPT_IN_FILES: [Tuner; 4] = [
    Tuner::Cmdline,
    Tuner::Modprobe,
    Tuner::Services,
    Tuner::Systemd,
];

#[derive(clap::Args)]
pub struct ApplyArgs {
    #[command(flatten)]
    pub plan: PlanArgs,
    /// Show what would change, as plan does
    #[arg(long)]
    pub dry_run: bool,
    /// Preview with the profiles of this folder in place of those in /etc/dgx-tune/profiles
    #[arg(
        long,
        value_name = "DIR",
        requires = "dry_run",
        conflicts_with = "lease"
    )]
    profile_folder: Option<PathBuf>,
    /// Go on past a setting that fails, instead of undoing the whole apply
    #[arg(long)]
    keep_going: bool,
    /// Apply again at each boot, through a systemd unit
    #[arg(long)]
    persist: bool,
    /// Remove that unit
    #[arg(long, conflicts_with = "persist")]
    no_persist: bool,
    /// Put these settings on top of the active profile, until rollback --lease NAME or a reboot
    #[arg(long, value_name = "NAME", conflicts_with_all = ["persist", "no_persist", "without"])]
    lease: Option<LeaseName>,
    #[command(flatten)]
    pub wait: Wait,
}

impl ApplyArgs {
    fn persist(&self) -> Persist {
        if self.persist {
            Persist::Yes
        } else if self.no_persist {
            Persist::No
        } else {
            Persist::AsBefore
        }
    }

    pub fn on_failure(&self) -> OnFailure {
        if self.keep_going {
            OnFailure::KeepGoing
        } else {
            OnFailure::Undo
        }
    }
}

pub fn run(context: &Context, args: &ApplyArgs) -> anyhow::Result<Exit> {
    let host = context.host;
    if let Some(name) = &args.lease {
        return lease::begin(context, args, name);
    }
    let select = Select {
        folder: args.profile_folder.clone(),
        ..args.plan.select()
    };
    if args.dry_run {
        return plan::show(context, &select, args.persist());
    }
    context.require_root("apply", "`dgx-tune plan` shows what it would do")?;
    // A bad profile or a container is refused before even the lock is made.
    let unlocked = context.journal()?;
    let mut choice = plan::choose(context, &select, args.persist(), &unlocked)?;
    require_writable_kernel(context, &choice)?;
    if args.persist {
        require_systemd(context)?;
    }
    start_gpus(context, &choice);

    let stop = context.hold_signals()?;
    let lock = context.wait_for_lock(Run::Apply, args.wait.limit(None), &stop)?;
    let mut journal = context.journal()?;
    if journal != unlocked {
        choice = plan::choose(context, &select, args.persist(), &journal)?;
    }
    context.warn_if_unfinished(&lock.previous, &journal);
    context.upgrade(&mut journal)?;
    context.end_any_bench(&mut journal)?;
    let plan = plan::make(context, &choice, &journal);
    if let Some(refusal) = plan.refusal {
        return Err(refusal.into());
    }
    plan.require_lasting_journal(host)?;
    replacement::warn(context, &select, &choice, &journal);
    context.warn_all(plan.warning(host));
    if let Some(program) = choice.target.boot {
        program.install(host)?;
    }

    let before = journal.active().cloned();
    let target = Some(choice.target.clone());
    let on_failure = args.on_failure();
    let mut done = engine::apply(host, &mut journal, &plan, target, on_failure, &stop)?;
    late_sysctls::set(context, &choice, &mut journal, &mut done, on_failure, &stop);
    boot_devices::remember(context, &choice, &mut journal, &mut done);
    let ending = done.ending;
    let mut report = report_of(context, &choice, done);
    report.add_leases_of(&journal);
    if ending == Ending::Done {
        advise(context, &mut report, &choice.target);
        if let Some(command) = command_to_take_off(context, &journal, before.as_ref()) {
            report.note(format!("To take off only what this has added: {command}"));
        }
        report.note(format!("Undo with: {}", context.command("rollback")));
    } else {
        explain_failure(&mut report, ending, &context.command("rollback --last"));
    }
    Ok(context.print(&report))
}

/// Cold GPUs are started while Ctrl-C still ends the wait, and nobody else waits for the lock.
pub fn start_gpus(context: &Context, choice: &Choice) {
    if choice.uses(Tuner::Gpu) || choice.uses(Tuner::Expect) {
        context.machine.gpus();
    }
}

pub fn report_of(context: &Context, choice: &Choice, done: Reconciled) -> Settings {
    let view = if done.ending == Ending::Done {
        View::Done
    } else {
        View::Abandoned
    };
    let mut report = context.report_on(choice, view, done.rows);
    report.failure = done.unrecorded;
    report
}

pub fn require_writable_kernel(context: &Context, choice: &Choice) -> Result<(), Failure> {
    let mut read_only = vec![];
    for (path, tuners) in WRITTEN_BY {
        if tuners.iter().any(|tuner| choice.uses(*tuner)) && context.host.is_read_only(path) {
            read_only.push(path);
        }
    }
    let verb = match read_only.len() {
        0 => return Ok(()),
        1 => "is",
        _ => "are",
    };
    Err(Failure::new(
        FailureKind::ReadOnly,
        format!(
            "{} {verb} read-only here, as in a container",
            read_only.join(" and ")
        ),
        "these settings belong to the host: run apply there",
    ))
}

/// An image may be given systemd later.
fn require_systemd(context: &Context) -> Result<(), Failure> {
    if !context.host.is_complete() || systemd::is_installed(context.host)? {
        return Ok(());
    }
    Err(Failure::new(
        FailureKind::Usage,
        "--persist needs systemd, and this machine has none",
        "leave out --persist, and run `dgx-tune apply` from your init system",
    ))
}

fn advise(context: &Context, report: &mut Settings, target: &Target) {
    if target.boot.is_some() || report.settings.iter().any(Row::is_setting) {
        report.note(how_long_it_lasts(&report.settings, target));
    }
    let own_files = files_outside_the_site_folder(target);
    if target.hardware_digest.is_some() && !own_files.is_empty() {
        report.note(format!(
            "Each verify reads the expectations from {} again. \
             Keep that in place, or apply a copy in {}.",
            own_files.join(" and "),
            profile::FOLDER
        ));
    }
    if report.settings.iter().any(is_changed_variable_file) {
        report.note(who_gets_variables(context, target));
        let options = context.host.hints().reading("env --for docker");
        report.note(format!(
            "A container gets them with: docker run $({options}) IMAGE"
        ));
    }
    if report.settings.iter().any(is_changed_pool) && context.machine.has("/var/lib/kubelet") {
        report.note("Restart kubelet, so that it sees the new huge page pool.");
    }
}

/// None if this apply has added no overlay, or if that command would do more or be refused.
fn command_to_take_off(
    context: &Context,
    journal: &Journal,
    before: Option<&Target>,
) -> Option<String> {
    let target = journal.active()?;
    // It would bring in the rest of a partial profile, or what had been left out.
    if target.partial || before.is_some_and(|before| before.excluded != target.excluded) {
        return None;
    }
    let earlier = before.map(profile::removable_layers).unwrap_or_default();
    let mut without = profile::removable_layers(target);
    without.retain(|name| !earlier.contains(name));
    if without.is_empty() {
        return None;
    }
    let select = Select {
        without,
        ..Select::default()
    };
    context.choose(&select, journal, Active::Reread).ok()?;
    Some(context.command(&format!("apply{}", select.words())))
}

fn files_outside_the_site_folder(target: &Target) -> Vec<&str> {
    let mut files = vec![];
    for source in &target.sources {
        // The other sources are names.
        let path = Path::new(source);
        if path.is_absolute() && !path.starts_with(profile::FOLDER) {
            files.push(source.as_str());
        }
    }
    files
}

fn how_long_it_lasts(rows: &[Row], target: &Target) -> &'static str {
    if target.boot.is_some() {
        "Applied again at each boot, by dgx-tune.service."
    } else if rows
        .iter()
        .filter(|row| row.is_setting())
        .all(|row| outlasts_a_reboot(row) || row.status == Status::Excluded)
    {
        "These settings are all in files, which outlast a reboot."
    } else if rows.iter().any(Row::is_for_the_next_start) {
        "The files outlast a reboot. To keep the rest too, add --persist."
    } else {
        "Lasts until reboot: add --persist to keep it."
    }
}

fn outlasts_a_reboot(row: &Row) -> bool {
    row.is_on_disk() || KEPT_IN_FILES.contains(&row.tuner)
}

fn is_changed_variable_file(row: &Row) -> bool {
    row.tuner == Tuner::Env && row.status == Status::Changed
}

fn is_changed_pool(row: &Row) -> bool {
    row.setting.field() == "hugepages.pools" && row.status == Status::Changed
}

fn who_gets_variables(context: &Context, target: &Target) -> String {
    let reaches: Vec<Reach> = tuners::variables(target)
        .map(|(_, rule)| rule.reach)
        .collect();
    let run = context.host.hints().reading("run -- COMMAND");
    if !reaches.contains(&Reach::Host) {
        format!("The variables are only for jobs that ask for them, with: {run}")
    } else if reaches.contains(&Reach::Job) {
        format!("Variables reach new logins, except those for jobs. A job gets all with: {run}")
    } else {
        "Variables reach new logins.".to_owned()
    }
}

/// `rollback` is the command that would undo the rest.
pub fn explain_failure(report: &mut Settings, ending: Ending, rollback: &str) {
    let (cause, advice) = match ending {
        Ending::Done => return,
        Ending::Failed => (
            "A setting failed",
            " --keep-going keeps what works; --skip leaves a setting out.",
        ),
        Ending::Stopped => ("A signal stopped the apply", ""),
    };
    if report.changed {
        report.note(format!(
            "{cause}, and not all could be undone. Finish with: {rollback}"
        ));
    } else {
        report.note(format!("{cause}, so it was all undone.{advice}"));
    }
}
