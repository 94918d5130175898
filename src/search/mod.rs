//! Finding the best settings for a job in few runs, and proving them. There is no I/O here.
//!
//! Each run tries many settings at once. After each, a model says what they may be worth, and the
//! next run goes where it settles most. A run that fails is narrowed down to its culprit. When more
//! searching is worth less than more proof, the best configuration meets the reference in fresh
//! pairs, which alone decide whether a gain is claimed.

mod confirm;
mod culprit;
mod design;
mod doubts;
mod explore;
mod findings;
mod fit;
mod forecast;
mod logbook;
mod model;
mod noise;
pub mod paired;
mod posterior;
mod prior;
mod schedule;
mod space;
mod terms;
#[cfg(test)]
mod tests;

use fastrand::Rng;

use explore::Explorer;
use logbook::{Logbook, RunJob};

pub use confirm::{Confirmation, Contrast};
pub use findings::{Resolution, SearchFindings};
pub use logbook::{Phase, RunCost, Stopped};
pub use space::{Configuration, Factor, Order, Tweak};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Objective {
    Speed,
    /// At most so much slower: 0.05 is 5%.
    Energy {
        max_slowdown: f64,
    },
}

impl Objective {
    /// The slowdown that is allowed, as a logarithm.
    fn limit(self) -> Option<f64> {
        match self {
            Self::Speed => None,
            Self::Energy { max_slowdown } => Some(max_slowdown.ln_1p()),
        }
    }
}

/// Runs `job` at most `budget` times.
pub fn search(
    factors: &[Factor],
    goal: Objective,
    budget: usize,
    random: &mut Rng,
    job: RunJob,
) -> SearchFindings {
    let terms = terms::terms(factors);
    let mut logbook = Logbook::new(job, budget);
    let mut explorer = Explorer::new(factors, &terms, goal, random.fork());

    let mut candidate = None;
    let mut ending = explorer.explore(&mut logbook);
    if let Ok(Some(proposal)) = &ending {
        candidate = Some(proposal.candidate.clone());
        if let Err(halt) = confirm::run_pairs(&mut logbook, factors, proposal, random) {
            ending = Err(halt);
        }
    }
    let forecast = explorer.final_forecast(&logbook);
    SearchFindings::of(
        explorer.space(),
        forecast.as_ref(),
        &logbook,
        candidate,
        ending.err(),
    )
}
