//! What an A/B measures in each round: the probes, or the user's own command.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::process::Command;

use regex_lite::Regex;

use super::probes::Probes;
use super::{Better, Measurement, Measurements};
use crate::error::{Failure, FailureKind};
use crate::host::cause;
use crate::host::child::{self, Finished};

pub enum Workload<'a> {
    Probes(Probes<'a>),
    Command {
        words: &'a [OsString],
        metric: Option<Metric>,
    },
}

/// A number in a command's output.
pub struct Metric {
    pub pattern: Regex,
    pub better: Better,
}

/// None removes a variable that was inherited.
pub type Variables = BTreeMap<String, Option<String>>;

impl Workload<'_> {
    /// `watch` is called again and again while a command runs.
    pub fn measure(
        &self,
        variables: &Variables,
        go_on: &dyn Fn() -> bool,
        watch: &mut dyn FnMut(),
    ) -> Result<Vec<Measurement>, Failure> {
        let (words, metric) = match self {
            Self::Probes(probes) => return measured(probes.measure(&|_, _, _| {}, go_on)),
            Self::Command { words, metric } => (words, metric),
        };
        let finished = run(words, variables, &mut || {
            watch();
            go_on()
        })?;
        Ok(vec![match metric {
            Some(metric) => {
                Measurement::new("metric", metric.find(&finished.output)?, "", metric.better)
            }
            None => Measurement::new(
                "wall_time",
                finished.elapsed.as_secs_f64(),
                "s",
                Better::Lower,
            ),
        }])
    }
}

fn measured(found: Measurements) -> Result<Vec<Measurement>, Failure> {
    match (&found.metrics[..], &found.skipped[..]) {
        ([], [first, ..]) => Err(Failure::new(
            FailureKind::Command,
            format!(
                "there is nothing to compare: {} is skipped ({})",
                first.name, first.reason
            ),
            "choose another --probe, or give a command of your own after --",
        )),
        _ => Ok(found.metrics),
    }
}

impl Metric {
    /// From the last match, since a program's summary follows its progress.
    fn find(&self, output: &str) -> Result<f64, Failure> {
        let fail = |message: String| {
            Failure::new(
                FailureKind::Command,
                message,
                "give --metric a pattern with one group around a positive number, like '([0-9.]+) tok/s'",
            )
        };
        let found = self
            .pattern
            .captures_iter(output)
            .last()
            .and_then(|found| found.get(1).or(found.get(0)));
        let text = found
            .ok_or_else(|| {
                fail(format!(
                    "--metric matches nothing in the output, which ends: {}",
                    last_lines(output)
                ))
            })?
            .as_str()
            .trim();
        text.parse()
            .ok()
            .filter(|number: &f64| number.is_finite() && *number > 0.0)
            .ok_or_else(|| {
                fail(format!(
                    "--metric picked `{text}`, which is not a positive number"
                ))
            })
    }
}

pub fn run(
    words: &[impl AsRef<OsStr>],
    variables: &Variables,
    go_on: &mut dyn FnMut() -> bool,
) -> Result<Finished, Failure> {
    let shown = words
        .iter()
        .map(|word| word.as_ref().to_string_lossy())
        .collect::<Vec<_>>()
        .join(" ");
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    for (name, value) in variables {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    let finished = child::as_caller(&mut command)
        .and_then(|()| child::run(&mut command, &mut |_| go_on()))
        .map_err(|error| {
            Failure::new(
                FailureKind::Command,
                format!("cannot run `{shown}`: {}", cause(&error)),
                "sudo has its own PATH, so give the program's full path",
            )
        })?;
    if !finished.status.success() {
        let message = format!(
            "`{shown}` failed ({}); its output ends: {}",
            finished.status,
            last_lines(&finished.output)
        );
        return Err(Failure::new(
            FailureKind::Command,
            message,
            "make it pass by itself first",
        ));
    }
    Ok(finished)
}

fn last_lines(output: &str) -> String {
    let mut lines: Vec<String> = output
        .lines()
        .rev()
        .filter(|line| !line.trim().is_empty())
        .take(3)
        .map(|line| line.chars().take(200).collect())
        .collect();
    lines.reverse();
    if lines.is_empty() {
        "(nothing)".to_owned()
    } else {
        lines.join(" | ")
    }
}
