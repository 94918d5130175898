//! The warning for a profile that takes the place of the tuning. People expect `-p` to add to it.

use super::Context;
use super::select::Select;
use crate::journal::Journal;
use crate::profile::Choice;
use crate::report::first_names;
use crate::target::{Key, Target};

const MOST_NAMED_KEYS: usize = 3;

pub fn warn(context: &Context, select: &Select, choice: &Choice, journal: &Journal) {
    let library = context.library();
    let Some(active) = journal.active() else {
        return;
    };
    let Ok(Some(base)) = library.first_base(&select.profiles) else {
        return;
    };
    // Under --only, the choice still has the rules that the next bare apply will drop.
    let Ok(whole) = library.resolve_named(&choice.target.sources) else {
        return;
    };
    let mut lost = lost_keys(active, &whole);
    lost.retain(|key| !key.is_within(&choice.target.excluded));
    // A boot or the end of a lease may yet set what has no change to undo now.
    if !journal.has_boot_unit() && journal.leases().is_empty() {
        lost.retain(|key| journal.has_change_for(key));
    }
    lost.sort_by_key(|key| !journal.has_change_for(key));
    if lost.is_empty() {
        return;
    }
    let when = if select.only.is_empty() {
        ""
    } else {
        ", at the latest with the next apply that has no --only"
    };
    context.warn(format!(
        "{base} is no overlay, so it takes the place of {} and undoes {}{when}; to keep that, \
         name the other profiles too with -p, or put `overlay = true` in a profile of your own",
        active.profile,
        first_names(&lost, MOST_NAMED_KEYS),
    ));
}

/// A profile is expected to change values, but not to drop a setting or an overlay's value.
fn lost_keys<'a>(active: &'a Target, new: &Target) -> Vec<&'a Key> {
    let mut dropped = vec![];
    for (index, source) in active.sources.iter().enumerate() {
        if !new.sources.contains(source) {
            dropped.push(index);
        }
    }
    let drops_only_the_base = dropped == [0];
    let mut lost = vec![];
    for rule in active.settings() {
        let is_set = new.rules.iter().any(|it| it.key.is_same_knob(&rule.key));
        let stays = dropped.is_empty() || new.has_rule(rule) || (is_set && drops_only_the_base);
        if !stays {
            lost.push(&rule.key);
        }
    }
    lost
}
