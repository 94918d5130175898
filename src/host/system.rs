//! What is not a file: signals, mounts, modules, and the kernel's list of sysctls.

use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use nix::fcntl::OFlag;
use nix::mount::{MsFlags, mount, umount};
use nix::sys::statvfs::{FsFlags, fstatvfs};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};
use sysctl::Sysctl;

use super::Host;
use crate::units::Bytes;

/// This very program, even if its file has since been replaced.
pub const OWN_PROGRAM: &str = "/proc/self/exe";

pub const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";

/// From now on, a request to stop only sets the returned flag.
pub fn hold_signals() -> io::Result<Arc<AtomicBool>> {
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGXFSZ] {
        signal_hook::flag::register(signal, Arc::clone(&stop))?;
    }
    Ok(stop)
}

impl Host {
    /// The mount flags of `path`, or of the nearest folder above it that exists.
    fn mount_flags(&self, path: &str) -> FsFlags {
        let mut folders = std::path::Path::new(path)
            .ancestors()
            .filter_map(|part| part.to_str());
        let nearest = folders.find_map(|part| self.open(part, OFlag::O_PATH).ok());
        nearest
            .and_then(|file| fstatvfs(file).ok())
            .map_or(FsFlags::empty(), |fs| fs.flags())
    }

    pub fn is_read_only(&self, path: &str) -> bool {
        self.mount_flags(path).contains(FsFlags::ST_RDONLY)
    }

    pub fn forbids_programs(&self, path: &str) -> bool {
        self.mount_flags(path).contains(FsFlags::ST_NOEXEC)
    }

    pub fn is_mount_point(&self, path: &str) -> io::Result<bool> {
        Ok(self.metadata(path)?.dev() != self.metadata(&format!("{path}/.."))?.dev())
    }

    fn require_live(&self) -> io::Result<()> {
        if self.is_live() {
            Ok(())
        } else {
            Err(io::Error::other("not done under --root"))
        }
    }

    /// Open to all like /dev/shm: any user can take from the pool through mmap anyway.
    pub fn mount_hugetlbfs(&self, path: &str, page: Bytes) -> io::Result<()> {
        self.require_live()?;
        let options = format!("pagesize={}K,mode=1777", page.kib());
        let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV;
        Ok(mount(
            Some("hugetlbfs"),
            path,
            Some("hugetlbfs"),
            flags,
            Some(options.as_str()),
        )?)
    }

    pub fn unmount(&self, path: &str) -> io::Result<()> {
        self.require_live()?;
        Ok(umount(path)?)
    }

    pub fn load_module(&self, name: &str) -> io::Result<()> {
        self.require_live()?;
        let output = Command::new("modprobe")
            .args(["--", name])
            .env_clear()
            .env("PATH", "/usr/sbin:/sbin:/usr/bin:/bin")
            .stdin(Stdio::null())
            .output()
            .map_err(|error| {
                io::Error::other(format!("cannot run modprobe: {}", super::cause(&error)))
            })?;
        match output.status.success() {
            true => Ok(()),
            false => Err(io::Error::other(
                String::from_utf8_lossy(&output.stderr).trim().to_owned(),
            )),
        }
    }

    /// Of the kernel that runs this process, whatever `--root` says.
    pub fn own_boot_id(&self) -> Option<String> {
        std::fs::read_to_string(BOOT_ID)
            .ok()
            .map(|id| id.trim().to_owned())
    }

    pub fn sync(&self) {
        if self.is_live() {
            nix::unistd::sync();
        }
    }

    /// The kernel's messages since boot, as far as its buffer reaches.
    pub fn kernel_log(&self) -> io::Result<Vec<String>> {
        // Each read gives one whole record, and fails if there is no room for it.
        let mut log = BufReader::with_capacity(16 << 10, self.open("/dev/kmsg", OFlag::O_RDONLY)?);
        let mut lines = vec![];
        loop {
            let mut line = vec![];
            match log.read_until(b'\n', &mut line) {
                Ok(0) => return Ok(lines),
                Ok(_) => lines.push(String::from_utf8_lossy(&line).into_owned()),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(lines),
                // The kernel has overwritten the next record, and goes on with a later one.
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// Every key of the running kernel, for suggestions. A `--root` tree has no kernel to ask.
    pub fn sysctl_names(&self) -> Vec<String> {
        if !self.is_live() {
            return vec![];
        }
        sysctl::CtlIter::root()
            .filter_map(|key| key.ok()?.name().ok())
            .collect()
    }
}
