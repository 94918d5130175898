//! `dgx-tune run`: becomes the command, so that its exit status and signals are its own.

use std::env;
use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use super::Context;
use super::env::{JobArgs, job};
use crate::error::{Failure, FailureKind};
use crate::host::{affinity, cause};
use crate::job::Launcher;
use crate::knob::NcclConf;
use crate::report::Exit;
use crate::tuners::yields_to;
use crate::units::IdSet;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    job: JobArgs,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

pub fn run(context: &Context, args: &Args) -> anyhow::Result<Exit> {
    let job = job(context, &args.job.choose(context)?)?;
    let variable = |name: &str| {
        env::var(name)
            .ok()
            .or_else(|| job.variables.get(name).cloned())
    };
    let placement = args
        .job
        .placement(context, &job, &Launcher::from_environment(variable))?;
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

    let own_conf = own_nccl_conf()
        .and_then(|path| std::fs::read(path).ok())
        .unwrap_or_default();
    let in_conf = NcclConf::new(&own_conf).definitions();
    let is_users =
        |name: &&str| env::var_os(name).is_some() || in_conf.iter().any(|line| line.name == **name);
    let variables = job
        .variables
        .iter()
        .filter(|(name, _)| !yields_to(name).iter().any(is_users));
    let error = Command::new(&args.command[0])
        .args(&args.command[1..])
        .envs(variables)
        .exec();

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

/// The file that NCCL reads before /etc/nccl.conf.
fn own_nccl_conf() -> Option<PathBuf> {
    let named = env::var_os("NCCL_CONF_FILE").filter(|path| !path.is_empty());
    named
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".nccl.conf")))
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
        context.console.warn(format!(
            "the right {what} are {wanted}, but this process was given only {given}; it stays there"
        ));
    } else if let Err(error) = bind(&both) {
        context
            .console
            .warn(format!("cannot bind to {what} {both}: {}", cause(&error)));
    }
}
