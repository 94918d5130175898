//! Whether a file that this process writes is the host's, or only a container's.

use std::fs::File;
use std::path::Path;

use nix::sys::statfs::{FsType, OVERLAYFS_SUPER_MAGIC, TMPFS_MAGIC, fstatfs};
use procfs::process::{MountInfo, Process};

use super::container::Init;
use super::mounts::{Existing, mount_id};
use super::{Host, STATE};

const RAMFS_MAGIC: FsType = FsType(0x8584_58f6);
const TEMPORARY: [FsType; 3] = [TMPFS_MAGIC, RAMFS_MAGIC, OVERLAYFS_SUPER_MAGIC];

/// Whose file system a path is on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Storage {
    /// The host's init finds the same file there.
    Hosts,
    /// A disk that only this mount namespace has there, or that cannot be compared with init's.
    Mounted,
    /// It ends with this container or mount namespace.
    Private,
}

impl Host {
    pub fn storage(&self, path: &str) -> Storage {
        if !self.has_namespaces() {
            return Storage::Hosts;
        }
        let Some(Existing { path, file }) = self.nearest_without_links(path) else {
            return Storage::Private;
        };
        let in_container = self.has_containers_root();
        let is_hosts = match self.init() {
            Init::Root(root) => self.is_same_under(root, &path),
            Init::Forbidden => !in_container,
            Init::Hidden => false,
        };
        if is_hosts {
            return Storage::Hosts;
        }
        if fstatfs(&file).is_ok_and(|found| TEMPORARY.contains(&found.filesystem_type())) {
            return Storage::Private;
        }
        if in_container && (self.is_same_mount(&path, "/") || !is_mounted_from_same_path(&file)) {
            return Storage::Private;
        }
        Storage::Mounted
    }

    /// Whether `path` belongs to the same machine as the journal does. A container that was given
    /// the host's journal still has its own /etc, which that journal is not about.
    pub fn is_beside_state(&self, path: &str) -> bool {
        if let Some(view) = &self.view {
            return view.shows(path);
        }
        match self.storage(STATE) {
            Storage::Hosts => self.storage(path) == Storage::Hosts,
            Storage::Mounted => self.storage(path) != Storage::Private,
            Storage::Private => true,
        }
    }
}

/// Whether a mount puts `file` where the host has it. A volume is a disk too, but the host never
/// looks there.
fn is_mounted_from_same_path(file: &File) -> bool {
    let Some(mount) = mount_info(file) else {
        return false;
    };
    // The source is given within its own file system, which may be the host's /var, or may hold
    // the host's / in a subvolume.
    let source = Path::new(mount.root.trim_start_matches('/'));
    let target = &mount.mount_point;
    let target = target.strip_prefix("/").unwrap_or(target);
    source.as_os_str().is_empty() || source.ends_with(target) || target.ends_with(source)
}

fn mount_info(file: &File) -> Option<MountInfo> {
    let mounts = Process::myself().ok()?.mountinfo().ok()?;
    let id = mount_id(file)?;
    mounts.into_iter().find(|mount| mount.mnt_id == id)
}
