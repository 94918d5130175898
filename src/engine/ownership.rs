//! Whose value a knob holds. It is decided here and nowhere else, without any I/O.

use crate::journal::Entry;
use crate::knob::{Knob, Value};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Ownership {
    /// Nothing of ours is in it.
    Machine,
    /// It is as we left it, or a write of ours was interrupted.
    Us,
    /// A file of ours that someone has changed. Apply writes over it, and rollback calls it a conflict.
    Edited,
    /// A file of ours that the journal does not know.
    Stray,
    /// Someone else's later value. Apply takes it as the baseline, and rollback calls it a conflict.
    Other,
    /// Our value, on an interface that may not be ours. Apply keeps the baseline, and rollback calls it a conflict.
    Doubtful,
}

/// What the machine says of a value, besides the value itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Sign {
    None,
    /// The file is recognisably ours.
    Marked,
    /// The value is there because another knob moved, which is nobody's edit.
    Wiped,
}

pub(super) fn owner(knob: &Knob, entry: Option<&Entry>, now: &Value, sign: Sign) -> Ownership {
    let Some(entry) = entry else {
        return if sign == Sign::Marked {
            Ownership::Stray
        } else {
            Ownership::Machine
        };
    };
    let Some(ours) = entry.observed() else {
        return Ownership::Us;
    };
    if sign == Sign::Wiped {
        Ownership::Us
    } else if entry.is_witness(knob) {
        Ownership::Machine
    } else if knob.holds(now, ours) {
        Ownership::Us
    } else if knob.holds(now, &entry.baseline) && sign != Sign::Marked {
        Ownership::Machine
    } else if entry.doubted().as_ref() == Some(now) {
        Ownership::Doubtful
    } else if knob.is_persistent() && !knob.holds(now, &Value::Absent) {
        Ownership::Edited
    } else {
        Ownership::Other
    }
}

/// What the knob would hold without us.
pub(super) fn baseline(knob: &Knob, entry: Option<&Entry>, now: &Value, owner: Ownership) -> Value {
    match (owner, entry) {
        (Ownership::Machine | Ownership::Other, _) => now.clone(),
        (Ownership::Us | Ownership::Edited | Ownership::Doubtful, Some(entry)) => {
            first_value(knob, entry)
        }
        (Ownership::Stray, _) | (_, None) => Value::Absent,
    }
}

/// What was there before we came. An earlier version could take our own text for that.
pub(super) fn first_value(knob: &Knob, entry: &Entry) -> Value {
    if knob.bears_our_mark(&entry.baseline) {
        Value::Absent
    } else {
        entry.baseline.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::journal::{Cause, Outcome};
    use crate::knob::ManagedFile;
    use crate::target::Key;

    fn entry(baseline: &Value, outcome: Outcome) -> Option<Entry> {
        Some(Entry {
            cause: Cause {
                key: Key::new("any"),
                companion: false,
            },
            baseline: baseline.clone(),
            outcome,
        })
    }

    /// Each row is an entry, the value now, a sign, and the owner and baseline that follow.
    #[track_caller]
    fn check(knob: &Knob, table: &[(&Option<Entry>, &Value, Sign, Ownership, &Value)]) {
        for (row, &(entry, now, sign, expected_owner, expected_baseline)) in
            table.iter().enumerate()
        {
            let found = owner(knob, entry.as_ref(), now, sign);
            let without_us = baseline(knob, entry.as_ref(), now, found);
            assert_eq!(
                (found, &without_us),
                (expected_owner, expected_baseline),
                "row {row}"
            );
        }
    }

    #[test]
    fn a_later_kernel_value_is_the_new_baseline() {
        let knob = Knob::from(crate::knob::kinds::sysctl::Sysctl {
            key: "net.ipv4.conf.eth0.arp_ignore".parse().unwrap(),
            ifindex: Some(2),
        });
        let [first, ours, later] = [0, 1, 2].map(Value::new);
        let tuned = entry(&first, Outcome::Observed(ours.clone()));
        let killed = entry(&first, Outcome::Interrupted);
        let witness = entry(&first, Outcome::Observed(first.clone()));
        check(
            &knob,
            &[
                (&None, &ours, Sign::None, Ownership::Machine, &ours),
                (&tuned, &ours, Sign::None, Ownership::Us, &first),
                (&tuned, &first, Sign::None, Ownership::Machine, &first),
                (&tuned, &later, Sign::None, Ownership::Other, &later),
                (&tuned, &later, Sign::Wiped, Ownership::Us, &first),
                (&killed, &later, Sign::None, Ownership::Us, &first),
                (&witness, &later, Sign::None, Ownership::Machine, &later),
                (&witness, &later, Sign::Wiped, Ownership::Us, &first),
            ],
        );
    }

    #[test]
    fn our_text_is_never_a_baseline() {
        let knob = ManagedFile::Shell.knob();
        let ours = ManagedFile::Shell.value("A=1\n");
        let edited = ManagedFile::Shell.value("A=1\n# reviewed\n");
        let theirs = ManagedFile::Env.value("B=2\n");
        let none = Value::Absent;
        let tuned = entry(&theirs, Outcome::Observed(ours.clone()));
        let mistaken = entry(&edited, Outcome::Observed(ours.clone()));
        check(
            &knob,
            &[
                (&None, &theirs, Sign::None, Ownership::Machine, &theirs),
                (&None, &ours, Sign::Marked, Ownership::Stray, &none),
                (&tuned, &edited, Sign::Marked, Ownership::Edited, &theirs),
                (&tuned, &theirs, Sign::None, Ownership::Machine, &theirs),
                (&tuned, &none, Sign::None, Ownership::Other, &none),
                (&mistaken, &ours, Sign::Marked, Ownership::Us, &none),
                (&mistaken, &edited, Sign::Marked, Ownership::Edited, &none),
            ],
        );
    }
}
