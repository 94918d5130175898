//! From paired samples to a verdict.
//!
//! Rounds come in pairs, one of each side, so that slow drift cancels within a pair. Each pair
//! gives a log ratio, which is symmetric however skewed the noise is, and Student's t does the rest.

use std::f64::consts::FRAC_PI_2;

use schemars::JsonSchema;
use serde::Serialize;

use super::Better;

const FALSE_CLAIMS: f64 = 0.05;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Verdict")]
pub enum Conclusion {
    Faster,
    Slower,
    NoMeasurableDifference,
}

#[derive(Debug, Clone, Copy, Serialize, JsonSchema)]
pub struct Estimate {
    /// Tuned over untuned: the geometric mean of the pairs.
    pub ratio: f64,
    /// All of a run's intervals hold together, 95 times in 100.
    pub interval: (f64, f64),
    pub verdict: Conclusion,
}

/// For each pair, whether the tuned side goes first: it does in half of them.
pub fn order(pairs: usize, random: &mut fastrand::Rng) -> Vec<bool> {
    let odd_one = usize::from(random.bool());
    let mut order: Vec<bool> = (0..pairs).map(|pair| pair % 2 == odd_one).collect();
    random.shuffle(&mut order);
    order
}

/// `claims` is the number of metrics that share the 5%, so that having many buys no false win.
pub fn estimate(untuned: &[f64], tuned: &[f64], better: Better, claims: usize) -> Option<Estimate> {
    let logs: Vec<f64> = tuned
        .iter()
        .zip(untuned)
        .map(|(tuned, untuned)| (tuned / untuned).ln())
        .collect();
    let freedom = logs
        .len()
        .checked_sub(1)
        .filter(|freedom| *freedom > 0 && logs.iter().all(|log| log.is_finite()))?;
    let mean = logs.iter().sum::<f64>() / logs.len() as f64;
    let variance = logs.iter().map(|log| (log - mean).powi(2)).sum::<f64>() / freedom as f64;
    let margin = critical_t(freedom, 1.0 - FALSE_CLAIMS / claims as f64)
        * (variance / logs.len() as f64).sqrt();
    let verdict = match (mean > 0.0) == (better == Better::Higher) {
        _ if mean.abs() <= margin => Conclusion::NoMeasurableDifference,
        true => Conclusion::Faster,
        false => Conclusion::Slower,
    };
    Some(Estimate {
        ratio: mean.exp(),
        interval: ((mean - margin).exp(), (mean + margin).exp()),
        verdict,
    })
}

/// The t within which `confidence` of the distribution lies.
///
/// With t = √ν·tan θ the density is proportional to cos θ to the power ν − 1, on a finite range.
fn critical_t(freedom: usize, confidence: f64) -> f64 {
    const STEPS: usize = 4096;
    let width = FRAC_PI_2 / STEPS as f64;
    let slices: Vec<f64> = (0..STEPS)
        .map(|step| {
            ((step as f64 + 0.5) * width)
                .cos()
                .powf(freedom as f64 - 1.0)
        })
        .collect();
    let (mut left, mut steps) = (confidence * slices.iter().sum::<f64>(), 0.0);
    for slice in slices.into_iter().take_while(|slice| *slice > 0.0) {
        steps += (left / slice).clamp(0.0, 1.0);
        left -= slice;
    }
    (freedom as f64).sqrt() * (steps * width).tan()
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::bench::Experiment;

    const RUNS: usize = 1000;

    fn normal(random: &mut Rng) -> f64 {
        (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos()
    }

    /// One run of the default length. `time` gives a round's duration from its number, before the gain.
    fn verdict(
        random: &mut Rng,
        gain: f64,
        claims: usize,
        time: impl Fn(&mut Rng, f64) -> f64,
    ) -> Conclusion {
        let (mut untuned, mut tuned, mut round) = (vec![], vec![], 0.0);
        for tuned_first in order(Experiment::DEFAULT_ROUNDS.into(), random) {
            for is_tuned in [tuned_first, !tuned_first] {
                round += 1.0;
                let sample = time(random, round);
                if is_tuned {
                    tuned.push(sample / gain)
                } else {
                    untuned.push(sample)
                }
            }
        }
        estimate(&untuned, &tuned, Better::Lower, claims)
            .unwrap()
            .verdict
    }

    /// A machine that warms up, wanders, and now and then stalls.
    fn drifting_and_skewed(random: &mut Rng, round: f64) -> f64 {
        let stall = if random.f64() < 0.05 {
            0.3 * random.f64()
        } else {
            0.0
        };
        1.0 + 0.004 * round + 0.02 * (round / 5.0).sin() + 0.01 * normal(random).exp() + stall
    }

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
                (critical_t(freedom, confidence) - t).abs() < 0.002,
                "{freedom} {confidence}"
            );
        }
    }

    #[test]
    fn equal_sides_are_rarely_told_apart() {
        let mut random = Rng::with_seed(1);
        let claims = (0..RUNS).filter(|_| {
            verdict(&mut random, 1.0, 1, drifting_and_skewed) != Conclusion::NoMeasurableDifference
        });
        assert!(claims.count() <= RUNS / 20);
    }

    #[test]
    fn many_metrics_buy_no_false_win() {
        let mut random = Rng::with_seed(2);
        let noise = |random: &mut Rng, _| 1.0 + 0.02 * normal(random);
        let mut run = || {
            (0..12)
                .any(|_| verdict(&mut random, 1.0, 12, noise) != Conclusion::NoMeasurableDifference)
        };
        // Uncorrected, 46% of runs would claim something.
        assert!((0..200).filter(|_| run()).count() <= 16);
    }

    #[test]
    fn a_gain_of_five_percent_is_found_under_two_percent_of_noise() {
        let mut random = Rng::with_seed(3);
        let noise = |random: &mut Rng, _| 1.0 + 0.02 * normal(random);
        for claims in [1, 10] {
            let found = (0..RUNS)
                .filter(|_| verdict(&mut random, 1.05, claims, noise) == Conclusion::Faster)
                .count();
            assert!(found >= RUNS * 9 / 10, "{found} with {claims} metrics");
        }
    }

    #[test]
    fn the_direction_decides_which_way_is_faster() {
        let verdict = |better| {
            estimate(&[10.0, 10.1, 9.9], &[20.0, 20.1, 20.1], better, 1)
                .unwrap()
                .verdict
        };
        assert_eq!(
            [verdict(Better::Higher), verdict(Better::Lower)],
            [Conclusion::Faster, Conclusion::Slower]
        );
    }

    #[test]
    fn each_side_goes_first_equally_often() {
        assert_eq!(
            order(10, &mut Rng::with_seed(4))
                .into_iter()
                .filter(|first| *first)
                .count(),
            5
        );
    }
}
