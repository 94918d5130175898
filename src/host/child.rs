//! Running another program to its end, or until it has to be stopped.

#![allow(unsafe_code)]

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{SigHandler, Signal, killpg, signal};
use nix::unistd::{self, Gid, Pid, Uid, User};

pub use super::tail::Tail;

const LOOK_EVERY: Duration = Duration::from_millis(50);
const GRACE: Duration = Duration::from_secs(3);

pub struct Finished {
    pub status: ExitStatus,
    pub elapsed: Duration,
    /// The end of stdout and stderr together.
    pub output: String,
}

/// `go_on` is asked twenty times a second. Once it says no, the program and its children are ended.
pub fn run(command: &mut Command, go_on: &mut dyn FnMut(&Tail) -> bool) -> io::Result<Finished> {
    let (tail, pipe) = Tail::new()?;
    command
        .stdin(Stdio::null())
        .stdout(pipe.try_clone()?)
        .stderr(pipe);
    // Without a terminal, a question for a password fails; in a mere process group it would hang.
    // SAFETY: both are safe between fork and exec. They come last, since a change of user clears the signal.
    unsafe {
        command.pre_exec(|| Ok(unistd::setsid().and_then(|_| set_pdeathsig(Signal::SIGTERM))?))
    };
    let start = Instant::now();
    let child = command.spawn();
    // This closes our own ends of the pipe.
    command.stdout(Stdio::null()).stderr(Stdio::null());
    let mut child = child?;
    let group = Pid::from_raw(child.id().cast_signed());
    // The clock stops in a thread of its own, however long `go_on` takes.
    let (sender, ended) = mpsc::channel();
    std::thread::spawn(move || sender.send((child.wait(), start.elapsed())));
    let (status, elapsed) = loop {
        if let Ok(end) = ended.recv_timeout(LOOK_EVERY) {
            break end;
        }
        if !go_on(&tail) {
            killpg(group, Signal::SIGTERM).ok();
            ended.recv_timeout(GRACE).ok();
            killpg(group, Signal::SIGKILL).ok();
            return Err(io::Error::new(
                io::ErrorKind::Interrupted,
                "it did not finish, and was stopped",
            ));
        }
    };
    Ok(Finished {
        status: status?,
        elapsed,
        output: tail.finish(),
    })
}

/// Makes `command` deaf to all but SIGKILL, from its first instruction.
pub fn ignore_requests_to_stop(command: &mut Command) -> &mut Command {
    // SAFETY: signal(2) is safe between fork and exec, and no handler is installed.
    unsafe {
        command.pre_exec(|| {
            for request in [
                Signal::SIGINT,
                Signal::SIGTERM,
                Signal::SIGHUP,
                Signal::SIGQUIT,
            ] {
                signal(request, SigHandler::SigIgn)?;
            }
            Ok(())
        })
    }
}

/// Under sudo, makes `command` run as the user who called it, with their groups and home.
pub fn as_caller(command: &mut Command) -> io::Result<()> {
    let id = |name| std::env::var(name).ok()?.parse::<u32>().ok();
    let Some(uid) = id("SUDO_UID")
        .map(Uid::from_raw)
        .filter(|uid| !uid.is_root() && unistd::geteuid().is_root())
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
        command
            .env("HOME", user.dir)
            .env("USER", &user.name)
            .env("LOGNAME", &user.name);
    }
    // SAFETY: these three are plain system calls, and nothing is allocated between fork and exec.
    unsafe {
        command.pre_exec(move || {
            Ok(unistd::setgroups(&groups)
                .and_then(|()| unistd::setgid(gid))
                .and_then(|()| unistd::setuid(uid))?)
        });
    }
    Ok(())
}
