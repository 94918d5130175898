//! The report of plan, apply, verify and rollback, as text.

use std::collections::BTreeMap;

use super::fold::{Folded, fold};
use super::page::{Line, Page, Tone};
use super::{Detail, Exit, Settings};
use crate::engine::{Row, Status};
use crate::profile::Origin;

impl Settings {
    pub(super) fn knobs_text(&self, page: &mut Page, detail: Detail) {
        let (shown, hidden): (Vec<&Row>, Vec<&Row>) = self
            .settings
            .iter()
            .filter(|row| !self.is_planned_folder(row))
            .partition(|row| self.is_shown(row, detail));
        let mut rows = fold(shown, self.view, detail);
        let table = self.table(&rows, detail);
        if detail == Detail::Quiet {
            page.table(&table);
            return;
        }
        page.line(Tone::Strong, &self.heading());
        page.gap();
        page.table(&table);
        page.gap();
        self.rivals_text(page, detail);
        page.gap();
        rows.extend(fold(hidden, self.view, Detail::Everything));
        if !rows.is_empty() {
            page.line(Tone::Plain, &self.totals(&rows));
        }
        page.lines(Tone::Plain, &self.notes);
    }

    fn heading(&self) -> String {
        let mut parts = vec![];
        if !self.machine.is_empty() {
            parts.push(self.machine.clone());
        }
        if let Some(name) = &self.profile {
            let origin = match self.profile_source {
                Some(Origin::Auto) => " (matches this machine)",
                Some(Origin::Stored | Origin::Reread) => " (active)",
                Some(Origin::Named) | None => "",
            };
            parts.push(format!("profile {name}{origin}"));
        }
        match &self.leases[..] {
            [] => {}
            [name] => parts.push(format!("lease {name}")),
            several => parts.push(format!("{} leases", several.len())),
        }
        parts.join(" · ")
    }

    /// The run itself has no row for a folder that goes with its file, so its preview has none.
    fn is_planned_folder(&self, row: &Row) -> bool {
        self.view.is_planned(row) && row.is_folder()
    }

    fn is_shown(&self, row: &Row, detail: Detail) -> bool {
        match detail {
            Detail::Quiet => self.exit_of(row) != Exit::Fine || row.status == Status::AwaitsRestart,
            Detail::Normal => {
                let has_remark =
                    row.detail.is_some() && (row.instance.is_some() || row.is_on_disk());
                row.status != Status::Ok || has_remark || row.is_not_installed
            }
            Detail::Everything => true,
        }
    }

    /// The cost of a setting stands once: below the last of its rows, or the first of its files,
    /// which is the one that has every variable.
    fn table(&self, rows: &[Folded], detail: Detail) -> Vec<Line> {
        let mut lines = vec![];
        let mut places = BTreeMap::new();
        for (place, folded) in rows.iter().enumerate() {
            lines.push(folded.line(self.view, detail));
            for row in &folded.rows {
                let is_further_file = row.is_on_disk() && places.contains_key(&row.setting);
                if self.view.is_planned(row) && !is_further_file {
                    places.insert(&row.setting, place);
                }
            }
        }
        for (setting, costs) in &self.costs {
            if let Some(&place) = places.get(setting) {
                lines[place].cautions.extend_from_slice(costs);
                lines[place].cautions.dedup();
            }
        }
        lines
    }

    /// People learn to skip what is on every run, so only `-v` has those that lose.
    fn rivals_text(&self, page: &mut Page, detail: Detail) {
        for alike in self.rivals.chunk_by(|a, b| a.advice == b.advice) {
            let advice = &alike[0].advice;
            for rival in alike {
                if advice.is_some() {
                    page.labelled(Tone::Caution, "Other owner:", &rival.to_string());
                } else if detail == Detail::Everything {
                    page.line(Tone::Faint, &format!("Set elsewhere too: {rival}"));
                }
            }
            for line in advice.iter().flat_map(|advice| advice.lines()) {
                page.line(Tone::Plain, &format!("  {line}"));
            }
        }
    }

    /// `9 changed, 5 already right.`
    fn totals(&self, rows: &[Folded]) -> String {
        let mut counts: BTreeMap<(Status, String), usize> = BTreeMap::new();
        for folded in rows {
            let row = folded.first();
            let words = self.view.counted(row);
            *counts.entry((row.status, words)).or_default() += 1;
        }
        let mut parts = vec![];
        for ((_, words), count) in counts {
            parts.push(format!("{count} {words}"));
        }
        format!("{}.", parts.join(", "))
    }
}
