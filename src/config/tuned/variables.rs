//! The `[variables]` of TuneD's profiles.

use std::collections::BTreeMap;

use crate::config::key_value::KeyValue;

/// Variables that are made of each other can double in length with each line.
const LONGEST: usize = 4096;

/// Those whose values can be worked out from the files.
#[derive(Default)]
pub struct TunedVariables(BTreeMap<String, String>);

impl TunedVariables {
    /// Whether its value could be worked out.
    pub(super) fn add(&mut self, variable: &KeyValue) -> bool {
        let Some(value) = self.expand(&variable.value) else {
            self.0.remove(&variable.name);
            return false;
        };
        self.0.insert(variable.name.clone(), value);
        true
    }

    /// None if it calls a function, or has a variable that is not known.
    pub fn expand(&self, text: &str) -> Option<String> {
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
