//! A setting held against its knob, without a write.

use super::{Aim, Row, Setting, Status};
use crate::host::Host;
use crate::journal::{Cause, Entry, Journal, Outcome};
use crate::knob::{Effect, Fault, Knob, Value};

/// A knob as it is, and as it should be.
#[derive(Debug, Clone)]
pub(super) struct Sight {
    pub knob: Knob,
    pub cause: Cause,
    pub now: Value,
    pub wanted: Value,
    pub required: bool,
    pub note: Option<String>,
}

/// What `verify` reports.
pub fn compare(host: &Host, journal: &Journal, settings: &[Setting]) -> Vec<Row> {
    let row = |setting: &Setting| match look(host, journal, &setting.as_journaled(journal)) {
        // A floor is met by anything above it, whoever put it there.
        Ok(sight) => Sight { wanted: setting.bound.resolve(&sight.wanted, &sight.now), ..sight }.verdict(host),
        Err(row) if row.status == Status::Refused => Row { status: Status::Failed, ..*row },
        Err(row) => *row,
    };
    settings.iter().map(row).collect()
}

/// A knob's value. For one that the hardware cannot show, the journal's word.
pub(super) fn current(host: &Host, journal: &Journal, knob: &Knob) -> Result<Value, Fault> {
    let value = knob.read(host)?;
    Ok(match journal.entries.get(knob).filter(|_| knob.is_blind()).map(|entry| &entry.outcome) {
        Some(Outcome::Observed(ours)) => ours.clone(),
        Some(Outcome::Interrupted) => Value::new("perhaps ours"),
        None => value,
    })
}

/// Whether `now` is someone else's later value.
pub(super) fn is_theirs(journal: &Journal, knob: &Knob, now: &Value) -> bool {
    journal
        .entries
        .get(knob)
        .is_some_and(|entry| matches!(&entry.outcome, Outcome::Observed(ours) if !knob.holds(now, ours)))
}

/// What a knob would hold without us.
pub(super) fn baseline(journal: &Journal, knob: &Knob, now: &Value) -> Value {
    // A tunable comes and goes with its governor, which is nobody's edit.
    let vanished = *now == Value::Absent && !knob.is_on_disk();
    let still_ours = |entry: &&Entry| match &entry.outcome {
        Outcome::Observed(ours) => vanished || knob.is_still_ours(now, ours),
        Outcome::Interrupted => true,
    };
    let ours = journal.entries.get(knob).filter(still_ours);
    ours.map_or(now, |entry| &entry.baseline).clone()
}

/// Reads a setting's knob. Where there is nothing to turn, the row is already final.
pub(super) fn look(host: &Host, journal: &Journal, setting: &Setting) -> Result<Sight, Box<Row>> {
    let (key, required) = (&setting.key, setting.required);
    let settled = |row: Row, why: String| Err(Box::new(Row { required, ..row }.saying(why)));
    let bare = |status| Row { wanted: Some(setting.asked.clone()), ..Row::bare(key, status) };
    let (knob, asked) = match &setting.aim {
        Aim::Set(knob, asked) => (knob, asked),
        Aim::Met(why) => return settled(bare(Status::Ok), why.clone()),
        Aim::Unsupported(why) => return settled(bare(Status::Unsupported), why.clone()),
        Aim::Unknown(why) => return settled(bare(Status::Unknown), why.clone()),
        Aim::Refused(why) => return settled(bare(Status::Refused), why.message.clone()),
    };
    let row = |status| Row::of(host, key, knob, asked, status);
    let now = match current(host, journal, knob) {
        Ok(now) => now,
        Err(Fault::Missing(why) | Fault::Away(why)) => {
            return settled(row(Status::Unsupported), why);
        }
        Err(Fault::Failed(why)) => return settled(row(Status::Unknown), why),
    };
    if let Some(why) = knob.objection(&now, asked) {
        return settled(Row { actual: Some(knob.show(&now, asked)), ..row(Status::Refused) }, why);
    }
    let baseline = baseline(journal, knob, &now);
    let wanted = setting.bound.resolve(asked, &baseline);
    let edited =
        knob.is_on_disk() && is_theirs(journal, knob, &now) && baseline == now && !knob.holds(&now, &Value::Absent);
    let edited =
        edited.then(|| "someone else edited it; after an apply, their version is what rollback restores".to_owned());
    let note = setting.note.clone().into_iter().chain(edited).reduce(|a, b| format!("{a}\n{b}"));
    let cause = Cause { key: key.clone(), companion: false };
    Ok(Sight { knob: knob.clone(), cause, now, wanted, required, note })
}

impl Sight {
    pub fn differs(&self) -> bool {
        !self.knob.holds(&self.now, &self.wanted)
    }

    pub fn needs_writing(&self, host: &Host) -> bool {
        self.differs() || matches!(self.knob.effect(host, &self.wanted), Ok(Some(Effect::Lapsed(_))))
    }

    pub fn show(&self, value: &Value) -> Option<String> {
        Some(self.knob.show(value, &self.wanted))
    }

    pub fn row(&self, host: &Host, status: Status) -> Row {
        let row = Row::of(host, &self.cause.key, &self.knob, &self.wanted, status);
        Row { actual: self.show(&self.now), required: self.required, ..row }
    }

    pub fn verdict(&self, host: &Host) -> Row {
        let row = |status| self.row(host, status);
        if self.differs() {
            return row(Status::Drift).saying(self.note.clone());
        }
        let effect = match self.knob.effect(host, &self.wanted) {
            Ok(effect) => effect,
            Err(fault) => return row(Status::Unknown).saying(fault.to_string()),
        };
        match effect {
            Some(Effect::Lapsed(why) | Effect::Overruled(why)) => row(Status::Drift).saying(why),
            Some(Effect::Limited(why)) if self.knob.is_blind() => {
                Row { actual: None, ..row(Status::Unverifiable) }.saying(why)
            }
            Some(Effect::Limited(why)) => row(Status::Ok).saying(why),
            None if self.knob.is_blind() && self.wanted != Value::Absent => {
                Row { actual: None, ..row(Status::Unverifiable) }.saying("the driver cannot show a lock".to_owned())
            }
            None => row(Status::Ok),
        }
    }
}
