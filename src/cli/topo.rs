//! `dgx-tune topo`

use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use super::Context;
use crate::checks::topology::Subject;
use crate::error::{Failure, FailureKind};
use crate::host::{cause, open_own, read_bounded};
use crate::machine::topology::{Topology, TopologyFile};
use crate::report::{CpuBind, Diagnosis, Exit, Findings, TopologyReport};
use crate::units::Bytes;

#[derive(clap::Args)]
pub struct Args {
    /// Hold an NCCL topology file against this machine and NCCL's syntax
    #[arg(long, value_name = "FILE", conflicts_with = "cpu_bind")]
    check: Option<PathBuf>,
    /// With --check, also fail on warnings
    #[arg(long, requires = "check")]
    strict: bool,
    /// Print the value for `srun --cpu-bind=`
    #[arg(long)]
    cpu_bind: bool,
    /// Ranks on each node [default: one for each GPU]
    #[arg(long, value_name = "N", requires = "cpu_bind")]
    ranks: Option<NonZeroU16>,
}

pub fn run(context: &Context, args: &Args) -> anyhow::Result<Exit> {
    let machine = context.machine;
    if let Some(path) = &args.check {
        let subject = Subject {
            path: path.display().to_string(),
            file: TopologyFile::parse(&read(context, path)?),
            sysfs: machine.topology_from_sysfs(),
        };
        let findings = Findings {
            checks: subject.check(&machine.inventory()),
            strict: args.strict,
        };
        return Ok(context.console.print(&Diagnosis {
            machine: machine.summary(),
            findings,
        }));
    }
    // Before any apply, the matching profile still knows where the image keeps its file.
    let auto = || {
        context
            .library()
            .resolve(&[("auto".to_owned(), crate::profile::Trust::Named)])
            .ok()
    };
    let target = machine.topology_path(None).is_none().then(auto).flatten();
    let topology = machine.topology(
        target
            .as_ref()
            .and_then(|target| Some(target.rule("env.NCCL_TOPO_FILE")?.value.as_str())),
    );
    Ok(match args.cpu_bind {
        true => context
            .console
            .print(&cpu_bind(context, &topology, args.ranks)?),
        false => {
            let fabric = machine.fabric(&topology);
            context
                .console
                .print(&TopologyReport::new(machine.summary(), topology, fabric))
        }
    })
}

pub fn cpu_bind(
    context: &Context,
    topology: &Topology,
    ranks: Option<NonZeroU16>,
) -> Result<CpuBind, Failure> {
    if topology.gpus.iter().any(|gpu| gpu.node.is_none()) && topology.nodes.len() > 1 {
        context
            .console
            .warn("nothing tells which CPUs are near each GPU, so they are only shared out evenly");
    } else if topology.is_flat()
        && topology.source_file.is_none()
        && context.machine.hypervisor().is_some()
    {
        context.console.warn(
            "this VM shows every GPU on one node, so the others' CPUs go unused; \
             if that is wrong, set NCCL_TOPO_FILE",
        );
    }
    let ranks = ranks.map_or(topology.gpus.len(), |ranks| ranks.get().into());
    Ok(CpuBind::new(
        context
            .machine
            .cpus_by_rank(topology, ranks)
            .map_err(|invalid| invalid.of(FailureKind::Usage))?,
    ))
}

/// The caller's own file; failing that, under `--root`, the tree's.
fn read(context: &Context, path: &Path) -> Result<Vec<u8>, Failure> {
    let own = open_own(path).and_then(|file| read_bounded(&file, Bytes(1 << 20)));
    own.or_else(|error| {
        if context.host.root().is_none() {
            Err(error)
        } else {
            context.host.read_bytes(&path.to_string_lossy())
        }
    })
    .map_err(|error| {
        Failure::new(
            FailureKind::Usage,
            format!("cannot read {}: {}", path.display(), cause(&error)),
            "give --check the XML file that NCCL_TOPO_FILE would name",
        )
    })
}
