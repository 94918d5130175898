//! The program that the boot unit runs as root, which therefore only root may be able to replace.

use crate::error::{Failure, FailureKind};
use crate::host::{Access, Host, OWN_PROGRAM, cause};
use crate::target::Program;

impl Program {
    /// The running program where it is safely installed, else a copy. In an image, whichever it has installed.
    pub fn choose(host: &Host) -> Self {
        let installed = [
            Self::UsrBin,
            Self::UsrSbin,
            Self::UsrLocalBin,
            Self::UsrLocalSbin,
        ];
        installed
            .into_iter()
            .find(|it| host.only_root_can_replace(it.path()) && host.is_this_program(it.path()))
            .unwrap_or(Self::Copy)
    }

    /// Brings the copy up to date, if it is the copy.
    pub fn install(self, host: &Host) -> Result<(), Failure> {
        if self != Self::Copy {
            return Ok(());
        }
        let fail = |why: String| {
            let message = format!(
                "cannot copy this program to {} for the boot unit: {why}",
                self.path()
            );
            Failure::new(
                FailureKind::Io,
                message,
                "install it as /usr/local/bin/dgx-tune, owned by root, and run it from there",
            )
        };
        if !host.can_run_program_from_state() {
            return Err(fail(
                "/var/lib is mounted noexec, or others can write to it".to_owned(),
            ));
        }
        let own = std::fs::read(OWN_PROGRAM).map_err(|error| fail(cause(&error)))?;
        if host.read_bytes(self.path()).is_ok_and(|copy| copy == own)
            && host.require_trusted(self.path()).is_ok()
        {
            return Ok(());
        }
        host.replace(self.path(), &own, Access::PROGRAM)
            .map_err(|error| fail(cause(&error)))
    }
}
