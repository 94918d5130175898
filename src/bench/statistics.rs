//! From paired samples to a conclusion.
//!
//! Rounds come in pairs, one of each side, so that slow drift cancels within a pair. Each pair
//! gives a log ratio, which is symmetric however skewed the noise is. Student's t does the rest.

use std::f64::consts::FRAC_PI_2;

use schemars::JsonSchema;
use serde::Serialize;

use super::Better;

/// The share of runs that may claim a difference where there is none.
const FALSE_CLAIMS: f64 = 0.05;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Verdict")]
pub enum Conclusion {
    Faster,
    Slower,
    Lower,
    Higher,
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
    let mut logs = vec![];
    for (tuned, untuned) in tuned.iter().zip(untuned) {
        logs.push((tuned / untuned).ln());
    }
    if logs.len() < 2 || logs.iter().any(|log| !log.is_finite()) {
        return None;
    }
    let pairs = logs.len() as f64;
    let freedom = logs.len() - 1;
    let mean = logs.iter().sum::<f64>() / pairs;
    let variance = logs.iter().map(|log| (log - mean).powi(2)).sum::<f64>() / freedom as f64;
    let confidence = 1.0 - FALSE_CLAIMS / claims as f64;
    let margin = critical_t(freedom, confidence) * (variance / pairs).sqrt();
    let is_better = match better {
        Better::Higher => mean > 0.0,
        Better::Lower => mean < 0.0,
    };
    let verdict = if mean.abs() <= margin {
        Conclusion::NoMeasurableDifference
    } else if is_better {
        Conclusion::Faster
    } else {
        Conclusion::Slower
    };
    Some(Estimate {
        ratio: mean.exp(),
        interval: ((mean - margin).exp(), (mean + margin).exp()),
        verdict,
    })
}

/// The t within which `confidence` of the distribution lies.
///
/// With t = √ν·tan θ the density is proportional to cos θ to the power ν − 1,
/// on a finite range. This sums it in slices, until it has that share of the whole.
fn critical_t(freedom: usize, confidence: f64) -> f64 {
    const STEPS: usize = 4096;
    let freedom = freedom as f64;
    let width = FRAC_PI_2 / STEPS as f64;
    let mut slices = Vec::with_capacity(STEPS);
    for step in 0..STEPS {
        let angle = (step as f64 + 0.5) * width;
        slices.push(angle.cos().powf(freedom - 1.0));
    }
    let mut remaining = confidence * slices.iter().sum::<f64>();
    let mut steps = 0.0;
    for slice in slices.into_iter().take_while(|slice| *slice > 0.0) {
        steps += (remaining / slice).clamp(0.0, 1.0);
        remaining -= slice;
    }
    freedom.sqrt() * (steps * width).tan()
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

    /// One run of the default length. `time` gives a round's untuned duration from its number.
    fn verdict(
        random: &mut Rng,
        gain: f64,
        claims: usize,
        time: impl Fn(&mut Rng, f64) -> f64,
    ) -> Conclusion {
        let mut untuned = vec![];
        let mut tuned = vec![];
        let mut round = 0.0;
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

    fn two_percent_noise(random: &mut Rng, _round: f64) -> f64 {
        1.0 + 0.02 * normal(random)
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
        let mut false_claims = 0;
        for _ in 0..RUNS {
            let found = verdict(&mut random, 1.0, 1, drifting_and_skewed);
            if found != Conclusion::NoMeasurableDifference {
                false_claims += 1;
            }
        }
        assert!(false_claims <= RUNS / 20);
    }

    #[test]
    fn many_metrics_buy_no_false_win() {
        let mut random = Rng::with_seed(2);
        let mut runs_with_a_claim = 0;
        for _ in 0..200 {
            let mut metrics = (0..12).map(|_| verdict(&mut random, 1.0, 12, two_percent_noise));
            if metrics.any(|found| found != Conclusion::NoMeasurableDifference) {
                runs_with_a_claim += 1;
            }
        }
        // Uncorrected, 46% of runs would claim something.
        assert!(runs_with_a_claim <= 16);
    }

    #[test]
    fn a_gain_of_five_percent_is_found_under_two_percent_of_noise() {
        let mut random = Rng::with_seed(3);
        for claims in [1, 10] {
            let mut found = 0;
            for _ in 0..RUNS {
                if verdict(&mut random, 1.05, claims, two_percent_noise) == Conclusion::Faster {
                    found += 1;
                }
            }
            assert!(found >= RUNS * 9 / 10, "{found} with {claims} metrics");
        }
    }

    #[test]
    fn the_direction_decides_which_way_is_faster() {
        for (better, expected) in [
            (Better::Higher, Conclusion::Faster),
            (Better::Lower, Conclusion::Slower),
        ] {
            let found = estimate(&[10.0, 10.1, 9.9], &[20.0, 20.1, 20.1], better, 1).unwrap();
            assert_eq!(found.verdict, expected);
        }
    }

    #[test]
    fn each_side_goes_first_equally_often() {
        let order = order(10, &mut Rng::with_seed(4));
        assert_eq!(order.into_iter().filter(|first| *first).count(), 5);
    }
}
