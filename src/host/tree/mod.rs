//! All that differs under `--root`.
//!
//! A tree is a folder of plain files, such as a test's fixture or an image, or it holds the running
//! kernel's /proc and /sys, as a pod's `--root /host` does. Only this folder asks which it is.
//! Other code asks one of the `questions`, each of which is named for its reason.

mod imitation;
mod questions;
mod stand_in;

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{OFlag, OpenHow, ResolveFlag, open, openat2};
use nix::sys::stat::Mode;
use nix::sys::statfs::{FsType, PROC_SUPER_MAGIC, SYSFS_MAGIC, fstatfs};

use super::{Host, cause};
use crate::error::{Failure, FailureKind};

pub(super) use stand_in::{Executor, StandIn};

const FOLDER: OFlag = OFlag::O_PATH
    .union(OFlag::O_DIRECTORY)
    .union(OFlag::O_CLOEXEC);
const MOST_RETRIES: usize = 1000;

pub(super) struct Tree {
    path: PathBuf,
    fd: OwnedFd,
    has_real_kernel: bool,
    stand_in: Option<StandIn>,
}

impl Host {
    /// The directory given with `--root`; none on the live machine.
    pub fn root(&self) -> Option<&Path> {
        self.tree.as_ref().map(|tree| tree.path.as_path())
    }

    fn is_live(&self) -> bool {
        self.tree.is_none()
    }

    /// Whether /proc and /sys are the running kernel's.
    fn has_real_kernel(&self) -> bool {
        self.tree.as_ref().is_none_or(|tree| tree.has_real_kernel)
    }
}

impl Tree {
    /// None for `/`, which is the live machine.
    pub fn open(path: &Path) -> Result<Option<Self>, Failure> {
        match Self::try_open(path) {
            Ok(tree) if tree.path == Path::new("/") => Ok(None),
            Ok(tree) => Ok(Some(tree)),
            Err(error) => Err(unusable(path, &error)),
        }
    }

    fn try_open(path: &Path) -> io::Result<Self> {
        let mut tree = Self {
            fd: open(path, FOLDER, Mode::empty())?,
            path: path.canonicalize()?,
            has_real_kernel: false,
            stand_in: None,
        };
        // This fails at once on a kernel without openat2.
        tree.open_inside("/", FOLDER, Mode::empty())?;
        tree.has_real_kernel =
            tree.is_on("/proc/sys", PROC_SUPER_MAGIC) || tree.is_on("/sys", SYSFS_MAGIC);
        Ok(tree)
    }

    fn is_on(&self, folder: &str, file_system: FsType) -> bool {
        self.open_inside(folder, FOLDER, Mode::empty())
            .and_then(fstatfs)
            .is_ok_and(|found| found.filesystem_type() == file_system)
    }

    pub fn open_inside(&self, path: &str, flags: OFlag, mode: Mode) -> nix::Result<OwnedFd> {
        let inside = ResolveFlag::RESOLVE_IN_ROOT | ResolveFlag::RESOLVE_NO_MAGICLINKS;
        let how = OpenHow::new().flags(flags).mode(mode).resolve(inside);
        for _ in 0..MOST_RETRIES {
            match openat2(&self.fd, path, how) {
                // A rename anywhere on the machine makes the kernel give up on a `..`.
                Err(Errno::EAGAIN) => {}
                result => return result,
            }
        }
        Err(Errno::EAGAIN)
    }
}

fn unusable(path: &Path, error: &io::Error) -> Failure {
    let message = format!(
        "cannot use {} as the root: {}",
        path.display(),
        cause(error)
    );
    let hint = if error.kind() == io::ErrorKind::Unsupported {
        "--root needs openat2, which came with Linux 5.6"
    } else {
        "give --root a directory that stands in for /"
    };
    Failure::new(FailureKind::Usage, message, hint)
}
