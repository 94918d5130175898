//! Rounds: a switch through the real engine and journal, and one measured run of the workload.

use std::ffi::OsString;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::energy::EnergyMeter;
use super::probes::Probes;
use super::program::UserProgram;
use super::sampler::GpuSampler;
use super::{
    GpuLoads, Measurement, NoEnergy, RoundFailure, Skipped, SwitchFailure, UserCommand, Variables,
    Workload,
};
use crate::engine::{self, Intent, Plan, Row, Status};
use crate::error::{Failure, FailureKind};
use crate::host::Host;
use crate::journal::Journal;
use crate::machine::Machine;
use crate::target::{Key, Scope, Setting};
use crate::units::{Celsius, Joules, Watts};

pub struct Runner<'a> {
    pub workload: Workload<'a>,
    pub setup: Option<&'a str>,
    /// For each run of the command. The probes end by themselves.
    pub job_limit: Option<Duration>,
    pub setup_limit: Option<Duration>,
    /// Whether a run without joules makes going on pointless.
    pub needs_energy: bool,
    host: &'a Host,
    machine: &'a Machine<'a>,
    stop: Arc<AtomicBool>,
    has_set_up: bool,
}

/// One run of the workload.
#[derive(Debug, Clone)]
pub struct Measured {
    /// The probes' results, or for a command exactly one: its wall time or its `--metric`.
    pub measurements: Vec<Measurement>,
    /// Without the setup, as the energy is.
    pub wall: Duration,
    /// None without `--setup`.
    pub setup_time: Option<Duration>,
    pub energy: Result<Joules, NoEnergy>,
    /// Every reachable GPU, in NVML's order.
    pub gpus: Vec<GpuLoads>,
}

impl Measured {
    pub fn joules(&self) -> Option<Joules> {
        self.energy.as_ref().ok().copied()
    }

    pub fn mean_power(&self) -> Option<Watts> {
        Some(self.joules()?.over(self.wall))
    }

    pub fn peak_temperature(&self) -> Option<Celsius> {
        self.gpus
            .iter()
            .filter_map(|gpu| gpu.peak_temperature)
            .max()
    }
}

impl<'a> Runner<'a> {
    /// It has no setup and no time limits until they are set.
    pub fn new(
        host: &'a Host,
        machine: &'a Machine<'a>,
        workload: Workload<'a>,
        stop: Arc<AtomicBool>,
    ) -> Self {
        Self {
            workload,
            setup: None,
            job_limit: None,
            setup_limit: None,
            needs_energy: false,
            host,
            machine,
            stop,
            has_set_up: false,
        }
    }

    /// Brings `settings` into force, and all else of ours within `scope` back to its baseline.
    /// The first switch opens the trial, which the caller has to end.
    ///
    /// `varied` are the settings that the rounds differ in. One of those must not be left pending.
    pub fn switch(
        &self,
        journal: &mut Journal,
        settings: &[Setting],
        scope: &Scope,
        varied: &[Key],
    ) -> Result<(), SwitchFailure> {
        journal.follow_interfaces(self.host);
        let plan = Plan::for_settings(self.host, journal, settings, scope, Intent::Apply);
        if let Some(refusal) = &plan.refusal {
            return Err(SwitchFailure::Refused(refusal.clone()));
        }
        let rows = engine::try_out(self.host, journal, &plan).map_err(SwitchFailure::Journal)?;
        // A round on a half-switched machine would measure neither state.
        for row in rows {
            let is_stuck = row.status == Status::Pending && varied.contains(&row.setting);
            if row.status == Status::Failed || is_stuck {
                return Err(not_switched(row));
            }
        }
        Ok(())
    }

    /// Switches to the state from before the trial, and leaves the trial open.
    pub fn go_back(&self, journal: &mut Journal) -> Result<(), SwitchFailure> {
        journal.follow_interfaces(self.host);
        let Some(plan) = Plan::after_trial(self.host, journal) else {
            return Ok(());
        };
        let rows = engine::try_out(self.host, journal, &plan).map_err(SwitchFailure::Journal)?;
        // Each of these knobs is one that the trial has changed.
        for row in rows {
            if row.status.is_unfinished() {
                return Err(not_switched(row));
            }
        }
        Ok(())
    }

    /// Runs the setup and the workload on the machine as it is. It needs neither root nor a lock.
    pub fn run(&mut self, variables: &Variables) -> Result<Measured, RoundFailure> {
        self.fail_if_stopped()?;
        // Even where the settings stay the same, or only some rounds would meet a fresh server.
        let setup_time = self.set_up(variables)?;
        let measured = match &self.workload {
            Workload::Probes(probes) => self.run_probes(probes)?,
            Workload::Command(command) => self.run_command(command, variables)?,
        };
        self.fail_if_stopped()?;
        if self.needs_energy
            && let Err(why) = &measured.energy
        {
            return Err(RoundFailure::Fatal(why.failure()));
        }
        Ok(Measured {
            setup_time,
            ..measured
        })
    }

    /// Runs the setup on the machine as it was, so that no server keeps the last round's settings.
    /// It takes a signal of its own to stop that.
    ///
    /// The trial stays open meanwhile: after a kill here, too, rollback undoes only the trial.
    pub fn wind_down(
        &mut self,
        journal: Option<&mut Journal>,
        variables: &Variables,
    ) -> Result<(), Failure> {
        self.stop.store(false, Ordering::Relaxed);
        if self.setup.is_none() {
            return Ok(());
        }
        if let Some(journal) = journal
            && journal.trial.is_some()
        {
            match self.go_back(journal) {
                // The end of the trial tries that knob again, and reports it.
                Ok(()) | Err(SwitchFailure::Write(_)) => {}
                Err(failure) => return Err(failure.into()),
            }
        } else if !self.has_set_up {
            return Ok(());
        }
        self.set_up(variables)?;
        Ok(())
    }

    pub fn is_stopped(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    fn fail_if_stopped(&self) -> Result<(), RoundFailure> {
        if self.is_stopped() {
            return Err(RoundFailure::Stopped);
        }
        Ok(())
    }

    fn set_up(&mut self, variables: &Variables) -> Result<Option<Duration>, RoundFailure> {
        let Some(setup) = self.setup else {
            return Ok(None);
        };
        self.has_set_up = true;
        let program = UserProgram {
            words: &["/bin/sh", "-c", setup].map(OsString::from),
            is_setup: true,
            limit: self.setup_limit,
        };
        let finished = program.run(variables, &self.stop, &mut || {})?;
        Ok(Some(finished.elapsed))
    }

    fn run_command(
        &self,
        command: &UserCommand,
        variables: &Variables,
    ) -> Result<Measured, RoundFailure> {
        let program = UserProgram {
            words: command.words,
            is_setup: false,
            limit: self.job_limit,
        };
        let mut sampler = GpuSampler::new(self.machine);
        // Nothing else goes between the two readings of the counters.
        let meter = EnergyMeter::start(self.machine);
        let finished = program.run(variables, &self.stop, &mut || sampler.sample_if_due())?;
        let counted = meter.and_then(EnergyMeter::finish);
        let gpus = sampler.finish();

        let speed = command
            .speed(&finished)
            .map_err(|cause| program.failure(cause, &finished.output))?;
        let printed = command
            .printed_energy(&finished)
            .map_err(|cause| program.failure(cause, &finished.output))?;
        Ok(Measured {
            measurements: vec![speed],
            wall: finished.elapsed,
            setup_time: None,
            energy: printed.map_or(counted, Ok),
            gpus,
        })
    }

    fn run_probes(&self, probes: &Probes) -> Result<Measured, RoundFailure> {
        let sampler = GpuSampler::new(self.machine);
        let meter = EnergyMeter::start(self.machine);
        let start = Instant::now();
        let found = probes.measure(&|_, _, _| {}, &|| !self.is_stopped());
        let wall = start.elapsed();
        let energy = meter.and_then(EnergyMeter::finish);
        if found.metrics.is_empty()
            && let Some(Skipped { name, reason }) = found.skipped.first()
        {
            return Err(RoundFailure::Fatal(Failure::new(
                FailureKind::Command,
                format!("there is nothing to compare: {name} is skipped ({reason})"),
                "choose another --probe, or give a command of your own after --",
            )));
        }
        Ok(Measured {
            measurements: found.metrics,
            wall,
            setup_time: None,
            energy,
            gpus: sampler.finish(),
        })
    }
}

fn not_switched(row: Row) -> SwitchFailure {
    let why = row.detail.unwrap_or_default();
    SwitchFailure::Write(Failure::new(
        FailureKind::Command,
        format!("cannot switch {}: {why}", row.name),
        format!("leave it out with --skip {}", row.setting),
    ))
}
