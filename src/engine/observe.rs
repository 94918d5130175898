//! Reading a knob, together with what the journal and the knob's neighbours say of its value.

use super::ownership::{self, Ownership, Sign};
use crate::host::Host;
use crate::journal::{Forgotten, Journal, Outcome};
use crate::knob::{Clue, Fault, Knob, Value};

#[derive(Debug, Clone)]
pub(super) struct Observation {
    pub now: Value,
    pub owner: Ownership,
    /// What the knob would hold without us.
    pub baseline: Value,
}

/// `wanted` is what the profile asks of it, if anything.
pub(super) fn observe(
    host: &Host,
    journal: &Journal,
    knob: &Knob,
    wanted: Option<&Value>,
) -> Result<Observation, Fault> {
    let now = current(host, journal, knob)?;
    let entry = journal.entries.get(knob);
    let sign = if knob.bears_our_mark(&now)
        || (entry.is_none() && is_unmarked_stray(host, journal, knob, &now, wanted))
    {
        Sign::Marked
    } else if entry
        .and_then(|entry| entry.observed())
        .is_some_and(|ours| *ours != now)
        && knob.was_wiped(host, &now)
    {
        Sign::Wiped
    } else {
        Sign::None
    };
    Ok(Observation::new(journal, knob, now, sign))
}

/// A companion may be missing for now: a tunable comes and goes with its governor.
pub(super) fn observe_companion(
    host: &Host,
    journal: &Journal,
    knob: &Knob,
) -> Result<Observation, Fault> {
    match observe(host, journal, knob, None) {
        Err(Fault::Missing(_)) => Ok(Observation::new(journal, knob, Value::Absent, Sign::Wiped)),
        other => other,
    }
}

impl Observation {
    fn new(journal: &Journal, knob: &Knob, now: Value, sign: Sign) -> Self {
        let entry = journal.entries.get(knob);
        let owner = ownership::owner(knob, entry, &now, sign);
        Self {
            baseline: ownership::baseline(knob, entry, &now, owner),
            now,
            owner,
        }
    }
}

/// A knob's value. For one that the hardware cannot show, the journal's word.
fn current(host: &Host, journal: &Journal, knob: &Knob) -> Result<Value, Fault> {
    let value = knob.read(host)?;
    Ok(
        match journal
            .entries
            .get(knob)
            .filter(|_| knob.is_write_only())
            .map(|entry| &entry.outcome)
        {
            Some(Outcome::Observed(ours)) => ours.clone(),
            Some(Outcome::Interrupted) => Value::Uncertain,
            None => value,
        },
    )
}

/// The env file and the units' links have no room for a header, and a header can be stripped.
fn is_unmarked_stray(
    host: &Host,
    journal: &Journal,
    knob: &Knob,
    now: &Value,
    wanted: Option<&Value>,
) -> bool {
    if knob.is_persistent()
        && !knob.holds(now, &Value::Absent)
        && Forgotten::of(host, knob).is_some()
    {
        return true;
    }
    knob.clues(now).iter().any(|clue| match clue {
        Clue::IsAsWanted => wanted.is_some_and(|wanted| knob.holds(now, wanted)),
        Clue::IsStray(other) => {
            observe(host, journal, other, None).is_ok_and(|seen| seen.owner == Ownership::Stray)
        }
        Clue::IsAbsent(other) => other.read(host) == Ok(Value::Absent),
    })
}
