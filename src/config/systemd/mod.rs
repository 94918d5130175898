//! systemd's units, read from their files. systemctl would be slow, and wrong under `--root`.

mod folders;
mod in_use;
mod memlock;
mod name;
mod needs;
mod numa;
mod process;
mod resource;
pub mod running;
mod unit;

use std::collections::BTreeSet;

use super::drop_ins;
use crate::host::{Host, Reading};

pub use folders::UnitFolders;
pub use in_use::{Service, Start, services_in_use};
pub use memlock::memlock;
pub use name::UnitName;
pub use needs::UnitsInUse;
pub use numa::{ManagerNuma, NumaMode};
pub use process::{ProcessSetting, SettingsOf};
pub use resource::ServiceResource;
pub use unit::Unit;

/// Where an administrator's own units and drop-ins go.
pub const LOCAL_UNITS: &str = "/etc/systemd/system";

/// An earlier folder hides a file of the same name in a later one.
const MANAGER_FOLDERS: [&str; 4] = [
    "/etc/systemd",
    "/run/systemd",
    "/usr/local/lib/systemd",
    "/usr/lib/systemd",
];

pub fn is_installed(host: &Host) -> Reading<bool> {
    Ok(running::is_up(host)?
        || host.exists("/lib/systemd/systemd")?
        || host.exists("/usr/lib/systemd/systemd")?)
}

/// systemd's own settings, from system.conf and its drop-ins. They have the form of a unit.
pub fn manager_settings(host: &Host) -> Reading<Unit> {
    let mut settings = Unit::default();
    for folder in MANAGER_FOLDERS {
        let path = format!("{folder}/system.conf");
        if host.exists(&path)? {
            settings.add(&path, &content(host, &path)?);
            break;
        }
    }
    let folders = MANAGER_FOLDERS.map(|folder| format!("{folder}/system.conf.d"));
    add_drop_ins(host, &mut settings, &folders)?;
    Ok(settings)
}

/// Of two files with one name, that of the earlier folder counts.
fn add_drop_ins(host: &Host, unit: &mut Unit, folders: &[String]) -> Reading<()> {
    for path in drop_ins::in_folders(host, folders)? {
        unit.add(&path, &content(host, &path)?);
    }
    Ok(())
}

fn is_masked(host: &Host, path: &str) -> bool {
    host.link(path)
        .is_ok_and(|target| target.ends_with("/dev/null"))
}

fn content(host: &Host, path: &str) -> Reading<String> {
    if is_masked(host, path) {
        Ok(String::new())
    } else {
        Ok(host.text(path)?.unwrap_or_default())
    }
}

/// Whether `unit` waits for one of `others`, directly or through units between them.
pub fn starts_after(folders: &UnitFolders, unit: &str, others: &[&str]) -> Reading<bool> {
    let mut seen = BTreeSet::new();
    let mut ahead = vec![unit.to_owned()];
    while let Some(name) = ahead.pop() {
        let Some(unit) = folders.read(&name)? else {
            continue;
        };
        for earlier in unit.dependencies("After") {
            if seen.insert(earlier.to_owned()) {
                ahead.push(earlier.to_owned());
            }
        }
    }
    Ok(others.iter().any(|other| seen.contains(*other)))
}
