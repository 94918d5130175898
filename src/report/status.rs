//! What the journal says. No knob is read for it: that is what verify does.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::page::{Line, Page, Tone};
use super::{Detail, Report, fold};
use crate::engine::{Row, Status};
use crate::journal::{Entry, Journal, Outcome};
use crate::knob::Knob;
use crate::target::Key;

#[derive(Serialize, JsonSchema)]
pub struct JournalStatus {
    profile: Option<String>,
    sources: Vec<String>,
    persist: bool,
    excluded: Vec<Key>,
    interrupted: bool,
    /// Whether the machine has rebooted since the journal was written.
    rebooted: bool,
    boot_skipped: Option<String>,
    settings: Vec<Row>,
    /// Newest first.
    history: Vec<Applied>,
}

#[derive(Serialize, JsonSchema)]
struct Applied {
    #[schemars(with = "String")]
    time: Timestamp,
    profile: String,
}

impl JournalStatus {
    pub fn new(journal: &Journal, interrupted: bool) -> Self {
        let active = journal.active().cloned().unwrap_or_default();
        Self {
            profile: journal.active().map(|target| target.profile.clone()),
            sources: active.sources,
            persist: active.boot.is_some(),
            excluded: active.excluded,
            interrupted,
            rebooted: journal.rebooted,
            boot_skipped: journal.boot_skipped.clone(),
            settings: journal
                .entries
                .iter()
                .filter(|(knob, entry)| {
                    !matches!(knob, Knob::Folder { .. }) && !entry.is_witness(knob)
                })
                .map(row)
                .collect(),
            history: journal
                .history
                .iter()
                .rev()
                .map(|step| Applied {
                    time: step.time,
                    profile: step.target.profile.clone(),
                })
                .collect(),
        }
    }
}

fn row((knob, entry): (&Knob, &Entry)) -> Row {
    let (status, ours) = match &entry.outcome {
        Outcome::Observed(ours) => (Status::Changed, Some(ours)),
        Outcome::Interrupted => (Status::Unknown, None),
    };
    let terms = ours.unwrap_or(&entry.baseline);
    Row {
        knob: knob.name(terms),
        instance: knob.instance(),
        place: knob.instance(),
        previous: Some(knob.show(&entry.baseline, terms)),
        wanted: ours.map(|ours| knob.show(ours, terms)),
        ..Row::bare(&entry.cause.key, status)
    }
}

impl Report for JournalStatus {
    fn text(&self, page: &mut Page, _: Detail) {
        match &self.profile {
            Some(profile) => page.labelled(Tone::Strong, "Active profile:", profile),
            None if self.settings.is_empty() => {
                return page.line(
                    Tone::Plain,
                    "No profile is active, and there is nothing to undo.",
                );
            }
            None => page.line(
                Tone::Plain,
                "No profile is active. A rollback left these; `rollback --dry-run` says why:",
            ),
        }
        let lasts = match (&self.boot_skipped, self.persist, self.rebooted) {
            (Some(why), ..) => format!("This boot was skipped: {why}."),
            (_, true, false) => "It is applied again at each boot.".to_owned(),
            (_, true, true) => "The boot unit has not run since the last reboot.".to_owned(),
            (_, false, false) => "It lasts until reboot.".to_owned(),
            (_, false, true) => {
                "A reboot has undone all but its files: it was applied without --persist."
                    .to_owned()
            }
        };
        if self.profile.is_some() {
            page.line(Tone::Plain, &lasts);
        }
        page.gap();
        let excluded: Vec<Row> = self
            .excluded
            .iter()
            .map(|key| Row::bare(key, Status::Excluded))
            .collect();
        page.table(&fold::table(
            self.settings.iter().chain(&excluded),
            |status| format!("{status:?}").to_lowercase(),
        ));
        page.gap();
        if !self.history.is_empty() {
            page.line(Tone::Strong, "History, newest first:");
        }
        let line = |step: &Applied| Line {
            cells: vec![
                (Tone::Faint, step.time.to_string()),
                (Tone::Plain, step.profile.clone()),
            ],
            below: vec![],
        };
        page.table(&self.history.iter().map(line).collect::<Vec<_>>());
    }
}
