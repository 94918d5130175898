//! `dgx-tune verify`

use super::select::Select;
use super::{Context, doctor};
use crate::engine::{self, Row, Status};
use crate::error::{Failure, FailureKind};
use crate::journal::Journal;
use crate::report::{Exit, Origin, View};
use crate::target::Tuner;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    select: Select,
    /// Also fail on what is unsupported or unverifiable
    #[arg(long)]
    strict: bool,
    /// Also run doctor's checks; --skip then takes their names too
    #[arg(long)]
    health: bool,
}

pub fn run(context: &Context, args: &Args) -> anyhow::Result<Exit> {
    let (journal, _) = context.observe()?;
    // `gpu` is both a tuner and a family of checks.
    let is_setting =
        |name: &String| !args.health || !doctor::is_check(name) || Tuner::named(name).is_some();
    let select = Select {
        skip: args
            .select
            .skip
            .iter()
            .filter(|name| is_setting(name))
            .cloned()
            .collect(),
        ..args.select.clone()
    };
    let choice = select.choose(context, &journal, Origin::Stored)?;
    choice.warn(context);
    let mut settings = choice.settings(context);
    for setting in &mut settings {
        setting.accept_former_form(&journal);
    }
    let mut rows = engine::compare(context.host, &journal, &settings);
    if journal.is_empty() && rows.iter().any(is_missing_file) && context.host.looks_like_container()
    {
        for row in rows.iter_mut().filter(|row| is_missing_file(row)) {
            let why = format!(
                "the host's /etc is not visible from this container; add --skip {}",
                row.setting
            );
            (row.status, row.actual, row.detail) = (Status::Unknown, None, Some(why));
        }
    }
    // Against another profile than the active one, the active one's settings are no leftovers.
    if journal
        .active()
        .is_none_or(|active| active.hash() == choice.target.hash())
    {
        let mut scope = choice.scope.clone();
        // Only a stored target says whether there should be a boot unit.
        if journal
            .active()
            .is_some_and(|active| active.boot != choice.target.boot)
        {
            scope.skip.push(Tuner::Boot.into());
        }
        rows.extend(engine::leftovers(context.host, &journal, &settings, &scope));
    }
    let mut report = choice.report(
        context,
        View::Check {
            strict: args.strict,
        },
        rows,
    );
    report.note_if(
        choice.target.partial && choice.origin == Origin::Stored,
        format!(
            "Only part of this profile was applied, with --only. For the rest: {}",
            context.command("apply")
        ),
    );
    report.health = args
        .health
        .then(|| doctor::examine(context, &args.select.skip, args.strict));
    if !args.health
        && report
            .settings
            .iter()
            .all(|row| [Status::Unsupported, Status::Excluded].contains(&row.status))
    {
        let hint = "this machine has none of the chosen settings: check -p, --only and --skip";
        report.failure = Some(Failure::new(
            FailureKind::Usage,
            "there is nothing to verify",
            hint,
        ));
    }
    report.note_if(
        report
            .settings
            .iter()
            .any(|row| row.status == Status::Drift),
        explain_drift(context, &journal, choice.origin),
    );
    Ok(context.console.print(&report))
}

fn is_missing_file(row: &Row) -> bool {
    row.on_disk && row.status == Status::Drift
}

fn explain_drift(context: &Context, journal: &Journal, origin: Origin) -> String {
    let apply = context.command(if origin == Origin::Named {
        "apply -p PROFILE"
    } else {
        "apply"
    });
    match (journal.active(), &journal.boot_skipped) {
        (None, _) => format!("No profile has been applied here. To tune: {apply}"),
        (_, Some(why)) => format!("This boot was skipped: {why}. To tune: {apply}"),
        (Some(active), _) if journal.rebooted && active.boot.is_none() => {
            format!(
                "The machine has rebooted since the apply, which had no --persist. To keep it tuned: {apply} --persist"
            )
        }
        _ if journal.rebooted => {
            let status = context.host.hints().other("systemctl status dgx-tune");
            format!("The boot unit has not run since the last reboot. See: {status}")
        }
        _ => format!("To correct the drift: {apply}"),
    }
}
