//! The program that the boot unit runs as root, which only root may therefore be able to replace.

use crate::error::{Failure, FailureKind};
use crate::host::{Access, Host, OWN_PROGRAM, cause};
use crate::target::Program;

impl Program {
    /// The running program where it is safely installed, and else a copy of it.
    pub fn choose(host: &Host) -> Self {
        for installed in [
            Self::UsrBin,
            Self::UsrSbin,
            Self::UsrLocalBin,
            Self::UsrLocalSbin,
        ] {
            let path = installed.path();
            if host.only_root_can_replace(path) && host.is_this_program(path) {
                return installed;
            }
        }
        Self::Copy
    }

    /// Brings the copy up to date, if it is the copy.
    pub fn install(self, host: &Host) -> Result<(), Failure> {
        if self != Self::Copy {
            return Ok(());
        }
        if !host.can_run_program_from_state() {
            return Err(cannot_copy(
                "/var/lib is mounted noexec, or others can write to it",
            ));
        }
        let own = std::fs::read(OWN_PROGRAM).map_err(|error| cannot_copy(&cause(&error)))?;
        let path = self.path();
        let is_current = host.read_bytes(path).is_ok_and(|copy| copy == own);
        if is_current && host.require_trusted(path).is_ok() {
            return Ok(());
        }
        host.replace(path, &own, Access::PROGRAM)
            .map_err(|error| cannot_copy(&cause(&error)))
    }
}

fn cannot_copy(why: &str) -> Failure {
    let path = Program::Copy.path();
    Failure::new(
        FailureKind::Io,
        format!("cannot copy this program to {path} for the boot unit: {why}"),
        "install it as /usr/local/bin/dgx-tune, owned by root, and run it from there",
    )
}
