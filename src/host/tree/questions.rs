//! The questions whose answer depends on `--root`.

use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use jiff::Timestamp;
use nix::time::{ClockId, clock_gettime};
use sysctl::Sysctl;

use super::Executor;
use crate::host::{BOOT_ID, Host, OWN_PROGRAM, Reading, STATE};
use crate::units::Bytes;

impl Host {
    /// Whether modules can be loaded, and file systems mounted.
    pub fn takes_actions(&self) -> bool {
        match self.executor() {
            Executor::Machine | Executor::StandIn(_) => true,
            Executor::Nobody => false,
        }
    }

    /// A tree is changed with the rights of whoever owns it.
    pub fn needs_root(&self) -> bool {
        self.is_live()
    }

    /// Whether a missing file means that the machine lacks the thing. An image may be given
    /// systemd later, and a capture may have left out any part of /proc and /sys.
    pub fn is_complete(&self) -> bool {
        self.is_live()
    }

    /// An image may be given the program later.
    pub fn lacks_program(&self, path: &str) -> Reading<bool> {
        Ok(self.has_real_kernel() && !self.exists(path)?)
    }

    /// Whether `path` is the running program. In an image, any that is installed there counts.
    pub fn is_this_program(&self, path: &str) -> bool {
        if !self.is_live() {
            return true;
        }
        inode(self.metadata(path)) == inode(std::fs::metadata(OWN_PROGRAM))
    }

    /// Whether root could safely run a program from our own folder.
    pub fn can_run_program_from_state(&self) -> bool {
        if !self.shows_own_mounts() {
            return true;
        }
        if self.forbids_programs(STATE) {
            return false;
        }
        self.resolve("/var/lib")
            .is_ok_and(|real| self.only_root_can_replace(&real))
    }

    /// Whether a kernel may be running on this machine, in the boot that had this id.
    pub fn may_be_running(&self, boot_id: &str) -> Reading<bool> {
        if self.is_live() || self.exists("/proc/sys/kernel")? {
            return Ok(true);
        }
        // The tree may be the disk of the very machine that runs this process.
        let own = std::fs::read_to_string(BOOT_ID);
        Ok(own.is_ok_and(|own| own.trim() == boot_id))
    }

    /// Whether a process that is missing from /proc is hidden. Plain files need not show any.
    pub fn can_hide_processes(&self) -> bool {
        self.has_real_kernel()
    }

    /// A variable of the caller's environment, which says nothing about a tree.
    pub fn callers_variable(&self, name: &str) -> Option<String> {
        if !self.is_live() {
            return None;
        }
        std::env::var(name).ok()
    }

    /// What the clock of the kernel's log showed at that time: zero for one before this boot.
    pub fn kernel_clock_at(&self, time: Timestamp) -> Option<Duration> {
        let zero = if self.is_live() {
            // That clock stands still while the machine sleeps, as the monotonic one does.
            let awake = clock_gettime(ClockId::CLOCK_MONOTONIC).ok()?;
            Timestamp::now().checked_sub(Duration::from(awake)).ok()?
        } else {
            let stat = self.text("/proc/stat").ok()??;
            let seconds = stat.lines().find_map(|line| line.strip_prefix("btime "))?;
            Timestamp::from_second(seconds.parse().ok()?).ok()?
        };
        Some(time.duration_since(zero).try_into().unwrap_or_default())
    }

    /// A tree may come from a machine with other pages.
    pub fn native_page_size(&self) -> Option<Bytes> {
        self.is_live().then_some(Bytes(procfs::page_size()))
    }

    /// A tree may come from a machine of another architecture.
    pub fn native_architecture(&self) -> Option<&'static str> {
        self.is_live().then_some(std::env::consts::ARCH)
    }

    /// Every key of the running kernel, for suggestions. A tree has no kernel to ask.
    pub fn sysctl_names(&self) -> Vec<String> {
        if !self.is_live() {
            return vec![];
        }
        sysctl::CtlIter::root()
            .filter_map(|key| key.ok()?.name().ok())
            .collect()
    }

    /// How a tree is mounted here says nothing about how its machine mounts it.
    pub(in crate::host) fn shows_own_mounts(&self) -> bool {
        self.is_live()
    }

    /// Plain files have no namespaces, and no init whose view could differ from ours.
    pub(in crate::host) fn has_namespaces(&self) -> bool {
        self.has_real_kernel()
    }

    /// Whether anything but the files can say which network interfaces there are.
    pub(in crate::host) fn answers_ioctls(&self) -> bool {
        self.has_real_kernel() || self.takes_actions()
    }
}

fn inode(file: io::Result<Metadata>) -> Option<(u64, u64)> {
    let file = file.ok()?;
    Some((file.dev(), file.ino()))
}
