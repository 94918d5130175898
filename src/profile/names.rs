//! The names that `--only` and `--skip` take. One that matches nothing at all is refused.

use super::{removable_layers, under_leases};
use crate::error::{Failure, FailureKind, Invalid, nearest};
use crate::host::shell_word;
use crate::journal::Journal;
use crate::knob::SysctlKey;
use crate::knob::kinds::twins::Pair;
use crate::machine::Machine;
use crate::target::{Key, Scope, Setting, Target, Tuner};
use crate::tuners;

pub fn keys(
    names: &[String],
    target: &Target,
    journal: &Journal,
    machine: &Machine,
) -> Result<Vec<Key>, Failure> {
    if names.is_empty() {
        return Ok(vec![]);
    }
    let mut known: Vec<Key> = target.rules.iter().map(|rule| rule.key.clone()).collect();
    known.extend(stored_keys(journal));
    known.extend(target.excluded.iter().cloned());
    known.extend(tuners::fixed_keys());

    let mut keys = vec![];
    for name in names {
        let name = name.trim();
        if let Some(key) = from_journal(name, journal) {
            keys.push(key);
        } else if let Ok(key) = as_in_a_profile(name, machine)
            && names_something(&key, &known, machine)
        {
            keys.push(key);
        } else if removable_layers(target).iter().any(|layer| layer == name) {
            return Err(no_setting_but_an_overlay(name, machine));
        } else {
            return Err(unknown_name(name, &known));
        }
    }
    for key in &keys {
        if !known.contains(key) {
            require_separable(key, target, journal)?;
        }
    }
    Ok(keys)
}

/// The keys of the active rules, the leases and the entries. The boot unit is no setting.
fn stored_keys(journal: &Journal) -> Vec<Key> {
    let mut keys = vec![];
    if let Some(active) = journal.active() {
        keys.extend(active.rules.iter().map(|rule| rule.key.clone()));
    }
    for lease in journal.leases() {
        keys.extend(lease.keys().cloned());
    }
    keys.extend(
        journal
            .entries
            .values()
            .map(|entry| entry.cause.key.clone()),
    );
    keys.retain(|key| key.tuner() != Tuner::Boot);
    keys
}

/// Whatever the journal holds can be named, even if no profile could set it now.
fn from_journal(name: &str, journal: &Journal) -> Option<Key> {
    let key = Key::new(name);
    if stored_keys(journal).contains(&key) {
        return Some(key);
    }
    // A sysctl can have a new name, as after its interface was renamed. A twin is no new name.
    if key.tuner() != Tuner::Sysctl
        || name.parse::<SysctlKey>().is_err()
        || Pair::of(name).is_some()
    {
        return None;
    }
    for (knob, entry) in &journal.entries {
        if !entry.cause.companion && knob.label().name == name {
            return Some(entry.cause.key.clone());
        }
    }
    None
}

fn as_in_a_profile(name: &str, machine: &Machine) -> Result<Key, Invalid> {
    let path: Vec<&str> = name.split('.').collect();
    match (Tuner::named(path[0]), &path[1..]) {
        // Reports name each idle state, and one setting covers them all.
        (Some(Tuner::Cpu), ["idle", ..]) => Ok(Key::new("cpu.max_idle_latency_us")),
        (Some(Tuner::Sysctl), rest @ [_, ..]) => {
            tuners::key(Tuner::Sysctl, &[&rest.join(".")], machine)
        }
        (Some(Tuner::Boot) | None, _) => tuners::key(Tuner::Sysctl, &[name], machine),
        (Some(section), rest) => tuners::key(section, rest, machine),
    }
}

/// Sysctls, variables and some others can have any name, so their spelling alone proves nothing.
fn names_something(key: &Key, known: &[Key], machine: &Machine) -> bool {
    if !tuners::fields(key.tuner()).is_empty() {
        return true;
    }
    known.iter().any(|known| key.covers(known))
        || key
            .parse::<SysctlKey>()
            .is_ok_and(|sysctl| machine.has(&sysctl.path()))
}

fn no_setting_but_an_overlay(name: &str, machine: &Machine) -> Failure {
    let words = format!("apply --without {}", shell_word(name));
    Failure::new(
        FailureKind::Usage,
        format!("`{name}` is an overlay, and not a tuner or a setting"),
        format!("to take it off: {}", machine.host.hints().own(&words)),
    )
}

fn unknown_name(name: &str, known: &[Key]) -> Failure {
    let offered = match nearest(name, known.iter().map(|key| &**key)) {
        Some(near) => vec![near],
        None => Tuner::SECTIONS.map(Tuner::name).to_vec(),
    };
    Invalid::unknown("tuner or setting", name, &offered).of(FailureKind::Usage)
}

/// One GPU, say, cannot be picked out of a rule for all of them.
fn require_separable(key: &Key, target: &Target, journal: &Journal) -> Result<(), Failure> {
    let Some(whole) = tuners::narrowable(key) else {
        return Ok(());
    };
    let is_journaled = journal
        .entries
        .values()
        .any(|entry| entry.cause.key == whole);
    if target.rule(&whole).is_none() && !is_journaled {
        return Ok(());
    }
    Err(Failure::new(
        FailureKind::Usage,
        format!("{whole} is set for all, so {key} cannot be picked out of it"),
        format!("name {whole}, or give {key} a rule of its own"),
    ))
}

/// A change to the rule of one GPU, say, can give that GPU to a rule for all or take it from one.
/// Only a run that includes that rule can follow that.
pub fn require_no_wider_change(
    next: &Target,
    scope: &Scope,
    journal: &Journal,
    machine: &Machine,
) -> Result<(), Failure> {
    let Some(active) = journal.active() else {
        return Ok(());
    };
    for key in &scope.only {
        let Some(whole) = tuners::narrowable(key) else {
            continue;
        };
        if whole.is_within(&scope.only) {
            continue;
        }
        let all_parts = Scope {
            only: vec![whole.clone()],
            skip: scope.skip.clone(),
        };
        let before = tuners::settings(active, machine, &all_parts);
        let after = tuners::settings(next, machine, &all_parts);
        let message = if let Some(wider) = one_that_loses(&before, &after, scope, journal) {
            format!("{wider} has set what {key} now leaves alone, and --only would not undo that")
        } else if let Some(wider) = one_that_gains(&before, &after, scope) {
            format!("without {key}, {wider} takes its place, and --only would not set that")
        } else {
            continue;
        };
        let hint = format!("name {whole} with --only");
        return Err(Failure::new(FailureKind::Usage, message, hint));
    }
    Ok(())
}

/// A rule outside `scope` that has changed a knob which no rule wants any more.
fn one_that_loses<'a>(
    before: &'a [Setting],
    after: &[Setting],
    scope: &Scope,
    journal: &Journal,
) -> Option<&'a Key> {
    if after.iter().any(Setting::is_undecided) {
        return None;
    }
    for old in before {
        if let Some(knob) = old.knob()
            && journal.entries.contains_key(knob)
            && !scope.includes(&old.key)
            && !after.iter().any(|new| new.knob() == Some(knob))
        {
            return Some(&old.key);
        }
    }
    None
}

/// A rule outside `scope` that reaches a knob which it did not reach before.
fn one_that_gains<'a>(before: &[Setting], after: &'a [Setting], scope: &Scope) -> Option<&'a Key> {
    for new in after {
        let mut of_same_rule = before.iter().filter(|old| old.key == new.key);
        if new.knob().is_some()
            && !scope.includes(&new.key)
            && !of_same_rule.any(|old| old.knob() == new.knob())
        {
            return Some(&new.key);
        }
    }
    None
}

/// For a rollback of `keys`. An exclusion keeps a rule out, and not the GPU that it was for.
pub fn wider_rule_warning(keys: &[Key], journal: &Journal) -> Option<String> {
    let in_force = under_leases(&journal.active().cloned().unwrap_or_default(), journal);
    for key in keys {
        if let Some(whole) = tuners::narrowable(key)
            && !whole.is_within(keys)
            && in_force.rule(&whole).is_some()
        {
            return Some(format!(
                "{whole} is set for all, so from the next apply or boot it takes the place of \
                 {key}; until then, verify may report drift"
            ));
        }
    }
    None
}

/// A target holds a pattern whole or not at all, so `--only` cannot ask for some of its matches.
pub fn require_whole_patterns(key: &Key, target: &Target) -> Result<(), Failure> {
    if target.rule(key).is_some() {
        return Ok(());
    }
    let Some(pattern) = tuners::pattern_around(key, &target.rules) else {
        return Ok(());
    };
    Err(Failure::new(
        FailureKind::Usage,
        format!("{pattern} is one setting, so --only cannot pick {key} out of it"),
        format!("name {pattern}, or give {key} a rule of its own"),
    ))
}

/// Without a later pattern that wins over it, a pattern would set what `whole` does not.
pub fn require_winning_patterns(
    part: &Target,
    whole: &Target,
    scope: &Scope,
    machine: &Machine,
) -> Result<(), Failure> {
    for later in &whole.rules {
        let Some(pattern) = later.key.pattern() else {
            continue;
        };
        // A rule that stays from the active profile keeps its precedence there.
        let kept = part.rule(&later.key).map(|rule| rule.precedence);
        if kept >= Some(later.precedence) {
            continue;
        }
        // If they cannot be listed, the tuner says so of the pattern that stays.
        for name in pattern.matches(machine.host).unwrap_or_default() {
            let key = Key::new(name);
            for earlier in &part.rules {
                let is_earlier = earlier.key.is_pattern() && earlier.precedence < later.precedence;
                let would_win = kept <= Some(earlier.precedence);
                if is_earlier
                    && would_win
                    && scope.includes(&earlier.key)
                    && earlier.key.covers(&key)
                {
                    return Err(Failure::new(
                        FailureKind::Usage,
                        format!("{pattern} wins over {} for {key}", earlier.key),
                        "name both with --only",
                    ));
                }
            }
        }
    }
    Ok(())
}
