//! The files under /etc that are ours, and the folders made for them.

use std::fmt;
use std::io;

use nix::fcntl::OFlag;
use serde::{Deserialize, Serialize};

use super::namespace::require_hosts_path;
use super::{Content, Fault, Knob, NcclConf, Receipt, Value};
use crate::error::Invalid;
use crate::host::{Access, Host, cause, decode, if_present, is_missing, read_bounded};
use crate::units::Bytes;

const LARGEST: Bytes = Bytes(16 << 20);
const HEADER: &str =
    "# Written by dgx-tune, and removed by its rollback. Change the profile, not this file.\n";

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
    pub(super) const ALL: [Self; 10] = [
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

    /// The knob and its value. The env file stays bare, for readers that know no comments.
    pub fn holding(self, lines: &str) -> (Knob, Value) {
        let header = if self == Self::Env { "" } else { HEADER };
        let content = Content::new(format!("{header}{lines}").as_bytes(), Some(Access::PUBLIC));
        (Knob::File { file: self }, Value::File(content))
    }

    /// The setting that writes it.
    pub(super) fn key(self) -> &'static str {
        match self {
            Self::Env | Self::Shell | Self::EnrootEnv | Self::EnrootMounts => "env",
            Self::EarlyLimits | Self::Limits => "devices.limits",
            Self::Unit | Self::LateUnit | Self::UnitLink | Self::LateUnitLink => "boot",
        }
    }

    /// For a link: the unit that it leads to.
    pub fn enables(self) -> Option<Self> {
        match self {
            Self::UnitLink => Some(Self::Unit),
            Self::LateUnitLink => Some(Self::LateUnit),
            _ => None,
        }
    }

    pub fn is_ours(path: &str) -> bool {
        Self::ALL.iter().any(|file| file.path() == path)
    }

    /// Every file that a run may write under /etc.
    pub fn paths() -> impl Iterator<Item = &'static str> {
        Self::ALL
            .into_iter()
            .map(Self::path)
            .chain([NcclConf::PATH])
    }

    /// A link in the file's place is a value like any other: it is saved and replaced, never followed.
    pub(super) fn read(self, host: &Host) -> Result<Value, Fault> {
        require_hosts_path(host, self.path())?;
        self.require_same_folder(host)?;
        if let Ok(link) = host.link(self.path()) {
            return Ok(Value::Link { link });
        }
        let file = read_file(host, self.path())?;
        Ok(file.map_or(Value::Absent, |(bytes, access)| {
            Value::File(Content::new(&bytes, Some(access)))
        }))
    }

    fn place(self, host: &Host) -> Result<String, Fault> {
        host.resolve_folder_of(self.path())
            .map_err(|error| file_fault(self.path(), &error))
    }

    /// A link above the file may have been pointed elsewhere since we wrote through it.
    fn require_same_folder(self, host: &Host) -> Result<(), Fault> {
        let Some(Receipt { place: old, .. }) = Receipt::read(host, self.path())? else {
            return Ok(());
        };
        let old = host.resolve_folder_of(&old).unwrap_or(old);
        if old == self.place(host)? || if_present(&old, host.link_metadata(&old))?.is_none() {
            return Ok(());
        }
        Err(Fault::Failed(format!(
            "our file is still at {old}, where a link used to lead; point it back, or remove that"
        )))
    }

    pub(super) fn write(self, host: &Host, value: &Value) -> Result<(), Fault> {
        let path = self.path();
        let place = self.place(host)?;
        if place != path && *value != Value::Absent {
            Receipt {
                place,
                ..Receipt::default()
            }
            .write(host, path)?;
        }
        match value {
            Value::Absent => host.remove(path),
            Value::Link { link } => host.replace_link(path, link),
            Value::File(content) => host.replace(
                path,
                bytes_of(content)?,
                content.access.unwrap_or(Access::PUBLIC),
            ),
            Value::Text(_) => return Err(Fault::unfit()),
        }
        .map_err(|error| file_fault(path, &error))
    }
}

pub(super) fn has_header(bytes: &[u8]) -> bool {
    decode(bytes).contains("Written by dgx-tune")
}

pub(super) fn file_fault(path: &str, error: &io::Error) -> Fault {
    Fault::Failed(format!("{path}: {}", cause(error)))
}

pub(super) fn read_file(host: &Host, path: &str) -> Result<Option<(Vec<u8>, Access)>, Fault> {
    let read = || {
        let file = host.open(path, OFlag::O_RDONLY)?;
        Ok((read_bounded(&file, LARGEST)?, Access::of(&file.metadata()?)))
    };
    match read() {
        Ok(file) => Ok(Some(file)),
        Err(error) if is_missing(&error) => Ok(None),
        Err(error) => Err(file_fault(path, &error)),
    }
}

pub(super) fn bytes_of(content: &Content) -> Result<&[u8], Fault> {
    content.bytes.as_deref().ok_or_else(|| {
        Fault::Failed(format!(
            "its backup {} is missing or damaged",
            content.sha256
        ))
    })
}

/// A folder above one of our files.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Folder(String);

impl Folder {
    pub(super) fn above(path: &str) -> impl Iterator<Item = Self> {
        path.match_indices('/')
            .skip(1)
            .map(|(end, _)| Self(path[..end].to_owned()))
    }

    pub(super) fn depth(&self) -> usize {
        self.0.matches('/').count()
    }

    pub(super) fn read(&self, host: &Host) -> Result<Value, Fault> {
        require_hosts_path(host, &self.0)?;
        let found = if_present(&self.0, host.link_metadata(&self.0))?;
        Ok(if found.is_some() {
            Value::new("folder")
        } else {
            Value::Absent
        })
    }

    pub(super) fn write(&self, host: &Host, value: &Value) -> Result<(), Fault> {
        match value {
            Value::Absent => {
                // What a killed run left in it would keep it from going.
                ManagedFile::paths()
                    .filter(|path| path.starts_with(&self.0))
                    .for_each(|path| host.discard_draft(path));
                host.remove_folder(&self.0)
            }
            _ => host.make_folder(&self.0, 0o755),
        }
        .map_err(|error| file_fault(&self.0, &error))
    }
}

impl TryFrom<String> for Folder {
    type Error = Invalid;

    fn try_from(path: String) -> Result<Self, Invalid> {
        let ours = ManagedFile::paths()
            .flat_map(Self::above)
            .find(|folder| folder.0 == path);
        ours.ok_or_else(|| {
            Invalid::new(
                format!("{path} is no folder of dgx-tune's"),
                "name one above its files",
            )
        })
    }
}

impl fmt::Display for Folder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
