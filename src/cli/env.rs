//! `dgx-tune env`

use std::collections::BTreeMap;
use std::num::NonZeroU16;

use super::{Context, topo};
use crate::error::{Failure, FailureKind, Invalid};
use crate::job::{
    Consumer, Container, CoreChoice, Job, JobValue, JobVariables, Launcher, OwnVariables, Placement,
};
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
    /// For slurm and srun: ranks on each node [default: one for each GPU]
    #[arg(long, value_name = "N")]
    ranks: Option<NonZeroU16>,
    /// For docker: quote no value, for a `$(…)` without eval
    #[arg(long)]
    no_quotes: bool,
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
    pub fn choose(&self, context: &Context) -> Result<(Choice, Journal), Failure> {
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
            return Ok((choice, journal));
        }
        Ok((choice.with_all_of_leases(&journal), journal))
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
    let (choice, journal) = args.job.choose(context)?;
    tuners::require_publishable(&choice.target)?;
    let job = job(context, &choice)?;
    let own = OwnVariables::read(context.machine, journal.active());
    let output = match args.consumer {
        Consumer::Shell => on_host(&job, &own, job.for_shell(&own)),
        Consumer::Srun => {
            let text = job.for_srun(&own, cpu_bind(context, args, &job)?);
            on_host(&job, &own, text)
        }
        Consumer::Systemd => Output {
            text: job.for_systemd(),
            variables: job.variables.clone(),
        },
        Consumer::Docker => for_docker(context, args, &job, &own)?,
        Consumer::Slurm => {
            let container = Container::for_user(&job, &own, context.machine);
            let text = container.for_pyxis(&own, cpu_bind(context, args, &job)?);
            in_container(context, &container, text.map_err(usage)?)
        }
        Consumer::Kubernetes => {
            let container = Container::for_cluster(&job, context.machine);
            let text = container.for_kubernetes().map_err(usage)?;
            context.warn_all(container.pod_network_warning());
            in_container(context, &container, text)
        }
    };
    for (name, value) in &job.variables {
        if output.variables.get(name) != Some(value) {
            context.warn(format!("you have set {name}, so your value wins"));
        }
    }
    Ok(context.print(&Environment {
        profile: choice.target.profile,
        consumer: args.consumer,
        variables: output.variables,
        text: output.text,
    }))
}

struct Output {
    text: String,
    /// What the job gets through that text.
    variables: JobVariables,
}

fn on_host(job: &Job, own: &OwnVariables, text: String) -> Output {
    let values = own.with_environment(&own.with_conf(&job.variables));
    let variables = printable(&values);
    Output { text, variables }
}

fn in_container(context: &Context, container: &Container, text: String) -> Output {
    context.warn_all(&container.warnings);
    let variables = printable(&container.values);
    Output { text, variables }
}

fn printable(values: &BTreeMap<String, JobValue>) -> JobVariables {
    let mut variables = JobVariables::new();
    for (name, value) in values {
        if let Some(text) = value.text() {
            variables.insert(name.clone(), text.to_owned());
        }
    }
    variables
}

fn for_docker(
    context: &Context,
    args: &EnvArgs,
    job: &Job,
    own: &OwnVariables,
) -> Result<Output, Failure> {
    let placement = args.job.placement(context, job, None)?;
    let container = Container::for_user(job, own, context.machine);
    let options = job.for_docker(&container, args.job.gpu, &placement);
    let options = options.map_err(usage)?;
    let text = if args.no_quotes {
        options.without_quotes().map_err(usage)?
    } else {
        context.warn_all(options.warnings());
        options.quoted_if_needed()
    };
    Ok(in_container(context, &container, text))
}

/// None on a machine without GPUs.
fn cpu_bind(context: &Context, args: &EnvArgs, job: &Job) -> anyhow::Result<Option<String>> {
    let topology = context.machine.topology(job.topology_file.as_deref())?;
    if topology.gpus.is_empty() {
        return Ok(None);
    }
    Ok(Some(
        topo::cpu_bind(context, &topology, args.ranks)?.cpu_bind,
    ))
}

fn require_fitting_options(context: &Context, args: &EnvArgs) -> Result<(), Failure> {
    if args.no_quotes && args.consumer != Consumer::Docker {
        return Err(Failure::new(
            FailureKind::Usage,
            "--no-quotes goes with --for docker",
            "leave it out",
        ));
    }
    let has_docker_options = args.job.gpu.is_some() || args.job.cores != CoreChoice::All;
    let fits_docker = !has_docker_options || args.consumer == Consumer::Docker;
    let is_for_srun = matches!(args.consumer, Consumer::Slurm | Consumer::Srun);
    let fits_slurm = args.ranks.is_none() || is_for_srun;
    if fits_docker && fits_slurm {
        return Ok(());
    }
    let run = context.host.hints().reading("run");
    Err(Failure::new(
        FailureKind::Usage,
        "--gpu and --cores go with --for docker, and --ranks with --for slurm or srun",
        format!("elsewhere, start the job with `{run}`"),
    ))
}
