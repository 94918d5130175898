//! Giving up the undo. Our files outlast their entries, so each leaves a note that it is ours.

use jiff::Timestamp;

use super::store::{PATH, parse, unwritable};
use super::{FOLDER, Journal};
use crate::error::{Failure, FailureKind};
use crate::host::{Access, Host, cause, if_present};
use crate::knob::{BACKUPS, Knob, ManagedFile, Receipt, Value};
use crate::target::{Key, Tuner};

pub(super) const NOTES: &str = "/var/lib/dgx-tune/forgotten";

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
            .find(|fate| host.exists(&fate.path(knob)) == Ok(true))
    }

    fn path(self, knob: &Knob) -> String {
        let ending = match self {
            Self::ToRemove => "remove",
            Self::ToKeep => "keep",
        };
        format!(
            "{NOTES}/{}.{ending}",
            Receipt::stem(&knob.path_on_disk().unwrap_or_default())
        )
    }

    /// Takes the place of an earlier note.
    fn note(self, host: &Host, knob: &Knob) -> Result<(), Failure> {
        let path = self.path(knob);
        let earlier = match self {
            Self::ToRemove => Self::ToKeep,
            Self::ToKeep => Self::ToRemove,
        };
        let noted = host
            .replace(&path, b"", Access::PUBLIC)
            .and_then(|()| host.remove(&earlier.path(knob)));
        noted.map_err(|error| unwritable(&path, &error))
    }
}

fn is_gone(host: &Host, knob: &Knob) -> bool {
    knob.read(host)
        .is_ok_and(|now| knob.holds(&now, &Value::Absent))
}

impl Journal {
    /// Only once a run has ended is it known that an entry has taken over from a note. A trial's entries do not last.
    pub(super) fn clear_notes(&self, host: &Host) {
        if self.trial.is_some() {
            return;
        }
        for crate::knob::OurFile { knob, .. } in Knob::files() {
            if Forgotten::of(host, &knob).is_some()
                && (self.entries.contains_key(&knob) || is_gone(host, &knob))
            {
                for fate in Forgotten::ALL {
                    host.remove(&fate.path(&knob)).ok();
                }
            }
        }
    }

    /// Drops the entries of these settings, and says how many there were.
    pub fn forget(&mut self, host: &Host, keys: &[Key]) -> Result<usize, Failure> {
        let mut count = 0;
        for (knob, entry) in self.entries.extract_if(.., |_, entry| {
            keys.iter().any(|key| key.covers(&entry.cause.key))
        }) {
            if knob.is_persistent() && !entry.cause.companion {
                Forgotten::ToKeep.note(host, &knob)?;
            }
            count += usize::from(!entry.is_witness(&knob));
        }
        for (knob, file) in Key::of_files() {
            if keys.iter().any(|key| key.covers(&file)) && Forgotten::of(host, &knob).is_some() {
                Forgotten::ToKeep.note(host, &knob)?;
            }
        }
        for step in &mut self.history {
            step.target
                .boot
                .take_if(|_| keys.contains(&Tuner::Boot.into()));
        }
        Ok(count)
    }
}

/// Renames the journal and its backups, whatever they hold. Returns the journal's new path.
pub fn set_aside(host: &Host) -> Result<Option<String>, Failure> {
    host.require_trusted(FOLDER)?;
    if if_present(PATH, host.link_metadata(PATH))?.is_none() {
        return Ok(None);
    }
    // Giving up has to work on a full disk too. Without its note, a file is still known by its header.
    note_files(host).ok();
    let stamps = (Timestamp::now().as_second()..).map(|second| format!("forgotten-{second}"));
    let suffix = stamps
        .into_iter()
        .find(|it| host.exists(&format!("{PATH}.{it}")) != Ok(true))
        .unwrap_or_default();
    let backups = host.list(BACKUPS)?;
    let rename = || {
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
    };
    rename().map_err(|error| {
        let message = format!("cannot set {PATH} aside: {}", cause(&error));
        Failure::new(
            FailureKind::Journal,
            message,
            format!("make {FOLDER} writable"),
        )
    })?;
    Ok(Some(format!("{PATH}.{suffix}")))
}

fn note_files(host: &Host) -> Result<(), Failure> {
    let journal = host
        .read_bytes(PATH)
        .ok()
        .and_then(|bytes| parse(&bytes).ok());
    for crate::knob::OurFile { knob, .. } in Knob::files() {
        let is_ours = match &journal {
            Some(journal) => journal.entries.contains_key(&knob),
            // These have no header that could tell later.
            None => {
                let has_no_header = knob == ManagedFile::Env.knob()
                    || knob == Knob::from(crate::knob::kinds::nccl_block::NcclBlock {});
                has_no_header && Forgotten::of(host, &knob).is_none()
            }
        };
        if is_ours && !is_gone(host, &knob) {
            Forgotten::ToRemove.note(host, &knob)?;
        }
    }
    Ok(())
}
