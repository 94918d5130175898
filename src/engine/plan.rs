//! Deciding what to write, from what is wanted, what is there and what the journal says.

use std::collections::{BTreeMap, BTreeSet};

use super::compare::{Sight, current, is_theirs, look};
use super::{Aim, Row, Setting, Status};
use crate::error::{Failure, Invalid};
use crate::host::Host;
use crate::journal::{Cause, Journal, Outcome, Prior};
use crate::knob::{Fault, GpuKnob, Key, Knob, Scope, Value};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    /// Overwrites other people's later values, which become the baselines.
    Apply,
    /// Leaves them, unless forced.
    Undo { force: bool },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Action {
    /// It is right, and nothing in this plan disturbs it.
    Leave,
    Set,
    /// It reads right but has lost its effect, so it is written again.
    Renew,
    Restore,
    /// A companion that has to stay as it is.
    Hold,
    /// A companion that the kernel may move; we only record where.
    Follow,
}

#[derive(Debug, Clone)]
pub(super) struct Move {
    pub sight: Sight,
    pub action: Action,
}

pub struct Plan {
    pub(super) moves: BTreeMap<Knob, Move>,
    /// Rows that no write can change.
    pub(super) settled: Vec<Row>,
    /// Entries whose knob is never put back.
    pub(super) kept: Vec<Knob>,
    /// The first reason not to start.
    pub refusal: Option<Failure>,
}

struct Planner<'a> {
    host: &'a Host,
    journal: &'a Journal,
    intent: Intent,
    plan: Plan,
    /// Knobs that keep someone else's value.
    conflicts: Vec<Knob>,
}

impl Plan {
    /// Brings `settings` into force, and all other journaled knobs within `scope` back to their baselines.
    pub fn for_settings(
        host: &Host,
        journal: &Journal,
        settings: &[Setting],
        scope: &Scope,
        intent: Intent,
    ) -> Self {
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

    /// Whether carrying it out would touch a knob or an entry.
    pub fn has_work(&self) -> bool {
        !self.kept.is_empty() || self.moves.values().any(|step| step.action != Action::Leave)
    }

    /// What carrying it out would change, as `drift`.
    pub fn preview(&self, host: &Host) -> Vec<Row> {
        let row = |Move { sight, action }: &Move| match action {
            Action::Leave | Action::Set | Action::Renew => {
                let caveat = sight.knob.caveat(host, &sight.now).filter(|_| sight.differs());
                Some(sight.verdict(host).saying(caveat))
            }
            Action::Restore if sight.differs() => {
                Some(sight.row(host, Status::Drift).saying("goes back to what it was".to_owned()))
            }
            Action::Restore | Action::Hold | Action::Follow => None,
        };
        self.moves.values().filter_map(row).chain(self.settled.iter().cloned()).collect()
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

    fn add(&mut self, sight: Sight, action: Action) {
        self.plan.moves.insert(sight.knob.clone(), Move { sight, action });
    }

    fn want(&mut self, setting: &Setting) {
        match look(self.host, self.journal, setting) {
            Ok(sight) if self.intent != Intent::Apply && sight.differs() => {
                // What this undo would not change is none of its business, whoever has touched it.
                let ours = self.journal.entries.get(&sight.knob).map(|entry| &entry.outcome);
                if !matches!(ours, Some(Outcome::Observed(ours)) if sight.knob.is_on_disk() && sight.knob.holds(ours, &sight.wanted))
                {
                    self.restore(&sight.knob, &sight.cause, &sight.wanted, None);
                }
            }
            Ok(sight) => {
                let entry = self.journal.entries.get(&sight.knob);
                let stale = entry.is_some_and(|entry| {
                    entry.outcome == Outcome::Interrupted || entry.cause != sight.cause
                });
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

    fn settle(&mut self, setting: &Setting, row: Row) {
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
        let refused = settings
            .iter()
            .filter(|setting| matches!(setting.aim, Aim::Refused(_) | Aim::Unknown(_)));
        let undecided: BTreeSet<&Key> = refused.map(|setting| &setting.key).collect();
        let rest = self
            .journal
            .entries
            .iter()
            .filter(|(knob, entry)| scope.includes(&entry.cause.key) && !named.contains(knob));
        let (companions, leaders): (Vec<_>, Vec<_>) =
            rest.partition(|(_, entry)| entry.cause.companion);

        let mut moved = BTreeMap::new();
        for (knob, entry) in leaders {
            // A setting that is still wanted has not let go of a knob just because it cannot reach it.
            let key = &entry.cause.key;
            if !(undecided.contains(key) || in_force.contains(key) && knob.read(self.host).is_err())
            {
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
                return self.plan.settled.push(waiting(
                    Status::Pending,
                    format!("{why}; a later rollback finishes this"),
                ));
            }
            Err(Fault::Failed(why)) => {
                return self.plan.settled.push(waiting(Status::Unknown, why));
            }
        };
        let sight = Sight {
            knob: knob.clone(),
            cause: cause.clone(),
            now,
            wanted: value.clone(),
            required: false,
            note: None,
        };
        let vanished = cause.companion && sight.now == Value::Absent;
        let theirs =
            match left.filter(|_| !cause.companion && !self.journal.entries.contains_key(knob)) {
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
                let why =
                    "someone else changed it since; theirs is kept (rollback --force restores it)";
                self.plan
                    .settled
                    .push(sight.row(self.host, Status::Conflict).saying(why.to_owned()));
                self.conflicts.push(knob.clone());
            }
            None => self.add(sight, Action::Restore),
        }
    }

    /// A knob that another one pins cannot be set, and can be restored only together with it.
    fn resolve_pins(&mut self, settings: &[Setting]) {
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
        for (sight, leader, why) in self.plan.moves.values().filter_map(pinned).collect::<Vec<_>>()
        {
            if let Some(setting) = settings.iter().find(|setting| setting.key == sight.cause.key) {
                self.plan.moves.remove(&sight.knob);
                self.settle(
                    setting,
                    sight.row(self.host, Status::Refused).saying(format!("{} {why}", setting.key)),
                );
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
                let why =
                    format!("restoring it would drop someone else's {}", theirs.name(&sight.now));
                self.plan.settled.push(sight.row(self.host, Status::Pending).saying(why));
            }
        }
    }

    /// Brings in the companions of every knob that will be written.
    fn finish(mut self) -> Plan {
        self.spare_conflicts();
        let leaders: Vec<Move> = self
            .plan
            .moves
            .values()
            .filter(|step| step.action != Action::Follow && step.sight.differs())
            .cloned()
            .collect();
        for Move { sight, action } in &leaders {
            for knob in sight.knob.companions(self.host, &sight.now) {
                let held = sight.knob.holds_on_undo(&knob);
                self.accompany(
                    knob,
                    &sight.cause.key,
                    (*action == Action::Restore).then_some(held),
                );
            }
            // A GPU that was not persistent may have lost a lock, which it cannot show.
            if let Knob::Gpu { uuid, .. } = &sight.knob
                && let Some(lock) = self
                    .plan
                    .moves
                    .get_mut(&Knob::Gpu { uuid: uuid.clone(), what: GpuKnob::LockedClocks })
                && lock.action == Action::Leave
                && sight.knob.wipes(&sight.now, &lock.sight.knob)
            {
                lock.action = Action::Renew;
            }
        }
        // Companions from earlier runs can move again: a governor that returns brings its tunables.
        let set: BTreeSet<&Key> = leaders.iter().map(|step| &step.sight.cause.key).collect();
        for (knob, entry) in self.journal.entries.iter().filter(|(_, entry)| entry.cause.companion)
        {
            if self.intent == Intent::Apply
                && (set.contains(&entry.cause.key) || entry.outcome == Outcome::Interrupted)
            {
                self.accompany(knob.clone(), &entry.cause.key, None);
            }
        }
        self.plan
    }

    /// While its leader is undone, `held` says whether a companion that we never moved stays as it is.
    fn accompany(&mut self, knob: Knob, key: &Key, held: Option<bool>) {
        let undoing = held.is_some();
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
            None if held == Some(true) => Action::Hold,
            None if undoing && !knob.is_on_disk() => return,
            _ => Action::Follow,
        };
        let cause = Cause { key: key.clone(), companion: true };
        self.add(
            Sight { knob, cause, wanted: now.clone(), now, required: false, note: None },
            action,
        );
    }
}
