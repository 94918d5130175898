//! Keeping the journal true while network interfaces come, go and are renamed.
//!
//! An heir is an interface's knob that has inherited our value of a `default` sysctl.

use std::collections::BTreeMap;
use std::mem::take;

use super::{Cause, Entry, Journal, Outcome, Replaced};
use crate::host::Host;
use crate::knob::{Knob, Lookup, Value};

impl Journal {
    pub fn follow_interfaces(&mut self, host: &Host) {
        follow_entries(host, &mut self.entries);
        for step in &mut self.history {
            if let Some(before) = &mut step.before {
                follow_replaced(host, before);
            }
        }
        follow_replaced(host, &mut self.drifted);
        if let Some(trial) = &mut self.trial {
            follow_entries(host, &mut trial.entries);
            follow_replaced(host, &mut trial.before);
        }
        self.adopt_all_heirs(host);
    }

    /// The first release kept no witnesses, so an interface with our value may have had it before.
    pub(super) fn doubt_heirs(&mut self, host: &Host) {
        follow_entries(host, &mut self.entries);
        for heir in self.adopt_all_heirs(host) {
            if let Some(entry) = self.entries.get_mut(&heir) {
                entry.doubt(&heir.read(host).unwrap_or(Value::Absent));
            }
        }
    }

    fn adopt_all_heirs(&mut self, host: &Host) -> Vec<Knob> {
        let mut defaults = vec![];
        for (knob, entry) in &self.entries {
            if knob.is_inherited() {
                defaults.push((knob.clone(), entry.clone()));
            }
        }
        let mut heirs = vec![];
        for (default, entry) in defaults {
            heirs.extend(self.adopt_heirs(host, &default, &entry));
        }
        heirs
    }

    /// Gives an entry to each new heir of `default`, and returns those heirs.
    pub fn adopt_heirs(&mut self, host: &Host, default: &Knob, entry: &Entry) -> Vec<Knob> {
        // If they cannot be listed, a plan finds that too, and reports the default as unknown.
        let mut heirs = default.heirs(host).unwrap_or_default();
        if heirs.is_empty() {
            return heirs;
        }
        let ours = match entry
            .observed()
            .cloned()
            .or_else(|| default.read(host).ok())
        {
            Some(ours) if ours != entry.baseline => ours,
            _ => return vec![],
        };
        heirs.retain(|heir| self.had_no_such_value(heir, &ours));
        heirs.retain(|heir| heir.read(host).as_ref() == Ok(&ours));
        for heir in &heirs {
            let inherited = Entry {
                cause: Cause::companion_of(&entry.cause.key),
                baseline: entry.baseline.clone(),
                outcome: Outcome::Observed(ours.clone()),
            };
            self.entries.insert(heir.clone(), inherited);
        }
        heirs
    }

    /// Every interface that was there before us has a witness, so one without an entry is new.
    /// An old one can take the default too, as it does after a stay in another namespace.
    fn had_no_such_value(&self, knob: &Knob, ours: &Value) -> bool {
        match self.entries.get(knob) {
            Some(entry) => entry.is_witness(knob) && entry.baseline != *ours,
            None => true,
        }
    }
}

fn follow_entries(host: &Host, entries: &mut BTreeMap<Knob, Entry>) {
    for (knob, mut entry) in take(entries) {
        let doubted = entry.doubted();
        match knob.look_up(host, doubted.as_ref().or(entry.observed())) {
            Lookup::At(knob) => {
                entries.insert(knob, entry);
            }
            Lookup::PerhapsAt(knob) => {
                entry.doubt(&knob.read(host).unwrap_or(Value::Absent));
                entries.insert(knob, entry);
            }
            Lookup::Gone => {}
        }
    }
}

fn follow_replaced(host: &Host, all: &mut Vec<Replaced>) {
    for replaced in take(all) {
        match replaced.knob.look_up(host, replaced.left.as_ref()) {
            Lookup::At(knob) | Lookup::PerhapsAt(knob) => all.push(Replaced { knob, ..replaced }),
            Lookup::Gone => {}
        }
    }
}
