//! `dgx-tune doctor`

use super::Context;
use crate::checks::topology::Subject;
use crate::checks::{self, Facts};
use crate::error::{FailureKind, Invalid};
use crate::knob::ClockRange;
use crate::report::{Diagnosis, Exit, Findings};

#[derive(clap::Args)]
pub struct Args {
    /// Leave out these checks (gpu.ecc) or families (nvlink); -v lists them all
    #[arg(long, value_name = "CHECK,..", value_delimiter = ',')]
    skip: Vec<String>,
    /// Also fail on warnings, and on what was not checked
    #[arg(long)]
    strict: bool,
}

pub fn run(context: &Context, args: &Args) -> anyhow::Result<Exit> {
    if let Some(slip) = args.skip.iter().find(|name| !is_check(name)) {
        return Err(Invalid::unknown("check", slip, &checks::names())
            .of(FailureKind::Usage)
            .into());
    }
    let findings = examine(context, &args.skip, args.strict);
    Ok(context.console.print(&Diagnosis {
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
    // A journal that cannot be read is no reason to withhold a diagnosis.
    let active = context
        .journal()
        .ok()
        .and_then(|journal| journal.active().cloned())
        .unwrap_or_default();
    let ours = active
        .rules
        .into_iter()
        .map(|rule| (rule.key.to_string(), rule.value));
    let theirs = context
        .machine
        .claims()
        .into_iter()
        .map(|claim| (claim.key, claim.value));
    let locks = ours
        .chain(theirs)
        .filter(|(key, _)| key.starts_with("gpu.locked_clocks"));
    let clock_cap = locks
        .filter_map(|(_, range)| Some(range.parse::<ClockRange>().ok()?.max))
        .min();
    let subject = |path: String| Subject {
        file: context.machine.topology_file(&path),
        path,
        sysfs: context.machine.topology_from_sysfs(),
    };
    let topology = context.machine.topology_path(None).map(subject);
    let facts = Facts {
        topology: topology.as_ref(),
        machine: &context.machine.inventory(),
        health: &context.machine.health(),
        clock_cap,
        hints: &context.host.hints(),
    };
    let mut checks = checks::run(&facts, skip);
    if !skip
        .iter()
        .any(|asked| checks::covers(asked, checks::UNREADABLE))
    {
        checks.extend(checks::unreadable(&context.machine.gaps()));
    }
    Findings { checks, strict }
}
