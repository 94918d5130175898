//! systemd's units, read from their files. Asking systemctl would be slow, and wrong under `--root`.

use std::collections::BTreeSet;

use super::Machine;

const FOLDERS: [&str; 5] = [
    "/etc/systemd/system",
    "/run/systemd/system",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
];

impl Machine<'_> {
    pub fn has_systemd(&self) -> bool {
        ["/run/systemd/system", "/lib/systemd/systemd", "/usr/lib/systemd/systemd"].iter().any(|path| self.has(path))
    }

    /// The unit's file followed by its drop-ins. A masked unit has none.
    pub fn unit_text(&self, unit: &str) -> Option<String> {
        let file = FOLDERS
            .iter()
            .map(|folder| format!("{folder}/{unit}"))
            .find(|path| self.host.link_metadata(path).is_ok())?;
        let drop_ins = FOLDERS.iter().flat_map(|folder| {
            let folder = format!("{folder}/{unit}.d");
            let names = self.host.list(&folder).into_iter().filter(|name| name.ends_with(".conf"));
            names.filter_map(move |name| self.host.text(&format!("{folder}/{name}")))
        });
        Some(std::iter::once(self.host.text(&file)?).chain(drop_ins).collect::<Vec<_>>().join("\n"))
    }

    /// The services that an administrator or a package has enabled.
    pub fn enabled_services(&self) -> BTreeSet<String> {
        let wants = self.host.list(FOLDERS[0]).into_iter().filter(|name| name.ends_with(".wants"));
        let units = wants.flat_map(|name| self.host.list(&format!("{}/{name}", FOLDERS[0])));
        let masked =
            |unit: &String| self.host.link(&format!("{}/{unit}", FOLDERS[0])).is_ok_and(|link| link == "/dev/null");
        units.filter(|unit| unit.ends_with(".service") && !masked(unit)).collect()
    }

    /// Whether `unit` waits for one of `others`, directly or through units between them.
    pub fn starts_after(&self, unit: &str, others: &[&str]) -> bool {
        let (mut seen, mut ahead) = (BTreeSet::new(), vec![unit.to_owned()]);
        while let Some(unit) = ahead.pop() {
            let text = self.unit_text(&unit).unwrap_or_default().replace("\\\n", " ");
            let after = text.lines().filter_map(|line| line.split_once('=').filter(|(key, _)| key.trim() == "After"));
            ahead.extend(
                after
                    .flat_map(|(_, units)| units.split_whitespace())
                    .map(str::to_owned)
                    .filter(|unit| seen.insert(unit.clone())),
            );
        }
        others.iter().any(|other| seen.contains(*other))
    }
}
