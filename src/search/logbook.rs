//! Running the job within its budget, and the record of every run.

use schemars::JsonSchema;
use serde::Serialize;

use super::space::Configuration;

/// What one run of the job took. Both are positive, and lower is better.
#[derive(Debug, Clone, Copy)]
pub struct RunCost {
    /// The time, or anything in proportion to it.
    pub cost: f64,
    /// Every sample has it if the goal is energy.
    pub joules: Option<f64>,
}

/// What a run is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Search,
    /// Finding out why another run failed.
    Diagnosis,
    Confirmation,
}

/// The job cannot be run again. Its owner knows why.
pub struct Stopped;

/// Gives no sample if the job fails.
pub type RunJob<'a> = &'a mut dyn FnMut(&Configuration, Phase) -> Result<Option<RunCost>, Stopped>;

/// Why a search ends before its time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Halt {
    Stopped,
    OutOfRuns,
    /// The job keeps failing with nothing changed.
    Broken,
}

pub struct Attempt {
    pub configuration: Configuration,
    pub phase: Phase,
    /// None if it failed.
    pub sample: Option<RunCost>,
}

pub struct Logbook<'a> {
    job: RunJob<'a>,
    pub budget: usize,
    pub runs: Vec<Attempt>,
}

impl<'a> Logbook<'a> {
    pub fn new(job: RunJob<'a>, budget: usize) -> Self {
        Self {
            job,
            budget,
            runs: vec![],
        }
    }

    pub fn left(&self) -> usize {
        self.budget - self.runs.len()
    }

    /// Whether the job passes.
    pub fn run(&mut self, configuration: &Configuration, phase: Phase) -> Result<bool, Halt> {
        if self.left() == 0 {
            return Err(Halt::OutOfRuns);
        }
        let sample = (self.job)(configuration, phase).map_err(|Stopped| Halt::Stopped)?;
        self.runs.push(Attempt {
            configuration: configuration.clone(),
            phase,
            sample,
        });
        Ok(sample.is_some())
    }

    pub fn passed(&self) -> Vec<&Configuration> {
        let passed = self.runs.iter().filter(|run| run.sample.is_some());
        passed.map(|run| &run.configuration).collect()
    }

    pub fn failed(&self) -> Vec<&Configuration> {
        let failed = self.runs.iter().filter(|run| run.sample.is_none());
        failed.map(|run| &run.configuration).collect()
    }
}
