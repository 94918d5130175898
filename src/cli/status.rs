//! `dgx-tune status`

use super::Context;
use crate::journal::Activity;
use crate::report::{Exit, JournalStatus};

pub fn run(context: &Context) -> anyhow::Result<Exit> {
    let activity = Activity::of(context.host);
    let journal = context.journal()?;
    context.warn_if_unfinished(&activity, &journal);
    let was_interrupted = match activity {
        Activity::Running(_) => false,
        Activity::Idle => journal.unfinished.is_some(),
        Activity::Interrupted | Activity::InterruptedBench => true,
    };
    Ok(context.print(&JournalStatus::new(
        &journal,
        was_interrupted,
        &context.host.hints(),
    )))
}
