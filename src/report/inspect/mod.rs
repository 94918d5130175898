//! A machine on one screen. Text and Markdown come from the same labelled lines.

mod devices;
mod gpus;
mod platform;
mod sheet;
mod software;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::page::{Line, Page, Tone};
use super::{Detail, Report, VERSION, markdown};
use crate::machine::inventory::Inventory;
use crate::target::{Key, Target};
use sheet::{Fact, Sheet};

#[derive(Serialize, JsonSchema)]
pub struct Inspection {
    pub machine: String,
    #[serde(flatten)]
    pub inventory: Inventory,
    /// Null if the journal cannot be read.
    pub tuning: Option<Tuning>,
    pub knobs: BTreeMap<Key, String>,
}

/// Both are null while no profile is active.
#[derive(Serialize, JsonSchema)]
pub struct Tuning {
    profile: Option<String>,
    profile_hash: Option<String>,
}

impl Tuning {
    pub fn of(active: Option<&Target>) -> Self {
        Self {
            profile: active.map(|target| target.profile.clone()),
            profile_hash: active.map(Target::hash),
        }
    }
}

impl Inspection {
    fn facts(&self, detail: Detail) -> Vec<Fact> {
        let mut sheet = Sheet::new(detail);
        platform::add(&mut sheet, &self.inventory);
        gpus::add(&mut sheet, &self.inventory);
        devices::add(&mut sheet, &self.inventory);
        software::add(&mut sheet, &self.inventory);
        if let Some(tuning) = &self.tuning {
            sheet.add("Active profile", [tuning.profile.clone()]);
        }
        if sheet.verbose {
            for (key, value) in &self.knobs {
                sheet.add_line("Knobs", format!("{key} = {value}"));
            }
        }
        let mut gaps = vec![];
        for gap in &self.inventory.not_checked {
            gaps.push(format!("{} ({})", gap.what, gap.reason));
        }
        sheet.add_list("Not checked", &gaps);
        sheet.add_line("Written by", format!("dgx-tune {VERSION}"));
        sheet.lines
    }
}

impl Report for Inspection {
    fn text(&self, page: &mut Page, detail: Detail) {
        page.line(Tone::Strong, &self.machine);
        page.gap();
        let mut lines = vec![];
        for Fact { label, text } in self.facts(detail) {
            lines.push(Line::new([(Tone::Strong, label), (Tone::Plain, text)]));
        }
        page.table(&lines);
    }

    fn markdown(&self, detail: Detail) -> String {
        let mut rows = vec![];
        for Fact { label, text } in self.facts(detail) {
            rows.push(vec![label, text]);
        }
        markdown::table(&[String::new(), self.machine.clone()], &rows)
    }
}
