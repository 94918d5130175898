//! Rendering. Nothing else prints: results go to stdout, warnings and errors to stderr.

mod bench;
mod compare;
mod doctor;
mod env;
mod exit;
mod fold;
mod inspect;
mod markdown;
mod page;
mod profiles;
mod reclaim;
mod settings;
mod sheet;
mod status;
mod topo;

use std::cell::RefCell;
use std::io::{self, Write};

use anstream::AutoStream;
use serde::Serialize;

use crate::error::Failure;
use page::{Page, Tone};

pub use bench::{Contested, Probed};
pub use compare::Comparison;
pub use doctor::{Diagnosis, Findings};
pub use env::Environment;
pub use exit::Exit;
pub use inspect::Inspection;
pub use profiles::{ProfileCheck, ProfileList, ProfileShow};
pub use reclaim::Reclaimed;
pub use settings::{Origin, Settings, View};
pub use status::JournalStatus;
pub use topo::{CpuBind, TopologyReport};

const SCHEMA: u32 = 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    /// For inspect and compare
    Markdown,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    /// Only what makes the exit code other than 0.
    Quiet,
    Normal,
    Everything,
}

pub trait Report: Serialize {
    fn text(&self, page: &mut Page, detail: Detail);

    /// A format that only this report's command accepts.
    fn other(&self, _: Format, _: Detail) -> String {
        String::new()
    }

    fn exit(&self) -> Exit {
        Exit::Fine
    }

    fn failure(&self) -> Option<&Failure> {
        None
    }
}

#[derive(Serialize)]
struct Envelope<'a, R> {
    schema: u32,
    command: &'a str,
    #[serde(flatten)]
    report: &'a R,
    warnings: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a Failure>,
}

pub struct Console {
    command: String,
    format: Format,
    detail: Detail,
    warnings: RefCell<Vec<String>>,
}

impl Console {
    pub fn new(command: String, format: Format, detail: Detail) -> Self {
        Self { command, format, detail, warnings: RefCell::default() }
    }

    pub fn warn(&self, warning: impl Into<String>) {
        let warning = warning.into();
        let mut page = Page::default();
        page.labelled(Tone::Caution, "warning:", &warning);
        anstream::stderr().write_all(page.as_bytes()).ok();
        self.warnings.borrow_mut().push(warning);
    }

    pub fn print(&self, report: &impl Report) -> Exit {
        let written = match self.format {
            Format::Json => {
                let warnings = &self.warnings.borrow();
                let envelope = Envelope {
                    schema: SCHEMA,
                    command: &self.command,
                    report,
                    warnings,
                    error: report.failure(),
                };
                serde_json::to_string_pretty(&envelope)
                    .map_err(io::Error::from)
                    .and_then(|json| put(format!("{json}\n").as_bytes()))
            }
            Format::Text => {
                let mut page = Page::default();
                if self.detail > Detail::Quiet || report.exit() != Exit::Fine {
                    report.text(&mut page, self.detail);
                }
                put(page.as_bytes())
            }
            other => put(report.other(other, self.detail).as_bytes()),
        };
        if let Some(failure) = report.failure() {
            complain(failure);
        }
        // A reader that has gone away has lost nothing that it wanted; a full disk has.
        match written {
            Err(error) if error.kind() == io::ErrorKind::StorageFull => {
                self.warn("the report was cut short: no space is left where stdout goes");
                report.exit().max(Exit::CouldNotTell)
            }
            _ => report.exit(),
        }
    }

    pub fn fail(&self, failure: Failure) -> Exit {
        self.print(&Stopped { changed: false, failure })
    }

    /// Sends each write and each start of NVML to stderr.
    pub fn trace_writes(&self) {
        let logger =
            tracing_subscriber::fmt().with_writer(io::stderr).with_max_level(tracing::Level::DEBUG);
        logger.without_time().with_target(false).log_internal_errors(false).init();
    }
}

fn put(bytes: &[u8]) -> io::Result<()> {
    // Styles are stripped beforehand, so that the report goes out in one write.
    let mut whole = AutoStream::new(Vec::new(), AutoStream::choice(&io::stdout()));
    whole.write_all(bytes)?;
    io::stdout().write_all(&whole.into_inner()).and_then(|()| io::stdout().flush())
}

fn complain(failure: &Failure) {
    let mut page = Page::default();
    page.labelled(Tone::Bad, "error:", &failure.message);
    if let Some(location) = &failure.location {
        page.labelled(Tone::Faint, " -->", &location.to_string());
    }
    page.labelled(Tone::Strong, "help:", &failure.hint);
    anstream::stderr().write_all(page.as_bytes()).ok();
}

/// A command that could not start.
#[derive(Serialize)]
struct Stopped {
    changed: bool,
    #[serde(skip)]
    failure: Failure,
}

impl Report for Stopped {
    fn text(&self, _: &mut Page, _: Detail) {}

    fn exit(&self) -> Exit {
        Exit::CouldNotTell
    }

    fn failure(&self) -> Option<&Failure> {
        Some(&self.failure)
    }
}
