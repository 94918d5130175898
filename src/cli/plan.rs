//! `dgx-tune plan`, which is also `apply --dry-run`.

use super::Context;
use super::select::{Choice, Select};
use crate::engine::{Intent, Plan};
use crate::error::Failure;
use crate::journal::Journal;
use crate::report::{Exit, Origin, View};
use crate::target::{Program, Tuner};

pub fn run(context: &Context, select: &Select, persist: Option<bool>) -> anyhow::Result<Exit> {
    let (journal, _) = context.observe()?;
    let choice = choose(context, select, persist, &journal)?;
    let plan = make(context, &choice, &journal);
    let mut report = choice.report(context, View::Preview, plan.preview(context.host));
    report.note_if(
        report.changed && plan.refusal.is_none(),
        "This is a preview: nothing was changed.",
    );
    report.failure = plan.refusal;
    Ok(context.console.print(&report))
}

/// The target that apply would make active. It keeps the boot unit, unless told otherwise.
pub fn choose(
    context: &Context,
    select: &Select,
    persist: Option<bool>,
    journal: &Journal,
) -> Result<Choice, Failure> {
    let mut choice = select.choose(context, journal, Origin::Reread)?;
    let persists =
        persist.unwrap_or_else(|| journal.active().is_some_and(|active| active.boot.is_some()));
    choice.target.boot = persists.then(|| Program::choose(context.host));
    if !choice.scope.only.is_empty() {
        choice.scope.only.push(Tuner::Boot.into());
    }
    Ok(choice)
}

pub fn make(context: &Context, choice: &Choice, journal: &Journal) -> Plan {
    choice.warn(context);
    Plan::for_settings(
        context.host,
        journal,
        &choice.settings(context),
        &choice.scope,
        Intent::Apply,
    )
}
