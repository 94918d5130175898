//! `dgx-tune status`

use super::Context;
use crate::report::{Exit, JournalStatus};

pub fn run(context: &Context) -> anyhow::Result<Exit> {
    let (journal, interrupted) = context.observe()?;
    Ok(context
        .console
        .print(&JournalStatus::new(&journal, interrupted)))
}
