//! The last part of planning: what the knobs in a plan do to other knobs.

use std::collections::BTreeSet;

use super::compare::{Sight, is_theirs};
use super::plan::{Action, Move};
use super::planner::Planner;
use super::{Intent, Plan, Setting, Status};
use crate::journal::{Cause, Outcome};
use crate::knob::{Fault, GpuKnob, Key, Knob, Value};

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
    /// A knob that another one pins cannot be set, and can be restored only together with it.
    pub fn resolve_pins(&mut self, settings: &[Setting]) {
        let pinned = |Move { sight, .. }: &Move| {
            let (leader, pinning) = sight.knob.pinned_by(&sight.wanted)?;
            let planned = self.plan.moves.get(&leader).map(|step| &step.sight);
            let value = planned.map(|sight| sight.wanted.clone()).or_else(|| leader.read(self.host).ok())?;
            let cause =
                planned.map(|sight| &sight.cause).or(self.journal.entries.get(&leader).map(|entry| &entry.cause));
            let why = format!("cannot be {} while {} is {}", sight.wanted.text()?, leader.name(&value), value.text()?);
            (value == pinning).then(|| (sight.clone(), cause.map(|cause| cause.key.clone()), why))
        };
        for (sight, leader, why) in self.plan.moves.values().filter_map(pinned).collect::<Vec<_>>() {
            if let Some(setting) = settings.iter().find(|setting| setting.key == sight.cause.key) {
                self.plan.moves.remove(&sight.knob);
                self.settle(setting, sight.row(self.host, Status::Refused).saying(format!("{} {why}", setting.key)));
            } else if let Some(key) = leader {
                self.add(Sight { cause: Cause { key, companion: true }, ..sight }, Action::Follow);
            }
        }
    }

    /// Keeping someone else's value means not restoring what would wipe it.
    fn spare_conflicts(&mut self) {
        for theirs in &self.conflicts {
            let wipes = |_: &Knob, step: &mut Move| {
                step.action == Action::Restore
                    && step.sight.differs()
                    && step.sight.knob.wipes(&step.sight.wanted, theirs)
            };
            for (_, Move { sight, .. }) in self.plan.moves.extract_if(.., wipes) {
                let why = format!("restoring it would drop someone else's {}", theirs.name(&sight.now));
                self.plan.settled.push(sight.row(self.host, Status::Pending).saying(why));
            }
        }
    }

    /// Brings in the companions of every knob that will be written.
    pub fn finish(mut self) -> Plan {
        self.spare_conflicts();
        let leaders: Vec<Move> = self
            .plan
            .moves
            .values()
            .filter(|step| step.action != Action::Follow && step.sight.differs())
            .cloned()
            .collect();
        for Move { sight, action } in &leaders {
            for knob in sight.knob.companions(self.host, &sight.now).unwrap_or_default() {
                let leader = match action {
                    Action::Restore => Leader::Returns { holds: sight.knob.holds_on_undo(&knob) },
                    _ => Leader::Sets,
                };
                self.accompany(knob, &sight.cause.key, leader);
            }
            self.renew_lost_lock(sight);
        }
        // Companions from earlier runs can move again: a governor that returns brings its tunables.
        let set: BTreeSet<&Key> = leaders.iter().map(|step| &step.sight.cause.key).collect();
        for (knob, entry) in self.journal.entries.iter().filter(|(_, entry)| entry.cause.companion) {
            if self.intent == Intent::Apply && (set.contains(&entry.cause.key) || entry.outcome == Outcome::Interrupted)
            {
                self.accompany(knob.clone(), &entry.cause.key, Leader::Sets);
            }
        }
        self.plan
    }

    /// A GPU that has not been persistent may have lost a lock, which it cannot show.
    fn renew_lost_lock(&mut self, leader: &Sight) {
        let Knob::Gpu { uuid, .. } = &leader.knob else { return };
        let lock = Knob::Gpu { uuid: uuid.clone(), what: GpuKnob::LockedClocks };
        if let Some(planned) = self.plan.moves.get_mut(&lock)
            && planned.action == Action::Leave
            && leader.knob.wipes(&leader.now, &lock)
        {
            planned.action = Action::Renew;
        }
    }

    fn accompany(&mut self, knob: Knob, key: &Key, leader: Leader) {
        let undoing = leader != Leader::Sets;
        if let Some(planned) = self.plan.moves.get_mut(&knob) {
            if planned.action == Action::Leave {
                planned.action = Action::Set;
            }
            return;
        }
        let entry = self.journal.entries.get(&knob);
        let now = match knob.read(self.host) {
            Ok(now) => now,
            Err(Fault::Missing(_)) if entry.is_some() => Value::Absent,
            Err(_) => return,
        };
        let action = match entry {
            Some(entry) if !entry.cause.companion => Action::Hold,
            Some(_) if undoing && !is_theirs(self.journal, &knob, &now) => Action::Follow,
            Some(_) if undoing => Action::Hold,
            None if leader == (Leader::Returns { holds: true }) => Action::Hold,
            None if undoing && !knob.is_on_disk() => return,
            _ => Action::Follow,
        };
        let cause = Cause { key: key.clone(), companion: true };
        self.add(Sight { knob, cause, wanted: now.clone(), now, required: false, note: None }, action);
    }
}
