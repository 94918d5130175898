//! The journal on disk, with the private backups and the boot program beside it.

use std::collections::BTreeSet;
use std::io;

use serde::Deserialize;

use super::forget::{Forgotten, NOTES};
use super::format::NEWEST;
use super::upgrade::{UP_TO_DATE, is_up_to_date};
use super::{FOLDER, Journal};
use crate::error::{Failure, FailureKind};
use crate::host::{Access, BOOT_ID, Host, Storage, cause, is_missing};
use crate::knob::{BACKUPS, Content, Knob, ManagedFile, Name, Receipt, Value};
use crate::machine::MachineIdentity;
use crate::target::Program;

pub const PATH: &str = "/var/lib/dgx-tune/journal.json";

fn forget(host: &Host) -> String {
    format!(
        "`{}` sets it aside without touching the machine",
        host.hints().own("rollback --forget")
    )
}

pub(super) enum Flaw {
    Damaged(String),
    Newer(u32),
}

impl Flaw {
    fn explain(self, host: &Host) -> Failure {
        let forget = forget(host);
        match self {
            Self::Damaged(why) => Failure::new(
                FailureKind::Journal,
                format!("the journal {PATH} is damaged: {why}"),
                format!(
                    "put back a good copy, or: {forget}; a rollback then removes our files, and a reboot the rest"
                ),
            ),
            Self::Newer(format) => Failure::new(
                FailureKind::Journal,
                format!(
                    "the journal {PATH} has format {format}, from a newer dgx-tune; this one reads up to {NEWEST}"
                ),
                format!("upgrade dgx-tune, or roll back with the version that wrote it; {forget}"),
            ),
        }
    }
}

pub(super) fn parse(bytes: &[u8]) -> Result<Journal, Flaw> {
    #[derive(Deserialize)]
    struct Header {
        format: u32,
    }
    let damaged = |error: serde_json::Error| Flaw::Damaged(error.to_string());
    let journal = serde_json::from_slice::<Journal>(bytes);
    let format = match &journal {
        Ok(journal) => journal.format,
        Err(_) => {
            serde_json::from_slice::<Header>(bytes)
                .map_err(damaged)?
                .format
        }
    };
    match format {
        0 => Err(Flaw::Damaged("there is no format 0".to_owned())),
        1..=NEWEST => journal.map_err(damaged),
        _ => Err(Flaw::Newer(format)),
    }
}

impl Journal {
    /// The journal as it applies to this boot; an empty one if there is none.
    pub fn load(host: &Host, identity: MachineIdentity) -> Result<Self, Failure> {
        let journal = Self::read(host, &identity)?;
        if journal.is_foreign_to(&identity) {
            return Err(Failure::new(
                FailureKind::Journal,
                format!(
                    "the journal {PATH} was written on another machine (its machine id differs)"
                ),
                format!(
                    "if this machine is a clone, `{}` restores the cloned files; else {}",
                    host.hints().own("rollback --force"),
                    forget(host)
                ),
            ));
        }
        journal.loaded(host, identity)
    }

    /// Also takes over a cloned journal: its files came with the disk, its kernel values did not.
    pub fn adopt(host: &Host, identity: MachineIdentity) -> Result<Self, Failure> {
        Self::read(host, &identity)?.loaded(host, identity)
    }

    fn read(host: &Host, identity: &MachineIdentity) -> Result<Self, Failure> {
        [FOLDER, PATH, BACKUPS]
            .into_iter()
            .try_for_each(|path| host.require_trusted(path))?;
        match host.read_bytes(PATH) {
            Ok(bytes) => parse(&bytes).map_err(|flaw| flaw.explain(host)),
            Err(error) if is_missing(&error) => Ok(Self::new(identity.clone())),
            Err(error) => {
                let message = format!("cannot read the journal {PATH}: {}", cause(&error));
                Err(Failure::new(
                    FailureKind::Journal,
                    message,
                    format!("make it readable by all, or: {}", forget(host)),
                ))
            }
        }
    }

    /// Without a boot id, only a tree that no kernel runs on can be taken to have lost the kernel's values.
    fn require_boot_id(&self, host: &Host, identity: &MachineIdentity) -> Result<(), Failure> {
        if host.has_containers_boot_id() && host.storage(FOLDER) != Storage::Private {
            let message = "this container has its own boot id, with which the host's journal would seem to be out of date";
            return Err(Failure::new(
                FailureKind::Journal,
                message,
                "run it on the host",
            ));
        }
        if identity.boot.is_some() || self.boot.is_none() {
            return Ok(());
        }
        if host.may_be_running(self.boot.as_deref().unwrap_or_default())? {
            let message = format!(
                "there is no {BOOT_ID}, so nothing tells whether the journal's values are in force"
            );
            return Err(Failure::new(
                FailureKind::Journal,
                message,
                "mount the machine's /proc and /sys there",
            ));
        }
        Ok(())
    }

    fn loaded(mut self, host: &Host, identity: MachineIdentity) -> Result<Self, Failure> {
        self.require_boot_id(host, &identity)?;
        self.move_to(identity);
        self.is_from_first_release = self.depends_on_release() && !is_up_to_date(host);
        if self.is_from_first_release {
            self.doubt_heirs(host);
        }
        self.follow_interfaces(host);
        // Only root can read these, and only root needs them.
        for content in self.contents() {
            let backup = host
                .read_bytes(&format!("{BACKUPS}/{}", content.sha256))
                .ok();
            content.bytes = backup
                .filter(|bytes| Name::digest(bytes) == content.sha256)
                .map(Into::into);
        }
        Ok(self)
    }

    /// The files that a rollback may have to write.
    fn contents(&mut self) -> impl Iterator<Item = &mut Content> {
        let (entries, before) = self
            .trial
            .as_mut()
            .map(|trial| (&mut trial.entries, &mut trial.before))
            .unzip();
        let priors = self
            .history
            .iter_mut()
            .filter_map(|step| step.before.as_mut())
            .chain(before)
            .flatten()
            .map(|prior| &mut prior.value);
        let entries = self
            .entries
            .values_mut()
            .chain(entries.into_iter().flat_map(|entries| entries.values_mut()));
        entries
            .map(|entry| &mut entry.baseline)
            .chain(priors)
            .filter_map(|value| match value {
                Value::File(content) if content.access.is_some() || !content.is_empty() => {
                    Some(content)
                }
                _ => None,
            })
    }

    /// Returns once the journal and all that it refers to would survive a power cut.
    pub fn save(&mut self, host: &Host) -> Result<(), Failure> {
        self.write(host)
            .map_err(|error| unwritable(&format!("the journal {PATH}"), &error))
    }

    fn write(&mut self, host: &Host) -> io::Result<()> {
        if self.is_empty() {
            return host.remove(PATH);
        }
        for content in self.contents() {
            let path = format!("{BACKUPS}/{}", content.sha256);
            if let Some(bytes) = content
                .bytes
                .as_deref()
                .filter(|bytes| host.read_bytes(&path).ok().as_deref() != Some(bytes))
            {
                host.make_folder(BACKUPS, 0o700)?;
                host.replace(&path, bytes, Access::PRIVATE)?;
            }
        }
        // The mark must neither be missing beside a journal of ours, nor stand beside one of the first release.
        if !self.is_from_first_release {
            self.mark_up_to_date(host)?;
        }
        self.format = self.oldest_format();
        let mut text = serde_json::to_vec_pretty(self)?;
        text.push(b'\n');
        host.replace(PATH, &text, Access::PUBLIC)?;
        self.mark_up_to_date(host)
    }

    /// Removes what killed runs left, and all that this journal, once saved, no longer needs.
    pub fn sweep(&mut self, host: &Host) {
        Knob::files()
            .into_iter()
            .map(|file| file.path)
            .chain([PATH, Program::Copy.path()])
            .for_each(|path| host.discard_draft(path));
        self.clear_notes(host);
        let mut needed: BTreeSet<String> = self
            .contents()
            .map(|content| content.sha256.to_string())
            .collect();
        for crate::knob::OurFile { knob, .. } in Knob::files() {
            if self.entries.contains_key(&knob) || Forgotten::of(host, &knob).is_some() {
                needed.extend(knob.path_on_disk().as_deref().map(Receipt::name));
            }
        }
        if self.depends_on_release() {
            needed.insert(UP_TO_DATE.to_owned());
        }
        // There is no telling which backups the record of an unknown knob refers to.
        if !self.knobs().any(|knob| knob.unknown_record().is_some()) {
            for name in host
                .list(BACKUPS)
                .unwrap_or_default()
                .into_iter()
                .filter(|name| !needed.contains(name))
            {
                host.remove(&format!("{BACKUPS}/{name}")).ok();
            }
        }
        // A unit that could not be removed still runs the copy.
        let unit = host.text(ManagedFile::Unit.path());
        if self.active().and_then(|target| target.boot) != Some(Program::Copy)
            && unit.is_ok_and(|unit| !unit.unwrap_or_default().contains(Program::Copy.path()))
        {
            host.remove(Program::Copy.path()).ok();
        }
        for folder in [BACKUPS, NOTES, FOLDER] {
            if host.list(folder).is_ok_and(|names| names.is_empty()) {
                host.remove_folder(folder).ok();
            }
        }
    }
}

pub(super) fn unwritable(what: &str, error: &io::Error) -> Failure {
    let hint = format!("make room in {FOLDER} or make it writable, then run the command again");
    Failure::new(
        FailureKind::Journal,
        format!("cannot write {what}: {}", cause(error)),
        hint,
    )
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
            let journal = parse(stored.as_bytes()).ok().unwrap();
            assert_eq!(
                json!(journal),
                serde_json::from_str::<Value>(stored).unwrap()
            );
            assert_eq!(journal.oldest_format(), 1);
        }
    }
}
