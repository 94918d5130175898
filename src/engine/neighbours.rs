//! Reading what is coupled to the knobs that a plan would write. Which those are is known only
//! once each knob has been decided on, and a run must not touch more of the machine than it needs.

use std::collections::BTreeMap;

use super::change::Change;
use super::observation::{Neighbours, Observation};
use super::observe::Observer;
use super::planner::Planner;
use crate::host::Reading;
use crate::journal::Cause;
use crate::knob::{Fault, Knob};
use crate::machine::Machine;
use crate::units::Bytes;

impl Observer<'_> {
    pub fn neighbours(self, planner: &Planner) -> Neighbours {
        let mut found = Neighbours::default();
        for knob in planner.pinning_knobs_outside() {
            if let Ok(value) = knob.read(self.host) {
                found.pinning.insert(knob, value);
            }
        }
        for (knob, cause) in planner.wiped_knobs() {
            if let Ok(seen) = self.bystander(&knob, cause)
                && let Some(theirs) = planner.value_of_others(&seen)
                && knob.differs_from_default(self.host, theirs)
            {
                found.endangered.insert(knob);
            }
        }
        if let Some(growth) = planner.pool_growth() {
            let shortage =
                Machine::new(self.host).pool_shortage(growth, self.next_memory_floor(planner));
            found.memory_shortage = shortage.transpose();
        }
        found.short_of_memory = self.short_of_memory(planner);
        for leader in planner.leaders() {
            let companions = self.companions_of(&leader.seen);
            found
                .companions
                .insert(leader.seen.knob.clone(), companions);
        }
        for (knob, entry) in planner.earlier_companions() {
            let seen = self.known_companion(knob, entry.cause.clone());
            found.earlier_companions.extend(seen.ok());
        }
        found
    }

    /// Our floor after this run, whether the run sets it or leaves it.
    fn next_memory_floor(self, planner: &Planner) -> Option<Bytes> {
        let changes = &planner.plan.changes;
        for knob in changes.keys().chain(self.journal.entries.keys()) {
            let planned = changes.get(knob).map(|change| &change.seen.wanted);
            if let Some(floor) = knob.memory_floor(self.host, planned) {
                return Some(floor);
            }
        }
        None
    }

    /// The changes that take memory are made all together, or not at all.
    fn short_of_memory(self, planner: &Planner) -> BTreeMap<Knob, Reading<String>> {
        let mut short = BTreeMap::new();
        let mut knobs = vec![];
        let mut sizes = vec![];
        for Change { seen, .. } in planner.plan.work() {
            if !seen.differs() {
                continue;
            }
            match seen.knob.memory_to_leave(self.host) {
                Ok(Bytes(0)) => {}
                Ok(size) => {
                    knobs.push(seen.knob.clone());
                    sizes.push(size);
                }
                Err(unreadable) => {
                    short.insert(seen.knob.clone(), Err(unreadable));
                }
            }
        }
        if knobs.is_empty() {
            return short;
        }
        let total: Bytes = sizes.into_iter().sum();
        let growth = planner.memory_set_aside();
        let floor = self.next_memory_floor(planner);
        let shortage = Machine::new(self.host).swap_shortage(total, growth, floor);
        if let Some(why) = shortage.transpose() {
            for knob in knobs {
                short.insert(knob, why.clone());
            }
        }
        short
    }

    /// Those that this machine has, or that the journal says it had.
    fn companions_of(self, leader: &Observation) -> Result<Vec<Observation>, Fault> {
        let mut companions = vec![];
        for knob in leader.knob.companions(self.host, &leader.now)? {
            let cause = Cause::companion_of(&leader.cause.key);
            let seen = if self.journal.entries.contains_key(&knob) {
                self.known_companion(&knob, cause)
            } else {
                self.bystander(&knob, cause)
            };
            match seen {
                Ok(seen) => companions.push(seen),
                Err(Fault::Missing(_) | Fault::Unavailable(_)) => {}
                Err(Fault::Failed(_)) if knob.is_gone(self.host) => {}
                Err(fault @ Fault::Failed(_)) => return Err(fault),
            }
        }
        Ok(companions)
    }
}
