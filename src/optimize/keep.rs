//! How what a search has confirmed is kept: as an overlay that says why, or by `--set`.

use std::path::Path;

use super::dimension::Spelling;
use super::menu::Menu;
use crate::host::nvml::Call;
use crate::host::shell_word;
use crate::journal::Journal;
use crate::knob::GpuKnob;
use crate::machine::Machine;
use crate::profile::{Assignment, overlay_text, quoted};
use crate::search::Configuration;
use crate::target::{About, Key, Reach, Rule, Tuner};
use crate::tuners;

pub struct Keep {
    assignment: Assignment,
    /// The variables of the user's own that would win over it, or that it cannot remove.
    pub own_variables: Vec<String>,
}

impl Keep {
    /// `measurement` becomes the reason of each setting. It was measured for all of them together.
    pub fn new(
        menu: &Menu,
        chosen: &Configuration,
        measurement: &str,
        machine: &Machine,
        journal: &Journal,
    ) -> Self {
        let tweaks = chosen.tweaks();
        let why = match tweaks.len() {
            1 => measurement.to_owned(),
            _ => format!("with the other changes of this file: {measurement}"),
        };
        let mut assignment = Assignment::default();
        let mut own_variables = vec![];
        for tweak in tweaks {
            assignment.add(menu.alternative(tweak).assignment.clone());
            if let Some(name) = menu.dimensions[tweak.factor].key.below("env") {
                own_variables.extend(tuners::yields_to(name).into_iter().map(String::from));
            }
        }
        own_variables.retain(|name| std::env::var_os(name).is_some());
        for rule in &mut assignment.rules {
            rule.about.why = Some(why.clone());
            rule.about.evidence = Some("measured".to_owned());
        }
        let active = journal.active();
        assignment
            .unset
            .retain(|key| active.is_some_and(|active| active.has_rule_under(key)));
        let sets_a_gpu = assignment
            .rules
            .iter()
            .any(|rule| rule.key.tuner() == Tuner::Gpu);
        if sets_a_gpu && lacks_persistence(machine) {
            assignment.rules.push(persistence());
        }
        Self {
            assignment,
            own_variables,
        }
    }

    pub fn overlay(&self, description: &str) -> String {
        overlay_text(description, &self.assignment)
    }

    /// The words of an apply. Without `--only`, it would also apply the rest of the active or the
    /// matching profile, which was not measured. None if there is nothing to apply.
    pub fn apply(&self, saved: Option<&Path>) -> Option<String> {
        let spellings = Spelling::of_all(&self.assignment);
        if spellings.is_empty() {
            return None;
        }
        let mut words = "apply".to_owned();
        if let Some(file) = saved {
            // Without a slash, it could be taken for the name of a profile.
            let file = Path::new(".").join(file);
            words += &format!(" -p {}", shell_word(&file.to_string_lossy()));
        } else {
            for (key, spelling) in &spellings {
                let argument = format!("{key}={}", self.value_for_set(key, spelling));
                words += &format!(" --set {}", shell_word(&argument));
            }
        }
        let keys: Vec<&str> = spellings.keys().map(|key| &**key).collect();
        Some(format!("{words} --only {}", shell_word(&keys.join(","))))
    }

    fn value_for_set(&self, key: &Key, spelling: &Spelling) -> String {
        let mut rules = self.assignment.rules.iter();
        let is_for_jobs = rules.any(|rule| rule.key == *key && rule.reach == Reach::Job);
        match spelling {
            Spelling::Plain(value) if is_for_jobs => {
                format!("{{ value = {}, scope = \"job\" }}", quoted(value))
            }
            Spelling::Plain(value) if value.starts_with(['{', '[']) => quoted(value),
            Spelling::Plain(value) => value.clone(),
            Spelling::AtLeast { at_least } => format!("{{ at_least = {} }}", quoted(at_least)),
            Spelling::AtMost { at_most } => format!("{{ at_most = {} }}", quoted(at_most)),
            Spelling::Unset { .. } => "{ unset = true }".to_owned(),
        }
    }
}

fn lacks_persistence(machine: &Machine) -> bool {
    let mut gpus = machine.gpus().into_iter().flatten();
    gpus.any(|gpu| machine.ask(gpu, Call::Persistence) == Ok(false))
}

/// During the search, our own use of the driver has done what this does.
fn persistence() -> Rule {
    let about = About {
        why: Some("without it, a GPU forgets its settings when its last program exits".to_owned()),
        ..About::default()
    };
    Rule {
        value: true.to_string(),
        ..Rule::new(Key::new(GpuKnob::Persistence.key()), about)
    }
}
