//! The moves that a plan may not make. They are the same on the way back as on the way in.

use super::compare::Sight;
use super::observe::observe;
use super::plan::{Action, Move};
use super::planner::Planner;
use super::{Intent, Status};
use crate::journal::Cause;
use crate::knob::{Knob, Value};
use crate::machine::Machine;
use crate::target::Setting;
use crate::units::Bytes;

impl Planner<'_> {
    /// A knob that another one pins cannot be set, and can be restored only together with it.
    pub fn resolve_pins(&mut self, settings: &[Setting]) {
        let pinned = |Move { sight, .. }: &Move| {
            let (leader, pinning) = sight.knob.pinned_by(&sight.wanted)?;
            let planned = self.plan.moves.get(&leader).map(|step| &step.sight);
            let value = planned
                .map(|sight| sight.wanted.clone())
                .or_else(|| leader.read(self.host).ok())?;
            let cause = planned.map(|sight| &sight.cause).or(self
                .journal
                .entries
                .get(&leader)
                .map(|entry| &entry.cause));
            let why = format!(
                "cannot be {} while {} is {}",
                sight.wanted.text()?,
                leader.name(&value),
                value.text()?
            );
            (value == pinning).then(|| (sight.clone(), cause.map(|cause| cause.key.clone()), why))
        };
        for (sight, leader, why) in self
            .plan
            .moves
            .values()
            .filter_map(pinned)
            .collect::<Vec<_>>()
        {
            if let Some(setting) = settings
                .iter()
                .find(|setting| setting.key == sight.cause.key)
            {
                self.plan.moves.remove(&sight.knob);
                self.settle(
                    setting,
                    sight
                        .row(self.host, Status::Refused)
                        .with_detail(format!("{} {why}", setting.key)),
                );
            } else if let Some(key) = leader {
                self.add(
                    Sight {
                        cause: Cause {
                            key,
                            companion: true,
                        },
                        ..sight
                    },
                    Action::Follow,
                );
            }
        }
    }

    /// The restores that would write.
    fn restores(&self) -> Vec<Sight> {
        let restores = self
            .plan
            .moves
            .values()
            .filter(|step| step.action == Action::Restore && step.sight.differs());
        restores.map(|step| step.sight.clone()).collect()
    }

    /// Keeping someone else's value means not restoring what would wipe it.
    pub fn spare_what_would_be_wiped(&mut self) {
        if self.intent == (Intent::Undo { force: true }) {
            return;
        }
        for sight in self.restores() {
            let Some(theirs) = sight
                .knob
                .wipes(&sight.wanted)
                .into_iter()
                .find(|knob| self.is_someone_elses(knob))
            else {
                continue;
            };
            let why = format!(
                "restoring it would drop someone else's {}",
                theirs.name(&Value::Absent)
            );
            if self.intent == Intent::EndTrial {
                self.give_up(&sight.knob, Status::Kept, why);
            } else {
                self.give_up(
                    &sight.knob,
                    Status::Pending,
                    format!("{why} (rollback --force does that)"),
                );
            }
        }
    }

    /// Whether `knob`, once our own value is out of it, holds something that a wipe would lose.
    fn is_someone_elses(&self, knob: &Knob) -> bool {
        let Ok(seen) = observe(self.host, self.journal, knob, None) else {
            return false;
        };
        match (self.intent, self.plan.moves.get(knob)) {
            // A unit's cap was no better protected before the trial.
            (Intent::EndTrial, _) if knob.is_write_only() => false,
            (Intent::EndTrial, Some(planned)) => {
                knob.differs_from_default(self.host, &planned.sight.wanted)
            }
            _ => knob.differs_from_default(self.host, &seen.baseline),
        }
    }

    /// The memory that an apply freed may be in use by now.
    pub fn spare_memory(&mut self) {
        let mut growing = self.restores();
        growing.retain(|sight| sight.knob.memory(&sight.wanted) > sight.knob.memory(&sight.now));
        let sights = || self.plan.moves.values().map(|step| &step.sight);
        let now: Bytes = sights().map(|sight| sight.knob.memory(&sight.now)).sum();
        let after: Bytes = sights().map(|sight| sight.knob.memory(&sight.wanted)).sum();
        if growing.is_empty() || after <= now {
            return;
        }
        let growth = after.minus(now);
        let (status, why) = match Machine::new(self.host).pool_shortage(growth) {
            Ok(None) => return,
            Ok(Some(shortage)) => (
                Status::Pending,
                format!(
                    "the pools would take {} more, and {shortage}",
                    growth.rounded()
                ),
            ),
            Err(unreadable) => (Status::Unknown, unreadable.to_string()),
        };
        for sight in growing {
            self.give_up(&sight.knob, status, why.clone());
        }
    }
}
