//! What `verify` reports: observe and judge, with nothing between them.

use super::goal::{Return, Wanted};
use super::observe::{self, Observer};
use super::ownership::Ownership;
use super::{Row, Status, judge};
use crate::host::Host;
use crate::journal::{Entry, Journal};
use crate::knob::Fault;
use crate::target::{Obstacle, Request, Scope, Setting};

/// One row for each setting.
pub fn compare(host: &Host, journal: &Journal, settings: &[Setting]) -> Vec<Row> {
    let observer = Observer { host, journal };
    let mut rows = Vec::with_capacity(settings.len());
    for setting in settings {
        let mut row = match observer.setting(setting) {
            Ok(mut seen) => {
                // A floor is met by anything above it, whoever put it there.
                seen.wanted = setting.bound.resolve(&seen.wanted, &seen.now);
                judge::value(&seen, &observe::effect(host, &seen)).row(&seen)
            }
            Err(not_settable) => judge::not_settable(setting, &not_settable),
        };
        // Only an apply refuses. To verify, such a setting is one that does not hold.
        if row.status == Status::Refused {
            row.status = Status::Failed;
        }
        if matches!(setting.request, Request::Blocked(Obstacle::Hidden(_))) {
            row.status = Status::Excluded;
        }
        row.log("judge");
        rows.push(row);
    }
    rows
}

/// What is still ours on the machine, although `settings` no longer ask for it.
pub fn leftovers(host: &Host, journal: &Journal, settings: &[Setting], scope: &Scope) -> Vec<Row> {
    let observer = Observer { host, journal };
    let mut rows = vec![];
    for back in Wanted::new(settings, scope).returns(journal) {
        if let Some(row) = leftover(observer, &back, &journal.entries[back.knob]) {
            let why = "an earlier apply set it, and it has not been undone";
            rows.push(row.with_detail(why.to_owned()));
        }
    }
    rows
}

fn leftover(observer: Observer, back: &Return, entry: &Entry) -> Option<Row> {
    let knob = back.knob;
    let is_never_undone = knob
        .reason_to_keep(observer.host, &entry.baseline)
        .is_some();
    if entry.is_bookkeeping(knob) || is_never_undone {
        return None;
    }
    let unread = match observer.knob(knob, entry.cause.clone(), &entry.baseline) {
        Ok(seen) => {
            let is_ours = match seen.owner {
                Ownership::Us | Ownership::Edited | Ownership::Doubtful => true,
                Ownership::Machine | Ownership::Other | Ownership::Stray => false,
            };
            // Its file has gone, and a restart would not yet end its effect.
            if knob.needs_restart()
                && let Some(why) = knob.unfinished_undo(observer.host)
            {
                return Some(seen.row(Status::Pending).with_detail(why));
            }
            if !is_ours || knob.holds(&seen.now, &seen.baseline) {
                return None;
            }
            return Some(seen.row(Status::Drift));
        }
        Err(unread) => unread,
    };
    if back.only_if_readable {
        return None;
    }
    let status = match unread.fault {
        Fault::Missing(_) if entry.cause.companion => return None,
        Fault::Missing(_) | Fault::Unavailable(_) => Status::Pending,
        Fault::Failed(_) => Status::Unknown,
    };
    Some(unread.row(status).with_detail(unread.fault.to_string()))
}

impl Setting {
    /// Takes the form that an earlier version gave it, if that is what the journal says we left.
    pub fn accept_former_form(&mut self, journal: &Journal) {
        if let Some((knob, value)) = self.former.take()
            && let Some(ours) = journal.entries.get(&knob).and_then(Entry::observed)
            && knob.holds(ours, &value)
        {
            self.request = Request::Set(knob, value);
        }
    }
}
