//! The program that the boot unit runs as root, which therefore only root may be able to replace.

use std::os::unix::fs::MetadataExt;

use serde::{Deserialize, Serialize};

use super::FOLDER;
use crate::error::{Failure, Kind};
use crate::host::{Access, Host, OWN_PROGRAM, cause};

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

    /// The running program where it is safely installed, else a copy. In an image, whichever it has installed.
    pub fn choose(host: &Host) -> Self {
        let inode = |file: std::fs::Metadata| (file.dev(), file.ino());
        let is_us = |path| {
            !host.is_live() || host.metadata(path).map(inode).ok() == std::fs::metadata(OWN_PROGRAM).map(inode).ok()
        };
        let installed = [Self::UsrBin, Self::UsrSbin, Self::UsrLocalBin, Self::UsrLocalSbin];
        installed.into_iter().find(|it| host.only_root_can_replace(it.path()) && is_us(it.path())).unwrap_or(Self::Copy)
    }

    /// Brings the copy up to date, if it is the copy.
    pub fn install(self, host: &Host) -> Result<(), Failure> {
        if self != Self::Copy {
            return Ok(());
        }
        let fail = |why: String| {
            let message = format!("cannot copy this program to {} for the boot unit: {why}", self.path());
            Failure::new(
                Kind::Io,
                message,
                "install it as /usr/local/bin/dgx-tune, owned by root, and run it from there",
            )
        };
        if host.is_live()
            && (host.forbids_programs(FOLDER)
                || !host.resolve("/var/lib").is_ok_and(|real| host.only_root_can_replace(&real)))
        {
            return Err(fail("/var/lib is mounted noexec, or others can write to it".to_owned()));
        }
        let own = std::fs::read(OWN_PROGRAM).map_err(|error| fail(cause(&error)))?;
        if host.read_bytes(self.path()).is_ok_and(|copy| copy == own) && host.require_trusted(self.path()).is_ok() {
            return Ok(());
        }
        host.replace(self.path(), &own, Access::PROGRAM).map_err(|error| fail(cause(&error)))
    }
}
