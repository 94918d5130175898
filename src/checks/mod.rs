//! Health checks: facts in, findings out. No I/O.

mod fabric;
pub mod fleet;
mod gpu;
mod software;
mod spark;
mod system;
pub mod topology;
mod variables;

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::Serialize;

use crate::host::nvml::{Details, Query};
use crate::host::{Hints, Unreadable};
use crate::machine::inventory::{Gpu, Health, Inventory};
use crate::units::Megahertz;

pub struct Facts<'a> {
    pub machine: &'a Inventory,
    pub health: &'a Health,
    /// The lowest GPU clock cap that we, or a unit, have set.
    pub clock_cap: Option<Megahertz>,
    pub topology: Option<&'a topology::Subject>,
    pub hints: &'a Hints,
}

pub const UNREADABLE: &str = "files.readable";

type Check = (&'static str, fn(&Facts) -> Verdict);

const FAMILIES: [&[Check]; 7] = [
    gpu::CHECKS,
    fabric::CHECKS,
    software::CHECKS,
    system::CHECKS,
    spark::CHECKS,
    variables::CHECKS,
    topology::CHECKS,
];

/// In rising order of weight, so that the worst of several speaks for them all.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Grade {
    Skipped,
    NotApplicable,
    Ok,
    /// It applies, but needs what this run lacks, such as root.
    NotChecked,
    Warn,
    /// It should have been readable, and was not.
    Unknown,
    Fail,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Verdict {
    pub status: Grade,
    pub evidence: String,
    pub next_step: Option<String>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Finding {
    pub name: &'static str,
    #[serde(flatten)]
    pub verdict: Verdict,
}

pub fn names() -> Vec<&'static str> {
    FAMILIES
        .into_iter()
        .flatten()
        .map(|(name, _)| *name)
        .chain([UNREADABLE])
        .collect()
}

/// Whether `asked` is this check, or its family: `nvlink` covers `nvlink.errors`.
pub fn covers(asked: &str, name: &str) -> bool {
    name == asked || name.split('.').next() == Some(asked)
}

/// One finding for all that the other checks could not read; none if they could read it all.
pub fn unreadable(gaps: &[Unreadable]) -> Option<Finding> {
    let verdicts = gaps.iter().map(|gap| {
        Grade::NotChecked
            .because(gap.to_string())
            .then("run it as root, on the host")
    });
    Verdict::worst(verdicts).map(|verdict| Finding {
        name: UNREADABLE,
        verdict,
    })
}

pub fn run(facts: &Facts, skip: &[String]) -> Vec<Finding> {
    let skipped = |name| skip.iter().any(|asked| covers(asked, name));
    let finding = |(name, check): &Check| Finding {
        name,
        verdict: if skipped(name) {
            Grade::Skipped.because("--skip")
        } else {
            check(facts)
        },
    };
    FAMILIES.into_iter().flatten().map(finding).collect()
}

impl Grade {
    fn because(self, evidence: impl Into<String>) -> Verdict {
        Verdict {
            status: self,
            evidence: evidence.into(),
            next_step: None,
        }
    }
}

impl Verdict {
    fn then(self, next_step: impl Into<String>) -> Self {
        Self {
            next_step: Some(next_step.into()),
            ..self
        }
    }

    /// The gravest of several, with the evidence of all that are as grave.
    fn worst(verdicts: impl IntoIterator<Item = Self>) -> Option<Self> {
        let verdicts: Vec<Self> = verdicts.into_iter().collect();
        let status = verdicts.iter().map(|verdict| verdict.status).max()?;
        let gravest = verdicts.iter().filter(|verdict| verdict.status == status);
        let evidence = distinct(gravest.clone().map(|verdict| verdict.evidence.as_str()));
        let steps = distinct(gravest.filter_map(|verdict| verdict.next_step.as_deref()));
        Some(Self {
            status,
            evidence: evidence.join("; "),
            next_step: (!steps.is_empty()).then(|| steps.join("; ")),
        })
    }
}

fn distinct<'a>(texts: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = HashSet::new();
    texts.filter(|text| seen.insert(*text)).collect()
}

impl Facts<'_> {
    fn answering(&self) -> impl Iterator<Item = (&Gpu, &Details)> {
        self.machine
            .gpus
            .iter()
            .filter_map(|gpu| Some((gpu, gpu.details.as_ref()?)))
    }

    /// Judges each GPU. `judge` gives none where the GPU has no answer: `queries` then tells a failure from a lack.
    fn each_gpu(
        &self,
        queries: &[Query],
        judge: impl Fn(&Gpu, &Details) -> Option<Verdict>,
    ) -> Verdict {
        let named = |gpu: &Gpu, verdict: Verdict| match verdict.status > Grade::NotChecked {
            true => Verdict {
                evidence: format!("{}: {}", gpu.label(), verdict.evidence),
                ..verdict
            },
            false => verdict,
        };
        let verdicts = self.answering().map(|(gpu, details)| {
            let failed = || {
                details
                    .errors
                    .iter()
                    .find(|error| queries.contains(&error.query))
                    .map(|error| {
                        Grade::Unknown
                            .because(error.to_string())
                            .then("see gpu.visible")
                    })
            };
            named(
                gpu,
                judge(gpu, details)
                    .or_else(failed)
                    .unwrap_or_else(|| Grade::NotApplicable.because("these GPUs do not have it")),
            )
        });
        Verdict::worst(verdicts).unwrap_or_else(|| self.without_gpu())
    }

    /// What can be said when no GPU answers. That fault is reported once, by gpu.visible.
    fn without_gpu(&self) -> Verdict {
        match self.machine.gpus.is_empty() && self.machine.nvml_error.is_none() {
            true => Grade::NotApplicable.because("no NVIDIA GPU"),
            false => Grade::NotChecked.because("no GPU answers"),
        }
    }

    fn has_model(&self, models: &[&str]) -> bool {
        self.machine.gpus.iter().any(|gpu| gpu.is_model(models))
    }

    fn is_virtual(&self) -> bool {
        self.machine.provenance.hypervisor.is_some()
    }

    fn has_live_rdma(&self) -> bool {
        self.machine.rdma.iter().any(|port| port.active)
    }
}
