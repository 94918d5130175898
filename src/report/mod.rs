//! Rendering. Nothing else prints: results go to stdout, warnings and errors to stderr.

mod bench;
mod compare;
mod doctor;
mod env;
mod exit;
mod fold;
mod gpu_lines;
mod inspect;
mod markdown;
mod monitors;
mod page;
mod profiles;
mod reclaim;
mod schemas;
mod settings;
mod sheet;
mod status;
mod topo;

use std::cell::RefCell;
use std::io::{self, Write};
use std::path::Path;

use anstream::AutoStream;
use schemars::JsonSchema;
use serde::Serialize;

use crate::error::{Failure, FailureKind};
use crate::host::{Destination, cause};
use monitors::{Case, Tally};
use page::{Page, Tone};

pub use bench::{AbReport, Probed};
pub use compare::FleetReport;
pub use doctor::{Diagnosis, Findings};
pub use env::Environment;
pub use exit::Exit;
pub use inspect::Inspection;
pub use profiles::{Captured, ProfileCheck, ProfileList, ProfileShow};
pub use reclaim::Reclaimed;
pub use schemas::schemas;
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
    /// For verify and doctor
    Junit,
    /// For verify and doctor
    Prometheus,
    /// For verify and doctor: at most 80 characters
    Oneline,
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

    /// Whether another program reads its text, which `-q` must then not take away.
    fn is_data(&self) -> bool {
        false
    }

    /// Only for the commands that take `--format markdown`.
    fn markdown(&self, _: Detail) -> String {
        String::new()
    }

    /// Only for the commands that take the monitors' formats.
    fn cases(&self) -> Vec<Case> {
        vec![]
    }

    /// Its name and hash.
    fn profile(&self) -> Option<(&str, &str)> {
        None
    }

    fn exit(&self) -> Exit {
        Exit::Fine
    }

    fn failure(&self) -> Option<&Failure> {
        None
    }
}

#[derive(Serialize, JsonSchema)]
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
    /// In place of stdout.
    output: Option<Destination>,
    warnings: RefCell<Vec<String>>,
}

impl Console {
    pub fn new(command: String, format: Format, detail: Detail) -> Self {
        Self {
            command,
            format,
            detail,
            output: None,
            warnings: RefCell::default(),
        }
    }

    /// A place that cannot be written is refused now, before the command has done anything.
    pub fn send_to(&mut self, path: &Path) -> Result<(), Failure> {
        self.output = Some(Destination::open(path).map_err(|error| unwritable(path, &error))?);
        Ok(())
    }

    /// Tells why nothing seems to happen. It is no part of any report.
    pub fn waiting(&self, line: &'static str) -> Box<dyn Fn()> {
        let quiet = self.detail == Detail::Quiet;
        Box::new(move || {
            if !quiet {
                writeln!(io::stderr(), "{line}").ok();
            }
        })
    }

    pub fn warn(&self, warning: impl Into<String>) {
        let warning = warning.into();
        let mut page = Page::default();
        page.labelled(Tone::Caution, "warning:", &warning);
        anstream::stderr().write_all(page.as_bytes()).ok();
        self.warnings.borrow_mut().push(warning);
    }

    pub fn print(&self, report: &impl Report) -> Exit {
        let text = self.render(report);
        let written = match &self.output {
            Some(destination) => {
                destination.write(&anstream::adapter::strip_str(&text).to_string())
            }
            // A reader that has gone away has lost nothing that it wanted; a full disk has.
            _ => put(text.as_bytes()).or_else(|error| {
                if error.kind() == io::ErrorKind::StorageFull {
                    Err(error)
                } else {
                    Ok(())
                }
            }),
        };
        report.failure().into_iter().for_each(complain);
        let Err(error) = written else {
            return report.exit();
        };
        complain(&unwritable(
            self.output
                .as_ref()
                .map_or(Path::new("stdout"), |it| &it.path),
            &error,
        ));
        report.exit().max(Exit::CouldNotTell)
    }

    fn render(&self, report: &impl Report) -> String {
        let (command, failure) = (self.command.as_str(), report.failure());
        let tally = || Tally {
            command,
            profile: report.profile(),
            cases: report.cases(),
            failure,
            exit: report.exit(),
        };
        match self.format {
            Format::Text => {
                let mut page = Page::default();
                if self.detail > Detail::Quiet || report.exit() != Exit::Fine || report.is_data() {
                    report.text(&mut page, self.detail);
                }
                page.into()
            }
            Format::Json => {
                let envelope = Envelope {
                    schema: SCHEMA,
                    command,
                    report,
                    warnings: &self.warnings.borrow(),
                    error: failure,
                };
                serde_json::to_string_pretty(&envelope).unwrap_or_default() + "\n"
            }
            Format::Markdown => report.markdown(self.detail),
            Format::Junit => tally().junit(),
            Format::Prometheus => tally().prometheus(),
            Format::Oneline => tally().one_line(),
        }
    }

    pub fn fail(&self, failure: Failure) -> Exit {
        self.print(&Stopped {
            changed: false,
            failure,
        })
    }

    /// Sends each write and each start of NVML to stderr.
    pub fn trace_writes(&self) {
        let logger = tracing_subscriber::fmt()
            .with_writer(io::stderr)
            .with_max_level(tracing::Level::DEBUG);
        logger
            .without_time()
            .with_target(false)
            .log_internal_errors(false)
            .init();
    }
}

fn put(bytes: &[u8]) -> io::Result<()> {
    // Styles are stripped beforehand, so that the report goes out in one write.
    let mut whole = AutoStream::new(Vec::new(), AutoStream::choice(&io::stdout()));
    whole.write_all(bytes)?;
    io::stdout()
        .write_all(&whole.into_inner())
        .and_then(|()| io::stdout().flush())
}

fn unwritable(place: &Path, error: &io::Error) -> Failure {
    let message = format!(
        "cannot write the report to {}: {}",
        place.display(),
        cause(error)
    );
    Failure::new(
        FailureKind::Io,
        message,
        "choose a place that exists, has room and is writable",
    )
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
