//! What is compared with the baselines: the whole profile, or each tuner's part of it.

use std::collections::BTreeSet;

use super::Variables;
use crate::engine::{Intent, Plan, Status};
use crate::error::Failure;
use crate::host::Host;
use crate::journal::Journal;
use crate::target::{Key, Request, Scope, Setting, Target, Tuner};
use crate::tuners;

pub struct Side {
    pub settings: Vec<Setting>,
    pub variables: Variables,
}

pub struct Comparison {
    /// None for the whole profile.
    pub tuner: Option<Tuner>,
    pub untuned: Side,
    pub tuned: Side,
}

impl Comparison {
    pub fn whole(
        journal: &Journal,
        target: &Target,
        scope: &Scope,
        settings: Vec<Setting>,
    ) -> Result<Self, Failure> {
        let wanted = tuners::job_variables(target, scope)?;
        let active = active_variables(journal, scope)?;
        // A login shell may have handed us the profile's variables.
        let mut without = Variables::new();
        for (name, value) in wanted.iter().chain(&active) {
            if std::env::var(name).as_ref() == Ok(value) {
                without.insert(name.clone(), None);
            }
        }
        Ok(Self {
            tuner: None,
            tuned: Side {
                settings: with_vanished_knobs(settings, journal),
                variables: with(&without, wanted),
            },
            untuned: Side {
                settings: vec![],
                variables: without,
            },
        })
    }

    /// What a job had before the bench began.
    pub fn usual_variables(&self, journal: &Journal, scope: &Scope) -> Result<Variables, Failure> {
        let active = active_variables(journal, scope)?;
        Ok(with(&self.untuned.variables, active))
    }

    /// The switch to the tuned side, if it can be made.
    pub fn plan(&self, host: &Host, journal: &Journal, scope: &Scope) -> Result<Plan, Failure> {
        let plan = Plan::for_settings(host, journal, &self.tuned.settings, scope, Intent::Apply);
        plan.require_lasting_journal(host)?;
        if let Some(refusal) = &plan.refusal {
            return Err(refusal.clone());
        }
        Ok(plan)
    }

    /// The warning to give before the first switch, to either side.
    pub fn warning(
        host: &Host,
        journal: &Journal,
        scope: &Scope,
        tuned: &Plan,
    ) -> Option<&'static str> {
        if let Some(warning) = tuned.warning(host) {
            return Some(warning);
        }
        let untuned = Plan::for_settings(host, journal, &[], scope, Intent::Apply);
        untuned.warning(host)
    }

    /// The profile's tuners: those that set its sides apart, and those that change nothing here.
    pub fn tuners(&self, host: &Host, journal: &Journal, plan: &Plan) -> (Vec<Tuner>, Vec<Tuner>) {
        let mut changing = BTreeSet::new();
        for row in plan.preview(host) {
            if row.status == Status::Drift {
                changing.insert(row.tuner);
            }
        }
        for entry in journal.entries.values() {
            changing.insert(entry.cause.key.tuner());
        }
        let mut used = Tuner::SECTIONS.to_vec();
        used.retain(|tuner| self.settings_of(*tuner).next().is_some());
        used.into_iter().partition(|tuner| changing.contains(tuner))
    }

    /// The comparison of one tuner by itself.
    pub fn part(&self, tuner: Tuner) -> Self {
        let variables = if tuner == Tuner::Env {
            &self.tuned.variables
        } else {
            &self.untuned.variables
        };
        Self {
            tuner: Some(tuner),
            untuned: Side {
                settings: vec![],
                variables: self.untuned.variables.clone(),
            },
            tuned: Side {
                settings: self.settings_of(tuner).cloned().collect(),
                variables: variables.clone(),
            },
        }
    }

    /// The settings that are compared.
    pub(super) fn keys(&self) -> Vec<Key> {
        let settings = self.tuned.settings.iter();
        settings.map(|setting| setting.key.clone()).collect()
    }

    fn settings_of(&self, tuner: Tuner) -> impl Iterator<Item = &Setting> {
        let settings = self.tuned.settings.iter();
        settings.filter(move |setting| setting.key.tuner() == tuner)
    }
}

/// A tuner does not find a swap area that we have turned off. The untuned side turns it on, so the
/// tuned side has to name it.
fn with_vanished_knobs(mut settings: Vec<Setting>, journal: &Journal) -> Vec<Setting> {
    for (knob, entry) in &journal.entries {
        if knob.vanishes_once_set()
            && !settings.iter().any(|setting| setting.knob() == Some(knob))
            && let Some(ours) = entry.observed()
            && let Some(setting) = settings.iter().find(|one| one.key == entry.cause.key)
        {
            settings.push(Setting {
                request: Request::Set(knob.clone(), ours.clone()),
                ..setting.clone()
            });
        }
    }
    settings
}

fn active_variables(journal: &Journal, scope: &Scope) -> Result<Vec<(String, String)>, Failure> {
    match journal.active() {
        Some(active) => tuners::job_variables(active, scope),
        None => Ok(vec![]),
    }
}

fn with(base: &Variables, more: Vec<(String, String)>) -> Variables {
    let mut variables = base.clone();
    for (name, value) in more {
        variables.insert(name, Some(value));
    }
    variables
}
