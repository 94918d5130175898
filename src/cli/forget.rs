//! `dgx-tune rollback --forget`: giving up the undo, without touching the machine.

use super::Context;
use crate::engine::Audit;
use crate::error::Failure;
use crate::journal::{self, Journal};
use crate::machine::MachineIdentity;
use crate::profile;
use crate::report::{Settings, View};
use crate::target::Tuner;

pub fn all(context: &Context) -> Result<Settings, Failure> {
    let mut report = context.report(View::Done, vec![]);
    // It may be set aside because it cannot be read.
    let journal = context
        .journal()
        .unwrap_or(Journal::new(MachineIdentity::default()));
    match journal::set_aside(context.host)? {
        Some(path) => {
            Audit::new(context.host, &journal).event("forgot");
            report.changed = true;
            report.note(format!(
                "The journal is now {path}. \
                 The machine was not touched; a rollback still removes dgx-tune's files."
            ));
        }
        None => report.note("There is no journal."),
    }
    Ok(report)
}

pub fn some(
    context: &Context,
    journal: &mut Journal,
    names: &[String],
) -> Result<Settings, Failure> {
    // The boot unit is no setting, so this is the only command that takes its name.
    let mut settings = names.to_vec();
    settings.retain(|name| name != Tuner::Boot.name());
    let active = journal.active().cloned().unwrap_or_default();
    let mut keys = profile::keys(&settings, &active, journal, context.machine)?;
    if settings.len() < names.len() {
        keys.push(Tuner::Boot.into());
    }
    context.warn_all(profile::wider_rule_warning(&keys, journal));
    for key in &keys {
        if let Some(file) = key.shared_file() {
            context.warn(format!(
                "the next apply or boot writes its file without {key}; \
                 to keep the file, forget {file}"
            ));
            break;
        }
    }
    let audit = Audit::new(context.host, journal);
    let count = journal.forget(context.host, &keys)?;
    journal.save_and_clean_up(context.host)?;
    audit.event("forgot");
    let mut report = context.report(View::Done, vec![]);
    report.note(format!(
        "Entries forgotten: {count}. Their values stay on the machine."
    ));
    Ok(report)
}
