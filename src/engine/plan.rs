//! Making a plan, and what is asked of the machine about it before its first write.

use super::change::{Action, Change};
use super::observation::Snapshot;
use super::observe::{self, Observer};
use super::planner::Planner;
use super::{Intent, Plan, Row, Status, judge};
use crate::error::{Failure, FailureKind};
use crate::host::{Host, STATE, Storage};
use crate::journal::{self, Journal, Replaced};
use crate::target::{Scope, Setting};

impl Plan {
    /// Brings `settings` into force, and all else of ours within `scope` back to its baseline.
    pub fn for_settings(
        host: &Host,
        journal: &Journal,
        settings: &[Setting],
        scope: &Scope,
        intent: Intent,
    ) -> Self {
        let observer = Observer { host, journal };
        Self::decide(
            observer,
            observer.snapshot(settings, scope),
            settings,
            intent,
        )
    }

    /// Brings back the values that one apply replaced.
    pub fn for_values(
        host: &Host,
        journal: &Journal,
        replaced: &[Replaced],
        intent: Intent,
    ) -> Self {
        let observer = Observer { host, journal };
        Self::decide(observer, observer.snapshot_of(replaced), &[], intent)
    }

    fn decide(
        observer: Observer,
        snapshot: Snapshot,
        settings: &[Setting],
        intent: Intent,
    ) -> Self {
        let planner = Planner::new(observer.journal, intent, snapshot);
        let neighbours = observer.neighbours(&planner);
        let plan = planner.finish(settings, neighbours);
        plan.log(intent);
        plan
    }

    fn log(&self, intent: Intent) {
        tracing::debug!("plan for {intent:?}");
        for Change { seen, action, .. } in self.changes.values() {
            tracing::debug!(
                now = seen.show(&seen.now),
                wanted = seen.show(&seen.wanted),
                owner = ?seen.owner,
                takes_effect = seen.knob.behaviour().activation.words(),
                "decide {}: {action:?}",
                seen.knob.label(),
            );
        }
        for row in &self.settled {
            row.log("decide");
        }
        for knob in &self.dropped {
            tracing::debug!("decide {}: drop its entry", knob.label());
        }
    }

    /// What carrying it out would change, as `drift`.
    pub fn preview(&self, host: &Host) -> Vec<Row> {
        let mut rows = vec![];
        for change in self.changes.values() {
            if let Some(row) = preview(host, change) {
                rows.push(change.with_copy_note(row));
            }
        }
        rows.extend(self.settled.iter().cloned());
        rows
    }

    /// What people have to hear before the first write, since it cannot be taken back.
    pub fn warning(&self, host: &Host) -> Option<&'static str> {
        self.changes
            .values()
            .find_map(|change| hidden_loss(host, change))
    }

    /// Nothing is changed unless its record lasts as long as the change does.
    pub fn require_lasting_journal(&self, host: &Host) -> Result<(), Failure> {
        if host.storage(STATE) != Storage::Private {
            return Ok(());
        }
        if self
            .work()
            .all(|change| ends_with_the_journal(host, change))
        {
            return Ok(());
        }
        Err(Failure::new(
            FailureKind::Journal,
            format!(
                "{STATE} is this container's own, \
                 so the host would be changed and have no journal of it"
            ),
            format!("run it on the host, or mount the host's {STATE} there"),
        ))
    }

    /// Comes before the journal is marked, which forgets what was ours and what was an edit.
    pub(super) fn keep_edits(&self, host: &Host) -> Result<(), Failure> {
        for change in self.work() {
            for edit in &change.edits {
                journal::keep_copy(host, &change.seen.knob, edit)?;
            }
        }
        Ok(())
    }
}

fn preview(host: &Host, Change { seen, action, .. }: &Change) -> Option<Row> {
    match action {
        Action::Leave | Action::Set | Action::Renew | Action::Repeat => {
            let row = judge::value(seen, &observe::effect(host, seen)).row(seen);
            if seen.differs() {
                return Some(row.with_detail(seen.knob.caveat(host, &seen.now)));
            }
            Some(row)
        }
        Action::Restore | Action::HandOver if seen.differs() => Some(
            seen.row(Status::Drift)
                .with_detail("goes back to what it was".to_owned()),
        ),
        Action::Restore | Action::HandOver | Action::Preserve | Action::RecordOnly => None,
    }
}

fn hidden_loss(host: &Host, Change { seen, action, .. }: &Change) -> Option<&'static str> {
    let mut overwritten = vec![];
    match action {
        Action::Repeat | Action::Renew => overwritten.push(seen.knob.clone()),
        Action::Restore if seen.differs() => overwritten.push(seen.knob.clone()),
        Action::Set if seen.differs() => {
            overwritten.push(seen.knob.clone());
            overwritten.extend(seen.knob.wipes(&seen.wanted));
        }
        Action::Set | Action::Restore | Action::Leave => {}
        Action::HandOver | Action::Preserve | Action::RecordOnly => {}
    }
    overwritten.iter().find_map(|knob| knob.hidden_loss(host))
}

/// A companion lasts as long as its leader, which is judged by itself.
fn ends_with_the_journal(host: &Host, Change { seen, .. }: &Change) -> bool {
    let path = seen.knob.path_on_disk();
    seen.cause.companion || path.is_some_and(|path| host.is_same_mount(&path, STATE))
}
