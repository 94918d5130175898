//! `dgx-tune doctor`

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{Context, since};
use crate::checks::topology::Subject;
use crate::checks::{self, ClockCap, Facts};
use crate::error::{FailureKind, Invalid};
use crate::journal::{Entry, Journal};
use crate::knob::kinds::gpu::Gpu;
use crate::knob::{ClockRange, GpuKnob, Name};
use crate::machine::Machine;
use crate::report::{Diagnosis, Exit, Findings, Strictness};
use crate::target::Tuner;

#[derive(clap::Args)]
pub struct DoctorArgs {
    /// Leave out these checks (gpu.ecc) or families (nvlink); -v lists them all
    #[arg(long, value_name = "CHECK,..", value_delimiter = ',')]
    skip: Vec<String>,
    /// Also fail on warnings, and on what was not checked
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    health: HealthArgs,
}

// What `doctor` and `verify --health` both take.
#[derive(clap::Args)]
pub struct HealthArgs {
    /// Also fail on a check that warns
    #[arg(long)]
    fail_on_warning: bool,
    /// Leave out the kernel's log before this time: "2026-03-01 14:00", @EPOCH, or an age like 2h
    #[arg(long, value_name = "TIME", value_parser = since::parse)]
    since: Option<Timestamp>,
}

impl HealthArgs {
    fn strictness(&self, strict: bool) -> Strictness {
        if self.fail_on_warning && !strict {
            return Strictness::Warnings;
        }
        Strictness::of(strict)
    }
}

pub fn run(context: &Context, args: &DoctorArgs) -> anyhow::Result<Exit> {
    if let Some(unknown) = args.skip.iter().find(|name| !is_check(name)) {
        return Err(Invalid::unknown("check", unknown, &checks::names())
            .of(FailureKind::Usage)
            .into());
    }
    let findings = examine(context, &args.skip, args.strict, &args.health);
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

pub fn examine(context: &Context, skip: &[String], strict: bool, args: &HealthArgs) -> Findings {
    let machine = context.machine;
    let inventory = machine.inventory();
    // A journal that cannot be read is no reason to withhold a diagnosis.
    let journal = context.journal().ok();
    let topology = machine.topology_path(None).map(|path| Subject {
        file: machine.topology_file(&path),
        path,
        sysfs: machine.topology_from_sysfs(),
    });
    let facts = Facts {
        topology: topology.as_ref(),
        machine: &inventory,
        health: &machine.health(&inventory, args.since),
        clock_caps: &clock_caps(machine, journal.as_ref()),
        tuned_gpus: journal.as_ref().map_or(0, tuned_gpus),
        hints: &context.host.hints(),
    };
    Findings {
        checks: checks::run(&facts, &machine.gaps(), skip),
        strictness: args.strictness(strict),
    }
}

fn tuned_gpus(journal: &Journal) -> usize {
    let mut uuids = BTreeSet::new();
    for (knob, entry) in &journal.entries {
        if entry.cause.key.tuner() == Tuner::Gpu {
            uuids.extend(knob.label().instance);
        }
    }
    uuids.len()
}

fn clock_caps(machine: &Machine, journal: Option<&Journal>) -> Vec<ClockCap> {
    let mut claims = machine.claims();
    claims.retain(|claim| claim.key == GpuKnob::LockedClocks.key());
    let mut caps = vec![];
    for gpu in machine.gpus().into_iter().flatten() {
        if let Some(range) = journal.and_then(|it| lock_in_journal(it, &gpu.uuid)) {
            caps.push(ClockCap {
                uuid: gpu.uuid.clone(),
                max: Some(range.max),
                unit: None,
            });
        }
        for claim in claims.iter().filter(|claim| claim.gpus.includes(gpu)) {
            let range = claim.value.parse::<ClockRange>().ok();
            caps.push(ClockCap {
                uuid: gpu.uuid.clone(),
                max: range.map(|range| range.max),
                unit: Some(claim.source.clone()),
            });
        }
    }
    caps
}

fn lock_in_journal(journal: &Journal, uuid: &str) -> Option<ClockRange> {
    let knob = Gpu {
        uuid: Name::new(uuid)?,
        what: GpuKnob::LockedClocks,
    };
    let entry = journal.entries.get(&knob.into());
    entry.and_then(Entry::observed)?.parse()
}
