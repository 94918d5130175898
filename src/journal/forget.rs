//! Giving up the undo. Our files outlast their entries, so each leaves a note that it is ours.

use std::io;

use jiff::Timestamp;

use super::Journal;
use super::format::parse;
use super::store::{PATH, unwritable};
use crate::error::{Failure, FailureKind};
use crate::host::{Access, Host, STATE, cause, if_present};
use crate::knob::{BACKUPS, FORGOTTEN, Knob, OurFile, Receipt, Value};
use crate::target::{Key, Tuner};

/// What is to become of a file of ours that has no entry any more.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Forgotten {
    /// The whole journal was set aside. A rollback still removes the file.
    ToRemove,
    /// It was named with `--only`, and stays until an apply writes it again.
    ToKeep,
}

impl Forgotten {
    const ALL: [Self; 2] = [Self::ToKeep, Self::ToRemove];

    pub fn of(host: &Host, knob: &Knob) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|note| host.exists(&note.path(knob)) == Ok(true))
    }

    fn path(self, knob: &Knob) -> String {
        let ending = match self {
            Self::ToRemove => "remove",
            Self::ToKeep => "keep",
        };
        let stem = Receipt::stem(&knob.path_on_disk().unwrap_or_default());
        format!("{FORGOTTEN}/{stem}.{ending}")
    }

    /// Takes the place of an earlier note.
    fn write(self, host: &Host, knob: &Knob) -> Result<(), Failure> {
        let path = self.path(knob);
        let other = match self {
            Self::ToRemove => Self::ToKeep,
            Self::ToKeep => Self::ToRemove,
        };
        host.replace(&path, b"", Access::PUBLIC)
            .and_then(|()| host.remove(&other.path(knob)))
            .map_err(|error| unwritable(&path, &error))
    }
}

fn is_absent(host: &Host, knob: &Knob) -> bool {
    knob.read(host)
        .is_ok_and(|now| knob.holds(&now, &Value::Absent))
        && !knob.outlives_its_file(host)
}

impl Journal {
    /// Drops the entries of these settings and keeps them out. Returns how many there were.
    pub fn forget(&mut self, host: &Host, keys: &[Key]) -> Result<usize, Failure> {
        let mut count = 0;
        let forgotten = self
            .entries
            .extract_if(.., |_, entry| entry.cause.key.is_within(keys));
        for (knob, entry) in forgotten {
            if knob.is_persistent() && !entry.cause.companion {
                Forgotten::ToKeep.write(host, &knob)?;
            }
            if !entry.is_witness(&knob) {
                count += 1;
            }
        }
        for OurFile { knob, setting, .. } in Knob::files(host) {
            if Key::new(setting).is_within(keys) && Forgotten::of(host, &knob).is_some() {
                Forgotten::ToKeep.write(host, &knob)?;
            }
        }
        if keys.contains(&Tuner::Boot.into()) {
            self.forget_boot_unit();
        }
        self.withdraw(keys);
        Ok(count)
    }

    /// Removes the note of each file that has gone, or has an entry again.
    pub(super) fn clear_notes(&self, host: &Host) {
        // A trial's entries do not last.
        if self.trial.is_some() {
            return;
        }
        for OurFile { knob, .. } in Knob::files(host) {
            let has_note = Forgotten::of(host, &knob).is_some();
            if has_note && (self.entries.contains_key(&knob) || is_absent(host, &knob)) {
                for note in Forgotten::ALL {
                    host.remove(&note.path(&knob)).ok();
                }
            }
        }
    }
}

/// Renames the journal and its backups, whatever they hold. Returns the journal's new path.
pub fn set_aside(host: &Host) -> Result<Option<String>, Failure> {
    host.require_trusted(STATE)?;
    if if_present(PATH, host.link_metadata(PATH))?.is_none() {
        return Ok(None);
    }
    // This has to work on a full disk too. Without its note, a file is still known by its header.
    note_our_files(host).ok();
    let suffix = unused_suffix(host);
    if let Err(error) = rename_all(host, &host.list(BACKUPS)?, &suffix) {
        return Err(Failure::new(
            FailureKind::Journal,
            format!("cannot set {PATH} aside: {}", cause(&error)),
            format!("make {STATE} writable"),
        ));
    }
    Ok(Some(format!("{PATH}.{suffix}")))
}

fn unused_suffix(host: &Host) -> String {
    let mut second = Timestamp::now().as_second();
    while host.exists(&format!("{PATH}.forgotten-{second}")) == Ok(true) {
        second += 1;
    }
    format!("forgotten-{second}")
}

fn rename_all(host: &Host, backups: &[String], suffix: &str) -> io::Result<()> {
    host.rename(PATH, &format!("journal.json.{suffix}"))?;
    // The receipts stay, since they are about files that stay.
    for name in backups.iter().filter(|name| !Receipt::is_name(name)) {
        host.make_folder(&format!("{BACKUPS}.{suffix}"), 0o700)?;
        host.rename(
            &format!("{BACKUPS}/{name}"),
            &format!("../backups.{suffix}/{name}"),
        )?;
    }
    Ok(())
}

fn note_our_files(host: &Host) -> Result<(), Failure> {
    let journal = host
        .read_bytes(PATH)
        .ok()
        .and_then(|bytes| parse(&bytes).ok());
    for OurFile {
        knob, has_header, ..
    } in Knob::files(host)
    {
        let needs_note = match &journal {
            Some(journal) => journal.entries.contains_key(&knob),
            // With a damaged journal, nothing else could tell later that such a file is ours.
            None => !has_header && Forgotten::of(host, &knob).is_none(),
        };
        if needs_note && !is_absent(host, &knob) {
            Forgotten::ToRemove.write(host, &knob)?;
        }
    }
    Ok(())
}
