//! `dgx-tune verify`

use super::select::Select;
use super::verify_read::{self, Checked, is_wrong};
use super::{Context, doctor, in_container, lease, rivals, sources, verify_leases};
use crate::engine::{Row, Status};
use crate::error::{Failure, FailureKind};
use crate::journal::Journal;
use crate::machine::Machine;
use crate::profile::{Origin, Sets};
use crate::report::{Exit, Staleness, View};
use crate::target::Tuner;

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
        choice,
        counts_leases,
        has_only_leases,
        sources,
        rows,
    } = verify_leases::read_between_jobs(context, |context| {
        verify_read::read(context, &select, args.with_leases)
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
    if let Some((active, now)) = journal.active().zip(sources) {
        sources::warn_if_stale(context, active, &now);
        stale = now.is_stale();
    } else if choice.origin == Origin::Auto && !has_only_leases {
        wrong_profile = in_container::require_hosts_profile(context, &choice.target).err();
        if wrong_profile.is_none() {
            sources::warn_of_fallback(context, &choice.target);
        }
    }

    let view = View::Check {
        strict: args.strict,
    };
    let mut report = context.report_on_measured(&choice, view, rows);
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
        report.note(explain_drift(context, &journal, &select, &report.settings));
        if journal.active().is_some() && !journal.rebooted && journal.boot_skipped.is_none() {
            let ours = context.our_tuning(&choice, &report);
            rivals::advise_on_drift(&mut report, &context.host.hints(), ours);
        }
    }
    Ok(context.print(&report))
}

fn reads_right_without_effect(row: &Row) -> bool {
    row.status == Status::Drift && row.is_on_disk() && row.actual == row.wanted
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

fn explain_drift(context: &Context, journal: &Journal, select: &Select, rows: &[Row]) -> String {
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
    } else if !journal.rebooted && rows.iter().any(reads_right_without_effect) {
        format!("Remove whatever the rows say is in the way. Then, to correct the drift: {apply}")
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
