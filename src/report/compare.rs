//! A few machines side by side, or many in groups.

use schemars::JsonSchema;
use serde::Serialize;

use super::page::{Line, Page, Tone};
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
    /// The files that are not our reports.
    pub skipped: Vec<String>,
}

impl FleetReport {
    fn is_few(&self) -> bool {
        self.machines.len() <= MOST_COLUMNS
    }

    /// A header, then a row for each difference.
    fn rows(&self, detail: Detail) -> Vec<Vec<String>> {
        let cells = |difference: &Difference| -> Vec<String> {
            let value_of = |machine| {
                difference
                    .groups
                    .iter()
                    .find(|group| group.machines.contains(machine))
                    .map(value)
                    .unwrap_or_default()
                    .to_owned()
            };
            if self.is_few() {
                self.machines.iter().map(value_of).collect()
            } else {
                vec![sentence(&difference.groups, detail)]
            }
        };
        let header = if self.is_few() {
            self.machines.clone()
        } else {
            vec![format!("{} machines", self.machines.len())]
        };
        let rows = self
            .differences
            .iter()
            .map(|difference| [vec![difference.name.clone()], cells(difference)].concat());
        [[vec![String::new()], header].concat()]
            .into_iter()
            .chain(rows)
            .collect()
    }

    /// Equal firmware rules out a whole kind of cause, so it is worth saying.
    fn closing(&self) -> Vec<String> {
        let firmware = ["VBIOS", "InfoROM"].into_iter().filter_map(|name| {
            Some(format!(
                "{name} is the same on all: {}.",
                self.same.get(name)?
            ))
        });
        firmware
            .chain(
                self.skipped
                    .iter()
                    .map(|file| format!("{file} is left out.")),
            )
            .chain([format!(
                "{} differ, {} are the same.",
                self.differences.len(),
                self.same.len()
            )])
            .collect()
    }
}

fn value(group: &Group) -> &str {
    group.value.as_deref().unwrap_or(NOTHING)
}

/// `497 nodes have 580.95.05; these 3 have 570.148.08: a, b, c`
fn sentence(groups: &[Group], detail: Detail) -> String {
    let most = if detail == Detail::Everything {
        usize::MAX
    } else {
        MOST_NAMED
    };
    let part = |(rank, group): (usize, &Group)| match &group.machines[..] {
        [one] => format!("{one} has {}", value(group)),
        few if rank > 0 && few.len() <= most => {
            format!(
                "these {} have {}: {}",
                few.len(),
                value(group),
                few.join(", ")
            )
        }
        many if rank > 0 => format!(
            "these {} have {}: {} and {} more",
            many.len(),
            value(group),
            many[..most].join(", "),
            many.len() - most
        ),
        many => format!("{} nodes have {}", many.len(), value(group)),
    };
    let rest = groups
        .len()
        .checked_sub(most)
        .filter(|rest| *rest > 0)
        .map(|rest| format!("and {rest} more values"));
    groups
        .iter()
        .enumerate()
        .take(most)
        .map(part)
        .chain(rest)
        .collect::<Vec<_>>()
        .join("; ")
}

impl Report for FleetReport {
    fn text(&self, page: &mut Page, detail: Detail) {
        let line = |(index, cells): (usize, Vec<String>)| {
            Line::plain(
                if index == 0 {
                    Tone::Strong
                } else {
                    Tone::Plain
                },
                cells,
            )
        };
        if !self.differences.is_empty() {
            page.table(
                &self
                    .rows(detail)
                    .into_iter()
                    .enumerate()
                    .map(line)
                    .collect::<Vec<_>>(),
            );
        }
        page.gap();
        if detail == Detail::Everything {
            page.table(
                &self
                    .same
                    .iter()
                    .map(|(name, value)| Line::plain(Tone::Faint, [name.clone(), value.clone()]))
                    .collect::<Vec<_>>(),
            );
            page.gap();
        }
        self.closing()
            .iter()
            .for_each(|line| page.line(Tone::Plain, line));
    }

    fn markdown(&self, detail: Detail) -> String {
        format!(
            "{}\n{}\n",
            markdown::table(self.rows(detail)),
            markdown::escape(&self.closing().join(" "))
        )
    }

    fn exit(&self) -> Exit {
        if self.skipped.is_empty() {
            Exit::Fine
        } else {
            Exit::CouldNotTell
        }
    }
}
