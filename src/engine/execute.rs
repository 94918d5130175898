//! Carrying out a plan: the writes, and their order.

use std::collections::BTreeMap;

use super::Plan;
use super::compare::Sight;
use super::plan::{Action, Move};
use crate::host::Host;
use crate::knob::{Fault, Knob, Stage};

pub(super) struct Writes {
    /// A knob that is not in it was never reached.
    pub results: BTreeMap<Knob, Result<(), Fault>>,
    /// Whether they were stopped before the last.
    pub cut_short: bool,
}

impl Move {
    fn stage(&self) -> Stage {
        if self.action == Action::HandOver {
            Stage::Prepare
        } else {
            self.sight.knob.stage(&self.sight.wanted)
        }
    }

    fn write_if_needed(&self, host: &Host) -> Result<(), Fault> {
        let Sight { knob, wanted, .. } = &self.sight;
        // An earlier write of this run may have moved it, either way.
        let now = if knob.is_write_only() {
            self.sight.now.clone()
        } else {
            knob.read(host)?
        };
        let is_unfinished = self.action == Action::Restore && knob.unfinished_undo(host).is_some();
        if matches!(self.action, Action::Renew | Action::Repeat)
            || is_unfinished
            || !knob.holds(&now, wanted)
        {
            knob.write(host, wanted)
        } else {
            Ok(())
        }
    }
}

impl Plan {
    /// Writes stage by stage. Before each write, `go_on` hears whether one has failed.
    pub(super) fn write(&self, host: &Host, go_on: impl Fn(bool) -> bool) -> Writes {
        let mut order: Vec<&Move> = self
            .moves
            .values()
            .filter(|step| !matches!(step.action, Action::Leave | Action::Follow))
            .collect();
        // Within a stage, what is given back comes first: one pool's pages can then go to another.
        order.sort_by_key(|step| (step.stage(), step.action == Action::Set));
        let mut results = BTreeMap::new();
        let mut failed = false;
        for stage in order.chunk_by(|a, b| a.stage() == b.stage()) {
            let mut ahead = stage.to_vec();
            while !ahead.is_empty() {
                let tried = ahead.len();
                let mut refused = vec![];
                for step in ahead {
                    if !go_on(failed) {
                        return Writes {
                            results,
                            cut_short: true,
                        };
                    }
                    let result = step.write_if_needed(host);
                    match (&result, &step.sight.knob) {
                        (Ok(()) | Err(Fault::Missing(_)), _) => {}
                        // A restore that has to wait is pending, and holds nothing else up.
                        (Err(Fault::Unavailable(_)), _) if step.action == Action::Restore => {}
                        (Err(_), knob) if step.sight.cause.companion && knob.is_gone(host) => {}
                        // Sysctls can bound each other, so one may pass once its partner has moved.
                        (Err(_), knob) if knob.behaviour().errno.retries() => refused.push(step),
                        // A knob that can no longer be read is unknown, which does not stop the others.
                        (Err(_), knob) => failed |= knob.read(host).is_ok(),
                    }
                    results.insert(step.sight.knob.clone(), result);
                }
                failed |= refused.len() == tried;
                ahead = if refused.len() < tried {
                    refused
                } else {
                    vec![]
                };
            }
        }
        Writes {
            results,
            cut_short: false,
        }
    }
}
