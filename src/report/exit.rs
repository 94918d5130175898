//! The one map from what happened to an exit code.

use std::process::ExitCode;

use crate::checks::Grade;
use crate::engine::{Row, Status};

/// In rising order of rank: a known fault says more than an open question.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Fine,
    CouldNotTell,
    Fault,
    /// These two are a shell's, for `run`.
    CommandNotRunnable,
    CommandNotFound,
}

/// Which findings on health fail a run. Each takes in those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Strictness {
    Faults,
    Warnings,
    /// Also what was not checked.
    Strict,
}

impl Strictness {
    pub fn of(strict: bool) -> Self {
        if strict { Self::Strict } else { Self::Faults }
    }
}

impl Exit {
    pub fn code(self) -> u8 {
        match self {
            Self::Fine => 0,
            Self::Fault => 1,
            Self::CouldNotTell => 2,
            Self::CommandNotRunnable => 126,
            Self::CommandNotFound => 127,
        }
    }

    pub fn of_grade(grade: Grade, strictness: Strictness) -> Self {
        match grade {
            Grade::Fail => Self::Fault,
            Grade::Warn if strictness >= Strictness::Warnings => Self::Fault,
            Grade::NotChecked if strictness == Strictness::Strict => Self::Fault,
            Grade::Unknown => Self::CouldNotTell,
            Grade::Ok | Grade::Warn | Grade::NotChecked | Grade::NotApplicable | Grade::Skipped => {
                Self::Fine
            }
        }
    }

    pub fn of(row: &Row, strict: bool) -> Self {
        match row.status {
            Status::Unsupported if strict || row.required => Self::Fault,
            Status::Unverifiable if strict => Self::Fault,
            Status::AwaitsRestart
            | Status::Drift
            | Status::Failed
            | Status::Conflict
            | Status::Pending
            | Status::Undone => Self::Fault,
            Status::Unknown | Status::Refused => Self::CouldNotTell,
            Status::Ok
            | Status::Changed
            | Status::Restored
            | Status::Excluded
            | Status::Kept
            | Status::Unsupported
            | Status::Unverifiable => Self::Fine,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        exit.code().into()
    }
}
