//! `dgx-tune doctor`

use super::Context;
use crate::checks::topology::Subject;
use crate::checks::{self, Facts};
use crate::error::{FailureKind, Invalid};
use crate::knob::{ClockRange, GpuKnob};
use crate::report::{Diagnosis, Exit, Findings};
use crate::units::Megahertz;

#[derive(clap::Args)]
pub struct DoctorArgs {
    /// Leave out these checks (gpu.ecc) or families (nvlink); -v lists them all
    #[arg(long, value_name = "CHECK,..", value_delimiter = ',')]
    skip: Vec<String>,
    /// Also fail on warnings, and on what was not checked
    #[arg(long)]
    strict: bool,
}

pub fn run(context: &Context, args: &DoctorArgs) -> anyhow::Result<Exit> {
    if let Some(slip) = args.skip.iter().find(|name| !is_check(name)) {
        return Err(Invalid::unknown("check", slip, &checks::names())
            .of(FailureKind::Usage)
            .into());
    }
    let findings = examine(context, &args.skip, args.strict);
    Ok(context.print(&Diagnosis {
        machine: context.machine.summary(),
        findings,
    }))
}

pub fn is_check(asked: &str) -> bool {
    checks::names()
        .iter()
        .any(|name| checks::covers(asked, name))
}

pub fn examine(context: &Context, skip: &[String], strict: bool) -> Findings {
    let machine = context.machine;
    let clock_cap = clock_cap(context);
    let topology = machine.topology_path(None).map(|path| Subject {
        file: machine.topology_file(&path),
        path,
        sysfs: machine.topology_from_sysfs(),
    });
    let facts = Facts {
        topology: topology.as_ref(),
        machine: &machine.inventory(),
        health: &machine.health(),
        clock_cap,
        hints: &context.host.hints(),
    };
    let mut checks = checks::run(&facts, skip);
    if !skip
        .iter()
        .any(|asked| checks::covers(asked, checks::UNREADABLE))
    {
        checks.extend(checks::unreadable(&machine.gaps()));
    }
    Findings { checks, strict }
}

/// The lowest cap on a GPU's clock that we, or a unit, have set.
fn clock_cap(context: &Context) -> Option<Megahertz> {
    let mut settings = vec![];
    // A journal that cannot be read is no reason to withhold a diagnosis.
    if let Ok(journal) = context.journal()
        && let Some(active) = journal.active()
    {
        for rule in &active.rules {
            settings.push((rule.key.to_string(), rule.value.clone()));
        }
    }
    for claim in context.machine.claims() {
        settings.push((claim.key, claim.value));
    }
    let mut caps = vec![];
    for (key, value) in settings {
        if key.starts_with(GpuKnob::LockedClocks.key())
            && let Ok(range) = value.parse::<ClockRange>()
        {
            caps.push(range.max);
        }
    }
    caps.into_iter().min()
}
