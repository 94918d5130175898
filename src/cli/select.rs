//! From `-p`, `--only` and `--skip` to a target and a scope.

use super::Context;
use crate::engine::{Row, Status};
use crate::error::{Failure, FailureKind, Invalid};
use crate::journal::Journal;
use crate::knob::SysctlKey;
use crate::knob::kinds::twins::Pair;
use crate::profile::Trust;
use crate::report::{Origin, Settings, View};
use crate::target::{Key, Scope, Setting, Target, Tuner};
use crate::tuners;

#[derive(clap::Args, Clone, Default)]
pub struct Select {
    /// A profile's name or file; several are layered left to right [default: the active one, else auto]
    #[arg(short, long = "profile", value_name = "NAME|FILE")]
    pub profiles: Vec<String>,
    /// Only these tuners (cpu, numa, hugepages, sysctl, gpu, env, devices) or settings (cpu.governor, vm.swappiness)
    #[arg(long, value_name = "X,..", value_delimiter = ',')]
    pub only: Vec<String>,
    /// Leave these tuners or settings as they are
    #[arg(long, value_name = "X,..", value_delimiter = ',')]
    pub skip: Vec<String>,
}

pub struct Choice {
    pub target: Target,
    pub scope: Scope,
    pub origin: Origin,
}

impl Select {
    /// `bare` says how the active target is taken when no profile is named: `Stored` or `Reread`.
    pub fn choose(
        &self,
        context: &Context,
        journal: &Journal,
        bare: Origin,
    ) -> Result<Choice, Failure> {
        let choice = self.choose_in_private(context, journal, bare)?;
        tuners::require_publishable(&choice.target)?;
        Ok(choice)
    }

    /// For a command that neither stores nor prints the values.
    pub fn choose_in_private(
        &self,
        context: &Context,
        journal: &Journal,
        bare: Origin,
    ) -> Result<Choice, Failure> {
        let active = journal.active();
        let (mut target, origin) = self.target(context, active, bare)?;
        let (only, skip) = (
            keys(context, &self.only, &target, journal)?,
            keys(context, &self.skip, &target, journal)?,
        );
        // A stored target has dropped the rules of what it excludes.
        if origin == Origin::Stored
            && only.iter().any(|key| {
                target
                    .excluded
                    .iter()
                    .any(|out| out.covers(key) || key.covers(out))
            })
        {
            return self.choose_in_private(context, journal, Origin::Reread);
        }
        only.iter().for_each(|key| target.readmit(key));
        target.exclude(&skip);
        let scope = Scope {
            only,
            skip: target.excluded.clone(),
        };
        let mut whole = target.clone();
        whole.limit_to(
            &Scope {
                only: vec![],
                ..scope.clone()
            },
            active,
        );
        target.limit_to(&scope, active);
        target.partial |= origin != Origin::Stored && target != whole;
        Ok(Choice {
            target,
            scope,
            origin,
        })
    }

    fn target(
        &self,
        context: &Context,
        active: Option<&Target>,
        bare: Origin,
    ) -> Result<(Target, Origin), Failure> {
        let library = context.library();
        let named: Vec<(String, Trust)> = self
            .profiles
            .iter()
            .map(|name| (name.clone(), Trust::Named))
            .collect();
        if !self.profiles.iter().try_fold(true, |all, name| {
            library.is_overlay(name).map(|overlay| all && overlay)
        })? {
            return Ok((library.resolve(&named)?, Origin::Named));
        }
        let (base, origin) = match active {
            Some(active) if named.is_empty() && bare == Origin::Stored => {
                return Ok((active.clone(), bare));
            }
            Some(active) => (
                active
                    .sources
                    .iter()
                    .map(|source| (source.clone(), Trust::Remembered))
                    .collect(),
                Origin::Reread,
            ),
            None => (vec![("auto".to_owned(), Trust::Named)], Origin::Auto),
        };
        let base = base
            .into_iter()
            .filter(|(source, _)| !self.profiles.contains(source));
        let mut target = library.resolve(&base.chain(named.clone()).collect::<Vec<_>>())?;
        // An overlay asks for its own settings, and leaves the other exclusions in place.
        target.excluded = active
            .map(|active| active.excluded.clone())
            .unwrap_or_default();
        library
            .resolve(&named)?
            .rules
            .iter()
            .for_each(|rule| target.readmit(&rule.key));
        Ok((
            target,
            if named.is_empty() {
                origin
            } else {
                Origin::Named
            },
        ))
    }
}

/// Reads the names of `--only` or `--skip`. One that matches nothing at all is a slip, not an empty choice.
pub fn keys(
    context: &Context,
    names: &[String],
    target: &Target,
    journal: &Journal,
) -> Result<Vec<Key>, Failure> {
    if names.is_empty() {
        return Ok(vec![]);
    }
    let rules = target
        .rules
        .iter()
        .chain(
            journal
                .active()
                .into_iter()
                .flat_map(|active| &active.rules),
        )
        .map(|rule| &rule.key);
    let entries = journal
        .entries
        .values()
        .map(|entry| &entry.cause.key)
        .filter(|key| key.tuner() != Tuner::Boot);
    let known: Vec<Key> = rules
        .chain(entries)
        .chain(&target.excluded)
        .cloned()
        .chain(tuners::fixed_keys())
        .collect();
    let key = |name: &String| {
        let name = name.trim();
        if let Some(key) = journaled(name, journal) {
            return Ok(key);
        }
        let path: Vec<&str> = name.split('.').collect();
        let key = match Tuner::named(path[0]).filter(|tuner| *tuner != Tuner::Boot) {
            Some(Tuner::Cpu) if path.get(1) == Some(&"idle") => {
                Ok(Key::new("cpu.max_idle_latency_us"))
            }
            Some(Tuner::Sysctl) if path.len() > 1 => {
                tuners::key(Tuner::Sysctl, &[&path[1..].join(".")], context.machine)
            }
            Some(tuner) => tuners::key(tuner, &path[1..], context.machine),
            None => tuners::key(Tuner::Sysctl, &[name], context.machine),
        };
        let on_machine = |key: &Key| {
            key.parse::<SysctlKey>()
                .is_ok_and(|key| context.machine.has(&key.path()))
        };
        let fixed = |key: &Key| ![Tuner::Sysctl, Tuner::Env].contains(&key.tuner());
        key.ok()
            .filter(|key| {
                fixed(key) || known.iter().any(|known| key.covers(known)) || on_machine(key)
            })
            .ok_or_else(|| {
                let near = crate::error::nearest(name, known.iter().map(|key| &**key));
                let sections = Tuner::SECTIONS.map(Tuner::name);
                Invalid::unknown(
                    "tuner or setting",
                    name,
                    near.as_ref().map_or(&sections[..], std::slice::from_ref),
                )
                .of(FailureKind::Usage)
            })
    };
    let keys: Vec<Key> = names.iter().map(key).collect::<Result<_, _>>()?;
    for key in keys.iter().filter(|key| !known.contains(key)) {
        if let Some(whole) = tuners::narrowable(key)
            && (target.rule(&whole).is_some()
                || journal
                    .entries
                    .values()
                    .any(|entry| entry.cause.key == whole))
        {
            let message = format!("{whole} is set for all, so {key} cannot be picked out of it");
            return Err(Failure::new(
                FailureKind::Usage,
                message,
                format!("name {whole}, or give {key} a rule of its own"),
            ));
        }
    }
    Ok(keys)
}

/// Whatever the journal holds can be named, even if no profile could set it now, or its sysctl has a new name.
fn journaled(name: &str, journal: &Journal) -> Option<Key> {
    let rules = journal
        .active()
        .into_iter()
        .flat_map(|active| &active.rules);
    let causes = journal.entries.values().map(|entry| &entry.cause.key);
    for key in rules.map(|rule| &rule.key).chain(causes) {
        if **key == *name && key.tuner() != Tuner::Boot {
            return Some(key.clone());
        }
    }
    let is_sysctl =
        name.contains('.') && !name.starts_with('/') && Key::new(name).tuner() == Tuner::Sysctl;
    // A twin is a setting of its own, and no new name for the other.
    if !is_sysctl || Pair::of(name).is_some() {
        return None;
    }
    for (knob, entry) in &journal.entries {
        if !entry.cause.companion && knob.label().name == name {
            return Some(entry.cause.key.clone());
        }
    }
    None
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

    pub fn settings(&self, context: &Context) -> Vec<Setting> {
        tuners::settings(&self.target, context.machine, &self.scope)
    }

    pub fn warn(&self, context: &Context) {
        if self.target.rules.is_empty() && self.scope.only.is_empty() && self.scope.skip.is_empty()
        {
            context.console.warn(format!(
                "profile {} sets nothing; is its file empty?",
                self.target.profile
            ));
        }
        let mut asked = self.target.clone();
        asked.rules.retain(|rule| self.scope.includes(&rule.key));
        tuners::warnings(&asked, context.machine)
            .into_iter()
            .for_each(|warning| context.console.warn(warning));
    }

    /// Adds to `rows` what was left out, and who else sets the same knobs.
    pub fn report(&self, context: &Context, view: View, mut rows: Vec<Row>) -> Settings {
        let excluded = self
            .scope
            .skip
            .iter()
            .filter(|key| self.scope.asks_for(key));
        let row = |key: &Key| {
            let tuned = self.target.rules.iter().any(|rule| key.covers(&rule.key));
            Row::bare(key, Status::Excluded).with_detail(tuned.then(|| {
                format!("left as an earlier apply set it; `rollback --only {key}` undoes that")
            }))
        };
        rows.extend(excluded.map(row));
        Settings {
            profile: Some(self.target.profile.clone()),
            profile_source: Some(self.origin),
            profile_hash: Some(self.target.hash()),
            rivals: tuners::rivals(&self.target, context.machine, &self.scope),
            ..context.report(view, rows)
        }
    }
}
