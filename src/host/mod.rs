//! The only door to the system: files under a root, mounts, modules and NVML.
//!
//! Paths are written as on a live machine. Under `--root` the kernel itself resolves
//! them inside the tree, so no link and no `..` leads out.

pub mod affinity;
pub mod child;
mod container;
mod files;
mod interfaces;
pub mod nvml;
mod output;
mod read;
mod shell;
mod system;
mod tail;
mod tree;
mod trust;

use std::cell::OnceCell;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{OFlag, OpenHow, ResolveFlag, open, openat2};
use nix::sys::stat::Mode;
use nix::sys::statfs::{PROC_SUPER_MAGIC, SYSFS_MAGIC, fstatfs};

use crate::error::{Failure, FailureKind};

pub use container::{Namespace, Storage};
pub use files::Access;
pub use output::Destination;
pub use read::{Reading, Unreadable, decode, if_present, is_missing, open_own, read_bounded};
pub use shell::{Hints, quoted, shell_word};
pub use system::{BOOT_ID, OWN_PROGRAM, hold_signals};
pub use trust::{require_unshared, sudo_caller};

/// Where the journal and all that belongs to it are kept.
pub const STATE: &str = "/var/lib/dgx-tune";

pub struct Host {
    tree: Option<Tree>,
    view: OnceCell<container::HostView>,
    pub nvml: nvml::Client,
}

struct Tree {
    path: PathBuf,
    fd: OwnedFd,
    has_real_kernel: bool,
}

impl Host {
    pub fn new(root: Option<&Path>, nvml: nvml::Options) -> Result<Self, Failure> {
        let tree = root
            .map(Tree::open)
            .transpose()?
            .filter(|tree| tree.path != Path::new("/"));
        let nvml = nvml::Client::new(nvml, tree.is_none().then_some("libnvidia-ml.so.1"))?;
        Ok(Self {
            tree,
            view: OnceCell::new(),
            nvml,
        })
    }

    /// The directory given with `--root`; none on the live machine.
    pub fn root(&self) -> Option<&Path> {
        self.tree.as_ref().map(|tree| tree.path.as_path())
    }

    pub fn is_live(&self) -> bool {
        self.tree.is_none()
    }

    /// Whether /proc and /sys are the running kernel's, as they also are in a pod's `--root /host`.
    pub fn has_real_kernel(&self) -> bool {
        self.tree.as_ref().is_none_or(|tree| tree.has_real_kernel)
    }

    /// Never blocks, so a FIFO in the place of a file cannot hang a command.
    pub fn open(&self, path: &str, flags: OFlag) -> io::Result<File> {
        let mut flags = flags | OFlag::O_CLOEXEC;
        if !flags.contains(OFlag::O_PATH) {
            flags |= OFlag::O_NONBLOCK | OFlag::O_NOCTTY;
        }
        let mode = if flags.contains(OFlag::O_CREAT) {
            Mode::S_IRUSR | Mode::S_IWUSR
        } else {
            Mode::empty()
        };
        let fd = match &self.tree {
            None => open(path, flags, mode),
            Some(tree) => tree.open_inside(path, flags, mode),
        };
        Ok(fd?.into())
    }
}

impl Tree {
    fn open(path: &Path) -> Result<Self, Failure> {
        let attempt = || -> io::Result<Self> {
            let flags = OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
            let fd = open(path, flags, Mode::empty())?;
            let mut tree = Self {
                path: path.canonicalize()?,
                fd,
                has_real_kernel: false,
            };
            tree.open_inside("/", flags, Mode::empty())?;
            for (folder, kernels) in [("/proc/sys", PROC_SUPER_MAGIC), ("/sys", SYSFS_MAGIC)] {
                let found = tree
                    .open_inside(folder, flags, Mode::empty())
                    .and_then(fstatfs);
                tree.has_real_kernel |= found.is_ok_and(|fs| fs.filesystem_type() == kernels);
            }
            Ok(tree)
        };
        attempt().map_err(|error| {
            let hint = match error.kind() {
                io::ErrorKind::Unsupported => "--root needs openat2, which came with Linux 5.6",
                _ => "give --root a directory that stands in for /",
            };
            Failure::new(
                FailureKind::Usage,
                format!(
                    "cannot use {} as the root: {}",
                    path.display(),
                    cause(&error)
                ),
                hint,
            )
        })
    }

    fn open_inside(&self, path: &str, flags: OFlag, mode: Mode) -> nix::Result<OwnedFd> {
        let inside = ResolveFlag::RESOLVE_IN_ROOT | ResolveFlag::RESOLVE_NO_MAGICLINKS;
        let attempt = || {
            openat2(
                &self.fd,
                path,
                OpenHow::new().flags(flags).mode(mode).resolve(inside),
            )
        };
        // A rename anywhere on the machine makes the kernel give up on a `..` and ask for a retry.
        (0..1000)
            .map(|_| attempt())
            .find(|result| !matches!(result, Err(Errno::EAGAIN)))
            .unwrap_or(Err(Errno::EAGAIN))
    }
}

/// An I/O error in words, without Rust's "(os error 13)".
pub fn cause(error: &io::Error) -> String {
    let text = error.to_string();
    match text.split_once(" (os error") {
        Some((words, _)) => words.to_lowercase(),
        None => text,
    }
}
