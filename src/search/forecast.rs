//! What each configuration promises for the goal, and which promises most.

use statrs::statistics::Statistics;

use super::Objective;
use super::posterior::Posterior;
use super::space::{Configuration, Space};

/// What a change has to earn, as a share of the scatter and within bounds. Chance alone makes many
/// a change look a little good.
const PRICE_PER_SCATTER: f64 = 0.25;
const LOWEST_PRICE: f64 = 0.001;
const HIGHEST_PRICE: f64 = 0.0035;
/// A slowdown this far beyond the limit loses all of its gain and more. Up to there, it loses part.
const FAR_BEYOND: f64 = 0.01;
const LOSS_PER_GAIN: f64 = 1.5;

pub struct Forecast<'a> {
    pub goal: Objective,
    pub time: Posterior<'a>,
    /// Of energy over time, which has a noise of its own. Only for the energy goal.
    pub power: Option<Posterior<'a>>,
}

/// One configuration against the reference, in each draw. All are differences of logarithms.
pub struct Prospect {
    pub slowdowns: Vec<f64>,
    /// In time or in energy, as the goal has it.
    pub gains: Vec<f64>,
    /// The gain, less the price of its changes and of any slowdown beyond the limit.
    pub values: Vec<f64>,
}

impl Prospect {
    pub fn value(&self) -> f64 {
        (&self.values).mean()
    }
}

impl Forecast<'_> {
    /// From run to run, in what the goal measures.
    pub fn scatter(&self) -> f64 {
        let of_power = self.power.as_ref().map_or(0.0, |power| power.noise.scatter);
        self.time.noise.scatter.hypot(of_power)
    }

    pub fn price(&self) -> f64 {
        (PRICE_PER_SCATTER * self.scatter()).clamp(LOWEST_PRICE, HIGHEST_PRICE)
    }

    pub fn of(&self, configuration: &Configuration) -> Prospect {
        let slowdowns = self.time.effects(configuration);
        let costs = self.with_power(slowdowns.clone(), configuration);
        let gains: Vec<f64> = costs.iter().map(|cost| -cost).collect();
        let price = self.price() * configuration.tweaks().len() as f64;
        let mut values = vec![];
        for (&gain, &slowdown) in gains.iter().zip(&slowdowns) {
            values.push(self.within_limit(gain, slowdown) - price);
        }
        Prospect {
            slowdowns,
            gains,
            values,
        }
    }

    /// In each draw, the logarithm of what the goal measures, over the reference's.
    pub fn time_or_energy(&self, configuration: &Configuration) -> Vec<f64> {
        self.with_power(self.time.effects(configuration), configuration)
    }

    /// Turns effects on the time into effects on the energy, if that is the goal.
    fn with_power(&self, mut effects: Vec<f64>, configuration: &Configuration) -> Vec<f64> {
        if let Some(power) = &self.power {
            for (effect, of_power) in effects.iter_mut().zip(power.effects(configuration)) {
                *effect += of_power;
            }
        }
        effects
    }

    fn within_limit(&self, gain: f64, slowdown: f64) -> f64 {
        let Some(limit) = self.goal.limit() else {
            return gain;
        };
        // A quiet job shows even a slight excess, and the confirmation would then refuse it.
        let far = FAR_BEYOND.min(self.time.noise.scatter / 2.0);
        let excess = ((slowdown - limit) / far).clamp(0.0, 1.0);
        gain - excess * (gain.max(0.0) * LOSS_PER_GAIN + FAR_BEYOND)
    }

    /// The best that can be reached from the best of `starts`, one setting at a time. A start that
    /// has two settings on finds a gain that takes both.
    pub fn best(&self, space: Space, starts: &[&Configuration]) -> Configuration {
        let reference = Configuration::reference(space.factors);
        let mut start = &reference;
        let mut top = f64::MIN;
        for &other in starts {
            let value = self.of(other).value();
            if value > top && space.allows(other) {
                top = value;
                start = other;
            }
        }
        let (best, value) = self.climb(space, start.clone());
        let (simple, simple_value) = self.climb(space, reference);
        if simple_value >= value { simple } else { best }
    }

    fn climb(&self, space: Space, mut best: Configuration) -> (Configuration, f64) {
        let mut top = self.of(&best).value();
        loop {
            let before = top;
            for factor in 0..space.factors.len() {
                for neighbour in space.neighbours(&best, factor) {
                    let value = self.of(&neighbour).value();
                    if value > top {
                        top = value;
                        best = neighbour;
                    }
                }
            }
            if top == before {
                return (best, top);
            }
        }
    }

    /// In each draw, how much more there is to be had than `best` gives.
    pub fn regrets(&self, space: Space, best: &Configuration) -> Vec<f64> {
        let own = self.of(best).values;
        let mut regrets = vec![0.0; own.len()];
        for factor in 0..space.factors.len() {
            let mut tops = own.clone();
            for neighbour in space.neighbours(best, factor) {
                for (top, value) in tops.iter_mut().zip(self.of(&neighbour).values) {
                    *top = top.max(value);
                }
            }
            for (draw, regret) in regrets.iter_mut().enumerate() {
                *regret += tops[draw] - own[draw];
            }
        }
        regrets
    }
}
