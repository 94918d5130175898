//! A file of ours that systemd reads, and whether it has.
//!
//! systemd shows what it has loaded only over D-Bus. So this goes by times: of the file, of
//! systemd's last load, and of a service's start.

use std::time::SystemTime;

use super::kind::{Activation, Behaviour};
use super::kinds::unit_mask::UnitMask;
use super::namespace::require_host_path;
use super::{Fault, Receipt, Value, WholeFile};
use crate::config::systemd::{Unit, running};
use crate::host::{Access, Host, decode};

/// A note here dates the end of a file that systemd had read. A reboot ends the notes.
const REPLACED: &str = "/run/dgx-tune/replaced";

pub struct SystemdFile {
    pub path: String,
    /// A service that systemd may have loaded for a start, which needs no reload.
    pub service: Option<String>,
}

/// What has become of a file that is replaced, or is about to be.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FormerFile {
    NeverRead,
    /// systemd may have it in its memory.
    Held,
    /// systemd had it, and has reloaded since.
    Dropped,
}

/// Whether systemd is running. A container with a /run of its own cannot tell.
pub fn is_systemd_up(host: &Host) -> Result<bool, Fault> {
    require_host_path(host, "/run/systemd")?;
    let is_up = running::is_up(host)?;
    if !is_up && host.looks_like_container() {
        let why = "the host's systemd is not visible from this container; run it on the host";
        return Err(Fault::Failed(why.to_owned()));
    }
    Ok(is_up)
}

impl SystemdFile {
    pub fn behaviour(&self, activation: Activation) -> Behaviour {
        WholeFile::at(&self.path).behaviour(activation)
    }

    pub fn read(&self, host: &Host) -> Result<Value, Fault> {
        WholeFile::at(&self.path).read(host)
    }

    pub fn write(&self, host: &Host, value: &Value) -> Result<(), Fault> {
        if running::is_up(host) == Ok(true) && self.may_have_been_read(host) != Ok(false) {
            // A full /run must not block a rollback.
            host.replace(&self.note(), b"", Access::PUBLIC).ok();
        }
        WholeFile::at(&self.path).write(host, value)
    }

    /// The directives in a value of this file.
    pub fn parse(&self, value: &Value) -> Unit {
        Unit::of_file(&self.path, &decode(value.bytes()))
    }

    /// Whether it has held `value` since before the boot.
    pub fn is_from_before_boot(&self, host: &Host, value: &Value) -> Result<bool, Fault> {
        self.is_older(host, value, running::booted(host)?)
    }

    /// Whether systemd has read its files since this one came to hold `value`.
    pub fn is_loaded(&self, host: &Host, value: &Value) -> Result<bool, Fault> {
        self.is_older(host, value, running::last_load(host)?)
    }

    fn is_older(&self, host: &Host, value: &Value, time: SystemTime) -> Result<bool, Fault> {
        let written = running::modified(host, &self.path)?;
        Ok(written.is_some_and(|written| written < time) && self.read(host)?.satisfies(value))
    }

    /// For the file that is there before `later`. A plan asks before the write.
    pub fn former(&self, host: &Host, later: &Value) -> Result<FormerFile, Fault> {
        if !is_systemd_up(host)? {
            return Ok(FormerFile::NeverRead);
        }
        if !self.read(host)?.satisfies(later) && self.may_have_been_read(host)? {
            return Ok(FormerFile::Held);
        }
        Ok(match running::modified(host, &self.note())? {
            None => FormerFile::NeverRead,
            Some(replaced) if replaced < running::last_load(host)? => FormerFile::Dropped,
            Some(_) => FormerFile::Held,
        })
    }

    /// Only our own files and masks count, not a file of someone else's that they replace.
    fn may_have_been_read(&self, host: &Host) -> Result<bool, Fault> {
        let now = self.read(host)?;
        if !WholeFile::has_header(&now) && now != UnitMask::masked() {
            return Ok(false);
        }
        let mut last_chance = running::last_load(host)?;
        if let Some(service) = &self.service
            && let Some(started) = running::started(host, service)?
        {
            last_chance = last_chance.max(started);
        }
        self.is_older(host, &now, last_chance)
    }

    fn note(&self) -> String {
        format!("{REPLACED}/{}", Receipt::stem(&self.path))
    }
}
