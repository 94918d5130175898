//! The specification of the undo. Each row goes from the journal and the knob's value, through
//! ownership, to a decision.

use super::Action::{Leave, Renew, Repeat, Restore, Set};
use super::Decision::{Accept, Conflict, Do, Ignore, Keep};
use super::Intent::{Apply, EndTrial, ForcedUndo, Undo};
use super::*;
use crate::engine::examples::{self, applied, interrupted, observed, observed_value};
use crate::journal::Outcome;
use crate::knob::kinds::max_frequency::MaxFrequency;
use crate::knob::{GpuKnob, Knob, ManagedFile};
use crate::target::Key;

fn to_baseline(intent: Intent, knob: &Knob, entry: &Entry, now: Value) -> Decision {
    let baseline = ownership::first_value(knob, entry);
    let observed = observed_value(knob, Some(entry), now, baseline);
    undo(intent, Goal::Baseline, &observed, Some(entry))
}

#[test]
fn a_kernel_value_that_we_changed_from_60_to_10() {
    let entry = applied("60", "10");
    for (intent, now, expected) in [
        // It is as we left it.
        (Undo, 10, Do(Restore)),
        (Apply, 10, Do(Restore)),
        // Someone has put it back.
        (Undo, 60, Accept),
        // Someone has set a value of their own.
        (Undo, 30, Conflict),
        (ForcedUndo, 30, Do(Restore)),
        (EndTrial, 30, Do(Restore)),
        // The next profile lets go of it, and their value is the new baseline.
        (Apply, 30, Accept),
    ] {
        let decision = to_baseline(intent, &examples::sysctl(), &entry, Value::new(now));
        assert_eq!(decision, expected, "{intent:?} finds {now}");
    }
}

#[test]
fn after_a_kill_any_value_is_taken_for_ours() {
    for now in [10, 30, 60] {
        let decision = to_baseline(
            Undo,
            &examples::sysctl(),
            &interrupted("60"),
            Value::new(now),
        );
        assert_eq!(decision, Do(Restore), "{now}");
    }
}

#[test]
fn a_value_that_may_not_be_anyones_never_becomes_the_baseline() {
    let drifting = Knob::from(MaxFrequency { policy: 0 });
    let companion = examples::as_companion(applied("60", "10"));
    let theirs = Value::new(30);
    assert_eq!(
        to_baseline(Apply, &drifting, &applied("60", "10"), theirs.clone()),
        Conflict
    );
    assert_eq!(
        to_baseline(Apply, &examples::sysctl(), &companion, theirs),
        Conflict
    );
}

#[test]
fn a_knob_that_we_only_watched_keeps_whatever_it_holds() {
    let knob = examples::interface_sysctl();
    assert_eq!(
        to_baseline(Undo, &knob, &applied("0", "0"), Value::new(2)),
        Accept
    );
}

#[test]
fn a_file_that_we_created() {
    let knob = ManagedFile::Shell.knob();
    let ours = ManagedFile::Shell.value("A=1\n");
    let edited = ManagedFile::Shell.value("A=2\n");
    let entry = examples::entry(Value::Absent, Outcome::Observed(ours.clone()));
    for (intent, now, expected, copies) in [
        (Undo, &ours, Do(Restore), 0),
        (Undo, &Value::Absent, Accept, 0),
        (Undo, &edited, Conflict, 1),
        // These remove it, and all but --force keep a copy of the edit.
        (ForcedUndo, &edited, Do(Restore), 0),
        (Apply, &edited, Do(Restore), 1),
        (EndTrial, &edited, Do(Restore), 1),
    ] {
        assert_eq!(
            to_baseline(intent, &knob, &entry, now.clone()),
            expected,
            "{intent:?}"
        );
        let seen = observed_value(&knob, Some(&entry), now.clone(), Value::Absent).seen;
        assert_eq!(
            edits_to_keep(intent, &seen, Some(&entry)).len(),
            copies,
            "{intent:?}"
        );
    }
}

#[test]
fn what_must_stay_is_kept_even_by_force() {
    let entry = applied("0", "1");
    let mut knob = observed(&examples::gpu(GpuKnob::Persistence), Some(&entry), "1", "0");
    knob.standing = Standing::MustStay("harmful");
    for intent in [Apply, Undo, ForcedUndo, EndTrial] {
        assert_eq!(
            undo(intent, Goal::Baseline, &knob, Some(&entry)),
            Keep("harmful")
        );
    }
}

/// The last apply let go of a knob, which went from our 10 back to 60 and lost its entry.
#[test]
fn undoing_the_last_apply_brings_back_the_value_before_it() {
    let left = Value::new(60);
    let goal = Goal::Earlier { left: Some(&left) };
    for (intent, now, expected) in [
        (Undo, "60", Do(Restore)),
        (Undo, "30", Conflict),
        (ForcedUndo, "30", Do(Restore)),
    ] {
        let knob = observed(&examples::sysctl(), None, now, "10");
        assert_eq!(
            undo(intent, goal, &knob, None),
            expected,
            "{intent:?} finds {now}"
        );
    }
}

#[test]
fn an_apply_that_wants_10() {
    let tuned = applied("60", "10");
    let killed = interrupted("60");
    let by_another = examples::as_companion(applied("60", "10"));
    for (story, entry, now, expected) in [
        ("untuned", None, "60", Set),
        ("right without us", None, "10", Leave),
        ("as we left it", Some(&tuned), "10", Leave),
        ("changed by others", Some(&tuned), "30", Set),
        ("right, but not recorded", Some(&killed), "10", Set),
        ("right, but as a companion", Some(&by_another), "10", Set),
    ] {
        let mut knob = observed(&examples::sysctl(), entry, now, "10");
        knob.seen.cause.companion = false;
        assert_eq!(setting(Apply, &knob, entry), Do(expected), "{story}");
    }
}

#[test]
fn a_lock_that_cannot_be_read_is_written_again() {
    let entry = applied("absent", "2000MHz");
    let lock = examples::gpu(GpuKnob::LockedClocks);
    let mut knob = observed(&lock, Some(&entry), "2000MHz", "2000MHz");
    assert_eq!(setting(Apply, &knob, Some(&entry)), Do(Repeat));
    knob.standing = Standing::Lapsed;
    assert_eq!(setting(Apply, &knob, Some(&entry)), Do(Renew));
}

#[test]
fn an_undo_leaves_an_edit_to_a_file_that_it_would_not_change() {
    let [ours, edited, earlier] =
        ["A=1\n", "A=2\n", "A=0\n"].map(|it| ManagedFile::Shell.value(it));
    let entry = examples::entry(Value::Absent, Outcome::Observed(ours.clone()));
    for (wanted, expected) in [(ours, Ignore), (earlier, Conflict)] {
        let knob = observed_value(
            &ManagedFile::Shell.knob(),
            Some(&entry),
            edited.clone(),
            wanted,
        );
        assert_eq!(setting(Undo, &knob, Some(&entry)), expected);
    }
}

#[test]
fn a_knob_that_cannot_be_read_is_dropped_only_if_it_is_gone() {
    for (fault, is_gone, expected) in [
        (Fault::Missing(String::new()), true, UnreadDecision::Drop),
        (
            Fault::Missing(String::new()),
            false,
            UnreadDecision::Pending,
        ),
        (
            Fault::Unavailable(String::new()),
            false,
            UnreadDecision::Pending,
        ),
        (Fault::Failed(String::new()), false, UnreadDecision::Unknown),
    ] {
        let knob = Unread {
            knob: examples::interface_sysctl(),
            alias: None,
            key: Key::new("any"),
            wanted: Value::Absent,
            fault,
            is_gone,
        };
        assert_eq!(unread(&knob), expected, "{knob:?}");
    }
}

#[test]
fn a_file_of_ours_without_an_entry_is_removed_unless_it_was_given_up() {
    use Forgotten::{ToKeep, ToRemove};
    use Ownership::{Machine, Stray};
    use StrayDecision::{Ignore, Remove, ReportKept, ReportUnknown};
    for (intent, owner, note, expected) in [
        (Undo, Some(Stray), None, Remove),
        (Undo, Some(Stray), Some(ToRemove), Remove),
        (Undo, Some(Stray), Some(ToKeep), ReportKept),
        (Apply, Some(Stray), Some(ToKeep), Ignore),
        (Undo, Some(Machine), None, Ignore),
        (Undo, None, None, Ignore),
        (Undo, None, Some(ToRemove), ReportUnknown),
    ] {
        assert_eq!(
            stray(intent, owner, note),
            expected,
            "{intent:?} {owner:?} {note:?}"
        );
    }
}
