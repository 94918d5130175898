//! Untuned and tuned rounds, through the real engine and journal.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::Serialize;

use super::comparison::Side;
use super::statistics::{self, Estimate};
use super::workload::{self, Variables};
use super::{Better, Comparison, Measurement, Progress, Workload};
use crate::engine::{self, Intent, Plan, Row, Status};
use crate::error::{Failure, FailureKind};
use crate::host::Host;
use crate::host::nvml::{Call, Load};
use crate::journal::Journal;
use crate::machine::Machine;
use crate::target::{Scope, Setting, Tuner};

const SAMPLE_GPUS_EVERY: Duration = Duration::from_secs(1);

pub struct Experiment<'a> {
    pub host: &'a Host,
    pub machine: &'a Machine<'a>,
    pub scope: &'a Scope,
    pub workload: Workload<'a>,
    pub setup: Option<&'a str>,
    /// Of each side.
    pub rounds: u16,
    pub stop: &'a AtomicBool,
}

#[derive(Serialize, JsonSchema)]
pub struct Round {
    pub tuner: Option<Tuner>,
    pub tuned: bool,
    #[serde(rename = "values")]
    pub measurements: Vec<Measurement>,
    /// Late in the round, or just after a short one.
    pub gpus: Vec<Load>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Outcome")]
pub struct MetricResult {
    pub name: String,
    pub tuner: Option<Tuner>,
    pub unit: String,
    pub better: Better,
    pub untuned: Vec<f64>,
    pub tuned: Vec<f64>,
    /// None for what exists on one side only, like a pool.
    #[serde(flatten)]
    pub estimate: Option<Estimate>,
}

impl Experiment<'_> {
    pub const DEFAULT_ROUNDS: u16 = 10;

    /// The caller ends the trial, however this returns.
    pub fn run(
        &self,
        journal: &mut Journal,
        comparisons: &[Comparison],
        progress: Progress,
    ) -> Result<Vec<Round>, Failure> {
        let total = comparisons.len() * (2 * usize::from(self.rounds) + 1);
        let (mut rounds, mut step) = (vec![], 0);
        for comparison in comparisons {
            let pairs = statistics::order(self.rounds.into(), &mut fastrand::Rng::new());
            let sides = pairs
                .into_iter()
                .flat_map(|tuned_first| [tuned_first, !tuned_first]);
            // The first round only warms the caches and the silicon.
            for (index, tuned) in [true].into_iter().chain(sides).enumerate() {
                let side = if tuned { "tuned" } else { "untuned" };
                progress(if index == 0 { "warm-up" } else { side }, step, total);
                let round = self.round(journal, comparison, tuned)?;
                rounds.extend((index > 0).then_some(round));
                step += 1;
            }
        }
        Ok(rounds)
    }

    /// Runs the setup on the machine as it was, so that no server keeps the last round's settings.
    ///
    /// The trial stays open meanwhile: after a kill here, too, rollback undoes only the bench.
    pub fn wind_down(&self, journal: &mut Journal, variables: &Variables) -> Result<(), Failure> {
        let Some(back) = self
            .setup
            .and_then(|_| Plan::after_trial(self.host, journal))
        else {
            return Ok(());
        };
        engine::try_out(self.host, journal, &back)?;
        self.set_up(variables)
    }

    fn go_on(&self) -> bool {
        !self.stop.load(Ordering::Relaxed)
    }

    fn unless_stopped(&self) -> Result<(), Failure> {
        let stopped = || {
            Failure::new(
                FailureKind::Command,
                "the bench was stopped",
                "run it again",
            )
        };
        self.go_on().then_some(()).ok_or_else(stopped)
    }

    fn round(
        &self,
        journal: &mut Journal,
        comparison: &Comparison,
        tuned: bool,
    ) -> Result<Round, Failure> {
        let Side {
            settings,
            variables,
        } = if tuned {
            &comparison.tuned
        } else {
            &comparison.untuned
        };
        self.switch(journal, comparison, settings)?;
        self.unless_stopped()?;
        // Even where the side stays the same, or only some rounds would meet a fresh server.
        self.set_up(variables)?;
        let (mut gpus, mut sampled) = (vec![], Instant::now());
        let mut watch = || {
            if sampled.elapsed() >= SAMPLE_GPUS_EVERY {
                (gpus, sampled) = (self.gpu_loads(), Instant::now());
            }
        };
        let measurements = self
            .workload
            .measure(variables, &|| self.go_on(), &mut watch)?;
        self.unless_stopped()?;
        Ok(Round {
            tuner: comparison.tuner,
            tuned,
            measurements,
            gpus: if gpus.is_empty() {
                self.gpu_loads()
            } else {
                gpus
            },
        })
    }

    fn set_up(&self, variables: &Variables) -> Result<(), Failure> {
        self.setup.iter().try_for_each(|setup| {
            workload::run(&["/bin/sh", "-c", setup], variables, &mut || self.go_on()).map(drop)
        })
    }

    fn switch(
        &self,
        journal: &mut Journal,
        comparison: &Comparison,
        settings: &[Setting],
    ) -> Result<(), Failure> {
        journal.follow_interfaces(self.host);
        let plan = Plan::for_settings(self.host, journal, settings, self.scope, Intent::Apply);
        plan.refusal.clone().map_or(Ok(()), Err)?;
        // A round on a half-switched machine would measure neither side.
        let is_contested = |row: &Row| {
            comparison
                .tuned
                .settings
                .iter()
                .any(|it| it.key == row.setting)
        };
        let is_stuck = |row: &Row| {
            row.status == Status::Failed || (row.status == Status::Pending && is_contested(row))
        };
        match engine::try_out(self.host, journal, &plan)?
            .into_iter()
            .find(is_stuck)
        {
            Some(row) => Err(Failure::new(
                FailureKind::Command,
                format!(
                    "cannot switch {}: {}",
                    row.knob,
                    row.detail.unwrap_or_default()
                ),
                format!("leave it out with --skip {}", row.setting),
            )),
            None => Ok(()),
        }
    }

    fn gpu_loads(&self) -> Vec<Load> {
        self.machine
            .gpus()
            .into_iter()
            .flatten()
            .map(|gpu| self.machine.ask(gpu, Call::Load).unwrap_or_default())
            .collect()
    }
}

impl MetricResult {
    pub fn of(rounds: &[Round]) -> Vec<Self> {
        let mut outcomes: Vec<Self> = vec![];
        for (
            round,
            Measurement {
                name,
                value,
                unit,
                better,
                ..
            },
        ) in rounds
            .iter()
            .flat_map(|round| round.measurements.iter().map(move |it| (round, it)))
        {
            let at = outcomes
                .iter()
                .position(|it| it.tuner == round.tuner && it.name == *name)
                .unwrap_or_else(|| {
                    outcomes.push(Self {
                        name: name.clone(),
                        tuner: round.tuner,
                        unit: unit.clone(),
                        better: *better,
                        untuned: vec![],
                        tuned: vec![],
                        estimate: None,
                    });
                    outcomes.len() - 1
                });
            if round.tuned {
                &mut outcomes[at].tuned
            } else {
                &mut outcomes[at].untuned
            }
            .push(*value);
        }
        // A sample that is missing would shift the pairs after it.
        let paired = |it: &Self| {
            [&it.tuned, &it.untuned].iter().all(|side| {
                2 * side.len()
                    == rounds
                        .iter()
                        .filter(|round| round.tuner == it.tuner)
                        .count()
            })
        };
        let claims = outcomes.iter().filter(|it| paired(it)).count();
        for outcome in outcomes.iter_mut().filter(|it| paired(it)) {
            outcome.estimate =
                statistics::estimate(&outcome.untuned, &outcome.tuned, outcome.better, claims);
        }
        outcomes
    }
}
