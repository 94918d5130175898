//! What moves a job's time whatever the settings: a scatter from run to run, and a slow drift.

use fastrand::Rng;
use nalgebra::{DMatrix, DVector};
use statrs::distribution::{ContinuousCDF, Normal};

/// How much of the drift is left one run later.
const MEMORY: f64 = 0.93;
/// The job's own level is not known beforehand. The costs count from the first, so this is ample.
const LEVEL: f64 = 1.0;
/// A job that always prints the same number must not make the matrices singular.
const LEAST: f64 = 0.0015;
const USUAL_SCATTER: f64 = 0.02;
const USUAL_DRIFT_PER_SCATTER: f64 = 0.5;

/// Both are standard deviations of the cost's logarithm, so 0.02 is 2%.
#[derive(Debug, Clone, Copy)]
pub struct Noise {
    pub scatter: f64,
    pub drift: f64,
}

impl Noise {
    pub const USUAL: Self = Self {
        scatter: USUAL_SCATTER,
        drift: USUAL_SCATTER * USUAL_DRIFT_PER_SCATTER,
    };

    /// Between runs that follow each other.
    pub fn covariance(&self, runs: usize) -> DMatrix<f64> {
        let mut by_distance = vec![];
        let mut shared = self.drift.powi(2);
        for _ in 0..runs {
            by_distance.push(LEVEL.powi(2) + shared);
            shared *= MEMORY;
        }
        if let Some(own) = by_distance.first_mut() {
            *own += self.scatter.powi(2);
        }
        DMatrix::from_fn(runs, runs, |row, column| by_distance[row.abs_diff(column)])
    }

    /// Random noise with that covariance.
    pub fn simulate(&self, runs: usize, random: &mut Rng) -> DVector<f64> {
        let level = LEVEL * normal(random);
        let mut drift = self.drift * normal(random);
        let mut noise = DVector::zeros(runs);
        for run in 0..runs {
            noise[run] = level + drift + self.scatter * normal(random);
            drift = MEMORY * drift + self.drift * (1.0 - MEMORY * MEMORY).sqrt() * normal(random);
        }
        noise
    }

    /// A random step of the sampler.
    pub fn nudged(&self, random: &mut Rng) -> Self {
        let both = (0.3 * normal(random)).exp();
        Self {
            scatter: self.scatter * both,
            drift: self.drift * both * (0.4 * normal(random)).exp(),
        }
    }

    /// How plausible it is before any run, as a logarithm.
    pub fn prior(&self) -> f64 {
        if self.scatter < LEAST {
            return f64::NEG_INFINITY;
        }
        let scatter = (self.scatter / USUAL_SCATTER).ln() / 1.2;
        let drift = (self.drift / self.scatter / USUAL_DRIFT_PER_SCATTER).ln() / 0.7;
        -0.5 * (scatter.powi(2) + drift.powi(2))
    }
}

pub fn normal(random: &mut Rng) -> f64 {
    Normal::standard().inverse_cdf(random.f64().max(f64::MIN_POSITIVE))
}
