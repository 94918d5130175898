//! One writer at a time, and a trace of it that all can read.
//!
//! The trace lives in /run, so that even a run that died before it could
//! write the journal, or on a full disk, is known to have been interrupted.

use std::fs::{File, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use nix::fcntl::OFlag;

use super::Run;
use crate::error::{Failure, Kind};
use crate::host::{Host, cause};

const FOLDER: &str = "/run/dgx-tune";
const LOCK: &str = "/run/dgx-tune/lock";
const TRACE: &str = "/run/dgx-tune/running";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Activity {
    Idle,
    Running(String),
    Interrupted,
    InterruptedBench,
}

impl Activity {
    pub fn of(host: &Host) -> Self {
        match host.open(TRACE, OFlag::O_RDONLY).map(|trace| trace.try_lock_shared()) {
            Ok(Err(TryLockError::WouldBlock)) => Self::Running(host.text(TRACE).unwrap_or_default()),
            Ok(_) if host.text(TRACE).is_some_and(|run| run.starts_with(&format!("dgx-tune {}", Run::Bench))) => {
                Self::InterruptedBench
            }
            Ok(_) => Self::Interrupted,
            Err(_) => Self::Idle,
        }
    }
}

pub struct Lock<'h> {
    host: &'h Host,
    /// How the run before this one ended.
    pub previous: Activity,
    _trace: Option<File>,
    _lock: File,
}

impl<'h> Lock<'h> {
    pub fn take(host: &'h Host, run: Run) -> Result<Self, Failure> {
        let cannot = |error: io::Error| {
            let kind = if error.kind() == io::ErrorKind::PermissionDenied { Kind::Permission } else { Kind::Io };
            Failure::new(kind, format!("cannot take the lock {LOCK}: {}", cause(&error)), "it needs a writable /run")
        };
        host.make_folder(FOLDER, 0o755).map_err(cannot)?;
        host.require_trusted(FOLDER)?;
        let lock = host.open(LOCK, OFlag::O_RDWR | OFlag::O_CREAT | OFlag::O_NOFOLLOW).map_err(cannot)?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { host, previous: Activity::of(host), _trace: leave_trace(host, run).ok(), _lock: lock }),
            Err(TryLockError::Error(error)) => Err(cannot(error)),
            Err(TryLockError::WouldBlock) => Err(Failure::new(
                Kind::Locked,
                format!("another run holds the lock {LOCK}: {}", holder(host, &lock)),
                "wait for it to finish, then run the command again",
            )),
        }
    }
}

impl Drop for Lock<'_> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.host.remove(TRACE).ok();
        }
    }
}

fn leave_trace(host: &Host, run: Run) -> io::Result<File> {
    // A fresh file, private until it is locked, so that no user can hold it against us.
    host.remove(TRACE).ok();
    let mut trace = host.open(TRACE, OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL)?;
    trace.lock()?;
    trace.set_permissions(Permissions::from_mode(0o644))?;
    trace.write_all(format!("dgx-tune {run} (pid {})\n", std::process::id()).as_bytes()).ok();
    Ok(trace)
}

fn holder(host: &Host, lock: &File) -> String {
    if let Activity::Running(holder) = Activity::of(host)
        && !holder.is_empty()
    {
        return holder;
    }
    let from_kernel = || {
        let inode = lock.metadata().ok()?.ino();
        let pid = procfs::locks().ok()?.into_iter().find(|held| held.inode == inode)?.pid?;
        Some(format!("{} (pid {pid})", procfs::process::Process::new(pid).ok()?.stat().ok()?.comm))
    };
    from_kernel().unwrap_or_else(|| "a process that is not visible from here".to_owned())
}
