//! What is held against the baselines: the whole profile, or each tuner's part of it.

use super::Variables;
use crate::engine::{Intent, Plan, Status};
use crate::error::Failure;
use crate::host::Host;
use crate::journal::Journal;
use crate::target::{Scope, Setting, Target, Tuner};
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
        let (wanted, active) = (
            tuners::job_variables(target, scope)?,
            active_variables(journal, scope)?,
        );
        // A login shell may have handed us the profile's variables.
        let without: Variables = wanted
            .iter()
            .chain(&active)
            .filter(|(name, value)| std::env::var(name).as_ref() == Ok(value))
            .map(|(name, _)| (name.clone(), None))
            .collect();
        Ok(Self {
            tuner: None,
            tuned: Side {
                settings,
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
        Ok(with(
            &self.untuned.variables,
            active_variables(journal, scope)?,
        ))
    }

    /// The switch to the tuned side, if it can be made.
    pub fn plan(&self, host: &Host, journal: &Journal, scope: &Scope) -> Result<Plan, Failure> {
        let plan = Plan::for_settings(host, journal, &self.tuned.settings, scope, Intent::Apply);
        plan.require_lasting_journal(host)?;
        plan.refusal.clone().map_or(Ok(plan), Err)
    }

    /// What people have to hear before the first switch, to either side.
    pub fn warning(
        host: &Host,
        journal: &Journal,
        scope: &Scope,
        tuned: &Plan,
    ) -> Option<&'static str> {
        tuned
            .warning(host)
            .or_else(|| Plan::for_settings(host, journal, &[], scope, Intent::Apply).warning(host))
    }

    /// The profile's tuners: those that set its sides apart, and those that change nothing here.
    pub fn tuners(&self, host: &Host, journal: &Journal, plan: &Plan) -> (Vec<Tuner>, Vec<Tuner>) {
        let settings = &self.tuned.settings;
        let would_change = plan
            .preview(host)
            .into_iter()
            .filter(|row| row.status == Status::Drift);
        let has_changed = journal
            .entries
            .values()
            .map(|entry| entry.cause.key.tuner());
        let moving: Vec<Tuner> = would_change
            .map(|row| row.tuner)
            .chain(has_changed)
            .collect();
        let is_used = |tuner: &Tuner| settings.iter().any(|it| it.key.tuner() == *tuner);
        let tuners = Tuner::SECTIONS.into_iter().filter(is_used);
        tuners.partition(|tuner| moving.contains(tuner))
    }

    pub fn part(&self, tuner: Tuner) -> Self {
        let settings = self
            .tuned
            .settings
            .iter()
            .filter(|setting| setting.key.tuner() == tuner);
        let Side { variables, .. } = if tuner == Tuner::Env {
            &self.tuned
        } else {
            &self.untuned
        };
        Self {
            tuner: Some(tuner),
            untuned: Side {
                settings: vec![],
                variables: self.untuned.variables.clone(),
            },
            tuned: Side {
                settings: settings.cloned().collect(),
                variables: variables.clone(),
            },
        }
    }
}

fn active_variables(journal: &Journal, scope: &Scope) -> Result<Vec<(String, String)>, Failure> {
    journal
        .active()
        .map_or(Ok(vec![]), |active| tuners::job_variables(active, scope))
}

fn with(base: &Variables, more: Vec<(String, String)>) -> Variables {
    let more = more.into_iter().map(|(name, value)| (name, Some(value)));
    base.clone().into_iter().chain(more).collect()
}
