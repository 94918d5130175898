//! `systemctl stop` and `start`, as systemd 252 answered them in the guest.

use std::fs;
use std::os::unix::fs::symlink;

use super::Kernel;

/// A test's reload lists here the units that systemd then found masked.
const LOADED_MASKS: &str = "/run/systemd/fake-masked";

impl Kernel {
    pub fn systemctl(&self, verb: &str, unit: &str) -> Result<(), String> {
        if self.check_rejects(&format!("{verb} {unit}")).is_err() {
            return Err(format!("Job for {unit} failed."));
        }
        let link = self.file(&format!("/run/systemd/units/invocation:{unit}"));
        match verb {
            "stop" if link.is_symlink() => fs::remove_file(link).unwrap(),
            "stop" => {}
            "start" if self.is_masked(unit) => {
                return Err(format!("Failed to start {unit}: Unit {unit} is masked."));
            }
            "start" if link.is_symlink() => {}
            "start" => symlink(unit, link).unwrap(),
            "reset-failed" if link.is_symlink() => {}
            "reset-failed" => return Err(format!("Unit {unit} not loaded.")),
            _ => panic!("dgx-tune must not run systemctl {verb}"),
        }
        Ok(())
    }

    /// It starts no process.
    pub fn systemd_run(&self, option: &str) -> Result<(), String> {
        let unit = option.strip_prefix("--unit=").expect("the unit is named");
        let link = self.file(&format!("/run/systemd/units/invocation:{unit}"));
        if link.is_symlink() {
            return Err(format!("Unit {unit} already exists."));
        }
        fs::create_dir_all(link.parent().unwrap()).unwrap();
        self.systemctl("start", unit)
    }

    /// systemd reads a unit that nothing refers to anew for each start, so the link counts too.
    fn is_masked(&self, unit: &str) -> bool {
        let target = fs::read_link(self.file(&format!("/etc/systemd/system/{unit}")));
        target.is_ok_and(|target| target.as_os_str() == "/dev/null")
            || self.get(LOADED_MASKS).lines().any(|masked| masked == unit)
    }
}
