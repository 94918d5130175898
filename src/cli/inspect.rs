//! `dgx-tune inspect`

use super::Context;
use crate::report::{Exit, Inspection};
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
    let knobs = tuners::survey(context.machine)
        .into_iter()
        .map(|(key, values)| (key, values.join(", ")))
        .collect();
    Ok(context.print(&Inspection {
        machine: context.machine.summary(),
        inventory,
        knobs,
    }))
}
