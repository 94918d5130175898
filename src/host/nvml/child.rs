//! The parent's end of one NVML worker.

use std::io::{self, BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};

use super::Deadlines;
use super::protocol::{Error, Message, Request};
use crate::host::OWN_PROGRAM;
use crate::host::child::ignore_requests_to_stop;

pub struct Worker {
    process: Child,
    socket: BufReader<UnixStream>,
    deadlines: Deadlines,
    has_started: bool,
}

/// The worker hung or died, and is of no more use.
pub struct Lost(pub Error);

impl Worker {
    pub fn start(library: &Path, deadlines: Deadlines) -> io::Result<Self> {
        tracing::debug!("starting NVML from {}", library.display());
        let (ours, theirs) = UnixStream::pair()?;
        // It shares no output with us, since a stuck one would hold the caller's pipe open.
        // An apply that is undoing itself still needs it, and systemd sends its SIGTERM to all of a unit.
        let process = ignore_requests_to_stop(&mut Command::new(OWN_PROGRAM))
            .arg0("dgx-tune")
            .args(["nvml-worker", "--"])
            .arg(library)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        Ok(Self {
            process,
            socket: BufReader::new(ours),
            deadlines,
            has_started: false,
        })
    }

    pub fn ask(&mut self, request: &Request) -> Result<Result<Value, Error>, Lost> {
        let mut call = "NVML".to_owned();
        self.converse(request, &mut call).map_err(|error| {
            self.process.kill().ok();
            self.socket.get_ref().shutdown(Shutdown::Both).ok();
            Lost(Error::Failed(match error.kind() {
                io::ErrorKind::WouldBlock => Deadlines::ran_out(&call, self.deadline()),
                _ => format!("{call} crashed"),
            }))
        })
    }

    fn converse(
        &mut self,
        request: &Request,
        call: &mut String,
    ) -> io::Result<Result<Value, Error>> {
        self.socket
            .get_ref()
            .write_all(format!("{}\n", json!(request)).as_bytes())?;
        loop {
            match self.receive()? {
                Message::Started => self.has_started = true,
                Message::Calling(name) => *call = name,
                Message::Done(answer) => return Ok(answer),
            }
        }
    }

    fn deadline(&self) -> Duration {
        if self.has_started {
            self.deadlines.call
        } else {
            self.deadlines.start
        }
    }

    fn receive(&mut self) -> io::Result<Message> {
        let mut left = self.deadline();
        if !self.has_started && left > Deadlines::NOTICEABLE {
            self.socket
                .get_ref()
                .set_read_timeout(Some(Deadlines::NOTICEABLE))?;
            if self.socket.fill_buf().is_err() {
                (self.deadlines.on_slow_start)();
                left -= Deadlines::NOTICEABLE;
            }
        }
        self.socket.get_ref().set_read_timeout(Some(left))?;
        let mut line = String::new();
        self.socket.read_line(&mut line)?;
        Ok(serde_json::from_str(&line)?)
    }
}

impl Drop for Worker {
    /// Waits for nvmlShutdown, but reaps only briefly: a process stuck in the driver ignores even SIGKILL.
    fn drop(&mut self) {
        self.socket.get_ref().shutdown(Shutdown::Write).ok();
        io::copy(&mut self.socket, &mut io::sink()).ok();
        self.process.kill().ok();
        for _ in 0..1000 {
            if !matches!(self.process.try_wait(), Ok(None)) {
                break;
            }
            std::thread::sleep(Duration::from_micros(100));
        }
    }
}
