//! The programs of kmod and initramfs-tools.

use std::io;

use nix::fcntl::OFlag;

use crate::host::Host;

/// update-initramfs and its children hold this, even after we have been killed.
const INITRAMFS_LOCK: &str = "/run/dgx-tune/initramfs.lock";

impl Host {
    /// Each entry of one field of a module's description.
    pub fn module_info(&self, module: &str, field: &str) -> io::Result<Vec<String>> {
        let output = self.run_program("modinfo", &["--null", "--field", field, "--", module])?;
        let text = String::from_utf8_lossy(&output);
        Ok(text.split_terminator('\0').map(str::to_owned).collect())
    }

    /// The paths in an image, without a leading slash.
    pub fn list_initramfs(&self, image: &str) -> io::Result<Vec<String>> {
        let output = self.run_program("lsinitramfs", &[image])?;
        let text = String::from_utf8_lossy(&output);
        Ok(text.lines().map(str::to_owned).collect())
    }

    pub fn update_initramfs(&self, release: &str) -> io::Result<()> {
        self.run_under_initramfs_lock(&["update-initramfs", "-u", "-k", release])
    }

    /// One that a killed run has left behind may yet put its image in place.
    pub fn wait_for_update_initramfs(&self) -> io::Result<()> {
        self.run_under_initramfs_lock(&["true"])
    }

    fn run_under_initramfs_lock(&self, command: &[&str]) -> io::Result<()> {
        // flock would make a file that any user could lock.
        self.open(INITRAMFS_LOCK, OFlag::O_WRONLY | OFlag::O_CREAT)?;
        let options = ["--wait", "600", INITRAMFS_LOCK];
        self.run_program("flock", &[&options, command].concat())?;
        Ok(())
    }
}
