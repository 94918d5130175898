//! Binding this process to CPUs and memory nodes. It lasts through exec, and changes nothing on
//! the host.

#![allow(unsafe_code)]

use std::io;

use nix::errno::Errno;
use nix::libc::{self, c_ulong};

use crate::units::IdSet;

/// The kernel's masks are arrays of longs, of any length; libc's `cpu_set_t` stops at 1024 CPUs.
fn mask(ids: &IdSet) -> Vec<c_ulong> {
    let highest = ids.last().copied().unwrap_or(0);
    let words_needed = (highest / c_ulong::BITS) as usize + 1;
    // One word more, since set_mempolicy reads one bit fewer than it is told.
    let mut words = vec![0; words_needed + 1];
    for id in ids.iter() {
        words[(id / c_ulong::BITS) as usize] |= 1 << (id % c_ulong::BITS);
    }
    words
}

/// procfs's `Status` fails unless some twenty other fields are there, which a sandbox may omit.
fn allowed(field: &str) -> Option<IdSet> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let label = format!("{field}:");
    let list = status.lines().find_map(|line| line.strip_prefix(&label))?;
    list.parse().ok()
}

pub fn allowed_cpus() -> Option<IdSet> {
    allowed("Cpus_allowed_list")
}

pub fn allowed_nodes() -> Option<IdSet> {
    allowed("Mems_allowed_list")
}

/// Binds the calling thread.
pub fn bind_cpus(cpus: &IdSet) -> io::Result<()> {
    let mask = mask(cpus);
    let bytes = size_of_val(&*mask);
    // SAFETY: the kernel reads that many bytes from `mask`, which outlives the call.
    let result = unsafe { libc::syscall(libc::SYS_sched_setaffinity, 0, bytes, mask.as_ptr()) };
    Errno::result(result)?;
    Ok(())
}

/// The calling thread's later allocations come from these nodes alone.
pub fn bind_memory(nodes: &IdSet) -> io::Result<()> {
    let mask = mask(nodes);
    let bits = size_of_val(&*mask) * 8;
    // SAFETY: the kernel reads at most that many bits from `mask`, which outlives the call.
    let result = unsafe {
        libc::syscall(
            libc::SYS_set_mempolicy,
            libc::MPOL_BIND,
            mask.as_ptr(),
            bits,
        )
    };
    Errno::result(result)?;
    Ok(())
}
