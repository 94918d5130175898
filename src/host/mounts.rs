//! Which mount a path is on, and what that mount allows.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::Path;

use nix::fcntl::OFlag;
use nix::sys::statvfs::{FsFlags, fstatvfs};

use super::Host;

/// A path that exists.
pub(super) struct Existing {
    pub path: String,
    pub file: File,
}

impl Host {
    pub fn is_read_only(&self, path: &str) -> bool {
        self.mount_flags(path).contains(FsFlags::ST_RDONLY)
    }

    pub fn forbids_programs(&self, path: &str) -> bool {
        self.mount_flags(path).contains(FsFlags::ST_NOEXEC)
    }

    fn mount_flags(&self, path: &str) -> FsFlags {
        let Some(nearest) = self.nearest(path) else {
            return FsFlags::empty();
        };
        fstatvfs(nearest.file).map_or(FsFlags::empty(), |file_system| file_system.flags())
    }

    pub fn is_same_mount(&self, a: &str, b: &str) -> bool {
        self.mount_of(a) == self.mount_of(b)
    }

    fn mount_of(&self, path: &str) -> Option<i32> {
        mount_id(&self.nearest_without_links(path)?.file)
    }

    /// `path` itself, or the nearest folder above it that exists.
    fn nearest(&self, path: &str) -> Option<Existing> {
        for part in Path::new(path).ancestors().filter_map(Path::to_str) {
            if let Ok(file) = self.open(part, OFlag::O_PATH) {
                let path = part.to_owned();
                return Some(Existing { path, file });
            }
        }
        None
    }

    pub(super) fn nearest_without_links(&self, path: &str) -> Option<Existing> {
        let real = self.resolve(path);
        self.nearest(real.as_deref().unwrap_or(path))
    }
}

pub(super) fn mount_id(file: &File) -> Option<i32> {
    let info = std::fs::read_to_string(format!("/proc/self/fdinfo/{}", file.as_raw_fd())).ok()?;
    let id = info.lines().find_map(|line| line.strip_prefix("mnt_id:"))?;
    id.trim().parse().ok()
}

/// Reads a path as /proc/swaps and /etc/fstab spell it.
pub fn unescape_path(field: &str) -> String {
    field
        .replace("\\040", " ")
        .replace("\\011", "\t")
        .replace("\\012", "\n")
        .replace("\\134", "\\")
}
