//! The statistics of paired runs.
//!
//! Runs come in pairs, one of each side, so that slow drift cancels within a pair. Each pair gives
//! a log ratio, which is symmetric however skewed the noise is. Student's t does the rest.

use fastrand::Rng;
use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::{Data, Median, Statistics};

/// For each pair, whether the changed side goes first: it does in half of them.
pub fn order(pairs: usize, random: &mut Rng) -> Vec<bool> {
    let odd_one = usize::from(random.bool());
    let mut order: Vec<bool> = (0..pairs).map(|pair| pair % 2 == odd_one).collect();
    random.shuffle(&mut order);
    order
}

/// The changed side over the other: the geometric mean of the pairs, and an interval for it.
#[derive(Debug, Clone, Copy)]
pub struct Ratio {
    pub mean: f64,
    pub low: f64,
    pub high: f64,
}

impl Ratio {
    /// None for fewer than two pairs, or a sample that is not positive.
    pub fn of(unchanged: &[f64], changed: &[f64], confidence: f64) -> Option<Self> {
        let mut logs = vec![];
        for (changed, unchanged) in changed.iter().zip(unchanged) {
            logs.push((changed / unchanged).ln());
        }
        if logs.len() < 2 || logs.iter().any(|log| !log.is_finite()) {
            return None;
        }
        let pairs = logs.len();
        let mean = (&logs).mean();
        let margin = critical_t(pairs, confidence) * logs.std_dev() / (pairs as f64).sqrt();
        Some(Self {
            mean: mean.exp(),
            low: (mean - margin).exp(),
            high: (mean + margin).exp(),
        })
    }
}

/// The t within which `confidence` of the distribution lies, for two pairs or more.
pub fn critical_t(pairs: usize, confidence: f64) -> f64 {
    let distribution = StudentsT::new(0.0, 1.0, pairs as f64 - 1.0).expect("there are two pairs");
    distribution.inverse_cdf(confidence.midpoint(1.0))
}

/// NaN if there are no values.
pub fn median(values: &[f64]) -> f64 {
    Data::new(values.to_vec()).median()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn t_matches_the_tables() {
        for (freedom, confidence, t) in [
            (1, 0.95, 12.706),
            (2, 0.95, 4.303),
            (9, 0.95, 2.262),
            (9, 0.999, 4.781),
            (120, 0.99, 2.617),
        ] {
            assert!(
                (critical_t(freedom + 1, confidence) - t).abs() < 0.002,
                "{freedom} {confidence}"
            );
        }
    }

    #[test]
    fn each_side_goes_first_equally_often() {
        let order = order(10, &mut Rng::with_seed(4));
        assert_eq!(order.into_iter().filter(|first| *first).count(), 5);
    }
}
