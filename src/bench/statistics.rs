//! From paired samples to a conclusion.

use schemars::JsonSchema;
use serde::Serialize;

use super::Better;
use crate::search::paired::Ratio;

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

/// `claims` is the number of metrics that share the 5%, so that having many buys no false win.
pub fn estimate(untuned: &[f64], tuned: &[f64], better: Better, claims: usize) -> Option<Estimate> {
    let confidence = 1.0 - FALSE_CLAIMS / claims as f64;
    let Ratio { mean, low, high } = Ratio::of(untuned, tuned, confidence)?;
    let is_better = match better {
        Better::Higher => mean > 1.0,
        Better::Lower => mean < 1.0,
    };
    let verdict = if (low..=high).contains(&1.0) {
        Conclusion::NoMeasurableDifference
    } else if is_better {
        Conclusion::Faster
    } else {
        Conclusion::Slower
    };
    Some(Estimate {
        ratio: mean,
        interval: (low, high),
        verdict,
    })
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::bench::Experiment;
    use crate::search::paired::order;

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
}
