//! Whether a value is safe to try, and would change anything.

use super::dimension::Alternative;
use super::wishes::{WishKind, WishedValue};
use crate::bench::Variables;
use crate::config::nccl::NcclConf;
use crate::engine::{Intent, Movement, Plan, Status};
use crate::error::{Failure, FailureKind};
use crate::host::Host;
use crate::journal::Journal;
use crate::knob::Activation;
use crate::machine::Machine;
use crate::profile::Assignment;
use crate::target::{Key, Reach, Scope, Setting, is_secret};
use crate::tuners;

/// Raising one of these keeps memory free, where a GPU that shares it cannot have it.
const RESERVES: [&str; 3] = [
    "vm.min_free_kbytes",
    "vm.watermark_scale_factor",
    "vm.watermark_boost_factor",
];

/// Why a value is not tried.
pub enum Rejection {
    /// The machine has it already.
    Present,
    /// It could be set, but not by a search.
    Unsafe(String),
    /// It cannot be set, or not switched back and forth.
    Impossible(Failure),
}

pub struct Vetted {
    pub alternative: Alternative,
    pub present: Option<String>,
}

pub struct Vetter<'a> {
    pub machine: &'a Machine<'a>,
    pub journal: &'a Journal,
    /// What a job gets beyond the variables that it inherits.
    pub usual: &'a Variables,
}

impl Vetter<'_> {
    pub fn vet(&self, key: &Key, value: &WishedValue, kind: WishKind) -> Result<Vetted, Rejection> {
        match key.below("env") {
            Some(name) => self.variable(key, name, &value.assignment, kind),
            None => {
                let mut scope = scope_of([key]);
                scope.skip.clone_from(&value.target.excluded);
                let settings = tuners::settings(&value.target, self.machine, &scope);
                self.knobs(key, &value.assignment, settings, kind)
            }
        }
    }

    fn variable(
        &self,
        key: &Key,
        name: &str,
        assignment: &Assignment,
        kind: WishKind,
    ) -> Result<Vetted, Rejection> {
        if &**key == tuners::ENROOT {
            return Err(impossible(key, "it is no variable of the job"));
        }
        let wanted = assignment.rules.first().map(|rule| rule.value.clone());
        let present = match self.usual.get(name) {
            Some(value) => value.clone(),
            None => std::env::var_os(name).map(|value| value.to_string_lossy().into_owned()),
        };
        if wanted == present {
            return Err(Rejection::Present);
        }
        let active = self.journal.active().and_then(|active| active.rule(key));
        let is_in_file = active.is_some_and(|rule| rule.reach == Reach::Host);
        if wanted.is_none() && is_in_file && NcclConf::takes(name) {
            return Err(impossible(
                key,
                "NCCL would still read it from /etc/nccl.conf",
            ));
        }
        let mut values = wanted.iter().chain(&present);
        let is_secret = values.any(|value| is_secret(name, value));
        if is_secret {
            return Err(impossible(
                key,
                "it looks like a secret, which a report would show",
            ));
        }
        if kind != WishKind::Named && tuners::changes_numerics(name) {
            return Err(unless_named("changes numerics"));
        }
        let mut variables = Variables::new();
        for alias in tuners::yields_to(name) {
            variables.insert(alias.to_owned(), None);
        }
        variables.insert(name.to_owned(), wanted);
        let alternative = Alternative {
            assignment: assignment.clone(),
            settings: vec![],
            variables,
            ceiling: None,
            hidden_loss: None,
        };
        Ok(Vetted {
            alternative,
            present,
        })
    }

    fn knobs(
        &self,
        key: &Key,
        assignment: &Assignment,
        settings: Vec<Setting>,
        kind: WishKind,
    ) -> Result<Vetted, Rejection> {
        let host = self.machine.host;
        let plan = Plan::for_settings(
            host,
            self.journal,
            &settings,
            &scope_of([key]),
            Intent::Apply,
        );
        if let Some(refusal) = &plan.refusal {
            return Err(Rejection::Impossible(refusal.clone()));
        }
        let movements = plan.movements();
        for row in plan.preview(host) {
            let is_unsupported = row.status == Status::Unsupported && movements.is_empty();
            if is_unsupported || row.status.is_unfinished() {
                return Err(impossible(key, &row.detail.unwrap_or_default()));
            }
        }
        let Some(first) = movements.first() else {
            return Err(Rejection::Present);
        };
        for movement in &movements {
            self.movement(key, movement, kind)?;
        }
        plan.require_lasting_journal(host)
            .map_err(Rejection::Impossible)?;
        let is_uniform = movements.iter().all(|other| other.now == first.now);
        Ok(Vetted {
            present: is_uniform.then(|| first.knob.show(first.now, first.wanted)),
            alternative: Alternative {
                assignment: assignment.clone(),
                settings,
                variables: Variables::new(),
                ceiling: first.knob.ceiling(host, first.wanted),
                hidden_loss: plan.warning(host),
            },
        })
    }

    fn movement(&self, key: &Key, movement: &Movement, kind: WishKind) -> Result<(), Rejection> {
        let host = self.machine.host;
        let Movement { knob, now, wanted } = *movement;
        if raises_a_cap(host, movement) {
            return Err(Rejection::Unsafe(
                "it is above the cap that is in force".to_owned(),
            ));
        }
        if let Some(why) = knob.reason_to_keep(host, now) {
            return Err(impossible(key, &format!("it could not be undone: {why}")));
        }
        if !knob.wipes(now).is_empty() || !knob.wipes(wanted).is_empty() {
            return Err(impossible(
                key,
                "switching it would end the GPU's other settings",
            ));
        }
        let activation = knob.behaviour().activation;
        if knob.needs_restart() {
            let why = format!("it takes effect only {}", activation.words());
            return Err(impossible(key, &why));
        }
        if kind == WishKind::Named {
            return Ok(());
        }
        if activation == Activation::NextLogin {
            return Err(unless_named("needs a new login"));
        }
        let is_unified = self.machine.has_unified_memory() != Ok(false);
        let reserves_more =
            RESERVES.contains(&&*knob.label().name) && wanted.numbers() > now.numbers();
        if knob.memory(wanted) > knob.memory(now) || (is_unified && reserves_more) {
            return Err(unless_named("sets memory aside"));
        }
        Ok(())
    }
}

/// Owners cap a clock to stop sudden power-offs, so not even one run may go above it.
pub fn raises_a_cap(host: &Host, Movement { knob, now, wanted }: &Movement) -> bool {
    knob.ceiling(host, wanted) > knob.ceiling(host, now)
}

pub fn scope_of<'a>(keys: impl IntoIterator<Item = &'a Key>) -> Scope {
    Scope {
        only: keys.into_iter().cloned().collect(),
        skip: vec![],
    }
}

fn unless_named(what_it_does: &str) -> Rejection {
    Rejection::Unsafe(format!("it {what_it_does}, so only --try tries it"))
}

fn impossible(key: &Key, why: &str) -> Rejection {
    let hint = format!("leave {key} out of the search");
    Rejection::Impossible(Failure::new(FailureKind::Usage, why, hint))
}
