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

use super::sudo_caller;
pub use super::tail::Tail;

const LOOK_EVERY: Duration = Duration::from_millis(50);
const GRACE: Duration = Duration::from_secs(3);
const REQUESTS_TO_STOP: [Signal; 4] = [
    Signal::SIGINT,
    Signal::SIGTERM,
    Signal::SIGHUP,
    Signal::SIGQUIT,
];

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
    // This comes last, since a change of user clears the signal.
    // SAFETY: both calls are safe between fork and exec.
    unsafe {
        command.pre_exec(|| {
            unistd::setsid()?;
            set_pdeathsig(Signal::SIGTERM)?;
            Ok(())
        })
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

/// Makes `command` ignore the signals that ask it to stop, from its first instruction.
pub fn ignore_requests_to_stop(command: &mut Command) -> &mut Command {
    // SAFETY: signal(2) is safe between fork and exec, and no handler is installed.
    unsafe {
        command.pre_exec(|| {
            for request in REQUESTS_TO_STOP {
                signal(request, SigHandler::SigIgn)?;
            }
            Ok(())
        })
    }
}

/// Under sudo, makes `command` run as the user who called it, with their groups and home.
pub fn as_caller(command: &mut Command) -> io::Result<()> {
    let uid = Uid::from_raw(sudo_caller());
    if uid.is_root() || !unistd::geteuid().is_root() {
        return Ok(());
    }
    let user = User::from_uid(uid)?;
    let Some(gid) = sudo_group().or(user.as_ref().map(|user| user.gid)) else {
        return Err(io::Error::other(format!("user {uid} has no group")));
    };
    let mut groups = vec![gid];
    if let Some(user) = user {
        groups = unistd::getgrouplist(&std::ffi::CString::new(user.name.as_str())?, gid)?;
        command
            .env("HOME", user.dir)
            .env("USER", &user.name)
            .env("LOGNAME", &user.name);
    }
    // SAFETY: these are plain system calls, and nothing is allocated between fork and exec.
    unsafe {
        command.pre_exec(move || {
            unistd::setgroups(&groups)?;
            unistd::setgid(gid)?;
            unistd::setuid(uid)?;
            Ok(())
        });
    }
    Ok(())
}

fn sudo_group() -> Option<Gid> {
    let number = std::env::var("SUDO_GID").ok()?.parse().ok()?;
    Some(Gid::from_raw(number))
}
