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
    if restarts.contains(&Restart::Machine) {
        return vec!["A reboot is required: not all of this is in force before it.".to_owned()];
    }

    let mut reload = None;
    let mut units = vec![];
    for restart in restarts {
        match restart {
            Restart::Machine => {}
            Restart::Systemd => reload = Some("daemon-reexec"),
            Restart::ChangedUnit(unit) => {
                reload = reload.or(Some("daemon-reload"));
                units.push(shell_word(unit));
            }
            Restart::Unit(unit) => units.push(shell_word(unit)),
        }
    }
    let mut commands = vec![];
    if let Some(verb) = reload {
        commands.push(format!("systemctl {verb}"));
    }
    if !units.is_empty() {
        commands.push(format!("systemctl restart {}", units.join(" ")));
    }

    let mut advice = vec![];
    if !commands.is_empty() {
        let commands = hints.other(&commands.join(" && sudo "));
        advice.push(format!(
            "Not all of this is in force yet. Reboot, or run: {commands}"
        ));
    }
    if reload.is_some() {
        advice.push("That reload can cut running containers off from their GPUs.".to_owned());
    }
    advice
}
