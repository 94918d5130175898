//! One writer at a time, and a trace of it that all can read.
//!
//! The trace lives in /run, so that even a run that died before it could
//! write the journal, or on a full disk, is known to have been interrupted.

use std::fs::{File, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::libc::{self, c_int, c_short};

use super::Run;
use crate::error::{Failure, FailureKind};
use crate::host::{Host, cause};

const FOLDER: &str = "/run/dgx-tune";
const LOCK: &str = "/run/dgx-tune/lock";
const TRACE: &str = "/run/dgx-tune/running";
const PAUSE: Duration = Duration::from_millis(20);

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Activity {
    Idle,
    Running(String),
    Interrupted,
    InterruptedBench,
}

impl Activity {
    pub fn of(host: &Host) -> Self {
        let Ok(trace) = host.open(TRACE, OFlag::O_RDONLY) else {
            return Self::Idle;
        };
        let run = host.text(TRACE).unwrap_or_default().unwrap_or_default();
        if is_held(&trace) {
            Self::Running(run)
        } else if run.starts_with(&trace_start(Run::Bench)) {
            Self::InterruptedBench
        } else {
            Self::Interrupted
        }
    }

    /// Whether a lease is starting or ending right now.
    pub fn is_lease(&self) -> bool {
        matches!(self, Self::Running(run) if run.starts_with(&trace_start(Run::Lease)))
    }
}

/// A lock on all of a file. Any reader can take an flock, but only a writer this kind.
fn whole_file(kind: c_int) -> libc::flock {
    libc::flock {
        l_type: kind as c_short,
        l_whence: libc::SEEK_SET as c_short,
        l_start: 0,
        l_len: 0,
        l_pid: 0,
    }
}

fn is_held(trace: &File) -> bool {
    // Only a write lock stands in the way of a read lock.
    let mut blocker = whole_file(libc::F_RDLCK);
    fcntl(trace, FcntlArg::F_OFD_GETLK(&mut blocker)).is_ok()
        && c_int::from(blocker.l_type) != libc::F_UNLCK
}

pub struct Lock<'h> {
    host: &'h Host,
    /// How the run before this one ended.
    pub previous: Activity,
    _trace: Option<File>,
    _lock: File,
}

impl<'h> Lock<'h> {
    /// Waits up to `limit` for another run to let go of it, or until `stop` is set.
    pub fn take(
        host: &'h Host,
        run: Run,
        limit: Duration,
        stop: &AtomicBool,
    ) -> Result<Self, Failure> {
        host.make_folder(FOLDER, 0o755).map_err(cannot_lock)?;
        host.require_trusted(FOLDER)?;
        let flags = OFlag::O_RDWR | OFlag::O_CREAT | OFlag::O_NOFOLLOW;
        let lock = host.open(LOCK, flags).map_err(cannot_lock)?;
        let start = Instant::now();
        while let Err(refusal) = lock.try_lock() {
            if let TryLockError::Error(error) = refusal {
                return Err(cannot_lock(error));
            }
            if start.elapsed() >= limit || stop.load(Ordering::Relaxed) {
                return Err(held_by_another(&holder(host, &lock), start.elapsed()));
            }
            std::thread::sleep(PAUSE);
        }
        Ok(Self {
            host,
            previous: Activity::of(host),
            _trace: leave_trace(host, run).ok(),
            _lock: lock,
        })
    }
}

fn held_by_another(holder: &str, waited: Duration) -> Failure {
    let mut message = format!("another run holds the lock {LOCK}: {holder}");
    if waited.as_secs() > 0 {
        message += &format!("; gave up after {} s", waited.as_secs());
    }
    let hint = "wait for it to finish, then run the command again; apply and rollback take --wait";
    Failure::new(FailureKind::Locked, message, hint)
}

fn cannot_lock(error: io::Error) -> Failure {
    let kind = match error.kind() {
        io::ErrorKind::PermissionDenied => FailureKind::Permission,
        _ => FailureKind::Io,
    };
    let message = format!("cannot take the lock {LOCK}: {}", cause(&error));
    Failure::new(kind, message, "it needs a writable /run")
}

impl Drop for Lock<'_> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.host.remove(TRACE).ok();
        }
    }
}

/// Other versions read the trace too, so these words are its format.
fn trace_start(run: Run) -> String {
    format!("dgx-tune {run}")
}

fn leave_trace(host: &Host, run: Run) -> io::Result<File> {
    // A fresh file, private until it is locked, so that no user can hold it against us.
    host.remove(TRACE).ok();
    let mut trace = host.open(TRACE, OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL)?;
    fcntl(&trace, FcntlArg::F_OFD_SETLK(&whole_file(libc::F_WRLCK)))?;
    trace.set_permissions(Permissions::from_mode(0o644))?;
    trace
        .write_all(format!("{} (pid {})\n", trace_start(run), std::process::id()).as_bytes())
        .ok();
    Ok(trace)
}

fn holder(host: &Host, lock: &File) -> String {
    if let Activity::Running(holder) = Activity::of(host)
        && !holder.is_empty()
    {
        return holder;
    }
    holder_by_kernel(lock).unwrap_or_else(|| "a process that is not visible from here".to_owned())
}

fn holder_by_kernel(lock: &File) -> Option<String> {
    let inode = lock.metadata().ok()?.ino();
    let locks = procfs::locks().ok()?;
    let pid = locks.iter().find(|held| held.inode == inode)?.pid?;
    let process = procfs::process::Process::new(pid).ok()?;
    Some(format!("{} (pid {pid})", process.stat().ok()?.comm))
}
