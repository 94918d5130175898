//! What has to restart before a change is in force. dgx-tune says so, and restarts nothing.

use std::fmt;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Restart {
    Machine,
    /// The service manager itself, which has to read its files again.
    Systemd,
    /// A unit whose files have changed, so that systemd has to be reloaded first.
    ChangedUnit(String),
    Unit(String),
}

/// A change that is written, and not yet in force.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Awaited {
    pub restart: Restart,
    /// How what is running differs. Reports add "until … restarts".
    pub why: String,
}

impl Restart {
    pub fn name(&self) -> &str {
        match self {
            Self::Machine => "machine",
            Self::Systemd => "systemd",
            Self::ChangedUnit(unit) | Self::Unit(unit) => unit,
        }
    }

    pub fn verb(&self) -> &'static str {
        match self {
            Self::Systemd => "reloads",
            Self::Machine | Self::ChangedUnit(_) | Self::Unit(_) => "restarts",
        }
    }
}

impl fmt::Display for Restart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Self::Machine {
            f.write_str("the ")?;
        }
        f.write_str(self.name())
    }
}
