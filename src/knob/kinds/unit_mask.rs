//! The link to /dev/null that keeps a unit from starting. `systemctl mask` makes the same one.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::service_state::ServiceState;
use crate::config::systemd::{LOCAL_UNITS, UnitFolders, UnitName, UnitsInUse, running};
use crate::host::{Host, Reading};
use crate::knob::kind::{Activation, Behaviour, Kind, Label};
use crate::knob::systemd_file::{FormerFile, SystemdFile, is_systemd_up};
use crate::knob::{
    Awaited, Effect, FORGOTTEN, Fault, ManagedFile, OurFile, Receipt, Restart, Value,
};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UnitMask {
    pub unit: UnitName,
}

impl UnitMask {
    pub fn masked() -> Value {
        let link = "/dev/null".to_owned();
        Value::Link { link }
    }

    /// Whether systemd has read the mask, and so refuses to start the unit until it reloads.
    pub(super) fn is_loaded(&self, host: &Host) -> Result<bool, Fault> {
        self.file().is_loaded(host, &Self::masked())
    }

    fn file(&self) -> SystemdFile {
        SystemdFile {
            path: format!("{LOCAL_UNITS}/{}", self.unit),
            service: None,
        }
    }

    /// Between two automatic restarts a service looks as if it were stopped, so we have not stopped
    /// it. It then comes back, unless systemd has read the mask.
    fn awaits_end_of_restarts(&self, host: &Host) -> Result<Option<Awaited>, Fault> {
        let unit = self.unit.clone();
        if self.is_loaded(host)?
            || running::started(host, &unit)?.is_some()
            || (ServiceState { unit }).was_stopped_by_us(host)?
        {
            return Ok(None);
        }
        let folders = UnitFolders::list(host)?.without_local_file(&self.unit);
        // Our mask may stand in the place of its only file, which could say anything.
        if let Some(files) = folders.read(&self.unit)?
            && files.last("Service", "Restart").unwrap_or("no") == "no"
        {
            return Ok(None);
        }
        Ok(Some(Awaited {
            restart: Restart::Systemd,
            why: format!(
                "{} may be between two automatic restarts, and can come back",
                self.unit
            ),
        }))
    }

    /// Whether it would be running now, had it not been masked at the boot.
    fn runs_from_boot(&self, host: &Host) -> Reading<bool> {
        let folders = UnitFolders::list(host)?;
        let Some(unit) = folders.read(&self.unit)? else {
            return Ok(false);
        };
        let in_use = UnitsInUse::find(&folders)?;
        let is_on_demand = unit.last("Install", "WantedBy").is_none()
            && !in_use.triggers_of(&self.unit).is_empty();
        Ok(in_use.has(&self.unit) && !unit.is_task() && !is_on_demand)
    }
}

/// None if the unit has a file of its own in the mask's place.
fn state_in_words(value: &Value) -> Option<&'static str> {
    if *value == UnitMask::masked() {
        return Some("masked");
    }
    (*value == Value::Absent).then_some("not masked")
}

impl Kind for UnitMask {
    fn label(&self) -> Label {
        Label::new(self.file().path)
    }

    fn behaviour(&self) -> Behaviour {
        self.file().behaviour(Activation::NextBoot)
    }

    fn read(&self, host: &Host) -> Result<Value, Fault> {
        self.file().read(host)
    }

    fn write(&self, host: &Host, value: &Value) -> Result<(), Fault> {
        self.file().write(host, value)
    }

    fn show(&self, value: &Value, _wanted: &Value) -> String {
        match state_in_words(value) {
            Some(state) => state.to_owned(),
            None => value.to_string(),
        }
    }

    fn words(&self, value: &Value) -> Option<&'static str> {
        state_in_words(value).or(Some("the unit's own file"))
    }

    fn effect(&self, host: &Host, value: &Value) -> Result<Option<Effect>, Fault> {
        if *value != Self::masked() {
            return Ok(None);
        }
        if self.unit.is_service() && is_systemd_up(host)? && !self.is_loaded(host)? {
            let why = "until systemd reloads, a request for it can still start it";
            return Ok(Some(Effect::Limited(why.to_owned())));
        }
        Ok(None)
    }

    /// A service is stopped as well. Whether another unit is active, no file shows, so a stop of
    /// that could not be undone.
    fn awaits(&self, host: &Host, value: &Value) -> Result<Option<Awaited>, Fault> {
        if *value != Self::masked()
            || !is_systemd_up(host)?
            || self.file().is_from_before_boot(host, value)?
        {
            return Ok(None);
        }
        if self.unit.is_service() {
            return self.awaits_end_of_restarts(host);
        }
        Ok(Some(Awaited {
            restart: Restart::Machine,
            why: format!("{} may stay active", self.unit),
        }))
    }

    fn lingers(
        &self,
        host: &Host,
        _earlier: &Value,
        later: &Value,
    ) -> Result<Option<Awaited>, Fault> {
        let former = self.file().former(host, later)?;
        if *later == Self::masked() || former == FormerFile::NeverRead {
            return Ok(None);
        }
        let unit = self.unit.to_string();
        let stays_off = running::started(host, &unit)?.is_none() && self.runs_from_boot(host)?;
        let awaited = if former == FormerFile::Held && stays_off {
            Awaited {
                restart: Restart::ChangedUnit(unit),
                why: "systemd holds it as masked, and it stays off".to_owned(),
            }
        } else if former == FormerFile::Held {
            Awaited {
                restart: Restart::Systemd,
                why: format!("{unit} may still count as masked"),
            }
        } else if stays_off && self.unit.is_service() {
            Awaited {
                restart: Restart::Unit(unit),
                why: "it stays off".to_owned(),
            }
        } else {
            return Ok(None);
        };
        Ok(Some(awaited))
    }

    fn path_for(unit: UnitName) -> Option<String> {
        Some(Self { unit }.file().path)
    }

    /// Most of these masks are other people's. Only an entry or a note makes one ours.
    fn files_on(host: &Host) -> Reading<Vec<OurFile>> {
        let mut names = BTreeSet::new();
        for name in host.list(LOCAL_UNITS)? {
            if host.link_name(&format!("{LOCAL_UNITS}/{name}")).as_deref() == Some("null") {
                names.insert(name);
            }
        }
        // A note outlives its mask, and is cleared only if the mask is listed.
        let prefix = Receipt::stem(&format!("{LOCAL_UNITS}/"));
        for note in host.list(FORGOTTEN)? {
            if let Some((name, _)) = note
                .strip_prefix(&prefix)
                .and_then(|it| it.rsplit_once('.'))
            {
                names.insert(name.to_owned());
            }
        }

        let mut files = vec![];
        for name in names {
            let path = format!("{LOCAL_UNITS}/{name}");
            if let Ok(unit) = UnitName::try_from(name)
                && !ManagedFile::is_ours(&path)
            {
                files.push(OurFile {
                    path,
                    setting: format!("{}.enabled", unit.key()),
                    knob: Self { unit }.into(),
                    // Else a damaged journal would make every mask on the machine ours.
                    has_header: true,
                });
            }
        }
        Ok(files)
    }
}
