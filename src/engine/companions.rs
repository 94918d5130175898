//! What a plan does about companions: the knobs that the kernel changes along with one that we
//! write. The knob that we write is their leader.

use std::collections::BTreeSet;

use super::Status;
use super::change::{Action, Change};
use super::goal::Intent;
use super::observation::{Neighbours, Observation};
use super::ownership::Ownership;
use super::planner::Planner;
use crate::journal::{Cause, Entry, Outcome};
use crate::knob::{Knob, Stage};
use crate::target::Key;

/// What a companion's leader is about to do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Leader {
    Sets,
    /// It goes back, and a companion that we never changed has to stay as it is.
    ReturnsAlone,
    /// It goes back, and may take along a companion that we never changed.
    Returns,
}

impl Leader {
    fn of(leader: &Change, companion: &Observation) -> Self {
        let Observation {
            knob, now, wanted, ..
        } = &leader.seen;
        if leader.action != Action::Restore && leader.action != Action::HandOver {
            Self::Sets
        } else if knob.preserves_companion(now, wanted, &companion.now) {
            Self::ReturnsAlone
        } else {
            Self::Returns
        }
    }
}

/// What to do with a companion that has no other place in the plan. None leaves it out.
fn decide(leader: Leader, seen: &Observation, entry: Option<&Entry>) -> Option<Action> {
    let Some(entry) = entry else {
        return match leader {
            Leader::Sets => Some(Action::RecordOnly),
            Leader::ReturnsAlone => Some(Action::Preserve),
            // A file that comes back may need its folder made, which has to be recorded.
            Leader::Returns if seen.knob.is_persistent() => Some(Action::RecordOnly),
            Leader::Returns => None,
        };
    };
    let action = if !entry.cause.companion {
        // Another setting has asked for its value.
        Action::Preserve
    } else if leader == Leader::Sets {
        Action::RecordOnly
    } else if entry.is_witness(&seen.knob) {
        Action::Restore
    } else if seen.owner == Ownership::Us {
        Action::RecordOnly
    } else {
        Action::Preserve
    };
    Some(action)
}

impl<'a> Planner<'a> {
    /// The changes that would write.
    pub fn leaders(&self) -> impl Iterator<Item = &Change> {
        let changes = self.plan.changes.values();
        changes.filter(|change| change.action != Action::RecordOnly && change.seen.differs())
    }

    /// The journal's companions that this plan may change again.
    pub fn earlier_companions(&self) -> Vec<(&'a Knob, &'a Entry)> {
        let written = self.written_settings();
        let mut companions = vec![];
        for (knob, entry) in &self.journal.entries {
            if entry.cause.companion
                && (self.changing_default(knob).is_some() || self.changes_again(entry, &written))
            {
                companions.push((knob, entry));
            }
        }
        companions
    }

    /// An interface that has our default follows it to its next value. The kernel would leave
    /// most of them behind.
    pub fn add_heirs(&mut self, neighbours: &Neighbours) {
        for heir in &neighbours.earlier_companions {
            if !self.plan.changes.contains_key(&heir.knob)
                && let Some(default) = self.changing_default(&heir.knob)
                && heir.owner == Ownership::Us
                && heir.now == default.seen.now
            {
                let seen = Observation {
                    cause: Cause::companion_of(&default.seen.cause.key),
                    wanted: default.seen.wanted.clone(),
                    ..heir.clone()
                };
                self.add(seen, default.action);
            }
        }
    }

    pub fn add_companions(&mut self, neighbours: &mut Neighbours) {
        let written = self.written_settings();
        let leaders: Vec<Change> = self.leaders().cloned().collect();
        for leader in &leaders {
            match neighbours.companions.remove(&leader.seen.knob) {
                Some(Ok(companions)) => self.add_companions_of(leader, companions),
                Some(Err(fault)) => {
                    let why = format!("what moves with it could not be saved: {fault}");
                    self.give_up(&leader.seen.knob, Status::Unknown, why);
                }
                // It is an heir, which has no companions of its own.
                None => {}
            }
        }
        for seen in neighbours.earlier_companions.drain(..) {
            if self
                .entry(&seen.knob)
                .is_some_and(|entry| self.changes_again(entry, &written))
            {
                self.add_companion(Leader::Sets, seen);
            }
        }
    }

    fn add_companions_of(&mut self, change: &Change, companions: Vec<Observation>) {
        let overwrites = change.seen.knob.stage(&change.seen.wanted) == Stage::Overwrite;
        for seen in companions {
            let leader = Leader::of(change, &seen);
            if leader == Leader::Sets && overwrites {
                self.hand_over(&seen);
            }
            self.add_companion(leader, seen);
        }
    }

    /// A knob that the old profile lets go of has to end as if the new one had been applied to an
    /// untuned machine.
    fn hand_over(&mut self, companion: &Observation) {
        if let Some(planned) = self.plan.changes.get_mut(&companion.knob)
            && planned.action == Action::Restore
        {
            planned.action = Action::HandOver;
            planned.seen.cause = companion.cause.clone();
        }
    }

    fn add_companion(&mut self, leader: Leader, mut seen: Observation) {
        if let Some(planned) = self.plan.changes.get_mut(&seen.knob) {
            // It is right now, but may not be after its leader's write.
            if planned.action == Action::Leave {
                planned.action = Action::Set;
            }
            return;
        }
        let Some(action) = decide(leader, &seen, self.entry(&seen.knob)) else {
            return;
        };
        if action == Action::Restore {
            seen.wanted = seen.baseline.clone();
        }
        self.add(seen, action);
    }

    fn written_settings(&self) -> BTreeSet<Key> {
        self.leaders()
            .map(|change| change.seen.cause.key.clone())
            .collect()
    }

    /// The change of the default that `knob` inherits from, if that would write.
    fn changing_default(&self, knob: &Knob) -> Option<&Change> {
        let default = self.plan.changes.get(&knob.inherits_from()?)?;
        default.seen.differs().then_some(default)
    }

    /// A governor that is set again, for one, brings back the tunables that it had.
    fn changes_again(&self, companion: &Entry, written: &BTreeSet<Key>) -> bool {
        let was_interrupted = companion.outcome == Outcome::Interrupted;
        self.intent == Intent::Apply && (was_interrupted || written.contains(&companion.cause.key))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::examples::{self, applied, observed};

    #[test]
    fn a_companion_is_recorded_preserved_or_restored() {
        use Action::{Preserve, RecordOnly, Restore};
        use Leader::{Returns, ReturnsAlone, Sets};
        let knob = examples::interface_sysctl();
        let changed = examples::as_companion(applied("0", "1"));
        let witness = examples::as_companion(applied("0", "0"));
        let of_a_setting = applied("0", "1");
        for (story, leader, entry, now, expected) in [
            ("new", Sets, None, "0", Some(RecordOnly)),
            ("never ours", ReturnsAlone, None, "2", Some(Preserve)),
            ("follows its leader", Returns, None, "0", None),
            (
                "set by a rule",
                Sets,
                Some(&of_a_setting),
                "1",
                Some(Preserve),
            ),
            (
                "as we left it",
                Returns,
                Some(&changed),
                "1",
                Some(RecordOnly),
            ),
            (
                "set by others",
                Returns,
                Some(&changed),
                "2",
                Some(Preserve),
            ),
            ("only watched", Returns, Some(&witness), "0", Some(Restore)),
        ] {
            let seen = observed(&knob, entry, now, now).seen;
            assert_eq!(decide(leader, &seen, entry), expected, "{story}");
        }
    }
}
