//! All that `verify` reads. It prints nothing, so that it can be done again.

use super::select::Select;
use super::{Context, boot_devices, in_container, sources, verify_leases};
use crate::engine::{self, Row, Status};
use crate::error::Failure;
use crate::journal::{Activity, Journal};
use crate::profile::{Active, Choice, Origin, Sources};
use crate::target::{Scope, Setting, Target, Tuner};

/// The journal and the machine, as they were read together.
pub struct Checked {
    pub activity: Activity,
    pub journal: Journal,
    /// Without the leases.
    pub choice: Choice,
    pub counts_leases: bool,
    /// No profile is active, and `auto` is not checked either.
    pub has_only_leases: bool,
    /// What the active profile's files say now.
    pub sources: Option<Sources>,
    pub rows: Vec<Row>,
}

impl Checked {
    pub fn is_wrong(&self) -> bool {
        self.rows.iter().any(is_wrong)
    }
}

pub fn read(context: &Context, select: &Select, with_leases: bool) -> Result<Checked, Failure> {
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

    let sources = journal
        .active()
        .map(|active| context.library().sources_of(active));
    if let Some(now) = &sources
        && choice.origin == Origin::Stored
    {
        rows.extend(sources::add_expectations(context, &mut choice, now));
    }
    if counts_leases {
        rows.extend(verify_leases::set_aside_power_expectation(
            &mut choice,
            &journal,
        ));
    }
    rows.extend(context.expectations(&choice));
    Ok(Checked {
        activity,
        journal,
        choice,
        counts_leases,
        has_only_leases,
        sources,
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

pub fn is_wrong(row: &Row) -> bool {
    row.status == Status::Drift || row.status.is_unfinished()
}
