//! Lines for the system's log. journald, rsyslog and BusyBox all listen on the same local socket.

use std::cell::OnceCell;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use nix::fcntl::OFlag;
use nix::libc::{LOG_DAEMON, LOG_NOTICE};

use super::{Host, cause, is_missing};

const SOCKET: &str = "/dev/log";
/// A logger that hangs must not hold up a rollback.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct SystemLog {
    /// After the first failure, nothing more is tried.
    failure: OnceCell<io::Error>,
}

impl Host {
    pub fn log(&self, message: &str) {
        let failure = &self.system_log.failure;
        if failure.get().is_none()
            && let Err(error) = self.send_to_log(message)
        {
            failure.get_or_init(|| error);
        }
    }

    /// Why something could not be logged. An image that is not running has no log to miss.
    pub fn log_failure(&self) -> Option<String> {
        let error = self.system_log.failure.get()?;
        if self.root().is_some() && is_missing(error) {
            return None;
        }
        Some(format!(
            "the system's log lacks some or all of these changes: {SOCKET}: {}",
            cause(error)
        ))
    }

    fn send_to_log(&self, message: &str) -> io::Result<()> {
        // Through a descriptor, so that under `--root` it is the tree's socket and never ours.
        let logger = self.open(SOCKET, OFlag::O_PATH)?;
        let address = format!("/proc/self/fd/{}", logger.as_raw_fd());
        let priority = LOG_DAEMON | LOG_NOTICE;
        let line = format!("<{priority}>dgx-tune[{}]: {message}", std::process::id());
        let socket = UnixDatagram::unbound()?;
        socket.set_write_timeout(Some(PATIENCE))?;
        socket.send_to(line.as_bytes(), address)?;
        Ok(())
    }
}
