//! What every command starts from.

use nix::unistd::geteuid;

use crate::engine::{self, Row};
use crate::error::{Failure, FailureKind};
use crate::host::Host;
use crate::journal::{Activity, Journal, Lock, Run};
use crate::machine::Machine;
use crate::profile::Library;
use crate::report::{Console, Settings, View};

pub struct Context<'a> {
    pub host: &'a Host,
    pub machine: &'a Machine<'a>,
    pub console: &'a Console,
}

impl<'a> Context<'a> {
    pub fn library(&self) -> Library<'a> {
        Library {
            host: self.host,
            machine: self.machine,
        }
    }

    pub fn report(&self, view: View, rows: Vec<Row>) -> Settings {
        Settings::new(self.machine.summary(), view, rows)
    }

    pub fn journal(&self) -> Result<Journal, Failure> {
        Journal::load(self.host, self.machine.identity()?)
    }

    /// The journal for a command that only reads, and whether the last run was interrupted.
    pub fn observe(&self) -> Result<(Journal, bool), Failure> {
        let activity = Activity::of(self.host);
        let journal = self.journal()?;
        let interrupted = self.tell_of(&activity, &journal);
        Ok((journal, interrupted))
    }

    /// Warns of a run that is under way or never finished. True for the latter.
    pub fn tell_of(&self, activity: &Activity, journal: &Journal) -> bool {
        let run = match (activity, journal.unfinished) {
            (Activity::Running(holder), _) => {
                self.console
                    .warn(format!("{holder} is changing this machine right now"));
                return false;
            }
            (Activity::Idle, None) => return false,
            (_, Some(Run::Bench)) | (Activity::InterruptedBench, None) => {
                self.console.warn(format!(
                    "a bench was interrupted; the first `{}` undoes only the bench",
                    self.command("rollback")
                ));
                return true;
            }
            (_, Some(run)) => format!("the last {run} run"),
            (Activity::Interrupted, None) => "the last run".to_owned(),
        };
        self.console.warn(format!(
            "{run} was interrupted; `{}` restores all that it changed",
            self.command("rollback")
        ));
        true
    }

    /// For a command that holds the lock.
    pub fn upgrade(&self, journal: &mut Journal) -> Result<(), Failure> {
        if let Some(copy) = journal.upgrade(self.host)? {
            self.console.warn(format!(
                "an earlier version took our own env file for the original; that is now {copy}"
            ));
        }
        Ok(())
    }

    /// Nothing is built on top of a bench that was killed.
    pub fn end_any_bench(&self, journal: &mut Journal) -> Result<(), Failure> {
        if engine::end_trial(self.host, journal).is_some() && journal.trial.is_some() {
            return Err(Failure::new(
                FailureKind::Journal,
                "an interrupted bench could not be undone whole",
                format!("`{}` shows what is left", self.command("rollback")),
            ));
        }
        Ok(())
    }

    /// `instead` is what can be done without root.
    pub fn require_root(&self, command: &str, instead: &str) -> Result<(), Failure> {
        if geteuid().is_root() || !self.host.needs_root() {
            return Ok(());
        }
        let message = format!("{command} changes the machine, so it needs root");
        Err(Failure::new(
            FailureKind::Permission,
            message,
            format!("run it with sudo; without root, {instead}"),
        ))
    }

    pub fn lock(&self, run: Run) -> Result<Lock<'a>, Failure> {
        self.require_root(
            &run.to_string(),
            "`dgx-tune rollback --dry-run` shows what is to be undone",
        )?;
        Lock::take(self.host, run)
    }

    pub fn command(&self, words: &str) -> String {
        self.host.hints().own(words)
    }

    /// For a command whose result has no place of its own for what could not be read.
    pub fn warn_of_gaps(&self) {
        for gap in self.machine.gaps() {
            self.console.warn(gap.to_string());
        }
    }
}
