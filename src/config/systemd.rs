//! systemd's units, read from their files. systemctl would be slow, and wrong under `--root`.

use std::collections::BTreeSet;

use super::drop_ins;
use super::key_value::{self, Assignment, Dialect};
use crate::host::{BestEffort, Host, Reading, if_present};

const ADMIN: &str = "/etc/systemd/system";
const RUNTIME: &str = "/run/systemd/system";
/// An earlier folder hides a file of the same name in a later one.
const FOLDERS: [&str; 5] = [
    ADMIN,
    RUNTIME,
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
];
/// systemd keeps a link here for each unit that it has started and not stopped.
const ACTIVE: &str = "/run/systemd/units";

const UNIT: Dialect = Dialect {
    allows_blank_before_equals: true,
    ..Dialect::PLAIN
};

/// The `Key=value` lines of a unit's file, followed by those of its drop-ins.
pub struct Unit {
    directives: Vec<Assignment>,
}

/// The parts of a name like `getty@tty1.service`.
struct Instance<'a> {
    /// `getty@.service`
    template: String,
    /// `tty1`
    name: &'a str,
}

impl<'a> Instance<'a> {
    fn of(unit: &'a str) -> Option<Self> {
        let (prefix, rest) = unit.split_once('@')?;
        let (name, ending) = rest.rsplit_once('.')?;
        let template = format!("{prefix}@.{ending}");
        Some(Self { template, name })
    }
}

impl Unit {
    /// None for a unit that is missing or masked.
    pub fn read(host: &Host, name: &str) -> Reading<Option<Self>> {
        let instance = Instance::of(name);
        let mut names = vec![name];
        let mut text = find(host, name)?;
        if let Some(instance) = &instance {
            names.push(&instance.template);
            text = text.or(find(host, &instance.template)?);
        }
        let mut text = text.unwrap_or_default();
        if text.is_empty() {
            return Ok(None);
        }
        for path in drop_ins_of(host, &names)? {
            text.push('\n');
            text.push_str(&content(host, &path)?);
        }
        let instance = instance.map_or("", |instance| instance.name);
        Ok(Some(Self::parse(name, &text.replace("%i", instance))))
    }

    fn parse(name: &str, text: &str) -> Self {
        // A continued line goes on past a comment, so comments are dropped first.
        let mut lines: Vec<&str> = text.lines().map(str::trim).collect();
        lines.retain(|line| !key_value::is_comment(line));
        let joined = lines.join("\n").replace("\\\n", " ");
        Self {
            directives: key_value::parse(name, &joined, &UNIT),
        }
    }

    /// Every value that is given to `key`, in order.
    pub fn values(&self, key: &str) -> Vec<&str> {
        self.directives
            .iter()
            .filter(|directive| directive.name == key)
            .map(|directive| directive.value.as_str())
            .collect()
    }

    /// What it runs when it starts.
    pub fn start_commands(&self) -> Vec<&str> {
        let mut commands = vec![];
        for key in ["ExecStartPre", "ExecStart", "ExecStartPost"] {
            let values = self.values(key);
            // An empty value drops the commands above it.
            let reset = values.iter().rposition(|value| value.is_empty());
            let first_kept = reset.map_or(0, |index| index + 1);
            commands.extend(&values[first_kept..]);
        }
        commands
    }
}

fn find(host: &Host, name: &str) -> Reading<Option<String>> {
    for folder in FOLDERS {
        let path = format!("{folder}/{name}");
        if if_present(&path, host.link_metadata(&path))?.is_some() {
            return content(host, &path).map(Some);
        }
    }
    Ok(None)
}

fn is_masked(host: &Host, path: &str) -> bool {
    host.link(path).is_ok_and(|target| target == "/dev/null")
}

fn content(host: &Host, path: &str) -> Reading<String> {
    if is_masked(host, path) {
        Ok(String::new())
    } else {
        Ok(host.text(path)?.unwrap_or_default())
    }
}

fn drop_ins_of(host: &Host, units: &[&str]) -> Reading<Vec<String>> {
    let mut paths = vec![];
    for folder in FOLDERS {
        for unit in units {
            let folder = format!("{folder}/{unit}.d");
            paths.extend(drop_ins::in_folder(host, &folder, ".conf")?);
        }
    }
    Ok(drop_ins::merge(paths))
}

pub fn is_installed(host: &Host) -> Reading<bool> {
    Ok(host.exists(RUNTIME)?
        || host.exists("/lib/systemd/systemd")?
        || host.exists("/usr/lib/systemd/systemd")?)
}

/// One of systemd's own settings, from system.conf and its drop-ins in /etc.
pub fn manager_setting(files: &BestEffort, name: &str) -> Option<String> {
    const MAIN: &str = "/etc/systemd/system.conf";
    let mut paths = vec![MAIN.to_owned()];
    paths.extend(files.or_gap(drop_ins::in_folder(files.host, &format!("{MAIN}.d"), "")));
    let mut settings = vec![];
    for path in paths {
        settings.extend(key_value::read(files, &path, &Dialect::PLAIN));
    }
    key_value::last(&settings, name).map(str::to_owned)
}

/// The services that are enabled or running, or that a timer starts after each boot.
pub fn services_in_use(host: &Host) -> Reading<BTreeSet<String>> {
    let mut services = BTreeSet::new();
    for unit in enabled_or_running(host)? {
        if let Some(stem) = unit.strip_suffix(".timer") {
            services.extend(started_after_boot(host, stem));
        } else if unit.ends_with(".service") {
            services.insert(unit);
        }
    }
    services.retain(|service| !is_masked(host, &format!("{ADMIN}/{service}")));
    Ok(services)
}

fn enabled_or_running(host: &Host) -> Reading<Vec<String>> {
    let mut units = vec![];
    for name in host.list(ADMIN)? {
        if name.ends_with(".wants") || name.ends_with(".requires") {
            units.extend(host.list(&format!("{ADMIN}/{name}"))?);
        }
    }
    for name in host.list(ACTIVE)? {
        if let Some(unit) = name.strip_prefix("invocation:") {
            units.push(unit.to_owned());
        }
    }
    Ok(units)
}

/// The service of a timer. None if it goes by the calendar, since it may not have run yet.
fn started_after_boot(host: &Host, stem: &str) -> Option<String> {
    let Ok(Some(timer)) = Unit::read(host, &format!("{stem}.timer")) else {
        return None;
    };
    if !timer.values("OnCalendar").is_empty() {
        return None;
    }
    match timer.values("Unit").pop() {
        Some(service) => Some(service.to_owned()),
        None => Some(format!("{stem}.service")),
    }
}

/// Whether `unit` waits for one of `others`, directly or through units between them.
pub fn starts_after(host: &Host, unit: &str, others: &[&str]) -> Reading<bool> {
    let mut seen = BTreeSet::new();
    let mut ahead = vec![unit.to_owned()];
    while let Some(name) = ahead.pop() {
        let Some(unit) = Unit::read(host, &name)? else {
            continue;
        };
        let after = unit.values("After").join(" ");
        for earlier in after.split_whitespace() {
            if seen.insert(earlier.to_owned()) {
                ahead.push(earlier.to_owned());
            }
        }
    }
    Ok(others.iter().any(|other| seen.contains(*other)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn start_commands_follow_continuations_and_resets() {
        let unit = Unit::parse(
            "a.service",
            "ExecStart=/old\nExecStop=/stop\nExecStart=\n\
             ExecStart = /new \\\n# why\n -x\nExecStartPre=/pre",
        );
        assert_eq!(unit.start_commands(), ["/pre", "/new  -x"]);
    }
}
