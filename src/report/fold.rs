//! Rows as people see them: those that differ only in their place are one.

use std::collections::BTreeMap;

use super::page::{Line, Tone};
use super::values::{self, ValueText};
use super::{Detail, View};
use crate::engine::{Row, Status};
use crate::target::Tuner;
use crate::units::IdSet;

// Only `-v` goes beyond these.
const MOST_NAMED_PLACES: usize = 2;
const MOST_ROWS_OF_A_NAME: usize = 8;
const MOST_LINES_OF_A_FILE: usize = 20;

/// The table is sorted by these fields, in this order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Subject {
    tuner: Tuner,
    name: String,
    status: Status,
    word: &'static str,
}

/// All else that a row shows, but for its place.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Finding<'a> {
    values: ValueText,
    remarks: Vec<&'a str>,
}

/// One row of the table.
pub struct Folded<'a> {
    /// There is at least one, and all have the same status.
    pub rows: Vec<&'a Row>,
    finding: Finding<'a>,
}

pub fn fold<'a>(
    rows: impl IntoIterator<Item = &'a Row>,
    view: View,
    detail: Detail,
) -> Vec<Folded<'a>> {
    let mut subjects: BTreeMap<Subject, BTreeMap<Finding, Vec<&Row>>> = BTreeMap::new();
    for row in rows {
        let subject = Subject {
            tuner: row.tuner,
            name: name_for_all_interfaces(row).unwrap_or_else(|| row.name.clone()),
            status: row.status,
            word: view.word(row),
        };
        let findings = subjects.entry(subject).or_default();
        findings.entry(finding(row, view)).or_default().push(row);
    }
    let mut table = vec![];
    for findings in subjects.into_values() {
        let mut alike = vec![];
        for (finding, rows) in findings {
            alike.push(Folded { rows, finding });
        }
        // By length first, so that node2 comes before node10.
        alike.sort_by_cached_key(|folded| {
            let place = folded.first().place.clone();
            (place.as_ref().map(String::len), place)
        });
        if detail != Detail::Everything {
            shorten(&mut alike);
        }
        table.extend(alike);
    }
    table
}

/// `net.ipv4.conf.*.rp_filter` for the sysctl of one interface.
fn name_for_all_interfaces(row: &Row) -> Option<String> {
    row.knob.as_ref()?.name_for_all_interfaces()
}

fn finding(row: &Row, view: View) -> Finding<'_> {
    // Of what the machine lacks, the reason is all there is to say.
    if row.status == Status::Unsupported {
        return Finding {
            values: row.detail.clone().unwrap_or_default().into(),
            remarks: vec![],
        };
    }
    Finding {
        values: values::describe(row, view),
        remarks: row.remarks(),
    }
}

/// Rows that each have a value or a reason of their own can still be thousands.
fn shorten(alike: &mut Vec<Folded>) {
    if alike.len() <= MOST_ROWS_OF_A_NAME {
        return;
    }
    let rest = alike.split_off(MOST_ROWS_OF_A_NAME - 1);
    alike.push(Folded {
        rows: rest.into_iter().flat_map(|folded| folded.rows).collect(),
        finding: Finding {
            values: "likewise; -v shows each".to_owned().into(),
            remarks: vec![],
        },
    });
}

impl Folded<'_> {
    pub fn first(&self) -> &Row {
        self.rows[0]
    }

    pub fn line(&self, view: View, detail: Detail) -> Line {
        let first = self.first();
        let mut name = first.name.clone();
        let mut places: Vec<String> = self.rows.iter().filter_map(|it| it.place.clone()).collect();
        if self.rows.len() > 1
            && let Some(for_all) = name_for_all_interfaces(first)
        {
            name = for_all;
            places = self.rows.iter().copied().filter_map(interface).collect();
        }
        let mut line = Line::new([
            (tone(first.status), view.word(first).to_owned()),
            (Tone::Plain, name),
            (Tone::Faint, join(&places, detail)),
            (Tone::Plain, self.finding.values.summary.clone()),
        ]);
        line.below.clone_from(&self.finding.values.lines);
        if detail != Detail::Everything {
            // The boot unit is the same for everyone, and would push the result off the screen.
            if first.tuner == Tuner::Boot && first.previous.is_some() {
                line.below.clear();
            } else if line.below.len() > MOST_LINES_OF_A_FILE {
                let rest = line.below.split_off(MOST_LINES_OF_A_FILE - 1).len();
                line.below.push(format!("and {rest} more; -v shows all"));
            }
        }
        let remarks = self.finding.remarks.iter().copied();
        line.below.extend(remarks.map(str::to_owned));
        line
    }
}

fn interface(row: &Row) -> Option<String> {
    Some(row.knob.as_ref()?.interface()?.name)
}

fn tone(status: Status) -> Tone {
    match status {
        Status::Ok | Status::Changed | Status::Restored => Tone::Good,
        Status::Unsupported | Status::Excluded | Status::Kept | Status::Unverifiable => Tone::Faint,
        Status::AwaitsRestart
        | Status::Drift
        | Status::Undone
        | Status::Pending
        | Status::Unknown => Tone::Caution,
        Status::Conflict | Status::Failed | Status::Refused => Tone::Bad,
    }
}

/// `cpu0-19` where the places are numbered alike, else their names or their count.
fn join(places: &[String], detail: Detail) -> String {
    if places.is_empty() {
        return String::new();
    }
    for prefix in ["cpu", "policy", "node", "gpu"] {
        if let Some(numbers) = numbers_after(prefix, places) {
            return format!("{prefix}{numbers}");
        }
    }
    if places.len() <= MOST_NAMED_PLACES || detail == Detail::Everything {
        places.join(",")
    } else {
        format!("{} and {} more", places[0], places.len() - 1)
    }
}

/// None unless every place is `prefix` and a number.
fn numbers_after(prefix: &str, places: &[String]) -> Option<IdSet> {
    let mut numbers = vec![];
    for place in places {
        let digits = place.strip_prefix(prefix)?;
        // An interface can be called node01, which is not node1.
        if digits.len() > 1 && digits.starts_with('0') {
            return None;
        }
        numbers.push(digits.parse().ok()?);
    }
    Some(numbers.into_iter().collect())
}
