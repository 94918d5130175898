//! Which copy of dgx-tune the boot unit runs.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Program {
    UsrBin,
    UsrSbin,
    UsrLocalBin,
    UsrLocalSbin,
    /// Our own copy, beside the journal.
    Copy,
}

impl Program {
    pub fn path(self) -> &'static str {
        match self {
            Self::UsrBin => "/usr/bin/dgx-tune",
            Self::UsrSbin => "/usr/sbin/dgx-tune",
            Self::UsrLocalBin => "/usr/local/bin/dgx-tune",
            Self::UsrLocalSbin => "/usr/local/sbin/dgx-tune",
            Self::Copy => "/var/lib/dgx-tune/dgx-tune",
        }
    }
}
