//! What we changed and what was there before: the stored format, its lock and its durable writes.

mod clean_up;
mod earlier;
mod edits;
mod entry;
mod forget;
mod format;
mod history;
mod interfaces;
mod leases;
mod lock;
mod presence;
mod program;
mod store;
mod upgrade;

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::knob::{Knob, Lifetime, Name};
use crate::machine::MachineIdentity;
use crate::target::Key;
use crate::target::stored::{UnknownFields, is_default};

pub use earlier::EarlierFile;
pub use edits::{copy_path, keep_copy};
pub use entry::{Cause, Entry, Outcome, Replaced};
pub use forget::{Forgotten, set_aside};
pub use history::{Extent, Step, WayBack};
pub use leases::{Lease, LeaseName};
pub use lock::{Activity, Lock};
pub use presence::{DeviceWait, Presence};
pub use store::last_save;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Journal {
    format: u32,
    machine: Option<Name>,
    boot: Option<String>,
    /// Set before a run's first write and cleared after its last.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unfinished: Option<Run>,
    /// Why this boot's run did nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub boot_skipped: Option<String>,
    /// What a boot waits for, by the key of its rule.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub presence: Option<BTreeMap<Key, Presence>>,
    #[serde(with = "format::entries")]
    pub entries: BTreeMap<Knob, Entry>,
    /// Oldest first. The last one holds the active target.
    history: Vec<Step>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trial: Option<Trial>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    leases: Vec<Lease>,
    /// What a lease found in knobs where no rule of the profile's explains it: drift, or a
    /// companion's value. Its end leaves them as they were.
    #[serde(
        default,
        skip_serializing_if = "Vec::is_empty",
        with = "format::replaced"
    )]
    pub drifted: Vec<Replaced>,
    /// Only leases have written it since the last reboot.
    #[serde(default, skip_serializing_if = "is_default")]
    only_leased_since_boot: bool,
    #[serde(flatten)]
    unknown: UnknownFields,
    /// Whether it was last written before this boot, if not by a lease.
    #[serde(skip)]
    pub rebooted: bool,
    #[serde(skip)]
    is_from_first_release: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Run {
    Apply,
    Rollback,
    Boot,
    Bench,
    /// Only the lock knows of it: it is never stored as unfinished.
    Lease,
    /// One that only a later version has.
    #[serde(other)]
    Other,
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Apply => "apply",
            Self::Rollback => "rollback",
            Self::Boot => "boot",
            Self::Bench => "bench",
            Self::Lease => "lease",
            Self::Other => "dgx-tune",
        })
    }
}

/// A bench or optimize run that has not ended, and the way back to before it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    /// The journal's entries from before it.
    #[serde(with = "format::entries")]
    pub entries: BTreeMap<Knob, Entry>,
    #[serde(with = "format::replaced")]
    pub before: Vec<Replaced>,
}

impl Journal {
    pub fn new(identity: MachineIdentity) -> Self {
        Self {
            format: 1,
            machine: identity.machine,
            boot: identity.boot,
            unfinished: None,
            boot_skipped: None,
            presence: None,
            entries: BTreeMap::new(),
            history: vec![],
            trial: None,
            leases: vec![],
            drifted: vec![],
            only_leased_since_boot: false,
            unknown: UnknownFields::new(),
            rebooted: false,
            is_from_first_release: false,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
            && self.history.is_empty()
            && self.leases.is_empty()
            && self.trial.is_none()
    }

    /// Whether there is anything to undo for this setting, or for the file that it is in.
    pub fn has_change_for(&self, key: &Key) -> bool {
        let file = key.shared_file();
        let mut causes = self.entries.values().map(|entry| &entry.cause.key);
        causes.any(|cause| key.covers(cause) || Some(cause) == file.as_ref())
    }

    /// A lease does not bring the profile back after a reboot, so its save must not hide one.
    pub fn keep_sign_of_reboot(&mut self) {
        self.only_leased_since_boot = self.rebooted && self.active().is_some();
    }

    /// Makes it the journal of this machine and this boot.
    fn move_to(&mut self, identity: MachineIdentity) {
        // Only the boot id says whose kernel this is: a running machine can be given a new id.
        let is_other_kernel = match self.boot {
            None if identity.boot.is_none() => self.is_foreign_to(&identity),
            _ => self.boot != identity.boot,
        };
        if is_other_kernel {
            self.infer_presence();
            if self.is_foreign_to(&identity) {
                self.doubt_presence();
            }
            self.drop_what_a_reboot_undoes();
        }
        self.rebooted |= std::mem::take(&mut self.only_leased_since_boot);
        self.machine = identity.machine;
        self.boot = identity.boot;
    }

    fn drop_what_a_reboot_undoes(&mut self) {
        self.entries.retain(|knob, _| outlasts_reboot(knob));
        self.forget_replaced_values();
        self.end_leases_at_reboot();
        if let Some(trial) = &mut self.trial {
            trial.entries.retain(|knob, _| outlasts_reboot(knob));
            trial
                .before
                .retain(|replaced| outlasts_reboot(&replaced.knob));
        }
        self.boot_skipped = None;
        self.rebooted = true;
    }

    fn is_foreign_to(&self, identity: &MachineIdentity) -> bool {
        match (&self.machine, &identity.machine) {
            (Some(ours), Some(theirs)) => ours != theirs,
            // An image has no machine id until its first boot.
            _ => false,
        }
    }
}

fn outlasts_reboot(knob: &Knob) -> bool {
    match knob.behaviour().lifetime {
        Lifetime::UntilReboot => false,
        Lifetime::Persistent { .. } | Lifetime::Unknown => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::knob::kinds::sysctl::Sysctl;
    use crate::knob::{ManagedFile, Value};

    fn identity(machine: &str, boot: &str) -> MachineIdentity {
        MachineIdentity {
            machine: Name::new(machine),
            boot: Name::new(boot).map(|boot| boot.to_string()),
        }
    }

    #[test]
    fn only_files_keep_their_entries_under_another_kernel() {
        for (story, written, read, entries) in [
            ("the same boot", identity("a", "1"), identity("a", "1"), 2),
            (
                "a new machine id",
                identity("a", "1"),
                identity("b", "1"),
                2,
            ),
            ("a reboot", identity("a", "1"), identity("a", "2"), 1),
            (
                "an image's first boot",
                identity("", ""),
                identity("a", "1"),
                1,
            ),
            ("the same image", identity("", ""), identity("a", ""), 2),
            (
                "a copy of an image",
                identity("a", ""),
                identity("b", ""),
                1,
            ),
        ] {
            let mut journal = Journal::new(written);
            for knob in [
                Sysctl::builtin("vm.swappiness").into(),
                ManagedFile::Env.knob(),
            ] {
                let entry = Entry {
                    cause: Cause::setting(&Key::new("any")),
                    baseline: Value::Absent,
                    outcome: Outcome::Interrupted,
                };
                journal.entries.insert(knob, entry);
            }
            journal.move_to(read);
            assert_eq!(journal.entries.len(), entries, "{story}");
            assert!(
                journal.entries.contains_key(&ManagedFile::Env.knob()),
                "{story}"
            );
        }
    }
}
