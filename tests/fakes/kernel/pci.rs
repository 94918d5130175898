//! What Linux does with a write to a PCI device's configuration space.

use std::ffi::{c_int, c_void};
use std::{fs, slice};

use nix::errno::Errno;
use nix::libc::{self, syscall};

use crate::fail;
use crate::steps::{RULES, changed_in_tree, intercept, path_of, step};

#[unsafe(no_mangle)]
unsafe extern "C" fn pwrite64(fd: c_int, buffer: *const c_void, size: usize, offset: i64) -> isize {
    let refusal = intercept(|| {
        let path = changed_in_tree(path_of(fd)?)?;
        // SAFETY: the caller of pwrite(2) passes `size` readable bytes.
        let bytes: &[u8] = unsafe { slice::from_raw_parts(buffer.cast(), size) };
        step(format!("set {path} {offset:#x} {bytes:02x?}"));
        refusal(&path)
    });
    match refusal {
        Some(errno) => fail(errno),
        // SAFETY: the caller's own call, unchanged.
        None => unsafe { syscall(libc::SYS_pwrite64, fd, buffer, size, offset) as isize },
    }
}

fn refusal(path: &str) -> Option<Errno> {
    let lockdown = fs::read_to_string(RULES.root.join("sys/kernel/security/lockdown"));
    if lockdown.is_ok_and(|modes| !modes.contains("[none]")) {
        return Some(Errno::EPERM);
    }
    RULES.rejects.get(path).copied().map(Errno::from_raw)
}
