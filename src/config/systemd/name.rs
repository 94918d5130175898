//! The name of a unit, and how a profile's key spells it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::error::Invalid;

const SERVICE: &str = "service";
/// The units that start a service.
const TRIGGERS: [&str; 3] = ["socket", "timer", "path"];
const OTHER_TYPES: [&str; 7] = [
    "target",
    "mount",
    "automount",
    "swap",
    "device",
    "slice",
    "scope",
];
/// systemd allows 255, but the names of our own files about a unit are longer than the unit's.
const LONGEST: usize = 180;

/// A service, socket, timer or path unit, with its ending. It is safe as a file's name, and no
/// program can take it for an option or a pattern.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct UnitName(String);

/// The `timer` of `fstrim.timer`. None for `snap.docker`, whose last part is no type of unit.
fn type_of(name: &str) -> Option<&str> {
    let (_, ending) = name.rsplit_once('.')?;
    let is_type = ending == SERVICE || TRIGGERS.contains(&ending) || OTHER_TYPES.contains(&ending);
    is_type.then_some(ending)
}

pub fn is_trigger(unit: &str) -> bool {
    type_of(unit).is_some_and(|ending| TRIGGERS.contains(&ending))
}

impl UnitName {
    /// As systemctl takes it: a name without an ending is a service's.
    pub fn complete(name: &str) -> Result<Self, Invalid> {
        match type_of(name) {
            Some(_) => Self::try_from(name.to_owned()),
            None => Self::try_from(format!("{name}.{SERVICE}")),
        }
    }

    pub fn from_key_part(part: &str) -> Result<Self, Invalid> {
        Self::complete(&part.replace('/', "."))
    }

    /// The key above this unit's settings. Keys are split at dots, so a dot in the name is a `/`.
    pub fn key(&self) -> String {
        let short = match self.0.strip_suffix(".service") {
            Some(stem) if type_of(stem).is_none() => stem,
            Some(_) | None => &self.0,
        };
        format!("services.{}", short.replace('.', "/"))
    }

    pub fn is_service(&self) -> bool {
        type_of(&self.0) == Some(SERVICE)
    }

    /// Such as `getty@.service`, which runs only as its instances.
    pub fn is_template(&self) -> bool {
        self.0.contains("@.")
    }

    /// Without its ending.
    pub fn stem(&self) -> &str {
        self.0.rsplit_once('.').map_or(&self.0, |(stem, _)| stem)
    }
}

fn is_allowed(character: char) -> bool {
    character.is_ascii_alphanumeric() || ":-_.\\@".contains(character)
}

impl TryFrom<String> for UnitName {
    type Error = Invalid;

    fn try_from(name: String) -> Result<Self, Invalid> {
        if let Some(ending) = type_of(&name)
            && OTHER_TYPES.contains(&ending)
        {
            return Err(Invalid::new(
                format!("dgx-tune leaves {ending} units alone, as the boot may depend on them"),
                "name a service, a socket, a timer or a path unit",
            ));
        }
        let is_well_formed = type_of(&name).is_some()
            && name.len() <= LONGEST
            && name.chars().all(is_allowed)
            && !name.starts_with(['-', '.', '@']);
        if !is_well_formed {
            return Err(Invalid::new(
                format!("`{}` is not the name of a unit", name.escape_debug()),
                "write it as `systemctl list-unit-files` does, with no pattern and no folder",
            ));
        }
        Ok(Self(name))
    }
}

impl std::ops::Deref for UnitName {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for UnitName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_unit_has_one_key_that_leads_back_to_it() {
        for (written, part) in [
            ("docker", "docker"),
            ("docker.service", "docker"),
            ("snap.docker.dockerd", "snap/docker/dockerd"),
            ("fstrim.timer", "fstrim/timer"),
            ("odd.timer.service", "odd/timer/service"),
            ("getty@tty1", "getty@tty1"),
        ] {
            let unit = UnitName::complete(written).unwrap();
            assert_eq!(unit.key(), format!("services.{part}"));
            assert_eq!(UnitName::from_key_part(part), Ok(unit));
        }
    }

    #[test]
    fn a_journal_can_name_no_other_path_option_or_pattern() {
        for name in [
            "../cron.service",
            "a/b.service",
            ".service",
            "--all.service",
            "*.service",
            "a b.service",
            "home.mount",
            "docker",
        ] {
            assert!(UnitName::try_from(name.to_owned()).is_err(), "{name}");
        }
    }
}
