//! GRUB's tools.

use std::io;

use nix::fcntl::OFlag;

use crate::host::Host;

impl Host {
    /// The text of a new grub.cfg. With `-o` the program would write over the file in place. This
    /// way it writes to no file of GRUB's, so it does no harm if it outlives us.
    pub fn make_grub_config(&self) -> io::Result<Vec<u8>> {
        self.run_program("grub-mkconfig", &[])
    }

    pub fn check_grub_script(&self, path: &str) -> io::Result<()> {
        self.run_program("grub-script-check", &[path])?;
        Ok(())
    }

    /// GRUB replays no journal, and after an fsync a rename may be in the journal only.
    pub fn sync_file_system(&self, path: &str) -> io::Result<()> {
        let file = self.open(path, OFlag::O_RDONLY)?;
        self.change(&["syncfs", path], || nix::unistd::syncfs(&file))
    }
}
