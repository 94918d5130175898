//! Rows as a table, with those that differ only in their place folded into one.

use std::collections::BTreeMap;

use super::page::{Line, Tone};
use crate::engine::{Row, Status};
use crate::units::IdSet;

const MOST_NAMED_PLACES: usize = 2;

/// `word` gives each status its name in this report.
pub fn table<'a>(
    rows: impl Iterator<Item = &'a Row>,
    word: impl Fn(Status) -> String,
) -> Vec<Line> {
    let mut folded: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for row in rows {
        // Of what the machine lacks, the reason is all there is to say.
        let (values, detail) = match row.status {
            Status::Unsupported => (row.detail.clone().unwrap_or_default(), &None),
            _ => (values(row, word(row.status) == "change"), &row.detail),
        };
        let alike = (row.tuner, &row.knob, row.status, values, detail);
        folded
            .entry(alike)
            .or_default()
            .extend(row.place.as_deref());
    }
    let line = |((_, knob, status, values, detail), places): (
        (_, &String, Status, String, &Option<String>),
        Vec<&str>,
    )| {
        Line {
            cells: vec![
                (tone(status), word(status)),
                (Tone::Plain, knob.clone()),
                (Tone::Faint, join(&places)),
                (Tone::Plain, values),
            ],
            below: detail
                .iter()
                .flat_map(|detail| detail.lines())
                .map(str::to_owned)
                .collect(),
        }
    };
    folded.into_iter().map(line).collect()
}

fn tone(status: Status) -> Tone {
    match status {
        Status::Ok | Status::Changed | Status::Restored => Tone::Good,
        Status::Unsupported | Status::Excluded | Status::Kept | Status::Unverifiable => Tone::Faint,
        Status::Drift | Status::Undone | Status::Pending | Status::Unknown => Tone::Caution,
        Status::Conflict | Status::Failed | Status::Refused => Tone::Bad,
    }
}

fn values(row: &Row, to_come: bool) -> String {
    match (&row.previous, &row.actual, &row.wanted) {
        (_, Some(actual), Some(wanted)) if actual != wanted && to_come => {
            format!("{actual} → {wanted}")
        }
        (_, Some(actual), Some(wanted)) if actual != wanted => format!("{actual}, wanted {wanted}"),
        (Some(previous), _, Some(wanted)) => format!("{previous} → {wanted}"),
        (_, _, wanted) => wanted.clone().unwrap_or_default(),
    }
}

/// `cpu0-19` where the places are numbered alike, else their names or their count.
fn join(places: &[&str]) -> String {
    let prefix = ["cpu", "policy", "node", "gpu"].into_iter().find(|prefix| {
        places
            .first()
            .is_some_and(|place| place.starts_with(prefix))
    });
    let numbered = prefix.and_then(|prefix| {
        let numbers: Option<IdSet> = places
            .iter()
            .map(|place| place.strip_prefix(prefix)?.parse().ok())
            .collect();
        Some(format!("{prefix}{}", numbers?))
    });
    numbered.unwrap_or_else(|| match places.len() {
        ..=MOST_NAMED_PLACES => places.join(","),
        count => format!("{} and {} more", places[0], count - 1),
    })
}
