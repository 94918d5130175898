//! What we changed and what was there before: the stored format, its lock and its durable writes.

mod edits;
mod forget;
mod format;
mod interfaces;
mod lock;
mod program;
mod store;
mod upgrade;

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use crate::host::STATE as FOLDER;
use crate::knob::{Knob, Name, Value};
use crate::machine::MachineIdentity;
use crate::target::Key;
use crate::target::Target;
use crate::target::stored::{self, UnknownFields, is_default};

pub use edits::{copy_path, keep_copy};
pub use forget::{Forgotten, set_aside};
pub use lock::{Activity, Lock};

const MOST_STEPS: usize = 16;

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
    #[serde(
        serialize_with = "format::write_entries",
        deserialize_with = "format::entries"
    )]
    pub entries: BTreeMap<Knob, Entry>,
    /// Oldest first. The last one holds the active target.
    pub history: Vec<Step>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trial: Option<Trial>,
    #[serde(flatten)]
    unknown: UnknownFields,
    /// Whether it was last written before this boot.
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
            Self::Other => "dgx-tune",
        })
    }
}

/// Why a knob is in the journal.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cause {
    /// The setting that asked for it.
    pub key: Key,
    /// Whether the kernel moved it when that setting's own knob was written.
    #[serde(default, skip_serializing_if = "is_default")]
    pub companion: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    #[serde(flatten)]
    pub cause: Cause,
    pub baseline: Value,
    pub outcome: Outcome,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// A write was about to start, and nothing was recorded after it.
    Interrupted,
    Observed(Value),
}

impl Entry {
    /// What we left in the knob, unless the write was interrupted.
    pub fn observed(&self) -> Option<&Value> {
        match &self.outcome {
            Outcome::Observed(ours) => Some(ours),
            Outcome::Interrupted => None,
        }
    }

    /// Whether it is there only for the undo of another knob: a witness, or a file's folder.
    pub fn is_bookkeeping(&self, knob: &Knob) -> bool {
        self.is_witness(knob) || (self.cause.companion && knob.is_persistent())
    }

    /// Whether it only records what a knob held, for the undo of the knob that governs it.
    pub fn is_witness(&self, knob: &Knob) -> bool {
        self.observed() == Some(&self.baseline) && knob.governed_by().is_some()
    }
}

/// An A/B bench that has not ended, and the way back to before it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    #[serde(
        serialize_with = "format::write_entries",
        deserialize_with = "format::entries"
    )]
    pub entries: BTreeMap<Knob, Entry>,
    #[serde(
        serialize_with = "format::write_priors",
        deserialize_with = "format::priors"
    )]
    pub before: Vec<Replaced>,
}

/// One apply.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub time: Timestamp,
    #[serde(deserialize_with = "stored::target")]
    pub target: Target,
    /// The values that it replaced, for as long as they describe the way back.
    #[serde(
        default,
        serialize_with = "format::write_priors_if_any",
        deserialize_with = "format::priors_if_any"
    )]
    pub before: Option<Vec<Replaced>>,
    #[serde(flatten)]
    unknown: UnknownFields,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Replaced {
    pub knob: Knob,
    #[serde(flatten)]
    pub cause: Cause,
    pub value: Value,
    /// What the apply left there, once that is known.
    #[serde(
        default,
        skip_serializing_if = "Option::is_none",
        deserialize_with = "present"
    )]
    pub left: Option<Value>,
}

/// A null here is the value "absent", not the lack of a value.
fn present<'de, D: serde::Deserializer<'de>>(field: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(field).map(Some)
}

impl Journal {
    pub fn new(identity: MachineIdentity) -> Self {
        Self {
            format: 1,
            machine: identity.machine,
            boot: identity.boot,
            unfinished: None,
            boot_skipped: None,
            entries: BTreeMap::new(),
            history: vec![],
            trial: None,
            unknown: UnknownFields::new(),
            rebooted: false,
            is_from_first_release: false,
        }
    }

    pub fn active(&self) -> Option<&Target> {
        self.history.last().map(|step| &step.target)
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.history.is_empty() && self.trial.is_none()
    }

    pub fn push(&mut self, target: Target, before: Vec<Replaced>) {
        let time = Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default();
        self.history.push(Step {
            time,
            target,
            before: Some(before),
            unknown: UnknownFields::new(),
        });
    }

    /// Forgets the oldest steps. From the oldest that is left, the way back leads to the baselines.
    pub fn trim(&mut self) {
        if let Some(excess @ 1..) = self.history.len().checked_sub(MOST_STEPS) {
            self.history.drain(..excess);
            self.history[0].before = None;
        }
    }

    /// A reboot has already undone all but the files.
    fn move_to(&mut self, identity: MachineIdentity) {
        // The boot id alone says whose kernel this is: a machine can be given a new id while it runs.
        if self.boot != identity.boot || (self.boot.is_none() && self.is_foreign_to(&identity)) {
            self.entries
                .retain(|knob, _| knob.behaviour().lifetime != crate::knob::Lifetime::UntilReboot);
            self.history.iter_mut().for_each(|step| step.before = None);
            if let Some(trial) = &mut self.trial {
                trial.entries.retain(|knob, _| {
                    knob.behaviour().lifetime != crate::knob::Lifetime::UntilReboot
                });
                trial.before.retain(|prior| {
                    prior.knob.behaviour().lifetime != crate::knob::Lifetime::UntilReboot
                });
            }
            self.boot_skipped = None;
            self.rebooted = true;
        }
        (self.machine, self.boot) = (identity.machine, identity.boot);
    }

    /// An image has no machine id until its first boot.
    fn is_foreign_to(&self, identity: &MachineIdentity) -> bool {
        self.machine
            .as_ref()
            .zip(identity.machine.as_ref())
            .is_some_and(|(ours, theirs)| ours != theirs)
    }
}
