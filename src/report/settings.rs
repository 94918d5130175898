//! The report of plan, apply, verify, rollback and the boot run.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::page::{Page, Tone};
use super::{Case, Detail, Exit, Findings, Report, fold};
use crate::engine::{Row, Status};
use crate::error::Failure;
use crate::tuners::Rival;

/// Where a command's target came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Named,
    Auto,
    Stored,
    Reread,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum View {
    /// Drift is what would change, and no fault.
    Preview,
    Check {
        strict: bool,
    },
    Done,
    /// It gave up, whatever the rows say.
    Abandoned,
}

#[derive(Serialize, JsonSchema)]
pub struct Settings {
    pub machine: String,
    pub profile: Option<String>,
    pub profile_source: Option<Origin>,
    /// The same on all machines that have the same settings.
    pub profile_hash: Option<String>,
    /// In a preview, whether it would.
    pub changed: bool,
    pub settings: Vec<Row>,
    pub rivals: Vec<Rival>,
    pub notes: Vec<String>,
    /// Under `verify --health`.
    #[serde(flatten)]
    pub health: Option<Findings>,
    #[serde(skip)]
    pub view: View,
    #[serde(skip)]
    pub failure: Option<Failure>,
}

impl Settings {
    pub fn new(machine: String, view: View, mut rows: Vec<Row>) -> Self {
        // By length first, so that cpu2 comes before cpu10.
        rows.sort_by_cached_key(|row| {
            (
                row.tuner,
                row.knob.clone(),
                row.place.as_ref().map(|place| (place.len(), place.clone())),
            )
        });
        let changed = rows.iter().any(|row| {
            if view == View::Preview {
                row.status == Status::Drift
            } else {
                row.previous.is_some()
            }
        });
        Self {
            machine,
            profile: None,
            profile_source: None,
            profile_hash: None,
            changed,
            settings: rows,
            rivals: vec![],
            notes: vec![],
            health: None,
            view,
            failure: None,
        }
    }

    pub fn note_if(&mut self, applies: bool, note: impl Into<String>) {
        self.notes.extend(applies.then(|| note.into()));
    }

    fn exit_of(&self, row: &Row) -> Exit {
        match (self.view, row.status) {
            (View::Preview, Status::Drift) => Exit::Fine,
            (view, _) => Exit::of(row, view == View::Check { strict: true }),
        }
    }

    fn word(&self, status: Status) -> String {
        match (self.view, status) {
            (View::Preview, Status::Drift) => "change".to_owned(),
            _ => format!("{status:?}").to_lowercase(),
        }
    }

    fn heading(&self) -> String {
        let origin = match self.profile_source {
            Some(Origin::Auto) => " (matches this machine)",
            Some(Origin::Stored) => " (active, as stored)",
            Some(Origin::Reread) => " (active, read again)",
            Some(Origin::Named) | None => "",
        };
        let profile = self
            .profile
            .as_ref()
            .map(|name| format!("profile {name}{origin}"));
        [self.machine.clone()]
            .into_iter()
            .chain(profile)
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join(" · ")
    }

    fn tally(&self) -> Option<String> {
        let mut counts: BTreeMap<Status, usize> = BTreeMap::new();
        self.settings
            .iter()
            .for_each(|row| *counts.entry(row.status).or_default() += 1);
        let part = |(status, count): (Status, usize)| match (self.view, status) {
            (View::Preview, Status::Drift) => format!("{count} to change"),
            (View::Preview | View::Done | View::Abandoned, Status::Ok) => {
                format!("{count} already right")
            }
            _ => format!("{count} {}", self.word(status)),
        };
        counts
            .into_iter()
            .map(part)
            .reduce(|all, part| format!("{all}, {part}"))
            .map(|all| all + ".")
    }

    fn knobs_text(&self, page: &mut Page, detail: Detail) {
        let shown = self.settings.iter().filter(|row| match detail {
            Detail::Quiet => self.exit_of(row) != Exit::Fine,
            Detail::Normal => {
                row.status != Status::Ok || (row.detail.is_some() && row.instance.is_some())
            }
            Detail::Everything => true,
        });
        let table = fold::table(shown, |status| self.word(status));
        if detail == Detail::Quiet {
            return page.table(&table);
        }
        page.line(Tone::Strong, &self.heading());
        page.gap();
        page.table(&table);
        page.gap();
        for Rival {
            knob,
            source,
            value,
        } in &self.rivals
        {
            page.labelled(
                Tone::Caution,
                "Other owner:",
                &format!("{source} sets {knob} to {value}"),
            );
        }
        page.gap();
        for line in self.tally().iter().chain(&self.notes) {
            page.line(Tone::Plain, line);
        }
    }
}

impl Report for Settings {
    fn text(&self, page: &mut Page, detail: Detail) {
        self.knobs_text(page, detail);
        if let Some(health) = &self.health {
            page.gap();
            health.text(page, detail);
        }
    }

    fn cases(&self) -> Vec<Case> {
        let case = |row: &Row| {
            let values = row
                .actual
                .as_ref()
                .zip(row.wanted.as_ref())
                .map(|(actual, wanted)| format!("{actual}, wanted {wanted}"));
            Case {
                tuner: Some(row.tuner.name()),
                name: row.knob.clone(),
                instance: row.instance.clone(),
                status: self.word(row.status),
                exit: self.exit_of(row),
                passed: row.status == Status::Ok,
                message: values
                    .into_iter()
                    .chain(row.detail.iter().map(|detail| detail.replace('\n', "; ")))
                    .collect::<Vec<_>>()
                    .join("; "),
            }
        };
        self.settings
            .iter()
            .map(case)
            .chain(self.health.iter().flat_map(Findings::cases))
            .collect()
    }

    fn profile(&self) -> Option<(&str, &str)> {
        self.profile.as_deref().zip(self.profile_hash.as_deref())
    }

    fn exit(&self) -> Exit {
        let least = match (self.view, &self.failure) {
            (View::Abandoned, _) | (View::Done, Some(_)) => Exit::Fault,
            (_, Some(_)) => Exit::CouldNotTell,
            (_, None) => Exit::Fine,
        };
        self.settings
            .iter()
            .map(|row| self.exit_of(row))
            .chain(self.health.as_ref().map(Findings::exit))
            .fold(least, Exit::max)
    }

    fn failure(&self) -> Option<&Failure> {
        self.failure.as_ref()
    }
}
