//! Untuned and tuned rounds, through the real engine and journal.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::Serialize;

use super::statistics;
use super::workload::{self, Variables};
use super::{Comparison, Measurement, Progress, Workload};
use crate::engine::{self, Intent, Plan, Status};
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
        let mut rounds = vec![];
        let mut step = 0;
        for comparison in comparisons {
            // The first round only warms the caches and the silicon.
            progress("warm-up", step, total);
            self.round(journal, comparison, true)?;
            step += 1;
            for tuned_first in statistics::order(self.rounds.into(), &mut fastrand::Rng::new()) {
                for tuned in [tuned_first, !tuned_first] {
                    progress(if tuned { "tuned" } else { "untuned" }, step, total);
                    rounds.push(self.round(journal, comparison, tuned)?);
                    step += 1;
                }
            }
        }
        Ok(rounds)
    }

    /// Runs the setup on the machine as it was, so that no server keeps the last round's settings.
    ///
    /// The trial stays open meanwhile: after a kill here, too, rollback undoes only the bench.
    pub fn wind_down(&self, journal: &mut Journal, variables: &Variables) -> Result<(), Failure> {
        if self.setup.is_none() {
            return Ok(());
        }
        let Some(back) = Plan::after_trial(self.host, journal) else {
            return Ok(());
        };
        engine::try_out(self.host, journal, &back)?;
        self.set_up(variables)
    }

    fn go_on(&self) -> bool {
        !self.stop.load(Ordering::Relaxed)
    }

    fn fail_if_stopped(&self) -> Result<(), Failure> {
        if self.go_on() {
            return Ok(());
        }
        Err(Failure::new(
            FailureKind::Command,
            "the bench was stopped",
            "run it again",
        ))
    }

    fn round(
        &self,
        journal: &mut Journal,
        comparison: &Comparison,
        tuned: bool,
    ) -> Result<Round, Failure> {
        let side = if tuned {
            &comparison.tuned
        } else {
            &comparison.untuned
        };
        self.switch(journal, comparison, &side.settings)?;
        self.fail_if_stopped()?;
        // Even where the side stays the same, or only some rounds would meet a fresh server.
        self.set_up(&side.variables)?;
        let mut sampler = GpuSampler::new(self.machine);
        let measurements = self
            .workload
            .measure(&side.variables, &|| self.go_on(), &mut || {
                sampler.sample_if_due()
            })?;
        self.fail_if_stopped()?;
        Ok(Round {
            tuner: comparison.tuner,
            tuned,
            measurements,
            gpus: sampler.finish(),
        })
    }

    fn set_up(&self, variables: &Variables) -> Result<(), Failure> {
        if let Some(setup) = self.setup {
            workload::run(&["/bin/sh", "-c", setup], variables, &mut || self.go_on())?;
        }
        Ok(())
    }

    fn switch(
        &self,
        journal: &mut Journal,
        comparison: &Comparison,
        settings: &[Setting],
    ) -> Result<(), Failure> {
        journal.follow_interfaces(self.host);
        let plan = Plan::for_settings(self.host, journal, settings, self.scope, Intent::Apply);
        if let Some(refusal) = &plan.refusal {
            return Err(refusal.clone());
        }
        // A round on a half-switched machine would measure neither side.
        for row in engine::try_out(self.host, journal, &plan)? {
            let is_stuck = row.status == Status::Pending && comparison.includes(&row.setting);
            if row.status == Status::Failed || is_stuck {
                let why = row.detail.unwrap_or_default();
                return Err(Failure::new(
                    FailureKind::Command,
                    format!("cannot switch {}: {why}", row.name),
                    format!("leave it out with --skip {}", row.setting),
                ));
            }
        }
        Ok(())
    }
}

/// Keeps the latest load of each GPU during a round.
struct GpuSampler<'a> {
    machine: &'a Machine<'a>,
    loads: Vec<Load>,
    sampled: Instant,
}

impl<'a> GpuSampler<'a> {
    fn new(machine: &'a Machine<'a>) -> Self {
        Self {
            machine,
            loads: vec![],
            sampled: Instant::now(),
        }
    }

    fn sample_if_due(&mut self) {
        if self.sampled.elapsed() >= SAMPLE_GPUS_EVERY {
            self.sample();
        }
    }

    fn sample(&mut self) {
        self.loads.clear();
        for gpu in self.machine.gpus().into_iter().flatten() {
            let load = self.machine.ask(gpu, Call::Load).unwrap_or_default();
            self.loads.push(load);
        }
        self.sampled = Instant::now();
    }

    /// A round that was too short for a sample gets one now.
    fn finish(mut self) -> Vec<Load> {
        if self.loads.is_empty() {
            self.sample();
        }
        self.loads
    }
}
