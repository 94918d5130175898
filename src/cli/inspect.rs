//! `dgx-tune inspect`

use super::Context;
use crate::machine::inventory::{MASKED, NotChecked};
use crate::report::{Exit, Inspection, Tuning};
use crate::target::is_secret;
use crate::tuners;

#[derive(clap::Args)]
pub struct InspectArgs {
    /// Hide serial numbers, UUIDs, MACs and the host name
    #[arg(long)]
    mask: bool,
}

pub fn run(context: &Context, args: &InspectArgs) -> anyhow::Result<Exit> {
    let mut inventory = context.machine.inventory();
    if args.mask {
        inventory.mask();
    }
    // People pass this report around.
    for (name, value) in inventory.software.nccl_conf.iter_mut().flatten() {
        if is_secret(name, value) {
            *value = MASKED.to_owned();
        }
    }
    let tuning = match context.journal() {
        Ok(journal) => Some(Tuning::of(journal.active())),
        Err(failure) => {
            inventory.not_checked.push(NotChecked {
                what: "the active profile".to_owned(),
                reason: failure.message,
            });
            None
        }
    };
    let knobs = tuners::survey(context.machine)
        .into_iter()
        .map(|(key, values)| (key, values.join(", ")))
        .collect();
    Ok(context.print(&Inspection {
        machine: context.machine.summary(),
        inventory,
        tuning,
        knobs,
    }))
}
