//! Keeping the journal true while network interfaces come, go and are renamed.

use std::collections::BTreeMap;
use std::mem::take;

use super::{Cause, Entry, Journal, Outcome, Replaced};
use crate::host::Host;
use crate::knob::{Knob, Lookup, Value};

/// No knob reads with this in front, so no version takes the value behind it for ours.
const DOUBT: &str = "doubted: ";

impl Entry {
    /// The value that may be ours, if nothing tells whether it is.
    pub fn doubted(&self) -> Option<Value> {
        self.observed()?.text()?.strip_prefix(DOUBT).map(Value::new)
    }

    fn doubt(&mut self, host: &Host, knob: &Knob) {
        let now = knob.read(host).unwrap_or(Value::Absent);
        self.outcome = Outcome::Observed(Value::new(format!(
            "{DOUBT}{}",
            now.text().unwrap_or_default()
        )));
    }
}

impl Journal {
    pub fn follow_interfaces(&mut self, host: &Host) {
        follow_entries(host, &mut self.entries);
        for priors in self
            .history
            .iter_mut()
            .filter_map(|step| step.before.as_mut())
        {
            follow_priors(host, priors);
        }
        if let Some(trial) = &mut self.trial {
            follow_entries(host, &mut trial.entries);
            follow_priors(host, &mut trial.before);
        }
        self.adopt_all_heirs(host);
    }

    fn adopt_all_heirs(&mut self, host: &Host) -> Vec<Knob> {
        let defaults = self.entries.iter().filter(|(knob, _)| knob.is_inherited());
        let defaults: Vec<(Knob, Entry)> = defaults
            .map(|(knob, entry)| (knob.clone(), entry.clone()))
            .collect();
        let mut heirs = vec![];
        for (knob, entry) in defaults {
            heirs.extend(self.adopt_heirs(host, &knob, &entry));
        }
        heirs
    }

    /// Gives an entry to each interface that has inherited our value of the default `knob`, and returns those.
    ///
    /// Every interface that was there before us has a witness. One that has taken our value since has inherited it
    /// too, as after a stay in another namespace.
    pub fn adopt_heirs(&mut self, host: &Host, knob: &Knob, entry: &Entry) -> Vec<Knob> {
        // A folder that cannot be listed makes the default itself unknown, when its companions are looked for.
        let mut heirs = knob.heirs(host).unwrap_or_default();
        if heirs.is_empty() {
            return heirs;
        }
        let Some(ours) = entry.observed().cloned().or_else(|| knob.read(host).ok()) else {
            return vec![];
        };
        heirs.retain(|heir| {
            self.entries
                .get(heir)
                .is_none_or(|own| own.is_witness(heir) && own.baseline != ours)
        });
        heirs.retain(|heir| ours != entry.baseline && heir.read(host).as_ref() == Ok(&ours));
        for heir in &heirs {
            let cause = Cause {
                key: entry.cause.key.clone(),
                companion: true,
            };
            let outcome = Outcome::Observed(ours.clone());
            self.entries.insert(
                heir.clone(),
                Entry {
                    cause,
                    baseline: entry.baseline.clone(),
                    outcome,
                },
            );
        }
        heirs
    }

    /// The first release kept no witnesses, so an interface with our value may have had it before.
    pub(super) fn doubt_heirs(&mut self, host: &Host) {
        follow_entries(host, &mut self.entries);
        for heir in self.adopt_all_heirs(host) {
            self.entries
                .entry(heir.clone())
                .and_modify(|entry| entry.doubt(host, &heir));
        }
    }
}

fn follow_entries(host: &Host, entries: &mut BTreeMap<Knob, Entry>) {
    for (knob, mut entry) in take(entries) {
        let knob = match knob.look_up(host, entry.doubted().as_ref().or(entry.observed())) {
            Lookup::At(knob) => knob,
            Lookup::PerhapsAt(knob) => {
                entry.doubt(host, &knob);
                knob
            }
            Lookup::Gone => continue,
        };
        entries.insert(knob, entry);
    }
}

fn follow_priors(host: &Host, priors: &mut Vec<Replaced>) {
    for prior in take(priors) {
        match prior.knob.look_up(host, prior.left.as_ref()) {
            Lookup::At(knob) | Lookup::PerhapsAt(knob) => priors.push(Replaced { knob, ..prior }),
            Lookup::Gone => {}
        }
    }
}
