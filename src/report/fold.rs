//! Rows as a table, with those that differ only in their place folded into one.

use std::collections::BTreeMap;

use super::View;
use super::page::{Line, Tone};
use crate::engine::{Row, Status};
use crate::target::Tuner;
use crate::units::IdSet;

const MOST_NAMED_PLACES: usize = 2;

/// All that a row shows but its place. The table is sorted by these fields, in this order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Folded<'a> {
    tuner: Tuner,
    knob: &'a str,
    status: Status,
    word: &'static str,
    values: String,
    detail: Option<&'a str>,
}

pub fn table<'a>(rows: impl Iterator<Item = &'a Row>, view: View) -> Vec<Line> {
    let mut groups: BTreeMap<Folded, Vec<&str>> = BTreeMap::new();
    for row in rows {
        let places = groups.entry(Folded::of(row, view)).or_default();
        places.extend(row.place.as_deref());
    }
    let mut lines = vec![];
    for (folded, places) in groups {
        let mut line = Line::new([
            (tone(folded.status), folded.word.to_owned()),
            (Tone::Plain, folded.knob.to_owned()),
            (Tone::Faint, join(&places)),
            (Tone::Plain, folded.values),
        ]);
        if let Some(detail) = folded.detail {
            line.below = detail.lines().map(str::to_owned).collect();
        }
        lines.push(line);
    }
    lines
}

impl<'a> Folded<'a> {
    fn of(row: &'a Row, view: View) -> Self {
        let mut folded = Self {
            tuner: row.tuner,
            knob: &row.name,
            status: row.status,
            word: view.word(row),
            values: values(row, view),
            detail: row.detail.as_deref(),
        };
        // Of what the machine lacks, the reason is all there is to say.
        if row.status == Status::Unsupported {
            folded.values = folded.detail.take().unwrap_or_default().to_owned();
        }
        folded
    }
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

fn values(row: &Row, view: View) -> String {
    let Some(wanted) = &row.wanted else {
        return String::new();
    };
    if let Some(actual) = &row.actual
        && actual != wanted
    {
        if view.is_planned(row) {
            return format!("{actual} → {wanted}");
        }
        return format!("{actual}, wanted {wanted}");
    }
    match &row.previous {
        Some(previous) => format!("{previous} → {wanted}"),
        None => wanted.clone(),
    }
}

/// `cpu0-19` where the places are numbered alike, else their names or their count.
fn join(places: &[&str]) -> String {
    if places.is_empty() {
        return String::new();
    }
    for prefix in ["cpu", "policy", "node", "gpu"] {
        if let Some(numbers) = numbers_after(prefix, places) {
            return format!("{prefix}{numbers}");
        }
    }
    if places.len() <= MOST_NAMED_PLACES {
        places.join(",")
    } else {
        format!("{} and {} more", places[0], places.len() - 1)
    }
}

/// None unless every place is `prefix` and a number.
fn numbers_after(prefix: &str, places: &[&str]) -> Option<IdSet> {
    places
        .iter()
        .map(|place| place.strip_prefix(prefix)?.parse().ok())
        .collect()
}
