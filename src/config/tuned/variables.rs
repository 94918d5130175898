//! The `[variables]` of TuneD's profiles.

use std::collections::BTreeMap;

use super::profiles::Section;
use crate::config::key_value::{self, Dialect, KeyValue};
use crate::host::BestEffort;

/// Variables that are made of each other can double in length with each line.
const LONGEST: usize = 4096;

/// Those whose values can be worked out from the files.
#[derive(Default)]
pub(super) struct TunedVariables(BTreeMap<String, String>);

impl TunedVariables {
    pub(super) fn of(files: &BestEffort, sections: &[Section]) -> Self {
        let mut variables = Self::default();
        for section in sections.iter().filter(|it| it.plugin() == "variables") {
            for option in section.plugin_options() {
                if option.name != "include" {
                    variables.add(option);
                    continue;
                }
                for included in key_value::read(files, &option.value, &Dialect::INI) {
                    variables.add(&included);
                }
            }
        }
        variables
    }

    fn add(&mut self, option: &KeyValue) {
        match self.expand(&option.value) {
            Some(value) => self.0.insert(option.name.clone(), value),
            None => self.0.remove(&option.name),
        };
    }

    /// None if it calls a function, or has a variable that is not known.
    pub(super) fn expand(&self, text: &str) -> Option<String> {
        let mut parts = text.split("${");
        let mut expanded = parts.next()?.to_owned();
        for part in parts {
            let (name, rest) = part.split_once('}')?;
            expanded.push_str(self.0.get(name)?);
            expanded.push_str(rest);
            if expanded.len() > LONGEST {
                return None;
            }
        }
        Some(expanded)
    }
}
