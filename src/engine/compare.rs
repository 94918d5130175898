//! A setting held against its knob, without a write.

use super::observe::{Observation, observe};
use super::ownership::Ownership;
use super::planner::unwanted;
use super::{Row, Status};
use crate::host::Host;
use crate::journal::{Cause, Entry, Journal};
use crate::knob::{Effect, Fault, Knob, Value};
use crate::target::{Request, Scope, Setting};

/// A knob as it is, and as it should be.
#[derive(Debug, Clone)]
pub(super) struct Sight {
    pub knob: Knob,
    pub cause: Cause,
    pub now: Value,
    pub owner: Ownership,
    /// What the journal is to have as its way back.
    pub baseline: Value,
    pub wanted: Value,
    pub required: bool,
    pub note: Option<String>,
}

/// What `verify` reports.
pub fn compare(host: &Host, journal: &Journal, settings: &[Setting]) -> Vec<Row> {
    let row = |setting: &Setting| match look(host, journal, setting) {
        // A floor is met by anything above it, whoever put it there.
        Ok(sight) => Sight {
            wanted: setting.bound.resolve(&sight.wanted, &sight.now),
            ..sight
        }
        .verdict(host),
        Err(row) if row.status == Status::Refused => Row {
            status: Status::Failed,
            ..*row
        },
        Err(row) => *row,
    };
    settings.iter().map(row).collect()
}

/// What is still ours on the machine, although `settings` no longer ask for it.
pub fn leftovers(host: &Host, journal: &Journal, settings: &[Setting], scope: &Scope) -> Vec<Row> {
    let mut rows = vec![];
    for (knob, entry) in unwanted(host, journal, settings, scope) {
        let is_folder = entry.cause.companion && knob.is_persistent();
        if is_folder
            || entry.is_witness(knob)
            || knob.reason_to_keep(host, &entry.baseline).is_some()
        {
            continue;
        }
        let row = |status| Row::of(host, &entry.cause.key, knob, &entry.baseline, status);
        let row = match observe(host, journal, knob, None) {
            Ok(Observation {
                now,
                owner: Ownership::Us | Ownership::Edited | Ownership::Doubtful,
                baseline,
            }) if !knob.holds(&now, &baseline) => Row {
                actual: Some(knob.show(&now, &baseline)),
                ..row(Status::Drift)
            },
            Ok(_) => continue,
            Err(Fault::Missing(_)) if entry.cause.companion => continue,
            Err(Fault::Missing(why) | Fault::Unavailable(why)) => {
                row(Status::Pending).with_detail(why)
            }
            Err(Fault::Failed(why)) => row(Status::Unknown).with_detail(why),
        };
        rows.push(
            row.with_detail("an earlier apply set it, and it has not been undone".to_owned()),
        );
    }
    rows
}

/// Reads a setting's knob. Where there is nothing to turn, the row is already final.
pub(super) fn look(host: &Host, journal: &Journal, setting: &Setting) -> Result<Sight, Box<Row>> {
    let (key, required) = (&setting.key, setting.required);
    let settled = |row: Row, why: String| Err(Box::new(Row { required, ..row }.with_detail(why)));
    let bare = |status| Row {
        wanted: Some(setting.asked.clone()),
        ..Row::bare(key, status)
    };
    let (knob, asked) = match &setting.request {
        Request::Set(knob, asked) => (knob, asked),
        Request::Met(why) => return settled(bare(Status::Ok), why.clone()),
        Request::Blocked(crate::target::Obstacle::Unsupported(why)) => {
            return settled(bare(Status::Unsupported), why.clone());
        }
        Request::Blocked(crate::target::Obstacle::Unknown(why)) => {
            return settled(bare(Status::Unknown), why.clone());
        }
        Request::Blocked(crate::target::Obstacle::Refused(why)) => {
            return settled(bare(Status::Refused), why.message.clone());
        }
    };
    let row = |status| Row::of(host, key, knob, asked, status);
    let seen = match observe(host, journal, knob, Some(asked)) {
        Ok(seen) => seen,
        Err(Fault::Missing(why) | Fault::Unavailable(why)) => {
            return settled(row(Status::Unsupported), why);
        }
        Err(Fault::Failed(why)) => return settled(row(Status::Unknown), why),
    };
    if let Some(why) = knob.objection(host, &seen.now, asked) {
        return settled(
            Row {
                actual: Some(knob.show(&seen.now, asked)),
                ..row(Status::Refused)
            },
            why,
        );
    }
    let wanted = setting.bound.resolve(asked, &seen.baseline);
    let cause = Cause {
        key: key.clone(),
        companion: false,
    };
    Ok(Sight {
        required,
        note: setting.note.clone(),
        ..Sight::new(knob, cause, seen, wanted)
    })
}

impl Sight {
    pub fn new(
        knob: &Knob,
        cause: Cause,
        Observation {
            now,
            owner,
            baseline,
        }: Observation,
        wanted: Value,
    ) -> Self {
        Self {
            knob: knob.clone(),
            cause,
            now,
            owner,
            baseline,
            wanted,
            required: false,
            note: None,
        }
    }

    pub fn differs(&self) -> bool {
        !self.knob.holds(&self.now, &self.wanted)
    }

    /// Whether it reads right, and has to be written again to take effect.
    pub fn has_lapsed(&self, host: &Host) -> bool {
        matches!(
            self.knob.effect(host, &self.wanted),
            Ok(Some(Effect::Lapsed(_)))
        )
    }

    pub fn show(&self, value: &Value) -> Option<String> {
        Some(self.knob.show(value, &self.wanted))
    }

    pub fn row(&self, host: &Host, status: Status) -> Row {
        let row = Row::of(host, &self.cause.key, &self.knob, &self.wanted, status);
        Row {
            actual: self.show(&self.now),
            required: self.required,
            ..row
        }
    }

    pub fn verdict(&self, host: &Host) -> Row {
        let row = |status| self.row(host, status);
        if self.differs() {
            return row(Status::Drift).with_detail(self.note.clone());
        }
        let effect = match self.knob.effect(host, &self.wanted) {
            Ok(effect) => effect,
            Err(fault) => return row(Status::Unknown).with_detail(fault.to_string()),
        };
        match effect {
            Some(Effect::Lapsed(why) | Effect::Overruled(why)) => {
                row(Status::Drift).with_detail(why)
            }
            Some(Effect::Limited(why)) if self.knob.is_write_only() => Row {
                actual: None,
                ..row(Status::Unverifiable)
            }
            .with_detail(why),
            Some(Effect::Limited(why)) => row(Status::Ok).with_detail(why),
            None if self.knob.is_write_only() && self.wanted != Value::Absent => Row {
                actual: None,
                ..row(Status::Unverifiable)
            }
            .with_detail("the driver cannot show a lock".to_owned()),
            None => row(Status::Ok),
        }
    }
}

impl Setting {
    /// The setting in its former form, if that is what the journal says we left.
    pub fn into_journaled(self, journal: &Journal) -> Self {
        if let Some((knob, value)) = &self.former
            && let Some(ours) = journal.entries.get(knob).and_then(Entry::observed)
            && knob.holds(ours, value)
        {
            return Self {
                request: Request::Set(knob.clone(), value.clone()),
                ..self
            };
        }
        self
    }
}
