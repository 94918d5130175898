//! The lock, as another run holds it.

use std::fs::File;
use std::process::Child;
use std::thread::sleep;
use std::time::Duration;

use super::Machine;

const LOCK: &str = "/run/dgx-tune/lock";

impl Machine {
    pub fn hold_lock(&self) -> File {
        self.folder("/run/dgx-tune");
        let lock = File::create(self.path(LOCK)).unwrap();
        lock.lock().unwrap();
        lock
    }

    /// Returns once the command has the lock's file open, and so has begun to wait.
    pub fn start_waiting(&self, command: &str) -> Child {
        let mut child = self.command(command).spawn().unwrap();
        loop {
            assert!(child.try_wait().unwrap().is_none(), "it did not wait");
            let files = std::fs::read_dir(format!("/proc/{}/fd", child.id())).unwrap();
            for file in files.flatten() {
                let is_lock = file.path().read_link().ok() == Some(self.path(LOCK));
                if is_lock {
                    sleep(Duration::from_millis(100));
                    assert!(child.try_wait().unwrap().is_none(), "it did not wait");
                    return child;
                }
            }
            sleep(Duration::from_millis(5));
        }
    }
}
