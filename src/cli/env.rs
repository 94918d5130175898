//! `dgx-tune env`

use std::num::NonZeroU16;

use super::select::{Choice, Select};
use super::{Context, topo};
use crate::error::{Failure, FailureKind, Invalid};
use crate::job::{Consumer, CoreChoice, Job, Launcher, Placement};
use crate::journal::Journal;
use crate::machine::MachineIdentity;
use crate::report::{Environment, Exit, Origin};
use crate::tuners;

#[derive(clap::Args)]
pub struct Args {
    /// Who will read it
    #[arg(long = "for", value_enum, default_value_t = Consumer::Shell)]
    consumer: Consumer,
    #[command(flatten)]
    job: JobArgs,
    /// For slurm: ranks on each node [default: one for each GPU]
    #[arg(long, value_name = "N")]
    ranks: Option<NonZeroU16>,
}

#[derive(clap::Args)]
pub struct JobArgs {
    /// A profile's name or file; several are layered left to right [default: the active one, else auto]
    #[arg(short, long = "profile", value_name = "NAME|FILE")]
    profiles: Vec<String>,
    /// Use the CPUs and memory near this GPU
    #[arg(long, value_name = "N")]
    gpu: Option<usize>,
    /// Which kind of core to use
    #[arg(long, value_enum, default_value_t = CoreChoice::All)]
    cores: CoreChoice,
}

impl JobArgs {
    /// A job that names its profile does not depend on the journal.
    pub fn choose(&self, context: &Context) -> Result<Choice, Failure> {
        let journal = match context.journal() {
            Err(failure) if !self.profiles.is_empty() => {
                context
                    .console
                    .warn(format!("{failure}; going on as if no profile were active"));
                Journal::new(MachineIdentity::default())
            }
            other => other?,
        };
        let select = Select {
            profiles: self.profiles.clone(),
            ..Select::default()
        };
        select.choose_in_private(context, &journal, Origin::Stored)
    }

    pub fn placement(
        &self,
        context: &Context,
        job: &Job,
        launcher: &Launcher,
    ) -> Result<Placement, Failure> {
        let topology = || context.machine.topology(job.topology_file.as_deref());
        Placement::new(context.machine, topology, launcher, self.gpu, self.cores).map_err(usage)
    }
}

/// What the profile gives a job on this machine.
pub fn job(context: &Context, choice: &Choice) -> Result<Job, Failure> {
    let job = Job::new(&choice.target, &choice.scope, context.machine)?;
    context.warn_of_gaps();
    job.warnings
        .iter()
        .for_each(|warning| context.console.warn(warning));
    Ok(job)
}

fn usage(invalid: Invalid) -> Failure {
    invalid.of(FailureKind::Usage)
}

pub fn run(context: &Context, args: &Args) -> anyhow::Result<Exit> {
    let placed = args.job.gpu.is_some() || args.job.cores != CoreChoice::All;
    if (placed && args.consumer != Consumer::Docker)
        || (args.ranks.is_some() && args.consumer != Consumer::Slurm)
    {
        return Err(usage(Invalid::new(
            "--gpu and --cores go with --for docker, and --ranks with --for slurm",
            format!(
                "elsewhere, start the job with `{}`",
                context.host.hints().reading("run")
            ),
        ))
        .into());
    }
    let choice = args.job.choose(context)?;
    tuners::require_publishable(&choice.target)?;
    let job = job(context, &choice)?;
    let profile = choice.target.profile;
    let text = match args.consumer {
        Consumer::Shell => job.for_shell(),
        Consumer::Systemd => job.for_systemd(),
        Consumer::Kubernetes => job.for_kubernetes(),
        Consumer::Docker => job
            .for_docker(
                args.job.gpu,
                &args.job.placement(context, &job, &Launcher::default())?,
            )
            .map_err(usage)?,
        Consumer::Slurm => {
            let topology = context.machine.topology(job.topology_file.as_deref());
            let bind = (!topology.gpus.is_empty())
                .then(|| topo::cpu_bind(context, &topology, args.ranks))
                .transpose()?;
            job.for_slurm(bind.map(|bind| bind.cpu_bind))
                .map_err(usage)?
        }
    };
    Ok(context.console.print(&Environment {
        profile,
        consumer: args.consumer,
        variables: job.variables,
        text,
    }))
}
