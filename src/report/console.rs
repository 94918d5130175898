//! The one owner of stdout and stderr.

use std::cell::RefCell;
use std::io::{self, Write};
use std::path::Path;

use anstream::AutoStream;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use super::monitors::{self, Tally};
use super::page::{Page, Tone};
use super::{Detail, Envelope, Exit, Format, Report, VERSION};
use crate::error::{Failure, FailureKind};
use crate::host::{Destination, cause};

/// The version of the JSON reports.
const SCHEMA: u32 = 1;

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
        let destination = Destination::open(path).map_err(|error| unwritable(path, &error))?;
        self.output = Some(destination);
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

    /// A line on stderr that says how the work goes. It is no part of any report.
    pub fn tell(&self, line: &str) {
        if self.detail > Detail::Quiet {
            writeln!(io::stderr(), "{line}").ok();
        }
    }

    /// A bar on stderr, if that is a terminal. It clears itself when dropped.
    pub fn progress(&self) -> impl Fn(&str, usize, usize) + use<> {
        let bar = if self.detail == Detail::Quiet {
            ProgressBar::hidden()
        } else {
            ProgressBar::no_length()
        };
        let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {msg}")
            .unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = bar.with_style(style).with_finish(ProgressFinish::AndClear);
        move |name, step, total| {
            bar.set_length(total as u64);
            bar.set_position(step as u64);
            bar.set_message(name.to_owned());
        }
    }

    pub fn warn(&self, warning: impl Into<String>) {
        let warning = warning.into();
        let mut page = Page::default();
        page.labelled(Tone::Caution, "warning:", &warning);
        anstream::stderr().write_all(page.as_bytes()).ok();
        self.warnings.borrow_mut().push(warning);
    }

    pub fn print(&self, report: &impl Report) -> Exit {
        let written = self.write(&self.render(report));
        if let Some(failure) = report.failure() {
            print_error(failure);
        }
        if let Err(failure) = written {
            print_error(&failure);
            return report.exit().max(Exit::CouldNotTell);
        }
        report.exit()
    }

    pub fn fail(&self, failure: Failure) -> Exit {
        self.print(&Stopped {
            changed: false,
            failure,
        })
    }

    /// Sends the debug log to stderr.
    pub fn start_log(&self) {
        tracing_subscriber::fmt()
            .with_writer(io::stderr)
            .with_max_level(tracing::Level::DEBUG)
            .without_time()
            .with_target(false)
            .log_internal_errors(false)
            .init();
    }

    fn render(&self, report: &impl Report) -> String {
        match self.format {
            Format::Text => self.text(report),
            Format::Json => self.json(report),
            Format::Markdown => report.markdown(self.detail),
            Format::Junit => monitors::junit(&Tally::of(&self.command, report)),
            Format::Prometheus => monitors::prometheus(&Tally::of(&self.command, report)),
            Format::Oneline => monitors::one_line(&Tally::of(&self.command, report)),
        }
    }

    fn text(&self, report: &impl Report) -> String {
        let mut page = Page::default();
        let is_notable = report.exit() != Exit::Fine || report.has_warnings();
        if self.detail > Detail::Quiet || is_notable || report.is_data() {
            report.text(&mut page, self.detail);
        }
        page.into()
    }

    fn json(&self, report: &impl Report) -> String {
        let envelope = Envelope {
            schema: SCHEMA,
            version: VERSION,
            command: &self.command,
            report,
            warnings: &self.warnings.borrow(),
            error: report.failure(),
        };
        serde_json::to_string_pretty(&envelope).unwrap_or_default() + "\n"
    }

    fn write(&self, text: &str) -> Result<(), Failure> {
        if let Some(destination) = &self.output {
            let unstyled = anstream::adapter::strip_str(text).to_string();
            return destination
                .write(&unstyled)
                .map_err(|error| unwritable(&destination.path, &error));
        }
        // A reader that has gone away has lost nothing that it wanted; a full disk has.
        if let Err(error) = write_stdout(text)
            && error.kind() == io::ErrorKind::StorageFull
        {
            return Err(unwritable(Path::new("stdout"), &error));
        }
        Ok(())
    }
}

fn write_stdout(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout();
    // Styles are stripped beforehand, so that the report goes out in one write.
    let mut whole = AutoStream::new(Vec::new(), AutoStream::choice(&stdout));
    whole.write_all(text.as_bytes())?;
    stdout.write_all(&whole.into_inner())?;
    stdout.flush()
}

fn unwritable(place: &Path, error: &io::Error) -> Failure {
    let place = place.display();
    Failure::new(
        FailureKind::Io,
        format!("cannot write the report to {place}: {}", cause(error)),
        "choose a place that exists, has room and is writable",
    )
}

fn print_error(failure: &Failure) {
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
