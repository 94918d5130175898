//! Measuring: built-in probes, A/B rounds, and the statistics that judge them.

mod ab;
mod comparison;
mod energy;
mod failure;
pub mod probes;
mod program;
mod results;
mod rounds;
mod sampler;
mod statistics;
mod workload;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::units::{Joules, Watts};

pub use ab::{Experiment, Round};
pub use comparison::Comparison;
pub use energy::{EnergySource, NoEnergy};
pub use failure::{JobFailure, JobFault, RoundFailure, SwitchFailure};
pub use program::Variables;
pub use results::MetricResult;
pub use rounds::{Measured, Runner};
pub use sampler::GpuLoads;
pub use statistics::Conclusion;
pub use workload::{Metric, UserCommand, Workload};

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Better {
    Higher,
    Lower,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Measurement {
    pub name: String,
    pub value: f64,
    pub unit: String,
    pub better: Better,
    /// What it really ran on, or the peak to hold it against.
    pub detail: Option<String>,
    #[serde(skip)]
    pub aspect: Aspect,
}

/// What a metric tells of, which decides the words of its verdict.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Aspect {
    #[default]
    Speed,
    Energy,
    Power,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Skipped {
    pub name: String,
    pub reason: String,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Measurements {
    pub metrics: Vec<Measurement>,
    pub skipped: Vec<Skipped>,
}

impl Measurement {
    fn new(name: impl Into<String>, value: f64, unit: &str, better: Better) -> Self {
        Self {
            name: name.into(),
            value,
            unit: unit.to_owned(),
            better,
            detail: None,
            aspect: Aspect::Speed,
        }
    }

    fn energy(energy: Joules) -> Self {
        Self {
            aspect: Aspect::Energy,
            ..Self::new("energy", energy.0, "J", Better::Lower)
        }
    }

    fn mean_power(power: Watts) -> Self {
        Self {
            aspect: Aspect::Power,
            ..Self::new("mean_power", power.0, "W", Better::Lower)
        }
    }

    fn with_detail(self, detail: impl Into<String>) -> Self {
        Self {
            detail: Some(detail.into()),
            ..self
        }
    }
}

impl Measurements {
    fn record(&mut self, name: &str, result: Result<Measurement, String>) {
        match result {
            Ok(measurement) => self.metrics.push(measurement),
            Err(reason) => self.skipped.push(Skipped {
                name: name.to_owned(),
                reason,
            }),
        }
    }
}

/// Is told what is about to be measured, and which step of how many that is.
pub type Progress<'a> = &'a dyn Fn(&str, usize, usize);

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_stored_report_keeps_all_of_its_measurements() {
        let stored: Value =
            serde_json::from_str(include_str!("../../tests/cli/stored/bench-1.json")).unwrap();
        let read: Measurements = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!(
            json!(read),
            json!({"metrics": stored["metrics"], "skipped": stored["skipped"]})
        );
    }
}
