//! `dgx-tune env`

use std::num::NonZeroU16;

use super::{Context, topo};
use crate::error::{Failure, FailureKind, Invalid};
use crate::job::{Consumer, CoreChoice, Job, Launcher, Placement};
use crate::journal::Journal;
use crate::machine::MachineIdentity;
use crate::profile::{Active, Choice, Origin, Selection};
use crate::report::{Environment, Exit};
use crate::tuners;

#[derive(clap::Args)]
pub struct EnvArgs {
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
    /// A profile's name or file; several are layered left to right
    /// [default: the active one, else auto]
    #[arg(short, long = "profile", value_name = "NAME|FILE")]
    profiles: Vec<String>,
    /// Set one key of a profile, on top of the others: gpu.power_limit=200W. Can be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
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
            Err(failure) if !self.profiles.is_empty() || !self.set.is_empty() => {
                context.warn(format!("{failure}; going on as if no profile were active"));
                Journal::new(MachineIdentity::default())
            }
            other => other?,
        };
        let selection = Selection {
            profiles: &self.profiles,
            sets: &self.set,
            ..Selection::default()
        };
        let library = context.library();
        let choice = library.choose(selection, &journal, Active::Stored)?;
        if choice.origin == Origin::Named {
            return Ok(choice);
        }
        Ok(choice.with_all_of_leases(&journal))
    }

    pub fn placement(
        &self,
        context: &Context,
        job: &Job,
        launcher: Option<&Launcher>,
    ) -> Result<Placement, Failure> {
        let machine = context.machine;
        let placement = Placement::new(
            machine,
            || machine.topology(job.topology_file.as_deref()),
            launcher,
            self.gpu,
            self.cores,
        )?;
        context.warn_all(&placement.warnings);
        Ok(placement)
    }
}

/// What the profile gives a job on this machine.
pub fn job(context: &Context, choice: &Choice) -> Result<Job, Failure> {
    let job = Job::new(&choice.target, &choice.scope, context.machine)?;
    context.warn_all(context.machine.gaps());
    context.warn_all(&job.warnings);
    Ok(job)
}

fn usage(invalid: Invalid) -> Failure {
    invalid.of(FailureKind::Usage)
}

pub fn run(context: &Context, args: &EnvArgs) -> anyhow::Result<Exit> {
    require_fitting_options(context, args)?;
    let choice = args.job.choose(context)?;
    tuners::require_publishable(&choice.target)?;
    let job = job(context, &choice)?;
    let text = match args.consumer {
        Consumer::Shell => job.for_shell(),
        Consumer::Systemd => job.for_systemd(),
        Consumer::Kubernetes => job.for_kubernetes(),
        Consumer::Docker => {
            let placement = args.job.placement(context, &job, None)?;
            job.for_docker(args.job.gpu, &placement).map_err(usage)?
        }
        Consumer::Slurm => {
            let topology = context.machine.topology(job.topology_file.as_deref())?;
            let mut cpu_bind = None;
            if !topology.gpus.is_empty() {
                cpu_bind = Some(topo::cpu_bind(context, &topology, args.ranks)?.cpu_bind);
            }
            job.for_slurm(cpu_bind).map_err(usage)?
        }
    };
    Ok(context.print(&Environment {
        profile: choice.target.profile,
        consumer: args.consumer,
        variables: job.variables,
        text,
    }))
}

fn require_fitting_options(context: &Context, args: &EnvArgs) -> Result<(), Failure> {
    let has_docker_options = args.job.gpu.is_some() || args.job.cores != CoreChoice::All;
    let fits_docker = !has_docker_options || args.consumer == Consumer::Docker;
    let fits_slurm = args.ranks.is_none() || args.consumer == Consumer::Slurm;
    if fits_docker && fits_slurm {
        return Ok(());
    }
    let run = context.host.hints().reading("run");
    Err(Failure::new(
        FailureKind::Usage,
        "--gpu and --cores go with --for docker, and --ranks with --for slurm",
        format!("elsewhere, start the job with `{run}`"),
    ))
}
