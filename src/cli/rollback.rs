//! `dgx-tune rollback`

use super::wait::Wait;
use super::{Context, forget, interrupted_bench, lease};
use crate::engine::{self, Intent, Plan, Reconciled, Row, Status};
use crate::error::{Failure, FailureKind};
use crate::host::{STATE, Storage};
use crate::journal::{Activity, Extent, Journal, LeaseName, Replaced, Run, WayBack};
use crate::profile::{self, under_leases};
use crate::report::{Exit, Report, Settings, View};
use crate::target::{Key, Scope, Setting, Target, Tuner};
use crate::tuners;

#[derive(clap::Args)]
pub struct RollbackArgs {
    /// Only these tuners or settings, which then stay out until asked for again. For an overlay,
    /// use apply --without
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
    /// End only this lease. It is no error if there is none
    #[arg(long, value_name = "NAME", conflicts_with_all = ["only", "last", "forget"])]
    lease: Option<LeaseName>,
    #[command(flatten)]
    wait: Wait,
}

pub fn run(context: &Context, args: &RollbackArgs) -> anyhow::Result<Exit> {
    // A rollback always finishes. A signal ends only its wait for the lock.
    let stop = context.hold_signals()?;
    if args.dry_run {
        return Ok(context.print(&preview(context, args)?));
    }
    let run = match args.lease {
        Some(_) => Run::Lease,
        None => Run::Rollback,
    };
    let lock = context.wait_for_lock(run, args.wait.limit(args.lease.as_ref()), &stop)?;
    if args.forget && args.only.is_empty() {
        return Ok(context.print(&forget::all(context)?));
    }
    let mut journal = load(context, args)?;
    require_visible_journal(context, &journal)?;
    context.upgrade(&mut journal)?;
    if let Some(name) = &args.lease {
        let report = lease::end(context, &mut journal, name, lease_intent(args), View::Done)?;
        return Ok(context.print(&report));
    }
    context.warn_if_unfinished(&lock.previous, &journal);

    let bench = interrupted_bench::end(context, &mut journal, &lock.previous);
    // Settings that were named still have to go.
    if let Some(bench) = &bench
        && (args.only.is_empty() || bench.exit() != Exit::Fine)
    {
        return Ok(context.print(bench));
    }
    let mut report = if args.forget {
        forget::some(context, &mut journal, &args.only)?
    } else {
        roll_back(context, args, &mut journal)?
    };
    if bench.is_some() {
        report.notes.insert(
            0,
            "The interrupted bench or optimize run was undone first.".to_owned(),
        );
    }
    Ok(context.print(&report))
}

fn preview(context: &Context, args: &RollbackArgs) -> Result<Settings, Failure> {
    let mut journal = load(context, args)?;
    if let Some(name) = &args.lease {
        return lease::end(
            context,
            &mut journal,
            name,
            lease_intent(args),
            View::Preview,
        );
    }
    let activity = Activity::of(context.host);
    context.warn_if_unfinished(&activity, &journal);
    if let Some(plan) = Plan::after_trial(context.host, &journal) {
        let report = context.report(View::Preview, plan.preview(context.host));
        return Ok(interrupted_bench::with_notes(report, journal.active()));
    }
    if interrupted_bench::is_idle(&journal, &activity) {
        return Ok(interrupted_bench::with_notes(
            context.report(View::Done, vec![]),
            journal.active(),
        ));
    }
    let extent = extent(context, args, &journal)?;
    let plan = plan(context, args, &journal, &extent)?;
    context.warn_all(plan.warning(context.host));
    let mut report = context.report(View::Preview, plan.preview(context.host));
    Heading::of(&journal, &extent).add_to(&mut report);
    if report.changed {
        report.note("This is a preview: nothing was changed.");
    }
    Ok(report)
}

fn roll_back(
    context: &Context,
    args: &RollbackArgs,
    journal: &mut Journal,
) -> Result<Settings, Failure> {
    let extent = extent(context, args, journal)?;
    let heading = Heading::of(journal, &extent);
    let plan = plan(context, args, journal, &extent)?;
    if extent == Extent::LastApply
        && let Some(program) = journal.previous().and_then(|previous| previous.boot)
    {
        program.install(context.host)?;
    }
    context.warn_all(plan.warning(context.host));
    let mut report = report_of(
        context,
        engine::undo(context.host, journal, &plan, &extent)?,
    );
    report.add_leases_of(journal);
    advise(context, &mut report, journal.active());
    heading.add_to(&mut report);
    Ok(report)
}

/// The end of a lease is a change of profile, to which someone else's value is no conflict.
fn lease_intent(args: &RollbackArgs) -> Intent {
    if args.force {
        Intent::ForcedUndo
    } else {
        Intent::Apply
    }
}

fn load(context: &Context, args: &RollbackArgs) -> Result<Journal, Failure> {
    if args.force {
        return Journal::adopt(context.host, context.machine.identity()?);
    }
    context.journal()
}

/// That a container has no journal says nothing about its host.
fn require_visible_journal(context: &Context, journal: &Journal) -> Result<(), Failure> {
    if !journal.is_empty() || context.host.storage(STATE) != Storage::Private {
        return Ok(());
    }
    Err(Failure::new(
        FailureKind::Journal,
        "this container has no journal of its own, and the host's is not visible from it",
        format!("run it on the host, or mount the host's {STATE} here"),
    ))
}

fn extent(context: &Context, args: &RollbackArgs, journal: &Journal) -> Result<Extent, Failure> {
    let names = &args.only;
    // Leases are in no history, so --last leaves them.
    if args.last && (journal.active().is_some() || !journal.leases().is_empty()) {
        return Ok(Extent::LastApply);
    }
    if names.is_empty() {
        return Ok(Extent::All);
    }
    // With no journal, nothing knows a setting's name.
    if journal.is_empty() && names.iter().all(|name| name.contains('.')) {
        return Ok(Extent::Only(names.iter().map(Key::new).collect()));
    }
    let active = journal.active().cloned().unwrap_or_default();
    let keys = profile::keys(names, &active, journal, context.machine)?;
    // Unlike a profile, a lease has no exclusions.
    for lease in journal.leases_in_force() {
        for key in &keys {
            profile::require_whole_patterns(key, &lease.target)?;
        }
    }
    context.warn_all(profile::wider_rule_warning(&keys, journal));
    Ok(Extent::Only(keys))
}

fn plan(
    context: &Context,
    args: &RollbackArgs,
    journal: &Journal,
    extent: &Extent,
) -> Result<Plan, Failure> {
    let Context { host, machine, .. } = context;
    let intent = if args.force {
        Intent::ForcedUndo
    } else {
        Intent::Undo
    };
    let mut scope = Scope::default();
    let settings = match extent {
        Extent::All => vec![],
        Extent::Only(keys) => {
            scope.only.clone_from(keys);
            remaining_files(context, journal, &scope)
        }
        Extent::LastApply => match journal.before_last_apply() {
            WayBack::Values(values) => {
                let values = certain_values(context, journal, values)?;
                return Ok(Plan::for_values(host, journal, &values, intent));
            }
            WayBack::Target(target) => {
                tuners::settings(&under_leases(target, journal), machine, &scope)
            }
            WayBack::Baselines => {
                tuners::settings(&under_leases(&Target::default(), journal), machine, &scope)
            }
        },
    };
    Ok(Plan::for_settings(host, journal, &settings, &scope, intent))
}

/// A clock lock that a killed apply has left uncertain goes back to what that apply asked for.
fn certain_values(
    context: &Context,
    journal: &Journal,
    values: &[Replaced],
) -> Result<Vec<Replaced>, Failure> {
    let mut values = values.to_vec();
    if !values.iter().any(Replaced::is_uncertain) {
        return Ok(values);
    }
    let previous = journal.previous().cloned().unwrap_or_default();
    let settings = tuners::settings(&previous, context.machine, &Scope::default());
    for replaced in values.iter_mut().filter(|one| one.is_uncertain()) {
        let Some(asked) = replaced.asked_by(&settings) else {
            let profile = &previous.profile;
            let rollback = context.command("rollback");
            return Err(Failure::new(
                FailureKind::Journal,
                format!("nothing tells now which GPU clock lock to go back to, for {profile}"),
                format!(
                    "`doctor` says what is wrong with the GPUs; `{rollback}` undoes everything"
                ),
            ));
        };
        replaced.value = asked;
    }
    Ok(values)
}

/// A file that the settings in `scope` share with others is written anew, without them.
fn remaining_files(context: &Context, journal: &Journal, scope: &Scope) -> Vec<Setting> {
    let mut rest = under_leases(&journal.active().cloned().unwrap_or_default(), journal);
    rest.withdraw(&scope.only);
    let mut settings = tuners::settings(&rest, context.machine, scope);
    settings.retain(|setting| match setting.knob() {
        Some(knob) => knob.is_persistent(),
        None => setting.is_undecided(),
    });
    settings
}

pub(super) fn report_of(context: &Context, done: Reconciled) -> Settings {
    let mut report = context.report(View::Done, done.rows);
    report.failure = done.unrecorded;
    report
}

/// What a report says of the history, which is taken before the rollback changes that.
struct Heading {
    profile: Option<String>,
    undone_apply: Option<String>,
    ended_leases: Vec<String>,
}

impl Heading {
    fn of(journal: &Journal, extent: &Extent) -> Self {
        let mut heading = Self {
            profile: None,
            undone_apply: None,
            ended_leases: vec![],
        };
        if *extent == Extent::All {
            let names = journal
                .leases_in_force()
                .map(|lease| lease.name.to_string());
            heading.ended_leases = names.collect();
        }
        if let Some(step) = journal.history().last() {
            let profile = &step.target.profile;
            heading.profile = Some(profile.clone());
            if *extent == Extent::LastApply {
                let note = format!("This undoes the apply of {profile} at {}.", step.time);
                heading.undone_apply = Some(note);
            }
        }
        heading
    }

    fn add_to(self, report: &mut Settings) {
        report.profile = self.profile;
        if let Some(note) = self.undone_apply {
            report.notes.insert(0, note);
        }
        if !self.ended_leases.is_empty() {
            let names = self.ended_leases.join(", ");
            report
                .notes
                .insert(0, format!("This also ends the leases: {names}."));
        } else if report.settings.is_empty() {
            report.note("Nothing to undo.");
        }
    }
}

fn advise(context: &Context, report: &mut Settings, active: Option<&Target>) {
    if report.settings.iter().any(is_changed_variable_file) {
        report.note(
            "Running programs and existing containers keep the old values of the variables \
             until they are restarted or recreated.",
        );
    }
    if report.settings.iter().any(may_finish_later) {
        report.note("The journal keeps what is unfinished: run the same command again later.");
    }
    if report.has(Status::Conflict) {
        let forget = context.command("rollback --forget --only SETTING");
        report.note(format!(
            "Add --force to overwrite the conflicts. To keep them for good: {forget}"
        ));
    }
    if let Some(Target { profile, boot, .. }) = active {
        report.note(match boot {
            Some(_) => format!("Profile {profile} is active, now and at each boot."),
            None => format!("Profile {profile} is active."),
        });
    }
}

fn is_changed_variable_file(row: &Row) -> bool {
    row.tuner == Tuner::Env && row.previous.is_some()
}

fn may_finish_later(row: &Row) -> bool {
    row.status.is_unfinished() && row.status != Status::Conflict
}
