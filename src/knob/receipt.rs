//! What a file's digest in the journal does not tell: which file it was behind any links, and which
//! of its lines were whose.

use std::io;

use serde::{Deserialize, Serialize};

use super::Fault;
use super::fault::ErrnoPolicy;
use crate::host::{Access, Host, if_present};

/// Private, like the contents of others' files that are kept there.
pub const BACKUPS: &str = "/var/lib/dgx-tune/backups";
/// The journal's notes on files that it has forgotten.
pub const FORGOTTEN: &str = "/var/lib/dgx-tune/forgotten";

/// Written before the file itself, and removed with the file's entry in the journal.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    /// The path without links.
    pub place: String,
    /// The inode of its folder, which tells a deleted file from one whose disk is not mounted.
    pub folder: Option<u64>,
    /// For a file that is shared: our definitions, and every line of the others.
    pub ours: Vec<String>,
    pub theirs: Vec<String>,
}

impl Receipt {
    /// Its name in [`BACKUPS`].
    pub fn name(file: &str) -> String {
        format!("{}.receipt", Self::stem(file))
    }

    pub fn is_name(name: &str) -> bool {
        name.ends_with(".receipt")
    }

    /// A file's whole path as one name.
    pub fn stem(file: &str) -> String {
        file.trim_start_matches('/').replace('/', "_")
    }

    pub(super) fn path(file: &str) -> String {
        format!("{BACKUPS}/{}", Self::name(file))
    }

    pub(super) fn read(host: &Host, file: &str) -> Result<Option<Self>, Fault> {
        let path = Self::path(file);
        let read = host.read_bytes(&path);
        // Only root can read it, and only root can undo anything.
        if let Err(error) = &read
            && error.kind() == io::ErrorKind::PermissionDenied
            && !nix::unistd::geteuid().is_root()
        {
            return Ok(None);
        }
        let Some(bytes) = if_present(&path, read)? else {
            return Ok(None);
        };
        match serde_json::from_slice(&bytes) {
            Ok(receipt) => Ok(Some(receipt)),
            Err(_) => Err(Fault::Failed(format!(
                "{path} is damaged; check {file} by hand, then remove it"
            ))),
        }
    }

    pub(super) fn write(&self, host: &Host, file: &str) -> Result<(), Fault> {
        if Self::read(host, file)?.as_ref() == Some(self) {
            return Ok(());
        }
        let path = Self::path(file);
        let text = serde_json::json!(self).to_string();
        host.make_folder(BACKUPS, 0o700)
            .and_then(|()| host.replace(&path, text.as_bytes(), Access::PRIVATE))
            .map_err(|error| ErrnoPolicy::Strict.fault(&path, &error))
    }

    pub(super) fn remove(host: &Host, file: &str) -> Result<(), Fault> {
        let path = Self::path(file);
        host.remove(&path)
            .map_err(|error| ErrnoPolicy::Strict.fault(&path, &error))
    }
}
