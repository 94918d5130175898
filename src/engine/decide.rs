//! What to do with one knob. The tables in `decide/tests.rs` are the specification of the undo.

use super::change::Action;
use super::goal::{Goal, Intent};
use super::observation::{Candidate, Observation, Standing, Unread};
use super::ownership::{self, Evidence, Ownership};
use crate::journal::{Entry, Forgotten};
use crate::knob::{Content, Fault, ReadBack, Value};

#[cfg(test)]
mod tests;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Decision {
    Do(Action),
    /// What it holds now is its baseline, so nothing is written and its entry is closed.
    Accept,
    /// It is none of this run's business.
    Ignore,
    /// It is left as it is for good, for this reason, and its entry is dropped.
    Keep(&'static str),
    /// Someone else has changed it. It is left as it is, and so is its entry.
    Conflict,
}

/// For a knob that a setting asks for.
pub(super) fn setting(intent: Intent, knob: &Candidate, entry: Option<&Entry>) -> Decision {
    let seen = &knob.seen;
    let action = match knob.standing {
        Standing::Different | Standing::MustStay(_) if intent == Intent::Apply => Action::Set,
        // An undo has settings too: those of the profile that it goes back to.
        Standing::Different | Standing::MustStay(_) => {
            // A file that it would write as we left it is not its business, whoever has touched it.
            if seen.knob.is_persistent() && is_as_recorded(seen, entry) {
                return Decision::Ignore;
            }
            return undo(intent, Goal::Earlier { left: None }, knob, entry);
        }
        Standing::Lapsed => Action::Renew,
        Standing::Right if has_stale_record(seen, entry) => Action::Set,
        Standing::Right if seen.knob.is_write_only() => Action::Repeat,
        Standing::Right => Action::Leave,
    };
    Decision::Do(action)
}

/// Whether the journal says that we left the wanted value in the knob.
fn is_as_recorded(seen: &Observation, entry: Option<&Entry>) -> bool {
    let ours = entry.and_then(Entry::observed);
    ours.is_some_and(|ours| seen.knob.holds(ours, &seen.wanted))
}

fn has_stale_record(seen: &Observation, entry: Option<&Entry>) -> bool {
    let Some(entry) = entry else {
        return seen.owner == Ownership::Stray;
    };
    let has_other_cause = entry.cause != seen.cause && !entry.is_witness(&seen.knob);
    has_other_cause || !is_as_recorded(seen, Some(entry))
}

/// For a knob that is to go back.
pub(super) fn undo(
    intent: Intent,
    goal: Goal,
    knob: &Candidate,
    entry: Option<&Entry>,
) -> Decision {
    let seen = &knob.seen;
    if matches!(goal, Goal::Baseline) && holds_its_baseline(intent, seen) {
        return Decision::Accept;
    }
    match knob.standing {
        Standing::MustStay(why) => Decision::Keep(why),
        Standing::Different if is_conflict(intent, goal, seen, entry) => Decision::Conflict,
        Standing::Different | Standing::Right | Standing::Lapsed => Decision::Do(Action::Restore),
    }
}

fn holds_its_baseline(intent: Intent, seen: &Observation) -> bool {
    match seen.owner {
        // It is back already, or it was only watched and may since have been set by anyone.
        Ownership::Machine => true,
        // An apply takes their value as the baseline. But a companion, or a knob that drifts, can
        // read as someone else's while our value is still set.
        Ownership::Other => {
            let drifts = seen.knob.behaviour().read_back == ReadBack::Drifting;
            intent == Intent::Apply && !seen.cause.companion && !drifts
        }
        Ownership::Us | Ownership::Stray | Ownership::Edited | Ownership::Doubtful => false,
    }
}

/// Whether writing the knob would destroy something of someone else's without leave.
fn is_conflict(intent: Intent, goal: Goal, seen: &Observation, entry: Option<&Entry>) -> bool {
    if intent.overrules_others() {
        return false;
    }
    match seen.owner {
        Ownership::Us | Ownership::Stray => false,
        Ownership::Other | Ownership::Doubtful => true,
        // An apply keeps a copy of the edit.
        Ownership::Edited => intent != Intent::Apply,
        // Nothing of ours is in it, and yet an earlier value is to be written over what is there.
        Ownership::Machine => match last_left(goal, seen, entry) {
            Some(left) => {
                ownership::is_changed_by_others(&seen.knob, left, &seen.now, Evidence::None)
            }
            None => false,
        },
    }
}

/// What we last left in the knob. The history may know it when the knob has no entry any more.
fn last_left<'a>(
    goal: Goal<'a>,
    seen: &Observation,
    entry: Option<&'a Entry>,
) -> Option<&'a Value> {
    if let Some(ours) = entry.and_then(Entry::observed) {
        return Some(ours);
    }
    match goal {
        // The kernel changes a companion by itself, so its old value tells nothing.
        Goal::Earlier { left } if !seen.cause.companion => left,
        Goal::Earlier { .. } | Goal::Baseline => None,
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum UnreadDecision {
    /// Our value went with the knob, so its entry is dropped.
    Drop,
    /// It may come back, and a later rollback then finishes.
    Pending,
    Unknown,
}

/// For a knob that is to go back, and could not be read.
pub(super) fn unread(unread: &Unread) -> UnreadDecision {
    if unread.is_gone {
        return UnreadDecision::Drop;
    }
    match unread.fault {
        Fault::Missing(_) | Fault::Unavailable(_) => UnreadDecision::Pending,
        Fault::Failed(_) => UnreadDecision::Unknown,
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum StrayDecision {
    Ignore,
    Remove,
    /// It was given up on purpose, which an undo mentions.
    ReportKept,
    /// A note says that it is ours, and it cannot be read.
    ReportUnknown,
}

/// For one of our paths that the journal does not know. `owner` is none if it could not be read.
pub(super) fn stray(
    intent: Intent,
    owner: Option<Ownership>,
    note: Option<Forgotten>,
) -> StrayDecision {
    if owner.is_none() && note == Some(Forgotten::ToRemove) {
        return StrayDecision::ReportUnknown;
    }
    if owner != Some(Ownership::Stray) {
        return StrayDecision::Ignore;
    }
    match note {
        None | Some(Forgotten::ToRemove) => StrayDecision::Remove,
        Some(Forgotten::ToKeep) if intent == Intent::Apply => StrayDecision::Ignore,
        Some(Forgotten::ToKeep) => StrayDecision::ReportKept,
    }
}

/// The text that writing this knob would lose, and of which a copy is therefore kept.
pub(super) fn edits_to_keep(
    intent: Intent,
    seen: &Observation,
    entry: Option<&Entry>,
) -> Vec<Content> {
    let mut edits = vec![];
    // To say --force is to give an edit up.
    let is_edited = seen.owner == Ownership::Edited && intent != Intent::ForcedUndo;
    if is_edited || seen.owner == Ownership::Stray {
        edits.extend(seen.now.content().cloned());
    }
    if is_edited && let Value::Link { link } = &seen.now {
        edits.push(Content::new(format!("A link to {link}\n").as_bytes(), None));
    }
    // When the baseline is replaced, its backup goes, and that was the only copy of their file.
    if let Some(entry) = entry
        && !seen.knob.holds(&entry.baseline, &seen.baseline)
        && seen.owner != Ownership::Machine
    {
        edits.extend(entry.baseline.content().cloned());
    }
    let our_values = [Some(&seen.wanted), entry.and_then(Entry::observed)];
    for ours in our_values.into_iter().flatten().filter_map(Value::content) {
        edits.retain(|edit| edit.sha256 != ours.sha256);
    }
    edits
}
