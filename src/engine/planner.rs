//! Deciding what to write, from what is wanted, what is there and what the journal says.

use std::collections::{BTreeMap, BTreeSet};

use super::compare::{Sight, current, is_theirs, look};
use super::plan::{Action, Move};
use super::{Aim, Intent, Plan, Row, Setting, Status};
use crate::error::Invalid;
use crate::host::Host;
use crate::journal::{Cause, Entry, Journal, Outcome, Prior};
use crate::knob::{Fault, Key, Knob, Scope, Value};

pub(super) struct Planner<'a> {
    pub host: &'a Host,
    pub journal: &'a Journal,
    pub intent: Intent,
    pub plan: Plan,
    /// Knobs that keep someone else's value.
    pub conflicts: Vec<Knob>,
}

impl Plan {
    /// Brings `settings` into force, and all other journaled knobs within `scope` back to their baselines.
    pub fn for_settings(host: &Host, journal: &Journal, settings: &[Setting], scope: &Scope, intent: Intent) -> Self {
        let mut planner = Planner::new(host, journal, intent);
        settings.iter().for_each(|setting| planner.want(setting));
        planner.release_the_rest(settings, scope);
        planner.resolve_pins(settings);
        planner.finish()
    }

    /// Brings back the values that one apply replaced.
    pub fn for_values(host: &Host, journal: &Journal, priors: &[Prior], force: bool) -> Self {
        let mut planner = Planner::new(host, journal, Intent::Undo { force });
        for prior in priors {
            planner.restore(&prior.knob, &prior.cause, &prior.value, prior.left.as_ref());
        }
        planner.finish()
    }
}

impl<'a> Planner<'a> {
    fn new(host: &'a Host, journal: &'a Journal, intent: Intent) -> Self {
        Self {
            host,
            journal,
            intent,
            conflicts: vec![],
            plan: Plan { moves: BTreeMap::new(), settled: vec![], kept: vec![], refusal: None },
        }
    }

    pub fn add(&mut self, sight: Sight, action: Action) {
        self.plan.moves.insert(sight.knob.clone(), Move { sight, action });
    }

    fn want(&mut self, setting: &Setting) {
        match look(self.host, self.journal, setting) {
            Ok(sight) if self.intent != Intent::Apply && sight.differs() => {
                // A file that this undo would not change is none of its business, whoever has touched it.
                let entry = self.journal.entries.get(&sight.knob).filter(|_| sight.knob.is_on_disk());
                let unchanged = |entry: &Entry| match &entry.outcome {
                    Outcome::Observed(ours) => sight.knob.holds(ours, &sight.wanted),
                    Outcome::Interrupted => false,
                };
                if !entry.is_some_and(unchanged) {
                    self.restore(&sight.knob, &sight.cause, &sight.wanted, None);
                }
            }
            Ok(sight) => {
                let entry = self.journal.entries.get(&sight.knob);
                let stale =
                    entry.is_some_and(|entry| entry.outcome == Outcome::Interrupted || entry.cause != sight.cause);
                let action = match sight.needs_writing(self.host) {
                    true if !sight.differs() => Action::Renew,
                    false if !stale => Action::Leave,
                    _ => Action::Set,
                };
                self.add(sight, action);
            }
            Err(row) => self.settle(setting, *row),
        }
    }

    pub fn settle(&mut self, setting: &Setting, row: Row) {
        if row.status == Status::Refused {
            let why = match &setting.aim {
                Aim::Refused(why) => why.clone(),
                _ => Invalid::new(
                    row.detail.clone().unwrap_or_default(),
                    format!("correct it, or leave it out with --skip {}", setting.key),
                ),
            };
            self.plan.refusal.get_or_insert(why.at(setting.location.clone()));
        }
        self.plan.settled.push(row);
    }

    /// Sends back each entry that no setting wants any longer. Companions stay for as long as their leader does.
    fn release_the_rest(&mut self, settings: &[Setting], scope: &Scope) {
        let named: BTreeSet<&Knob> = settings.iter().filter_map(Setting::knob).collect();
        let in_force: BTreeSet<&Key> = settings.iter().map(|setting| &setting.key).collect();
        let refused = settings.iter().filter(|setting| matches!(setting.aim, Aim::Refused(_) | Aim::Unknown(_)));
        let undecided: BTreeSet<&Key> = refused.map(|setting| &setting.key).collect();
        let rest = self
            .journal
            .entries
            .iter()
            .filter(|(knob, entry)| scope.includes(&entry.cause.key) && !named.contains(knob));
        let (companions, leaders): (Vec<_>, Vec<_>) = rest.partition(|(_, entry)| entry.cause.companion);

        let mut moved = BTreeMap::new();
        for (knob, entry) in leaders {
            // A setting that is still wanted has not let go of a knob just because it cannot reach it.
            let key = &entry.cause.key;
            if !(undecided.contains(key) || in_force.contains(key) && knob.read(self.host).is_err()) {
                self.restore(knob, &entry.cause, &entry.baseline, None);
            }
            *moved.entry(key).or_default() |= self.plan.moves.contains_key(knob);
        }
        for (knob, entry) in companions {
            if !in_force.contains(&entry.cause.key) && moved.get(&entry.cause.key) != Some(&false) {
                self.restore(knob, &entry.cause, &entry.baseline, None);
            }
        }
    }

    /// `left` is what we last left in a knob that may have no entry any more.
    fn restore(&mut self, knob: &Knob, cause: &Cause, value: &Value, left: Option<&Value>) {
        let waiting = |status, why| Row::of(self.host, &cause.key, knob, value, status).saying(why);
        let now = match current(self.host, self.journal, knob) {
            Ok(now) => now,
            // A tunable comes back with its governor.
            Err(Fault::Missing(_)) if cause.companion => Value::Absent,
            Err(Fault::Missing(why) | Fault::Away(why)) => {
                return self
                    .plan
                    .settled
                    .push(waiting(Status::Pending, format!("{why}; a later rollback finishes this")));
            }
            Err(Fault::Failed(why)) => {
                return self.plan.settled.push(waiting(Status::Unknown, why));
            }
        };
        let sight =
            Sight { knob: knob.clone(), cause: cause.clone(), now, wanted: value.clone(), required: false, note: None };
        let vanished = cause.companion && sight.now == Value::Absent;
        let theirs = match left.filter(|_| !cause.companion && !self.journal.entries.contains_key(knob)) {
            Some(left) => !knob.holds(&sight.now, left),
            None => is_theirs(self.journal, knob, &sight.now),
        };
        let forced = self.intent == Intent::Undo { force: true };
        match knob.reason_to_keep(self.host, value) {
            _ if !sight.differs() => self.add(sight, Action::Restore),
            Some(why) => {
                self.plan.settled.push(sight.row(self.host, Status::Kept).saying(why.to_owned()));
                self.plan.kept.push(knob.clone());
            }
            None if theirs && !vanished && !forced => {
                let why = "someone else changed it since; theirs is kept (rollback --force restores it)";
                self.plan.settled.push(sight.row(self.host, Status::Conflict).saying(why.to_owned()));
                self.conflicts.push(knob.clone());
            }
            None => self.add(sight, Action::Restore),
        }
    }
}
