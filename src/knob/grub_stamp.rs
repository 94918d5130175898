//! The record of which drop-in grub.cfg was made from.
//!
//! It is on disk before our drop-in is, and stays until grub.cfg has been made without that. All
//! can read it, unlike grub.cfg.

use std::os::unix::fs::MetadataExt;

use serde::{Deserialize, Serialize};

use super::kinds::boot_parameters::BootParameters;
use super::stamp_file::StampFile;
use super::{Name, Value};
use crate::config::cmdline::CommandLine;
use crate::config::grub::GRUB_CFG;
use crate::host::{BOOT_ID, Host, Reading, if_present};

/// The default says that nothing is known of grub.cfg.
#[derive(Default, Serialize, Deserialize)]
pub struct GrubStamp {
    made_from: Option<MadeFrom>,
}

#[derive(Serialize, Deserialize)]
struct MadeFrom {
    /// The digest of its text.
    drop_in: Name,
    parameters: String,
    grub_cfg: Option<FileVersion>,
    boot: Option<String>,
}

/// Tells whether a file has been written since. FAT has no lasting inode numbers.
#[derive(PartialEq, Eq, Serialize, Deserialize)]
pub struct FileVersion {
    size: u64,
    changed: [i64; 2],
}

impl FileVersion {
    pub fn of_grub_cfg(host: &Host) -> Reading<Option<Self>> {
        let file = if_present(GRUB_CFG, host.metadata(GRUB_CFG))?;
        Ok(file.map(|file| Self {
            size: file.len(),
            changed: [file.ctime(), file.ctime_nsec()],
        }))
    }
}

impl StampFile for GrubStamp {
    const PATH: &str = "/var/lib/dgx-tune/grub.json";
}

impl GrubStamp {
    /// Says that the present grub.cfg was made from `drop_in`.
    pub fn now(host: &Host, drop_in: &Value) -> Reading<Self> {
        let made_from = Some(MadeFrom {
            drop_in: Name::digest(drop_in.bytes()),
            parameters: BootParameters::in_value(drop_in).to_string(),
            grub_cfg: FileVersion::of_grub_cfg(host)?,
            boot: host.text(BOOT_ID)?,
        });
        Ok(Self { made_from })
    }

    pub fn is_for(&self, drop_in: &Value) -> bool {
        let made_from = self.made_from.as_ref();
        made_from.is_some_and(|made_from| made_from.drop_in == Name::digest(drop_in.bytes()))
    }

    pub fn parameters(&self) -> Option<CommandLine> {
        Some(CommandLine::parse(&self.made_from.as_ref()?.parameters))
    }

    /// Whether nobody has written grub.cfg since.
    pub fn is_current(&self, host: &Host) -> Reading<bool> {
        match &self.made_from {
            Some(made_from) => Ok(made_from.grub_cfg == FileVersion::of_grub_cfg(host)?),
            None => Ok(false),
        }
    }

    pub fn is_from_an_earlier_boot(&self, host: &Host) -> Reading<bool> {
        match &self.made_from {
            Some(made_from) => Ok(made_from.boot != host.text(BOOT_ID)?),
            None => Ok(false),
        }
    }
}
