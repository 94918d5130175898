//! Running another program to its end, or until it has to be stopped.

#![allow(unsafe_code)]

use std::fs::Permissions;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::{self, Gid, Pid, Uid, User};

const LOOK_EVERY: Duration = Duration::from_millis(50);
const GRACE: Duration = Duration::from_secs(3);
const MOST_OUTPUT: u64 = 16 << 20;

pub struct Finished {
    pub status: ExitStatus,
    pub elapsed: Duration,
    /// The end of stdout and stderr together.
    pub output: String,
}

/// `go_on` is asked twenty times a second. Once it says no, the program and its children are ended.
pub fn run(command: &mut Command, go_on: &mut dyn FnMut() -> bool) -> io::Result<Finished> {
    // A file, not a pipe, which a server left in the background would hold open.
    let mut log = tempfile::tempfile()?;
    // It has no name; this lets a program that runs as another user open /dev/stderr.
    log.set_permissions(Permissions::from_mode(0o622))?;
    fcntl(&log, FcntlArg::F_SETFL(OFlag::O_APPEND))?;
    command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?);
    // Without a terminal, a question for a password fails; in a mere process group it would hang.
    // SAFETY: both are safe between fork and exec. They come last, since a change of user clears the signal.
    unsafe { command.pre_exec(|| Ok(unistd::setsid().and_then(|_| set_pdeathsig(Signal::SIGTERM))?)) };
    let start = Instant::now();
    let mut child = command.spawn()?;
    let group = Pid::from_raw(child.id().cast_signed());
    // The clock stops in a thread of its own, however long `go_on` takes.
    let (sender, ended) = mpsc::channel();
    std::thread::spawn(move || sender.send((child.wait(), start.elapsed())));
    let (status, elapsed) = loop {
        if let Ok(end) = ended.recv_timeout(LOOK_EVERY) {
            break end;
        }
        if !go_on() {
            killpg(group, Signal::SIGTERM).ok();
            ended.recv_timeout(GRACE).ok();
            killpg(group, Signal::SIGKILL).ok();
            return Err(io::Error::new(io::ErrorKind::Interrupted, "it did not finish, and was stopped"));
        }
    };
    let mut output = vec![];
    log.seek(SeekFrom::Start(log.metadata()?.len().saturating_sub(MOST_OUTPUT)))?;
    log.take(MOST_OUTPUT).read_to_end(&mut output)?;
    Ok(Finished { status: status?, elapsed, output: String::from_utf8_lossy(&output).into_owned() })
}

/// Under sudo, makes `command` run as the user who called it, with their groups and home.
pub fn as_caller(command: &mut Command) -> io::Result<()> {
    let id = |name| std::env::var(name).ok()?.parse::<u32>().ok();
    let Some(uid) = id("SUDO_UID").map(Uid::from_raw).filter(|uid| !uid.is_root() && unistd::geteuid().is_root())
    else {
        return Ok(());
    };
    let user = User::from_uid(uid)?;
    let gid = id("SUDO_GID")
        .map(Gid::from_raw)
        .or(user.as_ref().map(|user| user.gid))
        .ok_or_else(|| io::Error::other(format!("user {uid} has no group")))?;
    let mut groups = vec![gid];
    if let Some(user) = user {
        groups = unistd::getgrouplist(&std::ffi::CString::new(user.name.as_str())?, gid)?;
        command.env("HOME", user.dir).env("USER", &user.name).env("LOGNAME", &user.name);
    }
    // SAFETY: these three are plain system calls, and nothing is allocated between fork and exec.
    unsafe {
        command.pre_exec(move || {
            Ok(unistd::setgroups(&groups).and_then(|()| unistd::setgid(gid)).and_then(|()| unistd::setuid(uid))?)
        });
    }
    Ok(())
}
