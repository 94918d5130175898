//! The journal on disk, with the private backups and the boot program beside it.

use std::collections::BTreeSet;
use std::io;

use jiff::Timestamp;
use serde::Deserialize;

use super::{FORMAT, Journal, Program};
use crate::error::{Failure, Kind};
use crate::host::{Access, Host, cause, is_missing};
use crate::knob::{Content, ManagedFile, Name, Value};
use crate::machine::Identity;

pub const FOLDER: &str = "/var/lib/dgx-tune";
pub const PATH: &str = "/var/lib/dgx-tune/journal.json";
const BACKUPS: &str = "/var/lib/dgx-tune/backups";

const FORGET: &str = "`sudo dgx-tune rollback --forget` sets it aside without touching the machine";

fn damaged(why: impl std::fmt::Display) -> Failure {
    let hint = format!("put back a good copy, or: {FORGET}; a reboot then resets all but the files under /etc");
    Failure::new(Kind::Journal, format!("the journal {PATH} is damaged: {why}"), hint)
}

fn parse(bytes: &[u8]) -> Result<Journal, Failure> {
    #[derive(Deserialize)]
    struct Header {
        format: u32,
    }
    let journal = serde_json::from_slice::<Journal>(bytes);
    let format = match &journal {
        Ok(journal) => journal.format,
        Err(_) => serde_json::from_slice::<Header>(bytes).map_err(damaged)?.format,
    };
    match format {
        FORMAT => journal.map_err(damaged),
        0 => Err(damaged("there is no format 0")),
        _ => Err(Failure::new(
            Kind::Journal,
            format!("the journal {PATH} has format {format}, from a newer dgx-tune; this one reads format {FORMAT}"),
            format!("upgrade dgx-tune, or roll back with the version that wrote it; {FORGET}"),
        )),
    }
}

impl Journal {
    /// The journal as it applies to this boot; an empty one if there is none.
    pub fn load(host: &Host, identity: Identity) -> Result<Self, Failure> {
        let journal = Self::read(host, &identity)?;
        if journal.is_foreign_to(&identity) {
            return Err(Failure::new(
                Kind::Journal,
                format!("the journal {PATH} was written on another machine (its machine id differs)"),
                format!(
                    "if this machine is a clone, `sudo dgx-tune rollback --force` restores the cloned files; \
                     else {FORGET}"
                ),
            ));
        }
        Ok(journal.loaded(host, identity))
    }

    /// Also takes over a cloned journal: its files came with the disk, its kernel values did not.
    pub fn adopt(host: &Host, identity: Identity) -> Result<Self, Failure> {
        Ok(Self::read(host, &identity)?.loaded(host, identity))
    }

    fn read(host: &Host, identity: &Identity) -> Result<Self, Failure> {
        [FOLDER, PATH, BACKUPS].into_iter().try_for_each(|path| host.require_trusted(path))?;
        match host.read_bytes(PATH) {
            Ok(bytes) => parse(&bytes),
            Err(error) if is_missing(&error) => Ok(Self::new(identity.clone())),
            Err(error) => {
                let message = format!("cannot read the journal {PATH}: {}", cause(&error));
                Err(Failure::new(Kind::Journal, message, format!("make it readable by all, or: {FORGET}")))
            }
        }
    }

    fn loaded(mut self, host: &Host, identity: Identity) -> Self {
        self.move_to(identity);
        // Only root can read these, and only root needs them.
        for content in self.contents() {
            let backup = host.read_bytes(&format!("{BACKUPS}/{}", content.sha256)).ok();
            content.bytes = backup.filter(|bytes| Name::digest(bytes) == content.sha256).map(Into::into);
        }
        self
    }

    /// The files that a rollback may have to write.
    fn contents(&mut self) -> impl Iterator<Item = &mut Content> {
        let (entries, before) = self.trial.as_mut().map(|trial| (&mut trial.entries, &mut trial.before)).unzip();
        let priors = self
            .history
            .iter_mut()
            .filter_map(|step| step.before.as_mut())
            .chain(before)
            .flatten()
            .map(|prior| &mut prior.value);
        let entries = self.entries.values_mut().chain(entries.into_iter().flat_map(|entries| entries.values_mut()));
        entries.map(|entry| &mut entry.baseline).chain(priors).filter_map(|value| match value {
            Value::File(content) if content.access.is_some() || !content.is_empty() => Some(content),
            _ => None,
        })
    }

    /// Returns once the journal and all that it refers to would survive a power cut.
    pub fn save(&mut self, host: &Host) -> Result<(), Failure> {
        self.write(host).map_err(|error| {
            let message = format!("cannot write the journal {PATH}: {}", cause(&error));
            Failure::new(
                Kind::Journal,
                message,
                format!("make room in {FOLDER} or make it writable, then run the command again"),
            )
        })
    }

    fn write(&mut self, host: &Host) -> io::Result<()> {
        if self.is_empty() {
            return host.remove(PATH);
        }
        for content in self.contents() {
            let path = format!("{BACKUPS}/{}", content.sha256);
            if let Some(bytes) =
                content.bytes.as_deref().filter(|bytes| host.read_bytes(&path).ok().as_deref() != Some(bytes))
            {
                host.make_folder(BACKUPS, 0o700)?;
                host.replace(&path, bytes, Access::PRIVATE)?;
            }
        }
        let mut text = serde_json::to_vec_pretty(self)?;
        text.push(b'\n');
        host.replace(PATH, &text, Access::PUBLIC)
    }

    /// Removes what killed runs left, and all that this journal, once saved, no longer needs.
    pub fn sweep(&mut self, host: &Host) {
        ManagedFile::paths().chain([PATH, Program::Copy.path()]).for_each(|path| host.discard_draft(path));
        let needed: BTreeSet<String> = self.contents().map(|content| content.sha256.to_string()).collect();
        for name in host.list(BACKUPS).into_iter().filter(|name| !needed.contains(name)) {
            host.remove(&format!("{BACKUPS}/{name}")).ok();
        }
        // A unit that could not be removed still runs the copy.
        if self.active().and_then(|target| target.boot) != Some(Program::Copy)
            && !host.text(ManagedFile::Unit.path()).is_some_and(|unit| unit.contains(Program::Copy.path()))
        {
            host.remove(Program::Copy.path()).ok();
        }
        for folder in [BACKUPS, FOLDER].into_iter().filter(|folder| host.list(folder).is_empty()) {
            host.remove_folder(folder).ok();
        }
    }
}

/// Renames the journal and its backups, whatever they hold. Returns the journal's new path.
pub fn set_aside(host: &Host) -> Result<Option<String>, Failure> {
    host.require_trusted(FOLDER)?;
    if host.link_metadata(PATH).is_err() {
        return Ok(None);
    }
    let stamps = (Timestamp::now().as_second()..).map(|second| format!("forgotten-{second}"));
    let suffix = stamps.into_iter().find(|suffix| !host.exists(&format!("{PATH}.{suffix}"))).unwrap_or_default();
    let rename = || {
        host.rename(PATH, &format!("journal.json.{suffix}"))?;
        if host.exists(BACKUPS) { host.rename(BACKUPS, &format!("backups.{suffix}")) } else { Ok(()) }
    };
    rename().map_err(|error| {
        Failure::new(
            Kind::Journal,
            format!("cannot set {PATH} aside: {}", cause(&error)),
            format!("make {FOLDER} writable"),
        )
    })?;
    Ok(Some(format!("{PATH}.{suffix}")))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_stored_journal_is_saved_as_it_was_read() {
        for stored in [
            include_str!("../../tests/cli/stored/journal-1-boot-unit.json"),
            include_str!("../../tests/cli/stored/journal-1-open-trial.json"),
            include_str!("../../tests/cli/stored/journal-1-unfinished-apply.json"),
        ] {
            assert_eq!(json!(parse(stored.as_bytes()).unwrap()), serde_json::from_str::<Value>(stored).unwrap());
        }
    }
}
