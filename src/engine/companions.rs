//! The last part of planning: what the knobs in a plan do to other knobs.

use std::collections::BTreeSet;

use super::compare::Sight;
use super::observe::{Observation, observe, observe_companion};
use super::ownership::Ownership;
use super::plan::{Action, Move};
use super::planner::Planner;
use super::{Intent, Status};
use crate::journal::{Cause, Outcome};
use crate::knob::{Fault, Knob, Stage};
use crate::target::Key;

/// What a companion's leader is about to do.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Leader {
    Sets,
    /// `holds` says whether a companion that we never moved stays as it is.
    Returns {
        holds: bool,
    },
}

impl Planner<'_> {
    /// The moves that would write.
    fn leaders(&self) -> Vec<Move> {
        self.plan
            .moves
            .values()
            .filter(|step| step.action != Action::Follow && step.sight.differs())
            .cloned()
            .collect()
    }

    /// An interface that has our default follows it to its next value. The kernel would leave most of them behind.
    pub fn bring_heirs_along(&mut self) {
        for (knob, entry) in &self.journal.entries {
            if !entry.cause.companion || self.plan.moves.contains_key(knob) {
                continue;
            }
            let Some(Move {
                sight: default,
                action,
                ..
            }) = knob.inherits_from().and_then(|it| self.plan.moves.get(&it))
            else {
                continue;
            };
            let Ok(seen) = observe(self.host, self.journal, knob, None) else {
                continue;
            };
            if seen.owner == Ownership::Us && seen.now == default.now && default.differs() {
                let cause = Cause {
                    key: default.cause.key.clone(),
                    companion: true,
                };
                self.add(
                    Sight::new(knob, cause, seen, default.wanted.clone()),
                    *action,
                );
            }
        }
    }

    /// Brings in the companions of every knob that will be written.
    pub fn bring_companions(&mut self) {
        let leaders = self.leaders();
        for Move { sight, action, .. } in &leaders {
            let companions = match self.companions_of(sight) {
                Ok(companions) => companions,
                Err(fault) => {
                    self.give_up(
                        &sight.knob,
                        Status::Unknown,
                        format!("what moves with it could not be saved: {fault}"),
                    );
                    continue;
                }
            };
            for (knob, seen) in companions {
                let leader = match action {
                    Action::Restore | Action::HandOver => Leader::Returns {
                        holds: sight
                            .knob
                            .preserves_companion(&sight.now, &sight.wanted, &seen.now),
                    },
                    _ => Leader::Sets,
                };
                if leader == Leader::Sets && sight.knob.stage(&sight.wanted) == Stage::Overwrite {
                    self.hand_over(&knob, &sight.cause.key);
                }
                self.accompany(&knob, seen, &sight.cause.key, leader);
            }
        }
        // Companions from earlier runs can move again: a governor that returns brings its tunables.
        let set: BTreeSet<&Key> = leaders.iter().map(|step| &step.sight.cause.key).collect();
        for (knob, entry) in self
            .journal
            .entries
            .iter()
            .filter(|(_, entry)| entry.cause.companion)
        {
            if self.intent == Intent::Apply
                && (set.contains(&entry.cause.key) || entry.outcome == Outcome::Interrupted)
                && let Ok(seen) = observe_companion(self.host, self.journal, knob)
            {
                self.accompany(knob, seen, &entry.cause.key, Leader::Sets);
            }
        }
    }

    /// Those that this machine has, or that the journal says it had.
    fn companions_of(&self, leader: &Sight) -> Result<Vec<(Knob, Observation)>, Fault> {
        let mut companions = vec![];
        for knob in leader.knob.companions(self.host, &leader.now)? {
            let seen = match self.journal.entries.contains_key(&knob) {
                true => observe_companion(self.host, self.journal, &knob),
                false => observe(self.host, self.journal, &knob, None),
            };
            match seen {
                Ok(seen) => companions.push((knob, seen)),
                Err(Fault::Missing(_) | Fault::Unavailable(_)) => {}
                Err(Fault::Failed(_)) if knob.is_gone(self.host) => {}
                Err(fault @ Fault::Failed(_)) => return Err(fault),
            }
        }
        Ok(companions)
    }

    /// A knob that the old profile lets go of ends as if the new one had been applied to an untuned machine.
    fn hand_over(&mut self, knob: &Knob, key: &Key) {
        if let Some(planned) = self
            .plan
            .moves
            .get_mut(knob)
            .filter(|planned| planned.action == Action::Restore)
        {
            planned.action = Action::HandOver;
            planned.sight.cause = Cause {
                key: key.clone(),
                companion: true,
            };
        }
    }

    fn accompany(&mut self, knob: &Knob, seen: Observation, key: &Key, leader: Leader) {
        if let Some(planned) = self.plan.moves.get_mut(knob) {
            if planned.action == Action::Leave {
                planned.action = Action::Set;
            }
            return;
        }
        let mut wanted = seen.now.clone();
        let action = match (self.journal.entries.get(knob), leader) {
            (Some(entry), _) if !entry.cause.companion => Action::Hold,
            (_, Leader::Sets) => Action::Follow,
            (Some(entry), Leader::Returns { .. }) if entry.is_witness(knob) => {
                wanted = seen.baseline.clone();
                Action::Restore
            }
            (Some(_), Leader::Returns { .. }) if seen.owner == Ownership::Us => Action::Follow,
            (Some(_), Leader::Returns { .. }) | (None, Leader::Returns { holds: true }) => {
                Action::Hold
            }
            (None, Leader::Returns { .. }) if knob.is_persistent() => Action::Follow,
            (None, Leader::Returns { .. }) => return,
        };
        self.add(
            Sight::new(
                knob,
                Cause {
                    key: key.clone(),
                    companion: true,
                },
                seen,
                wanted,
            ),
            action,
        );
    }
}
