//! A few machines side by side, or many in groups.

use schemars::JsonSchema;
use serde::Serialize;

use super::page::{Line, Page, Tone, first_names};
use super::{Detail, Exit, Report, markdown};
use crate::checks::fleet::{Attributes, Difference, Group};

const MOST_COLUMNS: usize = 4;
const MOST_NAMED: usize = 8;
const NOTHING: &str = "(none)";

#[derive(Serialize, JsonSchema)]
pub struct FleetReport {
    pub machines: Vec<String>,
    pub differences: Vec<Difference>,
    pub same: Attributes,
    /// The files that are not dgx-tune's reports.
    pub skipped: Vec<String>,
}

impl FleetReport {
    fn is_few(&self) -> bool {
        self.machines.len() <= MOST_COLUMNS
    }

    fn header(&self) -> Vec<String> {
        let mut cells = vec![String::new()];
        if self.is_few() {
            cells.extend_from_slice(&self.machines);
        } else {
            cells.push(format!("{} machines", self.machines.len()));
        }
        cells
    }

    fn row(&self, difference: &Difference, detail: Detail) -> Vec<String> {
        let mut cells = vec![difference.name.clone()];
        if self.is_few() {
            for machine in &self.machines {
                cells.push(value_on(machine, &difference.groups).to_owned());
            }
        } else {
            cells.push(sentence(&difference.groups, detail));
        }
        cells
    }

    fn closing(&self) -> Vec<String> {
        let mut lines = vec![];
        // Equal firmware rules out a whole kind of cause, so it is worth saying.
        for name in ["VBIOS", "InfoROM"] {
            if let Some(version) = self.same.get(name) {
                lines.push(format!("{name} is the same on all: {version}."));
            }
        }
        for file in &self.skipped {
            lines.push(format!("{file} is left out."));
        }
        lines.push(format!(
            "{} differ, {} are the same.",
            self.differences.len(),
            self.same.len()
        ));
        lines
    }
}

fn value(group: &Group) -> &str {
    group.value.as_deref().unwrap_or(NOTHING)
}

fn value_on<'a>(machine: &String, groups: &'a [Group]) -> &'a str {
    match groups.iter().find(|group| group.machines.contains(machine)) {
        Some(group) => value(group),
        None => "(not recorded)",
    }
}

/// `497 nodes have 580.95.05; these 3 have 570.148.08: a, b, c`
fn sentence(groups: &[Group], detail: Detail) -> String {
    let most = if detail == Detail::Everything {
        usize::MAX
    } else {
        MOST_NAMED
    };
    let mut parts = vec![];
    for (rank, group) in groups.iter().take(most).enumerate() {
        let value = value(group);
        let count = group.machines.len();
        if let [machine] = &group.machines[..] {
            parts.push(format!("{machine} has {value}"));
        } else if rank == 0 {
            // The largest group comes first. Only the exceptions are worth naming.
            parts.push(format!("{count} nodes have {value}"));
        } else {
            let names = first_names(&group.machines, most);
            parts.push(format!("these {count} have {value}: {names}"));
        }
    }
    if groups.len() > most {
        parts.push(format!("and {} more values", groups.len() - most));
    }
    parts.join("; ")
}

impl Report for FleetReport {
    fn text(&self, page: &mut Page, detail: Detail) {
        if !self.differences.is_empty() {
            let mut lines = vec![Line::plain(Tone::Strong, self.header())];
            for difference in &self.differences {
                lines.push(Line::plain(Tone::Plain, self.row(difference, detail)));
            }
            page.table(&lines);
        }
        page.gap();
        if detail == Detail::Everything {
            let mut lines = vec![];
            for (name, value) in &self.same {
                lines.push(Line::plain(Tone::Faint, [name.clone(), value.clone()]));
            }
            page.table(&lines);
            page.gap();
        }
        page.lines(Tone::Plain, &self.closing());
    }

    fn markdown(&self, detail: Detail) -> String {
        let mut rows = vec![];
        for difference in &self.differences {
            rows.push(self.row(difference, detail));
        }
        let table = markdown::table(&self.header(), &rows);
        let closing = markdown::escape(&self.closing().join(" "));
        format!("{table}\n{closing}\n")
    }

    fn exit(&self) -> Exit {
        if self.skipped.is_empty() {
            Exit::Fine
        } else {
            Exit::CouldNotTell
        }
    }
}
