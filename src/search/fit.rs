//! The runs as a set of sizes explains them, and how that changes with the size of one column.

use nalgebra::{Cholesky, DMatrix, DVector, Dyn};

use super::prior::Size;

/// The runs in which a column is not 0, and its value in each.
pub type Entries = [(usize, f64)];

/// Enough of a fit to say how likely it makes the runs.
pub struct Solution {
    factors: Cholesky<f64, Dyn>,
    weighted_residuals: DVector<f64>,
    /// A logarithm.
    pub score: f64,
}

impl Solution {
    /// `left` is what the sizes' means leave of the costs.
    pub fn new(covariance: DMatrix<f64>, left: &DVector<f64>) -> Self {
        let factors = covariance
            .cholesky()
            .expect("the scatter keeps the covariance positive");
        let weighted_residuals = factors.solve(left);
        Self {
            score: -0.5 * (factors.ln_determinant() + weighted_residuals.dot(left)),
            factors,
            weighted_residuals,
        }
    }

    pub fn into_fit(self) -> Fit {
        Fit {
            precision: self.factors.inverse(),
            weighted_residuals: self.weighted_residuals,
        }
    }
}

pub struct Fit {
    /// The inverse of the runs' covariance.
    pub precision: DMatrix<f64>,
    /// The precision times what the sizes' means leave of the costs.
    pub weighted_residuals: DVector<f64>,
}

/// What the runs say of one column's weight: it is near `projection / information`.
#[derive(Clone, Copy)]
pub struct WeightEvidence {
    information: f64,
    projection: f64,
}

impl Fit {
    pub fn evidence(&self, entries: &Entries) -> WeightEvidence {
        let runs = self.weighted_residuals.len();
        let precision = self.precision.as_slice();
        let mut information = 0.0;
        for &(run, value) in entries {
            information += value * dot(entries, &precision[run * runs..]);
        }
        WeightEvidence {
            information,
            projection: dot(entries, self.weighted_residuals.as_slice()),
        }
    }

    /// Sherman and Morrison's formula saves a new inverse.
    pub fn resize(&mut self, entries: &Entries, old: Size, new: Size) {
        let mut direction = DVector::zeros(self.weighted_residuals.len());
        for &(run, value) in entries {
            direction.axpy(value, &self.precision.column(run), 1.0);
        }
        self.weighted_residuals
            .axpy(old.mean - new.mean, &direction, 1.0);
        let WeightEvidence {
            information,
            projection,
        } = self.evidence(entries);
        let change = new.spread.powi(2) - old.spread.powi(2);
        let scale = -change / (1.0 + change * information);
        self.weighted_residuals
            .axpy(scale * projection, &direction, 1.0);
        self.precision.ger(scale, &direction, &direction, 1.0);
    }
}

impl WeightEvidence {
    /// As it would be if the fit did not already hold the column at this size.
    pub fn without(self, size: Size) -> Self {
        let left = 1.0 - size.spread.powi(2) * self.information;
        let information = self.information / left;
        Self {
            information,
            projection: self.projection / left + size.mean * information,
        }
    }

    /// The logarithm of how much likelier the runs are with the column at this size than without.
    pub fn score(self, Size { mean, spread }: Size) -> f64 {
        let Self {
            information,
            projection,
        } = self;
        let variance = spread * spread;
        let widening = 1.0 + variance * information;
        let of_mean = mean * projection - 0.5 * mean * mean * information;
        let of_spread = variance * (projection - mean * information).powi(2) / widening;
        of_mean + 0.5 * (of_spread - widening.ln())
    }
}

pub fn dot(entries: &Entries, vector: &[f64]) -> f64 {
    let mut sum = 0.0;
    for &(run, value) in entries {
        sum += value * vector[run];
    }
    sum
}
