//! As much of this boot's log as the kernel's buffer still holds.

use std::io::ErrorKind;
use std::time::Duration;

use jiff::Timestamp;

use crate::host::cause;
use crate::machine::Machine;

#[derive(Debug)]
pub struct KernelLog {
    pub lines: Vec<LogLine>,
    /// The lines before this time were left out.
    pub since: Option<Timestamp>,
}

#[derive(Debug)]
pub struct LogLine {
    /// By the kernel's clock, which starts at boot.
    pub time: Option<Duration>,
    pub message: String,
}

impl LogLine {
    /// Reads a record of /dev/kmsg: `priority,sequence,microseconds,flags;message`.
    fn parse(record: &str) -> Self {
        let record = record.trim_end();
        if let Some((header, message)) = record.split_once(';')
            && let Some(Ok(microseconds)) = header.split(',').nth(2).map(str::parse)
        {
            return Self {
                time: Some(Duration::from_micros(microseconds)),
                message: message.to_owned(),
            };
        }
        Self {
            time: None,
            message: record.to_owned(),
        }
    }
}

impl Machine<'_> {
    /// The error says why it cannot be read.
    pub(super) fn kernel_log(&self, since: Option<Timestamp>) -> Result<KernelLog, String> {
        let records = match self.host.kernel_log() {
            Ok(records) => records,
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                return Err("only root can read the kernel log".to_owned());
            }
            Err(error) => return Err(format!("cannot read /dev/kmsg: {}", cause(&error))),
        };
        let mut lines: Vec<LogLine> = records.iter().map(|it| LogLine::parse(it)).collect();
        // If nothing tells when the machine booted, no line is known to be an old one.
        let Some(start) = since.and_then(|time| self.host.kernel_clock_at(time)) else {
            return Ok(KernelLog { lines, since: None });
        };
        lines.retain(|line| line.time.is_none_or(|time| time >= start));
        Ok(KernelLog { lines, since })
    }
}
