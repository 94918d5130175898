//! `enabled = true`: it takes back our own mask, and turns nothing else on.

use crate::config::systemd::{Unit, UnitFolders, UnitName};
use crate::host::{Host, shell_word};
use crate::knob::Kind;
use crate::knob::kinds::unit_mask::UnitMask;
use crate::target::{Obstacle, Rule};
use crate::tuners::field::Expanded;

/// A unit that has none of these in its `[Install]` section needs no enabling.
const ENABLED_BY: [&str; 3] = ["WantedBy", "RequiredBy", "UpheldBy"];

pub fn settings(rule: &Rule, unit: &UnitName, folders: &UnitFolders, host: &Host) -> Expanded {
    if !folders.is_installed(unit) {
        return Err(Obstacle::refused(
            format!("{unit} is not installed"),
            format!("install it, or leave out {}", rule.key),
        ));
    }
    let name = shell_word(unit);
    let enable = format!("systemctl enable --now {name}");
    if let Some(files) = folders.read(unit)? {
        if is_disabled(unit, &files, folders) {
            return Err(refusal(host, unit, "disabled", &[enable]));
        }
        return Ok(vec![rule.met("it is enabled")]);
    }

    let unmask = [format!("systemctl unmask {name}"), enable];
    let masked = refusal(host, unit, "masked", &unmask);
    let mask = UnitMask { unit: unit.clone() };
    if mask.read(host) != Ok(UnitMask::masked()) {
        return Err(masked);
    }
    let beneath = folders.without_local_file(unit);
    match beneath.read(unit)? {
        Some(files) if is_disabled(unit, &files, folders) => {
            Err(refusal(host, unit, "masked and disabled", &unmask))
        }
        None if beneath.is_installed(unit) => Err(masked),
        // Our mask may stand in the place of its only file.
        Some(_) | None => Ok(vec![rule.undo(mask, masked)]),
    }
}

fn is_disabled(unit: &UnitName, files: &Unit, folders: &UnitFolders) -> bool {
    let needs_enabling = ENABLED_BY
        .iter()
        .any(|key| files.last("Install", key).is_some());
    needs_enabling && !folders.is_linked(unit)
}

fn refusal(host: &Host, unit: &UnitName, state: &str, commands: &[String]) -> Obstacle {
    let command = host.hints().others(commands);
    // verify shows no hint, so the command is part of the message.
    Obstacle::refused(
        format!("{unit} is {state}, and dgx-tune turns nothing on; to do that: {command}"),
        format!("enable it, or leave out {}.enabled", unit.key()),
    )
}
