//! The advice for what is written, and not in force until something restarts.

use std::collections::BTreeSet;

use crate::engine::{Row, Status};
use crate::host::{Hints, shell_word};
use crate::knob::Restart;

pub fn advice(hints: &Hints, rows: &[Row]) -> Vec<String> {
    let mut restarts = BTreeSet::new();
    for row in rows {
        if row.status == Status::AwaitsRestart {
            restarts.extend(&row.restart);
        }
    }
    let needs_reboot = restarts.contains(&Restart::Machine);
    let mut needs_reload = false;
    let mut units = vec![];
    for restart in restarts {
        match restart {
            Restart::Machine => {}
            Restart::Systemd => needs_reload = true,
            Restart::ChangedUnit(unit) => {
                needs_reload = true;
                units.push(shell_word(unit));
            }
            Restart::Unit(unit) => units.push(shell_word(unit)),
        }
    }
    let mut commands = vec![];
    if needs_reload {
        commands.push("systemctl daemon-reload".to_owned());
    }
    if !units.is_empty() {
        commands.push(format!("systemctl restart {}", units.join(" ")));
    }

    let mut advice = vec![];
    if needs_reboot {
        advice.push("A reboot is required: not all of this is in force before it.".to_owned());
    }
    if !commands.is_empty() {
        let lead = if needs_reboot {
            "The services need not wait for it"
        } else {
            "Not all of this is in force yet. A reboot brings it in, and so does this"
        };
        advice.push(format!("{lead}: {}", hints.others(&commands)));
    }
    if needs_reload {
        advice.push("That reload can cut running containers off from their GPUs.".to_owned());
    }
    advice
}
