//! What a run wants: why it runs, and which knobs are to go back.

use std::collections::BTreeSet;

use super::ownership::first_value;
use crate::journal::{Cause, Journal, Replaced};
use crate::knob::{Knob, OurFile, Value};
use crate::target::{Key, Scope, Setting};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    /// Writes over other people's later values, which become the baselines, and over their edits,
    /// of which it keeps copies.
    Apply,
    /// Leaves what others have changed.
    Undo,
    /// Writes over what others have changed, and keeps no copies.
    ForcedUndo,
    /// Takes back the writes of a trial, whatever it finds. It keeps copies of edits.
    EndTrial,
}

impl Intent {
    pub(super) fn overrules_others(self) -> bool {
        match self {
            Self::ForcedUndo | Self::EndTrial => true,
            Self::Apply | Self::Undo => false,
        }
    }
}

/// How far back a knob is to go.
#[derive(Debug, Clone, Copy)]
pub(super) enum Goal<'a> {
    /// To before dgx-tune.
    Baseline,
    /// To before one apply. `left` is what that apply left in the knob, if that is known.
    Earlier { left: Option<&'a Value> },
}

/// A knob that is to go back.
pub(super) struct Return<'a> {
    pub knob: &'a Knob,
    pub cause: &'a Cause,
    pub wanted: Value,
    pub goal: Goal<'a>,
    /// Its setting is still in force, and may have left it out only because it is out of reach.
    pub only_if_readable: bool,
}

impl<'a> Return<'a> {
    pub fn to_before(replaced: &'a Replaced) -> Self {
        Self {
            knob: &replaced.knob,
            cause: &replaced.cause,
            wanted: replaced.value.clone(),
            goal: Goal::Earlier {
                left: replaced.left.as_ref(),
            },
            only_if_readable: false,
        }
    }
}

/// The settings of a run, and the part of the machine that it may touch.
pub(super) struct Wanted<'a> {
    /// None if it is no more than `released`.
    scope: Option<Scope>,
    /// The knobs outside the scope that it may touch as well.
    released: BTreeSet<&'a Knob>,
    knobs: BTreeSet<&'a Knob>,
    keys: BTreeSet<&'a Key>,
    /// Settings that could not even name their knobs, which then have to stay as they are.
    undecided: BTreeSet<&'a Key>,
}

impl<'a> Wanted<'a> {
    pub fn new(settings: &'a [Setting], scope: &Scope) -> Self {
        let undecided = settings.iter().filter(|setting| setting.is_undecided());
        Self {
            scope: Some(scope.clone()),
            released: BTreeSet::new(),
            knobs: settings.iter().filter_map(Setting::knob).collect(),
            keys: settings.iter().map(|setting| &setting.key).collect(),
            undecided: undecided.map(|setting| &setting.key).collect(),
        }
    }

    /// For leases with these `keys`, which may also let go of the knobs in `released`.
    pub fn after_leases(
        settings: &'a [Setting],
        keys: &[Key],
        released: BTreeSet<&'a Knob>,
    ) -> Self {
        let scope = Scope {
            only: keys.to_vec(),
            skip: vec![],
        };
        let mut wanted = Self::new(settings, &scope);
        wanted.released = released;
        // A scope without keys would be the whole machine.
        if keys.is_empty() {
            wanted.scope = None;
        }
        wanted
    }

    /// The journal's entries that no setting wants any longer.
    pub fn returns<'j>(&self, journal: &'j Journal) -> Vec<Return<'j>> {
        let mut returns = vec![];
        for (knob, entry) in &journal.entries {
            if !self.lets_go_of(knob, &entry.cause.key) {
                continue;
            }
            let is_in_force = self.keys.contains(&entry.cause.key);
            // A setting that is still in force keeps its companions, and what it has turned off.
            if is_in_force && (entry.cause.companion || knob.vanishes_once_set()) {
                continue;
            }
            returns.push(Return {
                knob,
                cause: &entry.cause,
                wanted: first_value(knob, entry),
                goal: Goal::Baseline,
                only_if_readable: is_in_force,
            });
        }
        returns
    }

    /// Those of our files that neither a setting nor the journal knows. One may have outlived its
    /// journal.
    pub fn possible_strays(&self, journal: &Journal, ours: Vec<OurFile>) -> Vec<(Knob, Key)> {
        let mut files = vec![];
        for file in ours {
            let key = Key::new(file.setting);
            if !journal.entries.contains_key(&file.knob) && self.lets_go_of(&file.knob, &key) {
                files.push((file.knob, key));
            }
        }
        files
    }

    fn lets_go_of(&self, knob: &Knob, key: &Key) -> bool {
        let is_in_scope = self.scope.as_ref().is_some_and(|scope| scope.includes(key));
        (is_in_scope || self.released.contains(knob))
            && !self.knobs.contains(knob)
            && !self
                .undecided
                .iter()
                .any(|undecided| undecided.reaches(key))
    }
}
