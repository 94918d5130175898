//! Running the user's command or its setup: as the user, and within a time limit.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::{JobFailure, JobFault, RoundFailure};
use crate::error::{Failure, FailureKind};
use crate::host::cause;
use crate::host::child::{self, Finished};

/// None removes a variable that was inherited.
pub type Variables = BTreeMap<String, Option<String>>;

pub(super) struct UserProgram<'a> {
    pub words: &'a [OsString],
    pub is_setup: bool,
    pub limit: Option<Duration>,
}

impl UserProgram<'_> {
    /// Fails unless the program succeeds. `watch` is called again and again while it runs.
    pub fn run(
        &self,
        variables: &Variables,
        stop: &AtomicBool,
        watch: &mut dyn FnMut(),
    ) -> Result<Finished, RoundFailure> {
        let mut command = self.command(variables)?;
        let mut overdue = None;
        let start = Instant::now();
        let ended = child::run(&mut command, &mut |output| {
            if let Some(limit) = self.limit
                && start.elapsed() >= limit
            {
                overdue = Some(self.failure(JobFault::TimeLimit(limit), &output.so_far()));
                return false;
            }
            watch();
            !stop.load(Ordering::Relaxed)
        });
        // The same signal may have ended the program, which is then not its fault.
        if stop.load(Ordering::Relaxed) {
            return Err(RoundFailure::Stopped);
        }
        if let Some(failure) = overdue {
            return Err(failure);
        }
        let finished = ended.map_err(|error| self.cannot_run(&error))?;
        if !finished.status.success() {
            return Err(self.failure(JobFault::Exit(finished.status), &finished.output));
        }
        Ok(finished)
    }

    pub fn failure(&self, cause: JobFault, output: &str) -> RoundFailure {
        RoundFailure::Job(JobFailure {
            cause,
            in_setup: self.is_setup,
            command_line: self.command_line(),
            output_end: last_lines(output),
        })
    }

    fn command(&self, variables: &Variables) -> Result<Command, RoundFailure> {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]);
        for (name, value) in variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        child::as_caller(&mut command).map_err(|error| self.cannot_run(&error))?;
        Ok(command)
    }

    fn command_line(&self) -> String {
        let line = self.words.join(" ".as_ref());
        line.to_string_lossy().into_owned()
    }

    fn cannot_run(&self, error: &io::Error) -> RoundFailure {
        RoundFailure::Fatal(Failure::new(
            FailureKind::Command,
            format!("cannot run `{}`: {}", self.command_line(), cause(error)),
            "sudo has its own PATH, so give the program's full path",
        ))
    }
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
