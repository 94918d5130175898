//! The A/B: untuned and tuned rounds in pairs, and which side is to blame when the job fails.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;

use super::{
    Comparison, JobFailure, Measured, Measurement, NoEnergy, Progress, RoundFailure, Runner,
    Workload,
};
use crate::error::{Failure, FailureKind};
use crate::host::nvml::Load;
use crate::journal::Journal;
use crate::search::paired;
use crate::target::{Scope, Tuner};

pub struct Experiment<'r, 'a> {
    pub runner: &'r mut Runner<'a>,
    pub journal: &'r mut Journal,
    pub scope: &'r Scope,
    /// Of each side.
    pub rounds: u16,
    /// The `optimize` command that searches the same settings.
    pub search: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Round {
    pub tuner: Option<Tuner>,
    pub tuned: bool,
    #[serde(rename = "values")]
    pub measurements: Vec<Measurement>,
    /// Late in the round, or just after a short one.
    pub gpus: Vec<Load>,
    #[serde(skip)]
    wall: Duration,
    #[serde(skip)]
    no_energy: Option<NoEnergy>,
}

impl Experiment<'_, '_> {
    pub const DEFAULT_ROUNDS: u16 = 10;

    /// The caller ends the trial, however this returns.
    pub fn run(
        &mut self,
        comparisons: &[Comparison],
        progress: Progress,
    ) -> Result<Vec<Round>, Failure> {
        let total = comparisons.len() * (2 * usize::from(self.rounds) + 1);
        let mut rounds: Vec<Round> = vec![];
        let mut step = 0;
        for comparison in comparisons {
            // The first round only warms the caches and the silicon.
            progress("warm-up", step, total);
            if let Err(failure) = self.round(comparison, true)? {
                progress("untuned, since the warm-up failed", step, total);
                return Err(self.explain_warm_up(comparison, &failure));
            }
            step += 1;
            for tuned_first in paired::order(self.rounds.into(), &mut fastrand::Rng::new()) {
                for tuned in [tuned_first, !tuned_first] {
                    progress(if tuned { "tuned" } else { "untuned" }, step, total);
                    match self.round(comparison, tuned)? {
                        Ok(measured) => rounds.push(self.record(comparison, tuned, measured)),
                        Err(failure) if tuned => {
                            return Err(self.explain_tuned(comparison, &failure));
                        }
                        Err(failure) => return Err(explain_untuned(&rounds, &failure)),
                    }
                    step += 1;
                }
            }
        }
        Ok(rounds)
    }

    /// What has to be said beside the energy of these rounds, or about its absence.
    pub fn energy_notes(&self, rounds: &[Round]) -> Vec<String> {
        let Workload::Command(command) = &self.runner.workload else {
            return vec![];
        };
        let mut notes = vec![];
        let mut gaps = rounds.iter().filter_map(|round| round.no_energy.as_ref());
        let gap = gaps.find(|gap| !gap.is_unsupported());
        if let Some(gap) = gap {
            let reason = gap.reason();
            notes.push(format!("Energy was not measured in every round: {reason}."));
        }
        let has_energy = rounds.iter().any(|round| round.no_energy.is_none());
        if (has_energy || matches!(gap, Some(NoEnergy::StoodStill(_))))
            && let Some(shortest) = rounds.iter().map(|round| round.wall).min()
        {
            notes.extend(command.energy_source().notes(shortest));
        }
        notes
    }

    /// The inner error is the job's own, for which a side may be to blame.
    fn round(
        &mut self,
        comparison: &Comparison,
        tuned: bool,
    ) -> Result<Result<Measured, JobFailure>, Failure> {
        let side = if tuned {
            &comparison.tuned
        } else {
            &comparison.untuned
        };
        let varied = comparison.keys();
        self.runner
            .switch(self.journal, &side.settings, self.scope, &varied)?;
        match self.runner.run(&side.variables) {
            Ok(measured) => Ok(Ok(measured)),
            Err(RoundFailure::Job(failure)) => Ok(Err(failure)),
            Err(failure) => Err(failure.into()),
        }
    }

    fn record(&self, comparison: &Comparison, tuned: bool, measured: Measured) -> Round {
        let mut measurements = measured.measurements.clone();
        // The probes run for a set time and not for a set amount of work.
        if matches!(self.runner.workload, Workload::Command(_)) {
            measurements.extend(measured.joules().map(Measurement::energy));
            measurements.extend(measured.mean_power().map(Measurement::mean_power));
        }
        Round {
            tuner: comparison.tuner,
            tuned,
            measurements,
            gpus: measured.gpus.into_iter().map(|gpu| gpu.last).collect(),
            wall: measured.wall,
            no_energy: measured.energy.err(),
        }
    }

    /// Runs the untuned side once, to tell a broken job from a harmful setting.
    fn explain_warm_up(&mut self, comparison: &Comparison, failure: &JobFailure) -> Failure {
        let side = tuned_side(comparison);
        match self.round(comparison, false) {
            Ok(Ok(_)) => {
                let hint = format!("it passes untuned, so {}", self.how_to_find_the_setting());
                failed_on(&side, failure, hint)
            }
            Ok(Err(untuned)) => {
                let sides = "the untuned side as well as the tuned one";
                failed_on(sides, &untuned, untuned.untuned_hint())
            }
            Err(other) => {
                let hint = format!("the untuned side could not be tried: {other}");
                failed_on(&side, failure, hint)
            }
        }
    }

    fn explain_tuned(&self, comparison: &Comparison, failure: &JobFailure) -> Failure {
        let hint = format!(
            "it passed tuned before, so it fails only at times; if never untuned, {}",
            self.how_to_find_the_setting()
        );
        failed_on(&tuned_side(comparison), failure, hint)
    }

    fn how_to_find_the_setting(&self) -> String {
        format!("find the setting that breaks it with `{}`", self.search)
    }
}

fn explain_untuned(earlier: &[Round], failure: &JobFailure) -> Failure {
    let history = if earlier.iter().any(|round| !round.tuned) {
        "it passed untuned before, so it fails only at times"
    } else {
        "it passed tuned, but a comparison needs both sides"
    };
    let hint = format!("{history}: {}", failure.untuned_hint());
    failed_on("the untuned side", failure, hint)
}

fn tuned_side(comparison: &Comparison) -> String {
    match comparison.tuner {
        Some(tuner) => format!("the tuned side, with {} alone", tuner.name()),
        None => "the tuned side".to_owned(),
    }
}

fn failed_on(side: &str, failure: &JobFailure, hint: String) -> Failure {
    let message = format!("on {side}, {}", failure.message());
    Failure::new(FailureKind::Command, message, hint)
}
