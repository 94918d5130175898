//! Which target a command works on: the profiles that it names, or else the active one.

use schemars::JsonSchema;
use serde::Serialize;

use super::names::{
    keys, require_no_wider_change, require_whole_patterns, require_winning_patterns,
};
use super::sets::secrets_beside;
use super::{Library, Trust};
use crate::error::Failure;
use crate::journal::Journal;
use crate::machine::Machine;
use crate::target::{Scope, Setting, Target, Tuner};
use crate::tuners;

/// What was given for `-p`, `--set`, `--only`, `--skip` and `--without`.
#[derive(Clone, Copy, Default)]
pub struct Selection<'a> {
    pub profiles: &'a [String],
    pub sets: &'a [String],
    pub only: &'a [String],
    pub skip: &'a [String],
    pub without: &'a [String],
}

/// How the active profile is taken, when no profile is named.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Active {
    /// As the journal has it.
    Stored,
    /// From its files, as they are now.
    Reread,
}

/// Where a command's target came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Named,
    Auto,
    Stored,
    Reread,
}

pub struct Choice {
    pub target: Target,
    pub scope: Scope,
    pub origin: Origin,
}

impl Choice {
    pub fn stored(target: &Target) -> Self {
        Self {
            target: target.clone(),
            scope: Scope {
                only: vec![],
                skip: target.excluded.clone(),
            },
            origin: Origin::Stored,
        }
    }

    /// Whether it has a rule for this tuner within its scope.
    pub fn uses(&self, tuner: Tuner) -> bool {
        self.target
            .of(tuner)
            .any(|rule| self.scope.includes(&rule.key))
    }

    pub fn settings(&self, machine: &Machine) -> Vec<Setting> {
        tuners::settings(&self.target, machine, &self.scope)
    }

    /// A stored target has no expectations of its own: they are in its sources, which are `now`.
    pub fn add_expectations_of(&mut self, now: &Target) {
        for rule in now.of(Tuner::Expect) {
            if self.scope.includes(&rule.key) {
                self.target.rules.push(rule.clone());
            }
        }
        self.target.rules.sort_by(|a, b| a.key.cmp(&b.key));
    }

    /// What is allowed, but probably not meant.
    pub fn warnings(&self, machine: &Machine) -> Vec<String> {
        let Self { target, scope, .. } = self;
        let mut warnings = vec![];
        let is_empty = target.rules.is_empty() && target.hardware_digest.is_none();
        if is_empty && scope.only.is_empty() && scope.skip.is_empty() {
            warnings.push(format!(
                "profile {} sets nothing; is its file empty?",
                target.profile
            ));
        }
        let mut asked = target.clone();
        asked.rules.retain(|rule| scope.includes(&rule.key));
        warnings.extend(tuners::warnings(&asked, machine));
        warnings.extend(secrets_beside(&asked, machine));
        warnings
    }
}

impl Library<'_> {
    /// The values may be secrets from a private profile: see `tuners::require_publishable`.
    pub fn choose(
        &self,
        selection: Selection,
        journal: &Journal,
        how: Active,
    ) -> Result<Choice, Failure> {
        let active = journal.active();
        let (mut target, origin) = if selection.without.is_empty() {
            self.target(selection, active, how)?
        } else {
            (self.without(selection, journal)?, Origin::Named)
        };
        let only = keys(selection.only, &target, journal, self.machine)?;
        let skip = keys(selection.skip, &target, journal, self.machine)?;
        for key in &only {
            require_whole_patterns(key, &target)?;
            // A stored target has dropped the rules of what it excludes.
            if origin == Origin::Stored && target.excluded.iter().any(|out| out.overlaps(key)) {
                return self.choose(selection, journal, Active::Reread);
            }
            target.readmit(key);
        }
        target.exclude(&skip);
        if origin != Origin::Stored {
            target.hardware_digest = target.digest_of_expectations();
        }

        let mut scope = Scope {
            only: vec![],
            skip: target.excluded.clone(),
        };
        let mut without_only = target.clone();
        without_only.limit_to(&scope, active);
        scope.only = only;
        target.limit_to(&scope, active);
        require_winning_patterns(&target, &without_only, &scope, self.machine)?;
        if how == Active::Reread {
            require_no_wider_change(&target, &scope, journal, self.machine)?;
        }
        // Part of another profile does not end the expectations, although it cannot tell them.
        if target.hardware_digest.is_none()
            && !scope.only.is_empty()
            && !scope.touches(Tuner::Expect)
            && let Some(active) = active
        {
            target.hardware_digest.clone_from(&active.hardware_digest);
        }
        if origin != Origin::Stored {
            target.partial = target != without_only;
        }
        Ok(Choice {
            target,
            scope,
            origin,
        })
    }

    /// The target that profiles add up to, when the caller has named all of them.
    pub fn resolve_named(&self, profiles: &[String]) -> Result<Target, Failure> {
        self.resolve(&with_trust(profiles, Trust::Named))
    }

    /// The same, but it refuses a secret from a private profile.
    pub fn resolve_publishable(&self, profiles: &[String]) -> Result<Target, Failure> {
        let target = self.resolve_named(profiles)?;
        tuners::require_publishable(&target)?;
        Ok(target)
    }

    /// The first that is no overlay. With one, the profiles take the place of the active one.
    pub fn first_base<'a>(&self, profiles: &'a [String]) -> Result<Option<&'a str>, Failure> {
        for profile in profiles {
            if !self.is_overlay(profile)? {
                return Ok(Some(profile));
            }
        }
        Ok(None)
    }

    pub(super) fn target(
        &self,
        selection: Selection,
        active: Option<&Target>,
        how: Active,
    ) -> Result<(Target, Origin), Failure> {
        let has_own_base = self.first_base(selection.profiles)?.is_some();
        let profiles = &self.with_sets(selection.profiles, selection.sets);
        if has_own_base {
            return Ok((self.resolve_named(profiles)?, Origin::Named));
        }
        if !profiles.is_empty() {
            return Ok((self.on_top_of(active, profiles)?, Origin::Named));
        }
        let origin = match active {
            Some(active) if how == Active::Stored => return Ok((active.clone(), Origin::Stored)),
            Some(_) => Origin::Reread,
            None => Origin::Auto,
        };
        Ok((self.on_top_of(active, &[])?, origin))
    }

    /// The active profile read again, or else the matching one, with any `overlays` on top.
    fn on_top_of(&self, active: Option<&Target>, overlays: &[String]) -> Result<Target, Failure> {
        let mut layers = match active {
            Some(active) => {
                let sources = self.without_sets_replaced_by(&active.sources, overlays);
                with_trust(&sources, Trust::Remembered)
            }
            None => vec![("auto".to_owned(), Trust::Named)],
        };
        layers.retain(|(source, _)| !overlays.contains(source));
        layers.extend(with_trust(overlays, Trust::Named));
        let mut target = self.resolve(&layers)?;
        // An overlay asks for its own settings, and leaves the other exclusions in place.
        if let Some(active) = active {
            target.excluded.clone_from(&active.excluded);
        }
        for rule in self.resolve_named(overlays)?.rules {
            target.readmit(&rule.key);
        }
        Ok(target)
    }
}

pub(super) fn with_trust(profiles: &[String], trust: Trust) -> Vec<(String, Trust)> {
    profiles
        .iter()
        .map(|profile| (profile.clone(), trust))
        .collect()
}
