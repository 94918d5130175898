//! A file or link under /etc that is ours as a whole.

use std::io;

use serde::{Deserialize, Serialize};

use super::folder::Folder;
use super::nccl_block::NcclBlock;
use crate::config::limits::{self, Limit};
use crate::host::Host;
use crate::host::{Access, Reading, decode, if_present};
use crate::knob::fault::{ErrnoPolicy, Fault};
use crate::knob::kind::{Activation, Behaviour, Kind, Label, Lifetime, ReadBack};
use crate::knob::namespace::require_host_path;
use crate::knob::{Clue, Content, Effect, Knob, OurFile, Receipt, Stage, Value, plain_file};

const HEADER: &str =
    "# Written by dgx-tune, and removed by its rollback. Change the profile, not this file.\n";
/// The part of the header by which it is still known after an edit.
const MARK: &str = "Written by dgx-tune";

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct File {
    pub file: ManagedFile,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ManagedFile {
    Env,
    Shell,
    EnrootEnv,
    EnrootMounts,
    /// Where format 1 kept the limits. Any name that starts with a letter sorts after it, and wins.
    #[serde(rename = "limits")]
    EarlyLimits,
    #[serde(rename = "last_limits")]
    Limits,
    Unit,
    LateUnit,
    UnitLink,
    LateUnitLink,
}

impl ManagedFile {
    const ALL: [Self; 10] = [
        Self::Env,
        Self::Shell,
        Self::EnrootEnv,
        Self::EnrootMounts,
        Self::EarlyLimits,
        Self::Limits,
        Self::Unit,
        Self::LateUnit,
        Self::UnitLink,
        Self::LateUnitLink,
    ];

    pub fn path(self) -> &'static str {
        match self {
            Self::Env => "/etc/dgx-tune/env",
            Self::Shell => "/etc/profile.d/dgx-tune.sh",
            Self::EnrootEnv => "/etc/enroot/environ.d/90-dgx-tune.env",
            Self::EnrootMounts => "/etc/enroot/mounts.d/90-dgx-tune.fstab",
            Self::EarlyLimits => "/etc/security/limits.d/99-dgx-tune.conf",
            Self::Limits => "/etc/security/limits.d/zz-dgx-tune.conf",
            Self::Unit => "/etc/systemd/system/dgx-tune.service",
            Self::LateUnit => "/etc/systemd/system/dgx-tune-late.service",
            Self::UnitLink => "/etc/systemd/system/multi-user.target.wants/dgx-tune.service",
            Self::LateUnitLink => {
                "/etc/systemd/system/multi-user.target.wants/dgx-tune-late.service"
            }
        }
    }

    pub fn is_ours(path: &str) -> bool {
        Self::ALL.iter().any(|file| file.path() == path)
    }

    pub fn knob(self) -> Knob {
        File { file: self }.into()
    }

    /// The file's value when it holds `lines`.
    pub fn value(self, lines: &str) -> Value {
        let header = if self.has_header() { HEADER } else { "" };
        let text = format!("{header}{lines}");
        Value::File(Content::new(text.as_bytes(), Some(Access::PUBLIC)))
    }

    /// The env file stays bare, for readers that know no comments.
    fn has_header(self) -> bool {
        self != Self::Env
    }

    /// The key that it goes by, in reports and in `--only`.
    pub fn setting(self) -> &'static str {
        match self {
            Self::Env | Self::Shell | Self::EnrootEnv | Self::EnrootMounts => "env",
            Self::EarlyLimits | Self::Limits => "devices.limits",
            Self::Unit | Self::LateUnit | Self::UnitLink | Self::LateUnitLink => "boot",
        }
    }

    /// For a link: the unit that it enables.
    fn enables(self) -> Option<Self> {
        if self == Self::UnitLink {
            Some(Self::Unit)
        } else if self == Self::LateUnitLink {
            Some(Self::LateUnit)
        } else {
            None
        }
    }
}

impl Kind for File {
    fn label(&self) -> Label {
        Label::new(self.file.path())
    }

    fn behaviour(&self) -> Behaviour {
        Behaviour {
            lifetime: Lifetime::Persistent {
                path: self.file.path().to_owned(),
            },
            read_back: ReadBack::Exact,
            activation: self.activation(),
            equality: Value::satisfies,
            errno: ErrnoPolicy::Strict,
        }
    }

    /// A link in the file's place is a value like any other: it is saved, and never followed.
    fn read(&self, host: &Host) -> Result<Value, Fault> {
        let path = self.file.path();
        require_host_path(host, path)?;
        self.require_same_folder(host)?;
        if let Ok(link) = host.link(path) {
            return Ok(Value::Link { link });
        }
        match plain_file::read(host, path).map_err(|error| self.fault(error))? {
            Some((bytes, access)) => Ok(Value::File(Content::new(&bytes, Some(access)))),
            None => Ok(Value::Absent),
        }
    }

    fn write(&self, host: &Host, value: &Value) -> Result<(), Fault> {
        let path = self.file.path();
        let place = self.real_path(host)?;
        if place != path && *value != Value::Absent {
            Receipt {
                place,
                ..Receipt::default()
            }
            .write(host, path)?;
        }
        let written = match value {
            Value::Absent => host.remove(path),
            Value::Link { link } => host.replace_link(path, link),
            Value::File(content) => {
                let access = content.access.unwrap_or(Access::PUBLIC);
                host.replace(path, plain_file::bytes_of(content)?, access)
            }
            Value::Text(_) | Value::Uncertain => return Err(Fault::wrong_type()),
        };
        written.map_err(|error| self.fault(error))
    }

    fn effect(&self, host: &Host, value: &Value) -> Result<Option<Effect>, Fault> {
        if matches!(self.file, ManagedFile::Limits | ManagedFile::EarlyLimits) {
            return Ok(effect_of_limits(&limits::read(host)?, self.file.path()));
        }
        if self.file == ManagedFile::Unit {
            return missing_program(host, value);
        }
        Ok(None)
    }

    /// A unit is enabled only while all else is in place.
    fn stage(&self, value: &Value) -> Stage {
        if self.file.enables().is_none() {
            Stage::Files
        } else if *value == Value::Absent {
            Stage::Prepare
        } else {
            Stage::Finish
        }
    }

    fn companions(&self, _host: &Host, _now: &Value) -> Reading<Vec<Knob>> {
        Folder::above(self.file.path())
    }

    fn preserves_companion(&self, _now: &Value, _wanted: &Value, _theirs: &Value) -> bool {
        false
    }

    fn files() -> Vec<OurFile> {
        let mut files = vec![];
        for file in ManagedFile::ALL {
            files.push(OurFile {
                knob: file.knob(),
                path: file.path(),
                setting: file.setting(),
                has_header: file.has_header(),
            });
        }
        files
    }

    fn bears_our_mark(&self, value: &Value) -> bool {
        decode(value.bytes()).contains(MARK)
    }

    fn clues(&self, now: &Value) -> Vec<Clue> {
        if let Some(unit) = self.file.enables()
            && matches!(now, Value::Link { link } if link == unit.path())
        {
            return vec![Clue::Stray(unit.knob()), Clue::Absent(unit.knob())];
        }
        if self.file == ManagedFile::Env && now.content().is_some() {
            return vec![
                Clue::AsWanted,
                Clue::Stray(ManagedFile::Shell.knob()),
                Clue::Stray(ManagedFile::EnrootEnv.knob()),
                Clue::Stray(NcclBlock {}.into()),
            ];
        }
        vec![]
    }

    fn needs_format_2(&self) -> bool {
        self.file == ManagedFile::Limits
    }
}

impl File {
    fn activation(&self) -> Activation {
        use ManagedFile::*;
        match self.file {
            Env | EnrootEnv | EnrootMounts => Activation::NextProgram,
            Shell | EarlyLimits | Limits => Activation::NextLogin,
            Unit | LateUnit | UnitLink | LateUnitLink => Activation::NextBoot,
        }
    }

    fn fault(&self, error: io::Error) -> Fault {
        self.behaviour().errno.fault(self.file.path(), &error)
    }

    /// The path without any link above the file.
    fn real_path(&self, host: &Host) -> Result<String, Fault> {
        host.resolve_folder_of(self.file.path())
            .map_err(|error| self.fault(error))
    }

    /// A link above the file may have been pointed elsewhere since we wrote through it.
    fn require_same_folder(&self, host: &Host) -> Result<(), Fault> {
        let Some(receipt) = Receipt::read(host, self.file.path())? else {
            return Ok(());
        };
        let old = host
            .resolve_folder_of(&receipt.place)
            .unwrap_or(receipt.place);
        if old == self.real_path(host)? || if_present(&old, host.link_metadata(&old))?.is_none() {
            return Ok(());
        }
        Err(Fault::Failed(format!(
            "our file is still at {old}, where a link used to lead; point it back, or remove that"
        )))
    }
}

/// systemd skips the unit without a word if its program has gone.
fn missing_program(host: &Host, unit: &Value) -> Result<Option<Effect>, Fault> {
    let text = decode(unit.bytes());
    let mut lines = text.lines();
    if let Some(program) = lines.find_map(|line| line.strip_prefix("ConditionFileIsExecutable="))
        && host.lacks_program(program)?
    {
        return Ok(Some(Effect::Overruled(format!(
            "it runs {program}, which is gone"
        ))));
    }
    Ok(None)
}

fn effect_of_limits(all: &[Limit], our_file: &str) -> Option<Effect> {
    if let Some(line) = limits::overruling(all, our_file) {
        let Limit { item, amount, .. } = line;
        let source = line.source();
        let why = format!("{source} sets {item} to {amount} after our file, and wins");
        return Some(Effect::Overruled(why));
    }
    let line = limits::lower_for_some_users(all, our_file)?;
    let Limit { domain, item, .. } = line;
    let why = format!("{} gives {domain} a lower {item}", line.source());
    Some(Effect::Limited(why))
}
