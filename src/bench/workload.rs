//! What a round measures: the probes, or the user's own command and the numbers in its output.

use std::ffi::OsString;

use regex_lite::Regex;

use super::probes::Probes;
use super::{Better, EnergySource, JobFault, Measurement};
use crate::host::child::Finished;
use crate::units::Joules;

pub enum Workload<'a> {
    Probes(Probes<'a>),
    Command(UserCommand<'a>),
}

pub struct UserCommand<'a> {
    pub words: &'a [OsString],
    /// In place of the wall time.
    pub metric: Option<Metric>,
    /// In place of NVML's counters.
    pub energy_metric: Option<Regex>,
}

/// A number in a command's output.
pub struct Metric {
    pub pattern: Regex,
    pub better: Better,
}

impl UserCommand<'_> {
    pub fn energy_source(&self) -> EnergySource {
        match self.energy_metric {
            Some(_) => EnergySource::Output,
            None => EnergySource::Gpus,
        }
    }

    pub(super) fn speed(&self, finished: &Finished) -> Result<Measurement, JobFault> {
        let Some(Metric { pattern, better }) = &self.metric else {
            let seconds = finished.elapsed.as_secs_f64();
            return Ok(Measurement::new("wall_time", seconds, "s", Better::Lower));
        };
        let number = find("--metric", pattern, &finished.output)?;
        Ok(Measurement::new("metric", number, "", *better))
    }

    /// None without `--energy-metric`.
    pub(super) fn printed_energy(&self, finished: &Finished) -> Result<Option<Joules>, JobFault> {
        let Some(pattern) = &self.energy_metric else {
            return Ok(None);
        };
        let number = find("--energy-metric", pattern, &finished.output)?;
        Ok(Some(Joules(number)))
    }
}

fn find(option: &'static str, pattern: &Regex, output: &str) -> Result<f64, JobFault> {
    let Some(text) = last_match(pattern, output) else {
        return Err(JobFault::NoMatch(option));
    };
    match text.parse::<f64>() {
        // Beyond these, a ratio of two of them could overflow.
        Ok(number @ 1e-100..=1e100) => Ok(number),
        _ => Err(JobFault::NotANumber(option, text.to_owned())),
    }
}

/// The last, since a program's summary follows its progress. With no group, the whole match.
fn last_match<'a>(pattern: &Regex, output: &'a str) -> Option<&'a str> {
    let groups = pattern.captures_iter(output).last()?;
    let found = groups.get(1).or(groups.get(0))?;
    Some(found.as_str().trim())
}
