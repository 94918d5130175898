//! An `LD_PRELOAD` library that makes a `--root` tree behave like a running kernel.
//!
//! It stands in for libc's calls that change files. Each such call in the tree is a *step*: it is
//! logged, a test can interrupt the process before it, and on a knob it has the kernel's effects.
//! What is no file is played by `stand_in.rs`.

#![allow(unsafe_code)]

mod knobs;
mod log;
mod pci;
mod rules;
mod steps;

use std::ffi::{CStr, c_char, c_int, c_void};
use std::slice;

use nix::errno::Errno;
use nix::libc::{self, syscall};

use knobs::Knob;
use steps::{RULES, changed_in_tree, in_tree, intercept, path_of, step};

#[unsafe(no_mangle)]
unsafe extern "C" fn write(fd: c_int, buffer: *const c_void, size: usize) -> isize {
    let outcome = intercept(|| {
        let path = changed_in_tree(path_of(fd)?)?;
        // SAFETY: the caller of write(2) passes `size` readable bytes.
        write_in_tree(&path, unsafe { slice::from_raw_parts(buffer.cast(), size) })
    });
    match outcome {
        Some(Ok(())) => size.cast_signed(),
        Some(Err(errno)) => fail(errno),
        // SAFETY: the caller's own call, unchanged.
        None => unsafe { syscall(libc::SYS_write, fd, buffer, size) as isize },
    }
}

/// None if the real write is to go ahead.
fn write_in_tree(path: &str, bytes: &[u8]) -> Option<nix::Result<()>> {
    if let Some(knob) = Knob::at(&RULES, path) {
        let value = String::from_utf8_lossy(bytes);
        step(format!("set {path} {}", value.trim()));
        return Some(knob.store(value.trim()));
    }
    step(format!("write {path}"));
    let is_on_disk = !path.starts_with("/run/");
    if RULES.disk_full && is_on_disk {
        return Some(Err(Errno::ENOSPC));
    }
    None
}

#[unsafe(no_mangle)]
unsafe extern "C" fn read(fd: c_int, buffer: *mut c_void, size: usize) -> isize {
    match intercept(|| knob(fd)?.check_online().err()) {
        Some(errno) => fail(errno),
        // SAFETY: the caller's own call, unchanged.
        None => unsafe { syscall(libc::SYS_read, fd, buffer, size) as isize },
    }
}

/// A knob has no length to cut: it holds what the kernel made of the write.
#[unsafe(no_mangle)]
extern "C" fn ftruncate64(fd: c_int, length: i64) -> c_int {
    match intercept(|| knob(fd)) {
        Some(_) => 0,
        // SAFETY: the caller's own call, unchanged.
        None => unsafe { syscall(libc::SYS_ftruncate, fd, length) as c_int },
    }
}

#[unsafe(no_mangle)]
extern "C" fn ftruncate(fd: c_int, length: i64) -> c_int {
    ftruncate64(fd, length)
}

#[unsafe(no_mangle)]
extern "C" fn fsync(fd: c_int) -> c_int {
    intercept(|| changed_in_tree(path_of(fd)?).map(|path| step(format!("fsync {path}"))));
    // SAFETY: the caller's own call, unchanged.
    unsafe { syscall(libc::SYS_fsync, fd) as c_int }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn renameat(
    old_folder: c_int,
    old: *const c_char,
    new_folder: c_int,
    new: *const c_char,
) -> c_int {
    // SAFETY: the caller of renameat(2) passes C strings.
    step_at("rename", new_folder, unsafe { CStr::from_ptr(new) });
    // SAFETY: the caller's own call, in the form that every architecture has.
    unsafe { syscall(libc::SYS_renameat2, old_folder, old, new_folder, new, 0) as c_int }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn unlinkat(folder: c_int, name: *const c_char, flags: c_int) -> c_int {
    // SAFETY: the caller of unlinkat(2) passes a C string.
    step_at("unlink", folder, unsafe { CStr::from_ptr(name) });
    // SAFETY: the caller's own call, unchanged.
    unsafe { syscall(libc::SYS_unlinkat, folder, name, flags) as c_int }
}

fn step_at(call: &str, folder: c_int, name: &CStr) {
    intercept(|| {
        let path = changed_in_tree(path_of(folder)?.join(name.to_str().ok()?))?;
        step(format!("{call} {path}"));
        Some(())
    });
}

fn knob(fd: c_int) -> Option<Knob<'static>> {
    Knob::at(&RULES, &in_tree(path_of(fd)?)?)
}

fn fail(errno: Errno) -> isize {
    errno.set();
    -1
}
