//! systemd's units, read from their files. Asking systemctl would be slow, and wrong under `--root`.

use std::collections::{BTreeMap, BTreeSet};

use crate::host::{Host, Reading, if_present};

/// An earlier folder hides a file of the same name in a later one.
const FOLDERS: [&str; 5] = [
    "/etc/systemd/system",
    "/run/systemd/system",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
];
/// systemd keeps a link here for each unit that it has started and not stopped.
const ACTIVE: &str = "/run/systemd/units";

/// The `Key=value` lines of a unit's file, followed by those of its drop-ins.
pub struct Unit {
    directives: Vec<(String, String)>,
}

impl Unit {
    /// None for a unit that is missing or masked.
    pub fn read(host: &Host, name: &str) -> Reading<Option<Self>> {
        let mut text = find(host, name)?;
        let mut names = vec![name.to_owned()];
        let mut instance = "";
        if let Some((prefix, rest)) = name.split_once('@')
            && let Some((own, ending)) = rest.rsplit_once('.')
        {
            instance = own;
            names.push(format!("{prefix}@.{ending}"));
            text = text.or(find(host, &names[1])?);
        }
        let Some(mut text) = text.filter(|text| !text.is_empty()) else {
            return Ok(None);
        };
        for path in drop_ins(host, &names)? {
            text.push('\n');
            text.push_str(&content(host, &path)?);
        }
        Ok(Some(Self::parse(&text.replace("%i", instance))))
    }

    fn parse(text: &str) -> Self {
        let lines: Vec<&str> = text
            .lines()
            .map(str::trim)
            .filter(|line| !line.starts_with(['#', ';']))
            .collect();
        let mut directives = vec![];
        for line in lines.join("\n").replace("\\\n", " ").lines() {
            if let Some((key, value)) = line.split_once('=') {
                directives.push((key.trim().to_owned(), value.trim().to_owned()));
            }
        }
        Self { directives }
    }

    /// Every value that is given to `key`, in order.
    pub fn values(&self, key: &str) -> Vec<&str> {
        self.directives
            .iter()
            .filter(|(name, _)| name == key)
            .map(|(_, value)| value.as_str())
            .collect()
    }

    /// What it runs when it starts. An empty value drops the commands above it.
    pub fn start_commands(&self) -> Vec<&str> {
        let mut commands = vec![];
        for key in ["ExecStartPre", "ExecStart", "ExecStartPost"] {
            commands.extend(
                self.values(key)
                    .rsplit(|value| value.is_empty())
                    .next()
                    .unwrap_or_default(),
            );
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

/// In the order of their names, whichever folder each is in.
fn drop_ins(host: &Host, units: &[String]) -> Reading<Vec<String>> {
    let mut by_name = BTreeMap::new();
    for folder in FOLDERS {
        for unit in units {
            let folder = format!("{folder}/{unit}.d");
            for name in host
                .list(&folder)?
                .into_iter()
                .filter(|name| name.ends_with(".conf"))
            {
                let path = format!("{folder}/{name}");
                by_name.entry(name).or_insert(path);
            }
        }
    }
    Ok(by_name.into_values().collect())
}

pub fn is_installed(host: &Host) -> Reading<bool> {
    Ok(host.exists(FOLDERS[1])?
        || host.exists("/lib/systemd/systemd")?
        || host.exists("/usr/lib/systemd/systemd")?)
}

/// The services that are enabled or running, or that a timer starts after each boot.
/// One that a timer starts by the calendar may not have run yet.
pub fn services_in_use(host: &Host) -> Reading<BTreeSet<String>> {
    let mut units = vec![];
    for name in host.list(FOLDERS[0])? {
        if name.ends_with(".wants") || name.ends_with(".requires") {
            units.extend(host.list(&format!("{}/{name}", FOLDERS[0]))?);
        }
    }
    units.extend(
        host.list(ACTIVE)?
            .iter()
            .filter_map(|name| name.strip_prefix("invocation:"))
            .map(str::to_owned),
    );

    let mut services = BTreeSet::new();
    for unit in units {
        if let Some(stem) = unit.strip_suffix(".timer") {
            let Ok(Some(timer)) = Unit::read(host, &unit) else {
                continue;
            };
            if timer.values("OnCalendar").is_empty() {
                services.insert(
                    timer
                        .values("Unit")
                        .pop()
                        .map_or_else(|| format!("{stem}.service"), str::to_owned),
                );
            }
        } else if unit.ends_with(".service") {
            services.insert(unit);
        }
    }
    services.retain(|service| !is_masked(host, &format!("{}/{service}", FOLDERS[0])));
    Ok(services)
}

/// Whether `unit` waits for one of `others`, directly or through units between them.
pub fn starts_after(host: &Host, unit: &str, others: &[&str]) -> Reading<bool> {
    let mut seen = BTreeSet::new();
    let mut ahead = vec![unit.to_owned()];
    while let Some(name) = ahead.pop() {
        let Some(unit) = Unit::read(host, &name)? else {
            continue;
        };
        for earlier in unit
            .values("After")
            .into_iter()
            .flat_map(str::split_whitespace)
        {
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
            "ExecStart=/old\nExecStop=/stop\nExecStart=\nExecStart = /new \\\n# why\n -x\nExecStartPre=/pre",
        );
        assert_eq!(unit.start_commands(), ["/pre", "/new  -x"]);
    }
}
