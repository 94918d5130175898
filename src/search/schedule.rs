//! How the runs are shared between searching and confirming. A small gain needs many pairs to
//! show, and a large one few.

use statrs::distribution::{ContinuousCDF, Normal};
use statrs::statistics::Statistics;

use super::confirm::CONFIDENCE;
use super::forecast::{Forecast, Prospect};
use super::logbook::Logbook;
use super::paired::critical_t;
use super::space::{Configuration, Space};

pub const FEWEST_PAIRS: usize = 3;
/// What is kept for the confirmation at the least, unless the whole budget is small.
const RESERVED_PAIRS: usize = 8;
/// For a search that has nothing left to learn, and a gain that is plain.
const AMPLE_PAIRS: usize = 10;
/// A few runs can agree by chance, so these shares of the budget always go to the search.
const SEARCH_AT_LEAST: f64 = 0.3;
const SEARCH_BEFORE_GIVING_UP: f64 = 0.5;
/// A gain that is not worth another run.
const NEGLIGIBLE_GAIN: f64 = 0.0002;
/// Drift and trimmed stalls add this much to the scatter of a pair.
const ROUGHNESS: f64 = 1.15;

/// How many pairs `best` is to get. None while the search should go on.
pub fn pairs_to_confirm(
    space: Space,
    forecast: &Forecast,
    best: &Configuration,
    logbook: &Logbook,
) -> Option<usize> {
    let pairs = logbook.left() / 2;
    let reserved = (logbook.budget / 4).clamp(FEWEST_PAIRS, RESERVED_PAIRS);
    if logbook.left() <= 2 * reserved {
        return Some(pairs);
    }
    let done = logbook.runs.len() as f64;
    let spent = done / logbook.budget as f64;
    let has_odd_run = logbook.left() % 2 == 1;
    if has_odd_run || spent < SEARCH_AT_LEAST || !space.untried(&logbook.passed()).is_empty() {
        return None;
    }

    let prospect = forecast.of(best);
    let scatter = forecast.scatter();
    let regret = forecast.regrets(space, best).mean();
    let with_all = worth(&prospect, scatter, pairs);
    if spent >= SEARCH_BEFORE_GIVING_UP && regret < NEGLIGIBLE_GAIN {
        let fewer = pairs.min(AMPLE_PAIRS);
        let is_plain = with_all - worth(&prospect, scatter, fewer) < NEGLIGIBLE_GAIN;
        return Some(if is_plain { fewer } else { pairs });
    }
    // Two more runs of the search win back about this much of the regret.
    let of_search = regret / done;
    let of_pair = with_all - worth(&prospect, scatter, pairs - 1);
    (of_pair > of_search).then_some(pairs)
}

/// What a candidate is worth, given that so many pairs may fail to show its gain.
fn worth(prospect: &Prospect, scatter: f64, pairs: usize) -> f64 {
    let test = PairedTest::new(scatter, pairs);
    let mut sum = 0.0;
    for (gain, value) in prospect.gains.iter().zip(&prospect.values) {
        sum += value * Normal::standard().cdf((gain - test.bar) / test.standard_error);
    }
    sum / prospect.gains.len() as f64
}

/// The gain that so many pairs show nine times in ten, as a logarithm.
pub fn detectable_gain(scatter: f64, pairs: usize) -> f64 {
    let test = PairedTest::new(scatter, pairs);
    test.bar + test.standard_error * Normal::standard().inverse_cdf(0.9)
}

/// The confirmation, in a normal approximation.
struct PairedTest {
    /// The gain that it shows half of the time.
    bar: f64,
    standard_error: f64,
}

impl PairedTest {
    fn new(scatter: f64, pairs: usize) -> Self {
        let t = critical_t(pairs, CONFIDENCE);
        let pairs = pairs as f64;
        let error = ROUGHNESS * scatter * (2.0 / pairs).sqrt();
        Self {
            bar: t * error,
            standard_error: error * (1.0 + t * t / (2.0 * (pairs - 1.0))).sqrt(),
        }
    }
}
