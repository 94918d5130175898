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
use super::error::Error;
use super::protocol::{Message, Question};
use crate::host::OWN_PROGRAM;
use crate::host::child::ignore_requests_to_stop;

pub struct Worker {
    process: Child,
    socket: BufReader<UnixStream>,
    deadlines: Deadlines,
    has_started: bool,
    /// The library function that it has last said it is calling.
    calling: String,
}

pub enum Reply {
    Answer(Result<Value, Error>),
    /// The worker hung or died, and is of no more use.
    WorkerLost(Error),
}

impl Worker {
    pub fn start(library: &Path, deadlines: Deadlines) -> io::Result<Self> {
        tracing::debug!("starting NVML from {}", library.display());
        let (ours, theirs) = UnixStream::pair()?;
        // It shares no output with us, since a stuck one would hold the caller's pipe open.
        // It ignores SIGTERM, which systemd sends to all of a unit, since an apply that is undoing
        // itself still needs it.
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
            calling: String::new(),
        })
    }

    pub fn ask(&mut self, question: &Question) -> Reply {
        self.calling = "NVML".to_owned();
        let error = match self.exchange(question) {
            Ok(answer) => return Reply::Answer(answer),
            Err(error) => error,
        };
        self.process.kill().ok();
        self.socket.get_ref().shutdown(Shutdown::Both).ok();
        let message = if error.kind() == io::ErrorKind::WouldBlock {
            Deadlines::ran_out(&self.calling, self.deadline())
        } else {
            format!("{} crashed", self.calling)
        };
        Reply::WorkerLost(Error::other(message))
    }

    fn exchange(&mut self, question: &Question) -> io::Result<Result<Value, Error>> {
        let line = format!("{}\n", json!(question));
        self.socket.get_ref().write_all(line.as_bytes())?;
        loop {
            match self.receive()? {
                Message::Started => self.has_started = true,
                Message::Calling(function) => self.calling = function,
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
    /// Waits for nvmlShutdown, but reaps only briefly: a process that is stuck in the driver
    /// ignores even SIGKILL.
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
