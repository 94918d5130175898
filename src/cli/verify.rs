//! `dgx-tune verify`

use super::select::Select;
use super::{Context, boot_devices, doctor, in_container, lease, sources, verify_leases};
use crate::engine::{self, Row, Status};
use crate::error::{Failure, FailureKind};
use crate::journal::{Activity, Journal};
use crate::machine::Machine;
use crate::profile::{Active, Choice, Origin, Sets};
use crate::report::{Exit, Staleness, View};
use crate::target::{Scope, Setting, Target, Tuner};

#[derive(clap::Args)]
#[command(mut_group("HealthArgs", |group| group.requires("health")))]
pub struct VerifyArgs {
    #[command(flatten)]
    select: Select,
    /// Also fail on what is unsupported or unverifiable
    #[arg(long)]
    strict: bool,
    /// Also run doctor's checks; --skip then takes their names too
    #[arg(long)]
    health: bool,
    /// Put the leases on top of what -p or --set names, as a bare verify does by itself
    #[arg(long)]
    with_leases: bool,
    /// In a container: read the host's journal, files and network keys from their mounts below DIR
    #[arg(long, value_name = "DIR")]
    host_mounts: Option<String>,
    #[command(flatten)]
    checks: doctor::HealthArgs,
}

/// The journal and the machine, as they were read together.
pub struct Checked {
    activity: Activity,
    pub journal: Journal,
    /// Without the leases.
    choice: Choice,
    counts_leases: bool,
    /// No profile is active, and `auto` is not checked either.
    has_only_leases: bool,
    rows: Vec<Row>,
}

impl Checked {
    pub fn is_wrong(&self) -> bool {
        self.rows.iter().any(is_wrong)
    }
}

pub fn run(context: &Context, args: &VerifyArgs) -> anyhow::Result<Exit> {
    let Some(folder) = &args.host_mounts else {
        return verify(context, args);
    };
    let host = context.host.with_host_mounts(folder)?;
    let context = Context {
        host: &host,
        machine: &Machine::new(&host),
        ..*context
    };
    verify(&context, args)
}

fn verify(context: &Context, args: &VerifyArgs) -> anyhow::Result<Exit> {
    let mut select = args.select.clone();
    if args.health {
        // `gpu` is both a tuner and a family of checks.
        select
            .skip
            .retain(|name| !doctor::is_check(name) || Tuner::named(name).is_some());
    }
    let Checked {
        activity,
        journal,
        mut choice,
        counts_leases,
        has_only_leases,
        mut rows,
    } = verify_leases::read_between_jobs(context.host, || {
        read(context, &select, args.with_leases)
    })?;
    // A prolog is no reason for a warning, since the reading has waited for it if need be.
    if !activity.is_lease() {
        context.warn_if_unfinished(&activity, &journal);
    }
    if !has_only_leases {
        context.warn_all(choice.warnings(context.machine));
    }
    let mut stale = None;
    let mut wrong_profile = None;
    if let Some(active) = journal.active() {
        let now = context.library().sources_of(active);
        sources::warn_if_stale(context, active, &now);
        stale = now.is_stale();
        if choice.origin == Origin::Stored {
            rows.extend(sources::add_expectations(context, &mut choice, &now));
        }
    } else if choice.origin == Origin::Auto && !has_only_leases {
        wrong_profile = in_container::require_hosts_profile(context, &choice.target).err();
        if wrong_profile.is_none() {
            sources::warn_of_fallback(context, &choice.target);
        }
    }
    if counts_leases {
        rows.extend(verify_leases::set_aside_power_expectation(
            &mut choice,
            &journal,
        ));
    }

    let mut report = context.report_on(
        &choice,
        View::Check {
            strict: args.strict,
        },
        rows,
    );
    report.staleness = Some(Staleness { stale });
    if counts_leases {
        report.add_leases_of(&journal);
    } else if report.settings.iter().any(is_wrong) {
        report.notes.extend(verify_leases::hint_at_leases(&journal));
    }
    if has_only_leases {
        report.profile = None;
        report.profile_source = None;
        report.profile_hash = None;
        report.note("No profile has been applied here, so only the leases were checked.");
    }
    if choice.target.partial && choice.origin == Origin::Stored {
        let apply = context.command("apply");
        report.note(format!(
            "Only part of this profile was applied, with --only. For the rest: {apply}"
        ));
    }
    if args.health {
        let findings = doctor::examine(context, &args.select.skip, args.strict, &args.checks);
        report.health = Some(findings);
    } else if !report.settings.iter().any(was_checked) {
        report.failure = Some(Failure::new(
            FailureKind::Usage,
            "there is nothing to verify",
            "this machine has none of the chosen settings: check -p, --only and --skip",
        ));
    }
    let mut settings = report.settings.iter().filter(|row| row.is_setting());
    if wrong_profile.is_some() {
        report.failure = wrong_profile;
    } else if settings.any(|row| row.status == Status::Drift) {
        report.note(explain_drift(context, &journal, &select));
    }
    Ok(context.print(&report))
}

fn read(context: &Context, select: &Select, with_leases: bool) -> Result<Checked, Failure> {
    let activity = Activity::of(context.host);
    let journal = context.journal()?;
    let mut choice = context.choose(select, &journal, Active::Stored)?;
    let has_only_leases = has_only_leases(context, &choice, &journal);
    if has_only_leases {
        choice.target = Target::default();
    }
    let counts_leases = with_leases || choice.origin != Origin::Named;
    let leased = verify_leases::on_top(context, &choice, select, &journal)?;
    let mut settings = leased.settings(context.machine);
    let mut rows;
    if counts_leases || journal.leases().is_empty() {
        rows = compare(context, &journal, &mut settings);
        choice.scope = leased.scope;
    } else {
        rows = compare(context, &journal, &mut choice.settings(context.machine));
    }
    // What a lease has set is no leftover, whether it is checked or not.
    if let Some(scope) = scope_of_leftovers(&choice, &journal) {
        rows.extend(engine::leftovers(context.host, &journal, &settings, &scope));
        engine::add_lingering(context.host, &scope, &mut rows);
    }
    boot_devices::add_missing_hardware(context, &choice, &journal, &mut rows);
    // The boot unit is no setting that --skip could name, and no job depends on it.
    if context.host.has_host_mounts() {
        rows.retain(|row| row.tuner != Tuner::Boot);
    }
    Ok(Checked {
        activity,
        journal,
        choice,
        counts_leases,
        has_only_leases,
        rows,
    })
}

/// A node that only its jobs tune was never meant to have `auto`.
/// But `--host-mounts` asks for a profile.
fn has_only_leases(context: &Context, choice: &Choice, journal: &Journal) -> bool {
    let has_leases = journal.leases_in_force().next().is_some();
    choice.origin == Origin::Auto && has_leases && !context.host.has_host_mounts()
}

fn compare(context: &Context, journal: &Journal, settings: &mut [Setting]) -> Vec<Row> {
    for setting in settings.iter_mut() {
        setting.accept_former_form(journal);
    }
    let mut rows = engine::compare(context.host, journal, settings);
    // Without the host's journal, the files that a container sees are its own.
    for row in &mut rows {
        let is_wrong_file = row.is_on_disk() && row.status == Status::Drift;
        if is_wrong_file && journal.is_empty() && context.host.looks_like_container() {
            row.status = Status::Unknown;
            row.actual = None;
            row.detail = Some(format!(
                "the host's /etc is not visible from this container; add --skip {}",
                row.setting
            ));
        }
    }
    in_container::doubt_what_it_lacks(context.host, &mut rows);
    rows
}

fn scope_of_leftovers(choice: &Choice, journal: &Journal) -> Option<Scope> {
    let mut scope = choice.scope.clone();
    if let Some(active) = journal.active() {
        // Against another profile than the active one, the active one's settings are no leftovers.
        if active.hash() != choice.target.hash() {
            return None;
        }
        // Only a stored target says whether there should be a boot unit.
        if active.boot != choice.target.boot {
            scope.skip.push(Tuner::Boot.into());
        }
    }
    Some(scope)
}

fn is_wrong(row: &Row) -> bool {
    row.status == Status::Drift || row.status.is_unfinished()
}

fn was_checked(row: &Row) -> bool {
    row.status != Status::Unsupported && row.status != Status::Excluded
}

/// The apply that would set what this verify has checked.
fn matching_apply(select: &Select) -> String {
    let mut words = "apply".to_owned();
    if !select.profiles.is_empty() {
        words += " -p PROFILE";
    }
    if !select.set.is_empty() {
        words += &format!(" {}", Sets(select.set.clone()));
    }
    words
}

fn explain_drift(context: &Context, journal: &Journal, select: &Select) -> String {
    let apply = context.command(&matching_apply(select));
    if let Some(lease) = journal.leases().iter().find(|lease| lease.ended) {
        let rollback = lease::command_to_end(context, &lease.name);
        return format!(
            "The lease {} has ended, but is not all undone. Finish with: {rollback}",
            lease.name
        );
    }
    let Some(active) = journal.active() else {
        return format!("No profile has been applied here. To tune: {apply}");
    };
    if let Some(why) = &journal.boot_skipped {
        format!("This boot was skipped: {why}. To tune: {apply}")
    } else if !journal.rebooted {
        format!("To correct the drift: {apply}")
    } else if active.boot.is_none() {
        format!(
            "The machine has rebooted since the apply, which had no --persist. \
             To keep it tuned: {apply} --persist"
        )
    } else {
        let status = context.host.hints().other("systemctl status dgx-tune");
        format!("The boot unit has not run since the last reboot. See: {status}")
    }
}
