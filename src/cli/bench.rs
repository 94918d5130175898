//! `dgx-tune bench`

use std::ffi::OsString;
use std::time::Duration;

use super::measuring::Measuring;
use super::select::Select;
use super::{Context, bench_ab};
use crate::bench::probes::{Probe, Probes};
use crate::bench::{Experiment, Workload};
use crate::error::Invalid;
use crate::host::{Host, nvml};
use crate::machine::Machine;
use crate::report::{Exit, Probed};
use crate::units::Bytes;

/// How long a probe measures by itself, and in each of the many rounds of an A/B bench.
const PROBE_TIME: Duration = Duration::from_millis(500);
const PROBE_TIME_IN_ROUND: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
#[command(mut_arg("profiles", |arg| arg.requires("ab")), mut_arg("set", |arg| arg.requires("ab")))]
#[command(mut_arg("only", |arg| arg.requires("ab")), mut_arg("skip", |arg| arg.requires("ab")))]
#[command(mut_arg("setup", |arg| arg.requires("ab")), mut_arg("timeout", |arg| arg.requires("ab")))]
pub struct BenchArgs {
    /// Run only these probes
    #[arg(
        long = "probe",
        value_enum,
        value_name = "PROBE,..",
        value_delimiter = ',',
        conflicts_with = "command"
    )]
    probes: Vec<Probe>,
    /// The probes' buffer [default: four times the caches, from 512MiB to 2GiB]
    #[arg(long, value_name = "SIZE", value_parser = size, conflicts_with = "command")]
    buffer: Option<Bytes>,
    /// Alternate untuned and tuned rounds, and say which is faster. Needs root
    #[arg(long)]
    ab: bool,
    #[command(flatten)]
    pub select: Select,
    /// Rounds of each side
    #[arg(long, value_name = "N", default_value_t = Experiment::DEFAULT_ROUNDS, requires = "ab")]
    #[arg(value_parser = clap::value_parser!(u16).range(2..=1000))]
    pub rounds: u16,
    /// Try each tuner by itself
    #[arg(long, requires = "ab")]
    pub each: bool,
    #[command(flatten)]
    pub measuring: Measuring,
    /// Your own command, in place of the probes
    #[arg(last = true, value_name = "CMD", requires = "ab")]
    command: Vec<OsString>,
}

fn size(text: &str) -> Result<Bytes, String> {
    text.parse().map_err(|invalid: Invalid| invalid.hint)
}

pub fn run(context: &Context, args: &BenchArgs) -> anyhow::Result<Exit> {
    // The probes run on this machine, whatever tree is being switched.
    let deadlines = context.host.nvml.deadlines.clone();
    let own_host = Host::new(
        None,
        nvml::Options {
            library: None,
            deadlines,
        },
    )?;
    let machine = match context.host.root() {
        Some(_) => &Machine::new(&own_host),
        None => context.machine,
    };
    if !args.ab {
        let probes = Probes::new(machine, &args.probes, args.buffer, PROBE_TIME)?;
        let found = probes.measure(&context.console.progress(), &|| true);
        return Ok(context.print(&Probed {
            machine: machine.summary(),
            found,
        }));
    }
    let workload = if args.command.is_empty() {
        Workload::Probes(Probes::new(
            machine,
            &args.probes,
            args.buffer,
            PROBE_TIME_IN_ROUND,
        )?)
    } else {
        Workload::Command(args.measuring.command(&args.command))
    };
    bench_ab::run(context, args, workload)
}
