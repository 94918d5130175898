//! Deciding what to write, from what is wanted, what is there and what the journal says.

use std::collections::{BTreeMap, BTreeSet};

use super::compare::{Sight, look};
use super::observe::{observe, observe_companion};
use super::ownership::{Ownership, first_value};
use super::plan::{Action, Move};
use super::{Intent, Plan, Row, Status};
use crate::error::Invalid;
use crate::host::Host;
use crate::journal::{Cause, Entry, Forgotten, Journal, Replaced};
use crate::knob::{Content, Fault, Knob, Value};
use crate::target::{Key, Request, Scope, Setting};

pub(super) struct Planner<'a> {
    pub host: &'a Host,
    pub journal: &'a Journal,
    pub intent: Intent,
    pub plan: Plan,
}

/// Where a restore leads.
#[derive(Clone, Copy)]
enum Goal<'a> {
    /// To before dgx-tune.
    Baseline(&'a Entry),
    /// `left` is what we last left in a knob that may have no entry any more.
    Value {
        value: &'a Value,
        left: Option<&'a Value>,
    },
}

impl Plan {
    /// Brings `settings` into force, and all else of ours within `scope` back to its baseline.
    pub fn for_settings(
        host: &Host,
        journal: &Journal,
        settings: &[Setting],
        scope: &Scope,
        intent: Intent,
    ) -> Self {
        let mut planner = Planner::new(host, journal, intent);
        for setting in settings {
            planner.want(setting);
        }
        planner.release_the_rest(settings, scope);
        planner.release_strays(settings, scope);
        planner.finish(settings)
    }

    /// Brings back the values that one apply replaced.
    pub fn for_values(host: &Host, journal: &Journal, priors: &[Replaced], intent: Intent) -> Self {
        let mut planner = Planner::new(host, journal, intent);
        for Replaced {
            knob,
            cause,
            value,
            left,
        } in priors
        {
            planner.restore(
                knob,
                cause,
                Goal::Value {
                    value,
                    left: left.as_ref(),
                },
            );
        }
        planner.finish(&[])
    }
}

fn undecided(settings: &[Setting]) -> BTreeSet<&Key> {
    settings
        .iter()
        .filter(|setting| setting.is_undecided())
        .map(|setting| &setting.key)
        .collect()
}

/// The entries within `scope` that no setting wants any longer.
pub(super) fn unwanted<'j>(
    host: &Host,
    journal: &'j Journal,
    settings: &[Setting],
    scope: &Scope,
) -> Vec<(&'j Knob, &'j Entry)> {
    let named: BTreeSet<&Knob> = settings.iter().filter_map(Setting::knob).collect();
    let in_force: BTreeSet<&Key> = settings.iter().map(|setting| &setting.key).collect();
    let undecided = undecided(settings);
    let mut unwanted = vec![];
    for (knob, entry) in &journal.entries {
        let key = &entry.cause.key;
        if !scope.includes(key)
            || named.contains(knob)
            || undecided.iter().any(|open| open.reaches(key))
        {
            continue;
        }
        // A setting that is still wanted keeps its companions, and has not let go of a knob that it cannot reach.
        if !in_force.contains(key) || (!entry.cause.companion && knob.read(host).is_ok()) {
            unwanted.push((knob, entry));
        }
    }
    unwanted
}

impl<'a> Planner<'a> {
    fn new(host: &'a Host, journal: &'a Journal, intent: Intent) -> Self {
        Self {
            host,
            journal,
            intent,
            plan: Plan {
                moves: BTreeMap::new(),
                settled: vec![],
                dropped: vec![],
                refusal: None,
            },
        }
    }

    fn finish(mut self, settings: &[Setting]) -> Plan {
        self.resolve_pins(settings);
        self.spare_what_would_be_wiped();
        self.spare_memory();
        self.bring_heirs_along();
        self.bring_companions();
        self.plan
    }

    pub fn add(&mut self, sight: Sight, action: Action) {
        let edits = self.edits_lost(&sight);
        self.plan.moves.insert(
            sight.knob.clone(),
            Move {
                sight,
                action,
                edits,
            },
        );
    }

    /// Takes a move out of the plan, and says why.
    pub fn give_up(&mut self, knob: &Knob, status: Status, why: String) {
        if let Some(Move { sight, .. }) = self.plan.moves.remove(knob) {
            self.plan
                .settled
                .push(sight.row(self.host, status).with_detail(why));
        }
    }

    fn is_forced(&self) -> bool {
        matches!(self.intent, Intent::Undo { force: true } | Intent::EndTrial)
    }

    fn edits_lost(&self, sight: &Sight) -> Vec<Content> {
        let entry = self.journal.entries.get(&sight.knob);
        let mut edits = vec![];
        // To say --force is to give an edit up.
        let is_edited =
            sight.owner == Ownership::Edited && self.intent != Intent::Undo { force: true };
        match &sight.now {
            Value::File(text) if is_edited || sight.owner == Ownership::Stray => {
                edits.push(text.clone())
            }
            Value::Link { link } if is_edited => {
                edits.push(Content::new(format!("A link to {link}\n").as_bytes(), None))
            }
            _ => {}
        }
        // A file that was there before us has no other copy than the backup of a baseline that is now replaced.
        if let Some(entry) = entry
            && !sight.knob.holds(&entry.baseline, &sight.baseline)
            && sight.owner != Ownership::Machine
        {
            edits.extend(entry.baseline.content().cloned());
        }
        for ours in [Some(&sight.wanted), entry.and_then(Entry::observed)]
            .into_iter()
            .flatten()
            .filter_map(Value::content)
        {
            edits.retain(|edit| edit.sha256 != ours.sha256);
        }
        edits
    }

    fn want(&mut self, setting: &Setting) {
        let sight = match look(self.host, self.journal, setting) {
            Ok(sight) => sight,
            Err(row) => return self.settle(setting, *row),
        };
        let entry = self.journal.entries.get(&sight.knob);
        let is_as_recorded = entry
            .and_then(Entry::observed)
            .is_some_and(|ours| sight.knob.holds(ours, &sight.wanted));
        if self.intent != Intent::Apply && sight.differs() {
            // A file that this undo would not change is none of its business, whoever has touched it.
            if !(sight.knob.is_persistent() && is_as_recorded) {
                self.restore(
                    &sight.knob,
                    &sight.cause,
                    Goal::Value {
                        value: &sight.wanted,
                        left: None,
                    },
                );
            }
            return;
        }
        let has_stale_record = match entry {
            Some(entry) => {
                !is_as_recorded || (entry.cause != sight.cause && !entry.is_witness(&sight.knob))
            }
            None => sight.owner == Ownership::Stray,
        };
        let action = if sight.differs() {
            Action::Set
        } else if sight.has_lapsed(self.host) {
            Action::Renew
        } else if has_stale_record {
            Action::Set
        } else if sight.knob.is_write_only() {
            Action::Repeat
        } else {
            Action::Leave
        };
        self.add(sight, action);
    }

    pub fn settle(&mut self, setting: &Setting, row: Row) {
        if row.status == Status::Refused {
            let why = match &setting.request {
                Request::Blocked(crate::target::Obstacle::Refused(why)) => why.clone(),
                _ => Invalid::new(
                    row.detail.clone().unwrap_or_default(),
                    format!("correct it, or leave it out with --skip {}", setting.key),
                ),
            };
            self.plan
                .refusal
                .get_or_insert(why.at(setting.location.clone()));
        }
        self.plan.settled.push(row);
    }

    /// Sends back each entry that no setting wants any longer. Companions stay for as long as their leader does.
    fn release_the_rest(&mut self, settings: &[Setting], scope: &Scope) {
        let rest = unwanted(self.host, self.journal, settings, scope).into_iter();
        let (companions, leaders): (Vec<_>, Vec<_>) =
            rest.partition(|(_, entry)| entry.cause.companion);
        let mut moved = BTreeMap::new();
        for (knob, entry) in leaders {
            self.restore(knob, &entry.cause, Goal::Baseline(entry));
            *moved.entry(&entry.cause.key).or_default() |= self.plan.moves.contains_key(knob);
        }
        for (knob, entry) in companions {
            if moved.get(&entry.cause.key) != Some(&false) {
                self.restore(knob, &entry.cause, Goal::Baseline(entry));
            }
        }
    }

    /// Removes the files of ours that have outlived their journal.
    fn release_strays(&mut self, settings: &[Setting], scope: &Scope) {
        let undecided = undecided(settings);
        for (knob, key) in Key::of_files() {
            let is_known = self.journal.entries.contains_key(&knob)
                || settings.iter().any(|it| it.knob() == Some(&knob));
            if is_known || !scope.includes(&key) || undecided.iter().any(|open| open.reaches(&key))
            {
                continue;
            }
            let fate = Forgotten::of(self.host, &knob);
            let seen = match observe(self.host, self.journal, &knob, None) {
                Ok(seen) if seen.owner == Ownership::Stray => seen,
                Err(fault) if fate == Some(Forgotten::ToRemove) => {
                    let row = Row::of(self.host, &key, &knob, &Value::Absent, Status::Unknown);
                    self.plan.settled.push(row.with_detail(format!(
                        "{fault}; rollback --forget --only {key} gives it up"
                    )));
                    continue;
                }
                Ok(_) | Err(_) => continue,
            };
            let sight = Sight::new(
                &knob,
                Cause {
                    key,
                    companion: false,
                },
                seen,
                Value::Absent,
            );
            if fate != Some(Forgotten::ToKeep) {
                self.add(sight, Action::Restore);
            } else if self.intent != Intent::Apply {
                let why = "it was given up with --forget --only".to_owned();
                self.plan
                    .settled
                    .push(sight.row(self.host, Status::Kept).with_detail(why));
            }
        }
    }

    fn restore(&mut self, knob: &Knob, cause: &Cause, goal: Goal) {
        let wanted = match goal {
            Goal::Baseline(entry) => first_value(knob, entry),
            Goal::Value { value, .. } => value.clone(),
        };
        let seen = match cause.companion {
            true => observe_companion(self.host, self.journal, knob),
            false => observe(self.host, self.journal, knob, None),
        };
        let mut sight = match seen {
            Ok(seen) => Sight::new(knob, cause.clone(), seen, wanted),
            Err(_) if knob.is_gone(self.host) => return self.plan.dropped.push(knob.clone()),
            Err(fault) => {
                let (status, why) = match fault {
                    Fault::Missing(why) | Fault::Unavailable(why) => (
                        Status::Pending,
                        format!("{why}; a later rollback finishes this"),
                    ),
                    Fault::Failed(why) => (Status::Unknown, why),
                };
                return self
                    .plan
                    .settled
                    .push(Row::of(self.host, &cause.key, knob, &wanted, status).with_detail(why));
            }
        };
        let entry = self.journal.entries.get(knob);
        // A knob that moves by itself can read as someone else's while our value is still set.
        let takes_theirs = self.intent == Intent::Apply
            && !cause.companion
            && !(knob.behaviour().read_back == crate::knob::ReadBack::Drifting);
        let is_conflict = match (sight.owner, goal) {
            (Ownership::Us | Ownership::Stray, _) => false,
            (Ownership::Edited, _) => self.intent != Intent::Apply,
            (Ownership::Other, Goal::Baseline(_)) if takes_theirs => {
                // Their value has become the baseline, and is in force already.
                sight.wanted = sight.now.clone();
                return self.add(sight, Action::Restore);
            }
            (Ownership::Other | Ownership::Doubtful, _) => true,
            (Ownership::Machine, Goal::Baseline(_)) => {
                // It is back already, or it was only watched, and may since have been set by anyone.
                sight.wanted = sight.now.clone();
                false
            }
            (Ownership::Machine, Goal::Value { left, .. }) => {
                let left = entry
                    .and_then(Entry::observed)
                    .or(left.filter(|_| !cause.companion));
                left.is_some_and(|left| !knob.holds(&sight.now, left))
            }
        };
        // Writing over someone else's value by force does not make it the way back.
        if let (Ownership::Other, Some(entry)) = (sight.owner, entry) {
            sight.baseline = first_value(knob, entry);
        }
        if !sight.differs() {
            self.add(sight, Action::Restore);
        } else if let Some(why) = knob.reason_to_keep(self.host, &sight.wanted) {
            self.plan.settled.push(
                sight
                    .row(self.host, Status::Kept)
                    .with_detail(why.to_owned()),
            );
            self.plan.dropped.push(knob.clone());
        } else if is_conflict && !self.is_forced() {
            let why =
                "someone else changed it since; theirs is kept (rollback --force restores it)";
            self.plan.settled.push(
                sight
                    .row(self.host, Status::Conflict)
                    .with_detail(why.to_owned()),
            );
        } else {
            self.add(sight, Action::Restore);
        }
    }
}
