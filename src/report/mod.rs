//! Rendering. Nothing else prints: results go to stdout, warnings and errors to stderr.

mod bench;
mod compare;
mod console;
mod doctor;
mod env;
mod exit;
mod fold;
mod import;
mod inspect;
mod markdown;
mod monitors;
mod optimize;
mod page;
mod profile_check;
mod profiles;
mod reclaim;
mod schemas;
mod settings;
mod settings_text;
mod status;
mod topo;
mod values;

use schemars::JsonSchema;
use serde::Serialize;

use crate::error::Failure;
use monitors::{Case, ProfileInfo};
use page::Page;

pub use bench::{AbReport, Probed};
pub use compare::FleetReport;
pub use console::Console;
pub use doctor::{Diagnosis, Findings};
pub use env::Environment;
pub use exit::{Exit, Strictness};
pub use import::import_summary;
pub use inspect::{Inspection, Tuning};
pub use optimize::{Optimized, SearchGoal, SearchProgress};
pub use page::first_names;
pub use profile_check::{CheckedFile, CheckedProfiles, ProfileCheck, ValidProfile};
pub use profiles::{Captured, ProfileList, ProfileShow};
pub use reclaim::Reclaimed;
pub use schemas::schemas;
pub use settings::{Settings, Staleness, View};
pub use status::JournalStatus;
pub use topo::{CpuBind, Netplan, TopologyReport};

/// The program's own, which every report gives.
const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    Markdown,
    Junit,
    Prometheus,
    Oneline,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    /// Only warnings, and what makes the exit code other than 0.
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

    /// Whether `-q` has something to show although the exit code is 0.
    fn has_warnings(&self) -> bool {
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

    /// Only for the commands that take the monitors' formats.
    fn profile(&self) -> Option<ProfileInfo<'_>> {
        None
    }

    fn exit(&self) -> Exit {
        Exit::Fine
    }

    fn failure(&self) -> Option<&Failure> {
        None
    }
}

// What every JSON report has around it.
#[derive(Serialize, JsonSchema)]
struct Envelope<'a, R> {
    schema: u32,
    /// Of dgx-tune.
    version: &'static str,
    command: &'a str,
    #[serde(flatten)]
    report: &'a R,
    warnings: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a Failure>,
}
