//! Runs the user's job as the search asks, and keeps what each run gave.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use fastrand::Rng;
use schemars::JsonSchema;
use serde::Serialize;

use super::dimension::Spelling;
use super::menu::Menu;
use super::vetting::{raises_a_cap, scope_of};
use crate::bench::{Better, Measured, RoundFailure, Runner, SwitchFailure};
use crate::engine::{Intent, Plan, Status};
use crate::error::{Failure, FailureKind};
use crate::host::Host;
use crate::journal::Journal;
use crate::knob::ReadBack;
use crate::search::{self, Configuration, Objective, Phase, RunCost, SearchFindings, Stopped};
use crate::target::{Key, Setting};
use crate::units::{Celsius, Joules, Watts};

/// Nothing is known of the job before its first run.
const LIMIT_OF_WARM_UP: Duration = Duration::from_secs(3600);
/// A later run is taken to hang after so many times the warm-up, but no sooner than this.
const LIMIT_PER_WARM_UP: u32 = 10;
const LEAST_JOB_LIMIT: Duration = Duration::from_secs(10);
/// A server may start far more slowly with another setting, if it has to compile again.
const LEAST_SETUP_LIMIT: Duration = Duration::from_secs(600);

pub struct Driver<'a, 'b> {
    host: &'a Host,
    runner: &'a mut Runner<'b>,
    /// None for a search of variables alone.
    journal: Option<&'a mut Journal>,
    pub runs: Vec<TriedRun>,
    /// What has stopped the search.
    pub failure: Option<Failure>,
}

#[derive(Serialize, JsonSchema)]
pub struct TriedRun {
    pub phase: Phase,
    /// How it differed from the machine as it is.
    pub settings: BTreeMap<Key, Spelling>,
    /// Its `--metric`, or else its seconds. None if it failed.
    pub value: Option<f64>,
    pub seconds: Option<f64>,
    pub joules: Option<Joules>,
    pub mean_watts: Option<Watts>,
    pub peak_celsius: Option<Celsius>,
    pub failure: Option<String>,
    #[serde(skip)]
    pub configuration: Configuration,
    #[serde(skip)]
    pub sample: Option<RunCost>,
}

/// Is told the number of runs that are done, what the next is for, and the time so far.
pub type Watcher<'a> = &'a dyn Fn(usize, Phase, Duration);

impl<'a, 'b> Driver<'a, 'b> {
    /// The run that comes on top of the budget. It sets the time limits, unless the user has.
    pub fn warm_up(runner: &mut Runner, menu: &Menu) -> Result<Measured, RoundFailure> {
        if runner.job_limit.is_some() {
            return runner.run(&menu.usual);
        }
        runner.job_limit = Some(LIMIT_OF_WARM_UP);
        runner.setup_limit = Some(LIMIT_OF_WARM_UP);
        let measured = runner.run(&menu.usual)?;
        let setup_time = measured.setup_time.unwrap_or_default();
        runner.job_limit = Some(LEAST_JOB_LIMIT.max(measured.wall * LIMIT_PER_WARM_UP));
        runner.setup_limit = Some(LEAST_SETUP_LIMIT.max(setup_time * LIMIT_PER_WARM_UP));
        Ok(measured)
    }

    /// The caller ends the trial, however the search ends.
    pub fn new(
        host: &'a Host,
        runner: &'a mut Runner<'b>,
        journal: Option<&'a mut Journal>,
    ) -> Self {
        Self {
            host,
            runner,
            journal,
            runs: vec![],
            failure: None,
        }
    }

    pub fn search(
        &mut self,
        menu: &Menu,
        goal: Objective,
        budget: usize,
        mut random: Rng,
        watcher: Watcher,
    ) -> SearchFindings {
        let start = Instant::now();
        search::search(
            &menu.factors(),
            goal,
            budget,
            &mut random,
            &mut |configuration, phase| {
                watcher(self.runs.len(), phase, start.elapsed());
                self.run(menu, configuration, phase)
            },
        )
    }

    fn run(
        &mut self,
        menu: &Menu,
        configuration: &Configuration,
        phase: Phase,
    ) -> Result<Option<RunCost>, Stopped> {
        let mut run = TriedRun::new(menu, configuration, phase);
        match self.measure(menu, configuration) {
            Ok(Ok(measured)) => run.fill_in(&measured),
            Ok(Err(why)) => run.failure = Some(why),
            Err(failure) => {
                self.failure = Some(failure);
                return Err(Stopped);
            }
        }
        let sample = run.sample;
        self.runs.push(run);
        Ok(sample)
    }

    /// The inner error says why this configuration fails. The outer one ends the search.
    fn measure(
        &mut self,
        menu: &Menu,
        configuration: &Configuration,
    ) -> Result<Result<Measured, String>, Failure> {
        let mut variables = menu.usual.clone();
        let mut settings = vec![];
        let mut keys = vec![];
        for tweak in configuration.tweaks() {
            let alternative = menu.alternative(tweak);
            variables.extend(alternative.variables.clone());
            settings.extend(alternative.settings.iter().cloned());
            let dimension = &menu.dimensions[tweak.factor];
            if !dimension.is_variable() {
                keys.push(dimension.key.clone());
            }
        }
        match self.switch(&settings, &keys) {
            Ok(()) => {}
            // Each was allowed by itself, so these settings do not go together.
            Err(SwitchFailure::Refused(refusal)) if keys.len() > 1 => {
                return Ok(Err(refusal.message));
            }
            Err(failure) => return Err(failure.into()),
        }
        match self.runner.run(&variables) {
            Ok(measured) => {
                self.require_in_force(&settings, &keys)?;
                Ok(Ok(measured))
            }
            Err(RoundFailure::Job(failure)) => Ok(Err(failure.message())),
            Err(failure) => Err(failure.into()),
        }
    }

    /// By way of the machine as it was, which may be neither the baselines nor the active profile.
    fn switch(&mut self, settings: &[Setting], keys: &[Key]) -> Result<(), SwitchFailure> {
        let Some(journal) = &mut self.journal else {
            return Ok(());
        };
        self.runner.go_back(journal)?;
        if keys.is_empty() {
            return Ok(());
        }
        let scope = scope_of(keys);
        let plan = Plan::for_settings(self.host, journal, settings, &scope, Intent::Apply);
        require_below_caps(self.host, &plan).map_err(SwitchFailure::Write)?;
        let mut switched = self.runner.switch(journal, settings, &scope, keys);
        // The usual advice, --skip, does nothing beside --try.
        if let Err(SwitchFailure::Write(failure)) = &mut switched {
            "leave that setting out of the search".clone_into(&mut failure.hint);
        }
        switched
    }

    /// A run counts only if its settings have held to its end. Otherwise a GPU that ignores its
    /// cap, or a daemon that puts a value back, would pass for a setting that makes no difference.
    fn require_in_force(&self, settings: &[Setting], keys: &[Key]) -> Result<(), Failure> {
        let Some(journal) = &self.journal else {
            return Ok(());
        };
        if keys.is_empty() {
            return Ok(());
        }
        let plan = Plan::for_settings(self.host, journal, settings, &scope_of(keys), Intent::Apply);
        for row in plan.preview(self.host) {
            let read_back = row.knob.as_ref().map(|knob| knob.behaviour().read_back);
            let has_lapsed = row.status == Status::Drift && read_back != Some(ReadBack::Drifting);
            if has_lapsed || row.status == Status::Unknown {
                let actual = row.actual.map(|actual| format!("it is {actual}"));
                let why = row.detail.or(actual).unwrap_or_default();
                return Err(Failure::new(
                    FailureKind::Command,
                    format!("{} was not in force at the end of a run: {why}", row.name),
                    "stop whatever else sets it, or leave it out of the search",
                ));
            }
        }
        Ok(())
    }
}

/// Others act too: someone may have lowered a cap since the search began.
fn require_below_caps(host: &Host, plan: &Plan) -> Result<(), Failure> {
    for movement in plan.movements() {
        if raises_a_cap(host, &movement) {
            let cap = movement.knob.label();
            let message = format!("something else has lowered {cap} during the search");
            let hint = "run it again, and it stays below that cap";
            return Err(Failure::new(FailureKind::Command, message, hint));
        }
    }
    Ok(())
}

impl TriedRun {
    fn new(menu: &Menu, configuration: &Configuration, phase: Phase) -> Self {
        Self {
            phase,
            settings: menu.spellings(&configuration.tweaks()),
            value: None,
            seconds: None,
            joules: None,
            mean_watts: None,
            peak_celsius: None,
            failure: None,
            configuration: configuration.clone(),
            sample: None,
        }
    }

    fn fill_in(&mut self, measured: &Measured) {
        let speed = &measured.measurements[0];
        self.value = Some(speed.value);
        self.seconds = Some(measured.wall.as_secs_f64());
        self.joules = measured.joules();
        self.mean_watts = measured.mean_power();
        self.peak_celsius = measured.peak_temperature();
        self.sample = Some(RunCost {
            cost: match speed.better {
                Better::Lower => speed.value,
                Better::Higher => speed.value.recip(),
            },
            joules: self.joules.map(|joules| joules.0),
        });
    }
}
