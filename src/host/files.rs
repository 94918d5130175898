//! Writing: kernel attributes in place, and ordinary files atomically.

use std::fs::{File, Metadata, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};

use nix::errno::Errno;
use nix::fcntl::{OFlag, renameat};
use nix::sys::stat::{Mode, mkdirat};
use nix::unistd::{UnlinkatFlags, symlinkat, unlinkat};
use serde::{Deserialize, Serialize};
use xattr::FileExt;

use super::{Host, is_missing};

const DRAFT_ENDING: &str = ".dgx-tune-new";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner {
    pub uid: u32,
    pub gid: u32,
}

/// A file's mode and, unless it is simply the writer's, its owner.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    pub mode: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<Owner>,
}

impl Access {
    pub const PUBLIC: Self = Self {
        mode: 0o644,
        owner: None,
    };
    pub const PRIVATE: Self = Self {
        mode: 0o600,
        owner: None,
    };
    pub const PROGRAM: Self = Self {
        mode: 0o755,
        owner: None,
    };

    pub fn of(file: &Metadata) -> Self {
        Self {
            mode: file.mode() & 0o7777,
            owner: Some(Owner {
                uid: file.uid(),
                gid: file.gid(),
            }),
        }
    }
}

fn split(path: &str) -> (&str, &str) {
    match path.rsplit_once('/') {
        Some((folder, name)) if !folder.is_empty() => (folder, name),
        _ => ("/", path.trim_start_matches('/')),
    }
}

/// Always the same name, so that the next run finds what a killed one left.
fn draft_name(name: &str) -> String {
    format!(".{name}{DRAFT_ENDING}")
}

impl Host {
    /// Sets a sysfs or /proc/sys attribute.
    pub fn write_attribute(&self, path: &str, value: &str) -> io::Result<()> {
        tracing::debug!("write {path} = {value}");
        let attribute = self.open(path, OFlag::O_WRONLY)?;
        self.store(attribute, &format!("{value}\n"))
    }

    /// Replaces a file atomically and durably, keeping its extended attributes.
    /// A link at `path` is replaced, not followed.
    pub fn replace(&self, path: &str, bytes: &[u8], access: Access) -> io::Result<()> {
        let path = self.resolve_folder_of(path)?;
        let (folder, _) = split(&path);
        self.swap_in(&path, |_, draft| {
            let create = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL;
            let mut file = self.open(&format!("{folder}/{draft}"), create)?;
            file.write_all(bytes)?;
            self.set_access(&file, access, &path)?;
            file.sync_all()
        })
    }

    /// `replaced` is the file whose extended attributes are kept, if there is one.
    fn set_access(&self, file: &File, access: Access, replaced: &str) -> io::Result<()> {
        if let Some(Owner { uid, gid }) = access.owner {
            fchown(file, Some(uid), Some(gid))?;
        }
        if let Ok(old) = self.open(replaced, OFlag::O_RDONLY | OFlag::O_NOFOLLOW) {
            copy_attributes(&old, file);
        }
        file.set_permissions(Permissions::from_mode(access.mode))
    }

    pub fn replace_link(&self, path: &str, target: &str) -> io::Result<()> {
        self.swap_in(&self.resolve_folder_of(path)?, |folder, draft| {
            Ok(symlinkat(target, folder, draft)?)
        })
    }

    /// Has `make` create a draft, given its folder and its name, and renames that to `path`.
    fn swap_in(
        &self,
        path: &str,
        make: impl FnOnce(&File, &str) -> io::Result<()>,
    ) -> io::Result<()> {
        tracing::debug!("replace {path}");
        let (folder, name) = split(path);
        self.make_folder(folder, 0o755)?;
        let folder = self.folder(folder)?;
        let draft = draft_name(name);
        discard(&folder, &draft);
        let swapped = make(&folder, &draft)
            .and_then(|()| Ok(renameat(&folder, draft.as_str(), &folder, name)?));
        if swapped.is_err() {
            discard(&folder, &draft);
            return swapped;
        }
        folder.sync_all()
    }

    /// Removes what a killed [`Host::replace`] of `path` left behind.
    pub fn discard_draft(&self, path: &str) {
        // If `path` is a link, the draft is beside its target or beside the link itself.
        let places = [self.resolve(path), self.resolve_folder_of(path)];
        for place in places.iter().flatten() {
            let (folder, name) = split(place);
            self.remove(&format!("{folder}/{}", draft_name(name))).ok();
        }
    }

    /// Removes what killed runs left in a folder, whichever files they were for.
    pub fn discard_drafts_in(&self, folder: &str) {
        for name in self.list(folder).unwrap_or_default() {
            if name.starts_with('.') && name.ends_with(DRAFT_ENDING) {
                self.remove(&format!("{folder}/{name}")).ok();
            }
        }
    }

    /// Durably removes a file or a link. One that is already gone is no error.
    pub fn remove(&self, path: &str) -> io::Result<()> {
        self.unlink(path, UnlinkatFlags::NoRemoveDir)
    }

    pub fn remove_folder(&self, path: &str) -> io::Result<()> {
        self.unlink(path, UnlinkatFlags::RemoveDir)
    }

    fn unlink(&self, path: &str, kind: UnlinkatFlags) -> io::Result<()> {
        if let Err(error) = self.link_metadata(path)
            && is_missing(&error)
        {
            return Ok(());
        }
        tracing::debug!("remove {path}");
        let path = self.resolve_folder_of(path)?;
        let (folder, name) = split(&path);
        let folder = self.folder(folder)?;
        unlinkat(&folder, name, kind)?;
        folder.sync_all()
    }

    /// Durably gives a file another name in its folder.
    pub fn rename(&self, path: &str, new_name: &str) -> io::Result<()> {
        let (folder, name) = split(path);
        let folder = self.folder(folder)?;
        renameat(&folder, name, &folder, new_name)?;
        folder.sync_all()
    }

    /// Makes a folder with `mode`, and any missing parents open to all.
    pub fn make_folder(&self, path: &str, mode: u32) -> io::Result<()> {
        if self.metadata(path).is_ok() {
            return Ok(());
        }
        let path = self.resolve(path)?;
        let (parent, name) = split(&path);
        self.make_folder(parent, 0o755)?;
        let parent = self.folder(parent)?;
        // Without the umask, the mode is right at once, even if the run is killed here.
        let umask = nix::sys::stat::umask(Mode::empty());
        let made = mkdirat(&parent, name, Mode::from_bits_truncate(mode));
        nix::sys::stat::umask(umask);
        match made {
            Ok(()) | Err(Errno::EEXIST) => parent.sync_all(),
            Err(errno) => Err(errno.into()),
        }
    }

    fn folder(&self, path: &str) -> io::Result<File> {
        self.open(path, OFlag::O_RDONLY | OFlag::O_DIRECTORY)
    }

    /// `path` without any link above it. It may be a link itself.
    pub fn resolve_folder_of(&self, path: &str) -> io::Result<String> {
        let (folder, name) = split(path);
        let folder = self.resolve(folder)?;
        Ok(format!("{}/{name}", folder.trim_end_matches('/')))
    }
}

/// Removes a draft, if there is one.
pub(super) fn discard(folder: &File, draft: &str) {
    unlinkat(folder, draft, UnlinkatFlags::NoRemoveDir).ok();
}

/// Carries over ACLs and SELinux labels, where the file system has them.
fn copy_attributes(from: &File, to: &File) {
    for name in from.list_xattr().into_iter().flatten() {
        if let Ok(Some(value)) = from.get_xattr(&name) {
            to.set_xattr(&name, &value).ok();
        }
    }
}
