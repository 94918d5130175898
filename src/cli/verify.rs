//! `dgx-tune verify`

use super::select::Select;
use super::{Context, doctor, sources};
use crate::engine::{self, Row, Status};
use crate::error::{Failure, FailureKind};
use crate::journal::Journal;
use crate::profile::{Active, Choice, Origin, Sets};
use crate::report::{Exit, Staleness, View};
use crate::target::{Scope, Tuner};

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
    #[command(flatten)]
    checks: doctor::HealthArgs,
}

pub fn run(context: &Context, args: &VerifyArgs) -> anyhow::Result<Exit> {
    let journal = context.journal_for_reading()?;
    let mut select = args.select.clone();
    if args.health {
        // `gpu` is both a tuner and a family of checks.
        select
            .skip
            .retain(|name| !doctor::is_check(name) || Tuner::named(name).is_some());
    }
    let mut choice = context.choose(&select, &journal, Active::Stored)?;
    context.warn_all(choice.warnings(context.machine));
    let mut rows = rows(context, &choice, &journal);
    let mut stale = None;
    if let Some(active) = journal.active() {
        let now = context.library().sources_of(active);
        sources::warn_if_stale(context, active, &now);
        stale = now.is_stale();
        if choice.origin == Origin::Stored {
            rows.extend(sources::add_expectations(context, &mut choice, &now));
        }
    } else if choice.origin == Origin::Auto {
        sources::warn_of_fallback(context, &choice.target);
    }

    let mut report = context.report_on(
        &choice,
        View::Check {
            strict: args.strict,
        },
        rows,
    );
    report.staleness = Some(Staleness { stale });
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
    if settings.any(|row| row.status == Status::Drift) {
        report.note(explain_drift(context, &journal, &select));
    }
    Ok(context.print(&report))
}

fn rows(context: &Context, choice: &Choice, journal: &Journal) -> Vec<Row> {
    let mut settings = choice.settings(context.machine);
    for setting in &mut settings {
        setting.accept_former_form(journal);
    }
    let mut rows = engine::compare(context.host, journal, &settings);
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
    if let Some(scope) = scope_of_leftovers(choice, journal) {
        rows.extend(engine::leftovers(context.host, journal, &settings, &scope));
        engine::add_lingering(context.host, &scope, &mut rows);
    }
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
