//! One round of a boot run: under the lock, from the journal as it is then.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use super::{Context, boot_devices, late_sysctls, plan};
use crate::engine::{self, OnFailure, Reconciled};
use crate::error::Failure;
use crate::journal::{Journal, Presence, Run};
use crate::profile::Choice;
use crate::target::Key;

pub enum BootRound {
    /// Nothing is to be set in this boot, for this reason.
    Idle(String),
    Done(Box<Tuned>),
}

pub struct Tuned {
    pub choice: Choice,
    pub done: Reconciled,
    pub missing: BTreeMap<Key, Presence>,
}

/// What a boot is to set; none without `--persist`.
pub fn stored(journal: &Journal) -> Option<Choice> {
    let target = journal.active()?;
    target.boot?;
    Some(Choice::stored(target))
}

/// Sets the rules with these keys, or without any keys, all rules. `patience` is for the lock.
pub fn run(context: &Context, keys: &[Key], patience: Duration) -> Result<BootRound, Failure> {
    let host = context.host;
    let _lock = context.wait_for_lock(Run::Boot, patience, &AtomicBool::new(false))?;
    let mut journal = Journal::adopt(host, context.machine.identity()?)?;
    context.upgrade(&mut journal)?;
    context.end_any_bench(&mut journal)?;
    let Some(mut choice) = stored(&journal) else {
        let note = "Nothing to do: no profile was applied with --persist.";
        return Ok(BootRound::Idle(note.to_owned()));
    };
    if let Some(why) = reason_to_skip(context, &journal)? {
        // Only one boot is skipped for a run that did not finish.
        if journal.unfinished == Some(Run::Boot) {
            journal.unfinished = None;
        }
        journal.boot_skipped = Some(why.clone());
        journal.save(host)?;
        let apply = context.command("apply");
        let note = format!("This boot was skipped: {why}. To tune now: {apply}");
        return Ok(BootRound::Idle(note));
    }

    // Set before anything can hang, and cleared by the engine. It is not set between two rounds,
    // so a reboot during the wait skips nothing.
    journal.unfinished = Some(Run::Boot);
    journal.save(host)?;
    choice.scope.only = keys.to_vec();
    boot_devices::note_found(context, &choice, &mut journal);
    let done = tune(context, &choice, &mut journal)?;
    choice.scope.only.clear();
    let missing = boot_devices::missing(&choice, &journal);
    Ok(BootRound::Done(Box::new(Tuned {
        choice,
        done,
        missing,
    })))
}

/// Every round's settings are built and written here.
fn tune(context: &Context, choice: &Choice, journal: &mut Journal) -> Result<Reconciled, Failure> {
    let plan = plan::make(context, choice, journal);
    let never_stop = AtomicBool::new(false);
    let keep_going = OnFailure::KeepGoing;
    let mut done = engine::apply(context.host, journal, &plan, None, keep_going, &never_stop)?;
    late_sysctls::set(context, choice, journal, &mut done, keep_going, &never_stop);
    Ok(done)
}

fn reason_to_skip(context: &Context, journal: &Journal) -> Result<Option<String>, Failure> {
    let why = if context.machine.has_boot_parameter("dgx-tune=off")? {
        "the kernel command line has dgx-tune=off"
    } else if journal.unfinished == Some(Run::Boot) && journal.rebooted {
        "the last boot's apply did not finish"
    } else if journal.unfinished == Some(Run::Rollback) {
        "a rollback was interrupted"
    } else {
        // The late unit skips a boot that the first unit has skipped.
        return Ok(journal.boot_skipped.clone());
    };
    Ok(Some(why.to_owned()))
}
