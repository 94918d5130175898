//! Facts as labelled lines, for reports about a machine that may tell only some of them.

use std::collections::BTreeMap;
use std::fmt::Display;

use crate::units::Bytes;

/// Labelled lines. A line leaves out what the machine does not tell, and goes if nothing is left.
#[derive(Default)]
pub struct Sheet(Vec<(String, String)>);

impl Sheet {
    pub fn add(&mut self, label: impl Display, parts: impl IntoIterator<Item = Option<String>>) {
        let text = parts
            .into_iter()
            .flatten()
            .reduce(|line, part| format!("{line}, {part}"));
        self.0.extend(text.map(|text| (label.to_string(), text)));
    }

    /// Identical things share a line: `8 × …`.
    pub fn add_counted(&mut self, label: &str, things: impl Iterator<Item = String>) {
        let mut counts: BTreeMap<String, usize> = BTreeMap::new();
        things.for_each(|thing| *counts.entry(thing).or_default() += 1);
        counts
            .into_iter()
            .for_each(|(thing, count)| self.add(label, [Some(format!("{count} × {thing}"))]));
    }

    pub fn labelled_once(self) -> impl Iterator<Item = [String; 2]> {
        self.0
            .into_iter()
            .scan(String::new(), |last, (label, text)| {
                let repeated = std::mem::replace(last, label.clone()) == label;
                Some([if repeated { String::new() } else { label }, text])
            })
    }
}

/// `template` with the value in place of its `{}`.
pub fn say(template: &str, value: Option<impl Display>) -> Option<String> {
    value.map(|value| template.replacen("{}", &value.to_string(), 1))
}

pub fn size(template: &str, size: Option<Bytes>) -> Option<String> {
    say(template, size.map(Bytes::rounded))
}

pub fn switch(name: &str, on: Option<bool>) -> Option<String> {
    on.map(|on| format!("{name} {}", if on { "on" } else { "off" }))
}

pub fn joined(parts: impl IntoIterator<Item = Option<String>>) -> String {
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
