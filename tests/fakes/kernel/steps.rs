//! Finds the file that a call is about, and counts the calls that change the tree.

use std::cell::Cell;
use std::fs;
use std::os::fd::RawFd;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, process};

use nix::libc::AT_FDCWD;
use nix::sys::signal::raise;

use crate::log;
use crate::rules::{RULES_VARIABLE, Rules};

pub static RULES: LazyLock<Rules> = LazyLock::new(|| {
    let json = env::var(RULES_VARIABLE).expect("the fake kernel needs its rules");
    serde_json::from_str(&json).expect("the rules are JSON")
});

/// Runs `hook`, unless this call is one that a hook itself made.
pub fn intercept<T>(hook: impl FnOnce() -> Option<T>) -> Option<T> {
    thread_local!(static INSIDE: Cell<bool> = const { Cell::new(false) });
    if INSIDE.replace(true) {
        return None;
    }
    let result = hook();
    INSIDE.set(false);
    result
}

pub fn path_of(fd: RawFd) -> Option<PathBuf> {
    match fd {
        AT_FDCWD => env::current_dir().ok(),
        _ => fs::read_link(format!("/proc/self/fd/{fd}")).ok(),
    }
}

/// The name that `path` has on the fixture machine, if it is in the tree.
pub fn in_tree(path: PathBuf) -> Option<String> {
    let relative = path.strip_prefix(&RULES.root).ok()?;
    Some(format!("/{}", relative.display()))
}

/// As [`in_tree`], for a change. The tests may run as root, so one to the host ends the process.
pub fn changed_in_tree(path: PathBuf) -> Option<String> {
    // `run` marks its own process, which changes nothing else.
    if path.as_os_str() == &*format!("/proc/{}/oom_score_adj", process::id()) {
        return None;
    }
    let host = ["/proc", "/sys", "/etc", "/var/lib/dgx-tune"];
    if host.iter().any(|folder| path.starts_with(folder)) {
        eprintln!("fake kernel: {} is outside --root", path.display());
        process::abort();
    }
    in_tree(path)
}

/// Logs a step that is about to happen, after any signal that is due before it.
pub fn step(line: String) {
    // Another command may start the log anew while this one is stopped.
    static WAS_SIGNALLED: AtomicBool = AtomicBool::new(false);
    if let Some(signal) = log::signal_due(&RULES)
        && !WAS_SIGNALLED.swap(true, Ordering::Relaxed)
    {
        raise(signal).expect("a process can signal itself");
    }
    log::append(&RULES, &line);
}
