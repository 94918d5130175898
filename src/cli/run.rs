//! `dgx-tune run`: becomes the command, so that its exit status and signals are its own.

use std::env;
use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::Context;
use super::env::{JobArgs, job};
use crate::config::nccl::Definition;
use crate::error::{Failure, FailureKind};
use crate::host::{affinity, become_first_victim, cause};
use crate::job::Launcher;
use crate::machine::topology::own_nccl_conf;
use crate::report::Exit;
use crate::tuners::yields_to;
use crate::units::IdSet;

#[derive(clap::Args)]
pub struct RunArgs {
    #[command(flatten)]
    job: JobArgs,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

pub fn run(context: &Context, args: &RunArgs) -> anyhow::Result<Exit> {
    let job = job(context, &args.job.choose(context)?)?;
    let launcher = Launcher::from_environment(|name| {
        env::var(name)
            .ok()
            .or_else(|| job.variables.get(name).cloned())
    });
    let placement = args.job.placement(context, &job, Some(&launcher))?;
    context.host.nvml.stop();
    bind(
        context,
        "CPUs",
        placement.cpus,
        affinity::allowed_cpus(),
        affinity::bind_cpus,
    );
    bind(
        context,
        "memory nodes",
        placement.nodes,
        affinity::allowed_nodes(),
        affinity::bind_memory,
    );
    if job.is_first_victim
        && let Err(error) = become_first_victim()
    {
        context.warn(format!(
            "cannot mark the job as the first to go when memory runs out: {}",
            cause(&error)
        ));
    }

    let mut command = Command::new(&args.command[0]);
    command.args(&args.command[1..]);
    let in_own_conf = own_nccl_conf(own_variable);
    for (name, value) in &job.variables {
        if !yields_to(name)
            .iter()
            .any(|own| is_set_by_user(own, &in_own_conf))
        {
            command.env(name, value);
        }
    }
    let error = command.exec();

    let message = format!(
        "cannot run {}: {}",
        args.command[0].display(),
        cause(&error)
    );
    context.console.fail(Failure::new(
        FailureKind::Usage,
        message,
        "check its name, and that it is executable",
    ));
    Ok(if error.kind() == io::ErrorKind::NotFound {
        Exit::CommandNotFound
    } else {
        Exit::CommandNotRunnable
    })
}

fn is_set_by_user(name: &str, in_own_conf: &[Definition]) -> bool {
    env::var_os(name).is_some() || in_own_conf.iter().any(|own| own.name == name)
}

/// Where HOME is not set, an older NCCL asks the user database.
fn own_variable(name: &str) -> Option<String> {
    if name == "HOME" {
        return Some(env::home_dir()?.to_string_lossy().into_owned());
    }
    env::var(name).ok()
}

/// Stays inside what a scheduler or taskset has given. A job that cannot be bound still runs.
fn bind(
    context: &Context,
    what: &str,
    wanted: Option<IdSet>,
    given: Option<IdSet>,
    bind: fn(&IdSet) -> io::Result<()>,
) {
    let Some(wanted) = wanted else { return };
    let given = given.unwrap_or_else(|| wanted.clone());
    let both: IdSet = wanted.intersection(&given).copied().collect();
    if both.is_empty() {
        context.warn(format!(
            "the right {what} are {wanted}, \
             but this process was given only {given}; it stays there"
        ));
    } else if let Err(error) = bind(&both) {
        context.warn(format!("cannot bind to {what} {both}: {}", cause(&error)));
    }
}
