//! What the journal says. No knob is read for it: that is what verify does.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::fold::fold;
use super::page::{Line, Page, Tone};
use super::{Detail, Report, View};
use crate::engine::{Row, Shown, Status};
use crate::host::Hints;
use crate::journal::{Entry, Journal, Lease, LeaseName, Outcome};
use crate::knob::Knob;
use crate::profile::Sets;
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
    /// Newest first, which is the one that wins.
    leases: Vec<HeldLease>,
    #[serde(skip)]
    how_to_end_a_lease: String,
}

#[derive(Serialize, JsonSchema)]
struct Applied {
    #[schemars(with = "String")]
    time: Timestamp,
    profile: String,
    /// Who made it. Null for a step of a version that did not record that.
    user: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct HeldLease {
    name: LeaseName,
    #[schemars(with = "String")]
    time: Timestamp,
    profile: String,
    user: String,
    /// What it sets or unsets.
    keys: Vec<Key>,
    /// It no longer counts, but some of it is still to be undone.
    ended: bool,
}

impl From<&Lease> for HeldLease {
    fn from(lease: &Lease) -> Self {
        Self {
            name: lease.name.clone(),
            time: lease.time,
            profile: lease.target.profile.clone(),
            user: lease.user.clone(),
            keys: lease.keys().cloned().collect(),
            ended: lease.ended,
        }
    }
}

impl JournalStatus {
    pub fn new(journal: &Journal, interrupted: bool, hints: &Hints) -> Self {
        let active = journal.active().cloned().unwrap_or_default();
        let mut history = vec![];
        for step in journal.history().iter().rev() {
            history.push(Applied {
                time: step.time,
                profile: step.target.profile.clone(),
                user: step.user.clone(),
            });
        }
        Self {
            profile: journal.active().map(|target| target.profile.clone()),
            sources: active.sources,
            persist: journal.has_boot_unit(),
            excluded: active.excluded,
            interrupted,
            rebooted: journal.rebooted,
            boot_skipped: journal.boot_skipped.clone(),
            settings: journal
                .entries
                .iter()
                .filter(|(knob, entry)| !entry.is_bookkeeping(knob))
                .map(row)
                .collect(),
            history,
            leases: journal.leases().iter().rev().map(HeldLease::from).collect(),
            how_to_end_a_lease: hints.own("rollback --lease NAME"),
        }
    }

    fn leases_text(&self, page: &mut Page) {
        if self.leases.is_empty() {
            return;
        }
        page.line(Tone::Strong, "Leases, newest first:");
        let mut lines = vec![];
        for lease in &self.leases {
            let state = if lease.ended {
                "ended, but not all undone"
            } else {
                ""
            };
            lines.push(Line::new([
                (Tone::Faint, lease.time.to_string()),
                (Tone::Strong, lease.name.to_string()),
                (Tone::Plain, lease.profile.clone()),
                (Tone::Plain, format!("by {}", lease.user)),
                (Tone::Caution, state.to_owned()),
            ]));
        }
        page.table(&lines);
        page.line(
            Tone::Plain,
            &format!("To end one: {}", self.how_to_end_a_lease),
        );
        page.gap();
    }

    /// How long the active profile lasts.
    fn lifetime(&self) -> String {
        if let Some(why) = &self.boot_skipped {
            return format!("This boot was skipped: {why}.");
        }
        let sentence = if self.persist && self.rebooted {
            "The boot unit has not run since the last reboot."
        } else if self.persist {
            "It is applied again at each boot."
        } else if self.rebooted {
            "A reboot has undone all but its files: it was applied without --persist."
        } else if self.settings.iter().any(Row::is_for_the_next_start) {
            "Its files outlast a reboot, unlike the rest. `verify` says what awaits a restart."
        } else {
            "It lasts until reboot."
        };
        sentence.to_owned()
    }
}

fn row((knob, entry): (&Knob, &Entry)) -> Row {
    let (status, ours) = match &entry.outcome {
        Outcome::Observed(ours) => (Status::Changed, Some(ours)),
        Outcome::Interrupted => (Status::Unknown, None),
    };
    let terms = ours.unwrap_or(&entry.baseline);
    Row {
        previous: Some(Shown::of(knob, &entry.baseline, terms)),
        wanted: ours.map(|ours| Shown::of(knob, ours, terms)),
        ..Row::of(&entry.cause.key, knob, terms, status)
    }
}

/// Only the driver knows a GPU's index, and `status` has to work while that hangs.
fn shorten_uuid(place: &mut String) {
    if let Some(uuid) = place.strip_prefix("GPU-")
        && let Some((start, _)) = uuid.split_once('-')
    {
        *place = format!("GPU-{start}");
    }
}

impl Report for JournalStatus {
    fn text(&self, page: &mut Page, detail: Detail) {
        if let Some(profile) = &self.profile {
            page.labelled(Tone::Strong, "Active profile:", profile);
            for sets in Sets::among(&self.sources) {
                page.line(Tone::Plain, &format!("  with {sets}"));
            }
            page.line(Tone::Plain, &self.lifetime());
        } else if !self.leases.is_empty() {
            page.line(Tone::Plain, "No profile is active.");
        } else if self.settings.is_empty() {
            page.line(
                Tone::Plain,
                "No profile is active, and there is nothing to undo.",
            );
            return;
        } else {
            page.line(
                Tone::Plain,
                "No profile is active. A rollback left these; `rollback --dry-run` says why:",
            );
        }
        page.gap();

        let mut rows = self.settings.clone();
        if detail != Detail::Everything {
            for place in rows.iter_mut().flat_map(|row| &mut row.place) {
                shorten_uuid(place);
            }
        }
        for key in &self.excluded {
            rows.push(Row::bare(key, Status::Excluded));
        }
        let mut table = vec![];
        for folded in fold(&rows, View::Done, detail) {
            table.push(folded.line(View::Done, detail));
        }
        page.table(&table);
        page.gap();

        self.leases_text(page);
        if !self.history.is_empty() {
            page.line(Tone::Strong, "History, newest first:");
        }
        let mut history = vec![];
        for step in &self.history {
            let user = step.user.as_ref().map(|user| format!("by {user}"));
            history.push(Line::new([
                (Tone::Faint, step.time.to_string()),
                (Tone::Plain, step.profile.clone()),
                (Tone::Plain, user.unwrap_or_default()),
            ]));
        }
        page.table(&history);
    }
}
