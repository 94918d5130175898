//! All that differs under `--root`, where there may be no kernel behind the files.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::thread::sleep;
use std::time::Duration;

use super::{Host, OWN_PROGRAM, Reading};

impl Host {
    /// What to write to a file like `always [madvise] never` to pick `choice`. None if it is not on offer.
    pub fn text_for_choice(&self, path: &str, choice: &str) -> Reading<Option<String>> {
        if self.has_real_kernel() {
            return Ok(Some(choice.to_owned()));
        }
        // A plain file has no kernel to move its brackets, and would lose the other choices.
        let line = self.text(path)?.unwrap_or_default();
        if !line.contains('[') {
            return Ok(Some(choice.to_owned()));
        }
        let moved: Vec<String> = line
            .split(' ')
            .map(|word| word.trim_matches(['[', ']']))
            .map(|word| {
                if word == choice {
                    format!("[{word}]")
                } else {
                    word.to_owned()
                }
            })
            .collect();
        Ok(Some(moved.join(" ")).filter(|moved| moved.contains('[')))
    }

    /// Sets an attribute that a kernel would have set by itself, as the effect of another write.
    pub fn imitate_side_effect(&self, path: &str, value: &str) -> io::Result<()> {
        if self.has_real_kernel() {
            return Ok(());
        }
        match self.read_bytes(path) {
            Ok(now) if now.trim_ascii() != value.as_bytes() => self.write_attribute(path, value),
            Err(error) if !super::is_missing(&error) => Err(error),
            Ok(_) | Err(_) => Ok(()),
        }
    }

    /// Gives the hardware up to `limit` to follow a write. Plain files need no time.
    pub fn wait_until(&self, limit: Duration, done: impl Fn() -> bool) {
        const POLLS: u32 = 20;
        for _ in 0..POLLS {
            if !self.has_real_kernel() || done() {
                return;
            }
            sleep(limit / POLLS);
        }
    }

    /// Whether modules can be loaded, and file systems mounted.
    pub fn takes_actions(&self) -> bool {
        self.is_live()
    }

    /// An image may be given the program later.
    pub fn lacks_program(&self, path: &str) -> Reading<bool> {
        Ok(self.has_real_kernel() && !self.exists(path)?)
    }

    /// Whether `path` is the running program. In an image, any that is installed there counts.
    pub fn is_this_program(&self, path: &str) -> bool {
        let inode = |file: std::fs::Metadata| (file.dev(), file.ino());
        !self.is_live()
            || self.metadata(path).map(inode).ok() == std::fs::metadata(OWN_PROGRAM).map(inode).ok()
    }

    /// Whether root could safely run a program from our own folder. An image's mounts tell nothing.
    pub fn can_run_program_from_state(&self) -> bool {
        !self.is_live()
            || (!self.forbids_programs(super::STATE)
                && self
                    .resolve("/var/lib")
                    .is_ok_and(|real| self.only_root_can_replace(&real)))
    }

    /// Whether a kernel may be running on this machine, in the boot that had this id.
    pub fn may_be_running(&self, boot_id: &str) -> Reading<bool> {
        Ok(self.is_live()
            || self.exists("/proc/sys/kernel")?
            || self.own_boot_id().as_deref() == Some(boot_id))
    }

    /// A tree is changed with the rights of whoever owns it.
    pub fn needs_root(&self) -> bool {
        self.is_live()
    }

    /// An image may be given systemd later.
    pub fn is_fully_installed(&self) -> bool {
        self.is_live()
    }
}
