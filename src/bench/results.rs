//! Each metric's samples, gathered from the rounds and judged.

use schemars::JsonSchema;
use serde::Serialize;

use super::statistics::{self, Conclusion, Estimate};
use super::{Aspect, Better, Measurement, Round};
use crate::target::Tuner;

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Outcome")]
pub struct MetricResult {
    pub name: String,
    pub tuner: Option<Tuner>,
    pub unit: String,
    pub better: Better,
    pub untuned: Vec<f64>,
    pub tuned: Vec<f64>,
    /// None for what exists on one side only, like a pool.
    #[serde(flatten)]
    pub estimate: Option<Estimate>,
    #[serde(skip)]
    pub aspect: Aspect,
}

impl MetricResult {
    pub fn of(rounds: &[Round]) -> Vec<Self> {
        let mut results: Vec<Self> = vec![];
        for round in rounds {
            for measurement in &round.measurements {
                let result = find_or_add(&mut results, round.tuner, measurement);
                if round.tuned {
                    result.tuned.push(measurement.value);
                } else {
                    result.untuned.push(measurement.value);
                }
            }
        }
        let claims = results.iter().filter(|it| it.is_paired(rounds)).count();
        for result in &mut results {
            if result.is_paired(rounds) {
                result.estimate = result.judge(claims);
            }
        }
        results
    }

    fn judge(&self, claims: usize) -> Option<Estimate> {
        let mut estimate = statistics::estimate(&self.untuned, &self.tuned, self.better, claims)?;
        let differs = estimate.verdict != Conclusion::NoMeasurableDifference;
        if differs && self.aspect != Aspect::Speed {
            estimate.verdict = if estimate.ratio < 1.0 {
                Conclusion::Lower
            } else {
                Conclusion::Higher
            };
        }
        Some(estimate)
    }

    /// Whether every round gave a sample. One that is missing would shift the pairs after it.
    fn is_paired(&self, rounds: &[Round]) -> bool {
        let own_rounds = rounds.iter().filter(|round| round.tuner == self.tuner);
        let count = own_rounds.count();
        2 * self.tuned.len() == count && 2 * self.untuned.len() == count
    }
}

fn find_or_add<'a>(
    results: &'a mut Vec<MetricResult>,
    tuner: Option<Tuner>,
    measurement: &Measurement,
) -> &'a mut MetricResult {
    let known = results
        .iter()
        .position(|result| result.tuner == tuner && result.name == measurement.name);
    let index = known.unwrap_or(results.len());
    if known.is_none() {
        results.push(MetricResult {
            name: measurement.name.clone(),
            tuner,
            unit: measurement.unit.clone(),
            better: measurement.better,
            untuned: vec![],
            tuned: vec![],
            estimate: None,
            aspect: measurement.aspect,
        });
    }
    &mut results[index]
}
