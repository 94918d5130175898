//! Keeping the journal true while network interfaces come, go and are renamed.

use std::collections::BTreeMap;
use std::mem::take;

use super::{Cause, Entry, Journal, Outcome, Prior};
use crate::host::Host;
use crate::knob::{Knob, Value, Whereabouts};

impl Journal {
    pub fn follow_interfaces(&mut self, host: &Host) {
        follow_entries(host, &mut self.entries);
        for priors in self.history.iter_mut().filter_map(|step| step.before.as_mut()) {
            follow_priors(host, priors);
        }
        if let Some(trial) = &mut self.trial {
            follow_entries(host, &mut trial.entries);
            follow_priors(host, &mut trial.before);
        }
        for (knob, entry) in self.entries.clone() {
            self.adopt_heirs(host, &knob, &entry);
        }
    }

    /// Gives an entry to each interface that has inherited our value of the default `knob`, and returns those.
    /// Every interface that was there before us has one already.
    pub fn adopt_heirs(&mut self, host: &Host, knob: &Knob, entry: &Entry) -> Vec<Knob> {
        // A folder that cannot be listed makes the default itself unknown, when its companions are looked for.
        let mut heirs = knob.heirs(host).unwrap_or_default();
        heirs.retain(|heir| !self.entries.contains_key(heir));
        if heirs.is_empty() {
            return heirs;
        }
        let Some(ours) = entry.observed().cloned().or_else(|| knob.read(host).ok()) else { return vec![] };
        heirs.retain(|heir| ours != entry.baseline && heir.read(host).as_ref() == Ok(&ours));
        for heir in &heirs {
            let cause = Cause { key: entry.cause.key.clone(), companion: true };
            let outcome = Outcome::Observed(ours.clone());
            self.entries.insert(heir.clone(), Entry { cause, baseline: entry.baseline.clone(), outcome });
        }
        heirs
    }
}

fn trace(host: &Host, knob: &Knob, ours: Option<&Value>) -> Option<Knob> {
    match knob.whereabouts(host, ours) {
        Whereabouts::At(knob) => Some(knob),
        Whereabouts::Gone => None,
    }
}

fn follow_entries(host: &Host, entries: &mut BTreeMap<Knob, Entry>) {
    for (knob, entry) in take(entries) {
        if let Some(knob) = trace(host, &knob, entry.observed()) {
            entries.insert(knob, entry);
        }
    }
}

fn follow_priors(host: &Host, priors: &mut Vec<Prior>) {
    for prior in take(priors) {
        if let Some(knob) = trace(host, &prior.knob, prior.left.as_ref()) {
            priors.push(Prior { knob, ..prior });
        }
    }
}
