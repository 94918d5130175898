//! What an A/B measures in each round: the probes, or the user's own command.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::process::Command;

use regex_lite::Regex;

use super::probes::Probes;
use super::{Better, Measurement, Measurements, Skipped};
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
        match self {
            Self::Probes(probes) => require_any(probes.measure(&|_, _, _| {}, go_on)),
            Self::Command { words, metric } => {
                let finished = run(words, variables, &mut || {
                    watch();
                    go_on()
                })?;
                let measurement = match metric {
                    Some(metric) => metric.find(&finished.output)?,
                    None => wall_time(&finished),
                };
                Ok(vec![measurement])
            }
        }
    }
}

fn wall_time(finished: &Finished) -> Measurement {
    let seconds = finished.elapsed.as_secs_f64();
    Measurement::new("wall_time", seconds, "s", Better::Lower)
}

/// Fails if every probe was skipped.
fn require_any(found: Measurements) -> Result<Vec<Measurement>, Failure> {
    if found.metrics.is_empty()
        && let Some(Skipped { name, reason }) = found.skipped.first()
    {
        return Err(Failure::new(
            FailureKind::Command,
            format!("there is nothing to compare: {name} is skipped ({reason})"),
            "choose another --probe, or give a command of your own after --",
        ));
    }
    Ok(found.metrics)
}

impl Metric {
    fn find(&self, output: &str) -> Result<Measurement, Failure> {
        let Some(text) = self.last_match(output) else {
            return Err(bad_metric(format!(
                "--metric matches nothing in the output, which ends: {}",
                last_lines(output)
            )));
        };
        match text.parse::<f64>() {
            Ok(number) if number.is_finite() && number > 0.0 => {
                Ok(Measurement::new("metric", number, "", self.better))
            }
            _ => Err(bad_metric(format!(
                "--metric picked `{text}`, which is not a positive number"
            ))),
        }
    }

    /// The last, since a program's summary follows its progress. With no group, the whole match.
    fn last_match<'a>(&self, output: &'a str) -> Option<&'a str> {
        let groups = self.pattern.captures_iter(output).last()?;
        let found = groups.get(1).or(groups.get(0))?;
        Some(found.as_str().trim())
    }
}

fn bad_metric(message: String) -> Failure {
    Failure::new(
        FailureKind::Command,
        message,
        "give --metric a pattern with one group around a positive number, like '([0-9.]+) tok/s'",
    )
}

/// Runs a command as the user who called sudo, and fails unless it succeeds.
pub fn run(
    words: &[impl AsRef<OsStr>],
    variables: &Variables,
    go_on: &mut dyn FnMut() -> bool,
) -> Result<Finished, Failure> {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    for (name, value) in variables {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    let shown = command_line(words);
    child::as_caller(&mut command).map_err(|error| cannot_run(&shown, &error))?;
    let finished =
        child::run(&mut command, &mut |_| go_on()).map_err(|error| cannot_run(&shown, &error))?;
    if !finished.status.success() {
        let status = finished.status;
        let end = last_lines(&finished.output);
        return Err(Failure::new(
            FailureKind::Command,
            format!("`{shown}` failed ({status}); its output ends: {end}"),
            "make it pass by itself first",
        ));
    }
    Ok(finished)
}

fn command_line(words: &[impl AsRef<OsStr>]) -> String {
    let words: Vec<_> = words
        .iter()
        .map(|word| word.as_ref().to_string_lossy())
        .collect();
    words.join(" ")
}

fn cannot_run(command_line: &str, error: &io::Error) -> Failure {
    Failure::new(
        FailureKind::Command,
        format!("cannot run `{command_line}`: {}", cause(error)),
        "sudo has its own PATH, so give the program's full path",
    )
}

/// The end of a program's output, short enough for a message.
fn last_lines(output: &str) -> String {
    const MOST_LINES: usize = 3;
    const LONGEST_LINE: usize = 200;
    let filled = output.lines().filter(|line| !line.trim().is_empty());
    let mut lines: Vec<String> = vec![];
    for line in filled.rev().take(MOST_LINES) {
        lines.insert(0, line.chars().take(LONGEST_LINE).collect());
    }
    if lines.is_empty() {
        "(nothing)".to_owned()
    } else {
        lines.join(" | ")
    }
}
