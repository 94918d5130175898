//! `dgx-tune profile`

use super::Context;
use super::select::Select;
use crate::error::Failure;
use crate::host::shell_word;
use crate::profile::{Library, Trust, capture};
use crate::report::{Captured, Exit, Origin, ProfileCheck, ProfileList, ProfileShow};
use crate::target::Target;
use crate::tuners;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the profiles, and mark the one that matches this machine
    List,
    /// Show each setting with its reason, cost, evidence and layer
    Show {
        /// Layered left to right [default: the active one, else auto]
        #[arg(value_name = "NAME|FILE")]
        profiles: Vec<String>,
    },
    /// Check a profile and all that it extends, without looking at any knob
    Check { file: String },
    /// Print this machine's values as a profile, for verifying its siblings
    Capture,
}

pub fn run(context: &Context, command: &Command) -> anyhow::Result<Exit> {
    let library = context.library();
    Ok(match command {
        Command::List => context.console.print(&ProfileList {
            profiles: library.list()?,
        }),
        Command::Show { profiles } if profiles.is_empty() => {
            let journal = context.observe()?.0;
            context.console.print(&ProfileShow::new(
                Select::default()
                    .choose(context, &journal, Origin::Reread)?
                    .target,
            ))
        }
        Command::Show { profiles } => context
            .console
            .print(&ProfileShow::new(resolve(&library, profiles)?)),
        Command::Capture => {
            let toml = capture(context.machine, context.observe()?.0.active());
            context.warn_of_gaps();
            context.console.print(&Captured { toml })
        }
        Command::Check { file } => {
            let target = resolve(&library, std::slice::from_ref(file))?;
            tuners::warnings(&target, context.machine)
                .into_iter()
                .for_each(|warning| context.console.warn(warning));
            context.console.print(&ProfileCheck {
                count: target.rules.len(),
                profile: target.profile,
                file: file.clone(),
                valid: true,
                plan_command: context
                    .host
                    .hints()
                    .reading(&format!("plan -p {}", shell_word(file))),
            })
        }
    })
}

fn resolve(library: &Library, names: &[String]) -> Result<Target, Failure> {
    let target = library.resolve(
        &names
            .iter()
            .map(|name| (name.clone(), Trust::Named))
            .collect::<Vec<_>>(),
    )?;
    tuners::require_publishable(&target)?;
    Ok(target)
}
