//! The whole state of a machine, taken without dgx-tune's help.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;

use super::Machine;

/// The lock stays behind by design, and the boot id is no setting.
const IGNORED: [&str; 2] = ["/run/dgx-tune", "/proc/sys/kernel/random/boot_id"];

/// Every file, folder, link and GPU, by name, with its mode, owner and contents.
pub struct Snapshot(BTreeMap<String, String>);

impl Snapshot {
    pub fn of(machine: &Machine) -> Self {
        let mut snapshot = Self(BTreeMap::new());
        for mut gpu in machine.gpus() {
            // A job changes these, and they are no settings.
            gpu.energy_mj = None;
            gpu.load = Default::default();
            snapshot.0.insert(gpu.uuid.clone(), format!("{gpu:?}"));
        }
        snapshot.add_folder(machine, "");
        snapshot
    }

    /// One line for each thing that differs.
    pub fn differences(&self, later: &Self) -> String {
        let names: BTreeSet<_> = self.0.keys().chain(later.0.keys()).collect();
        let changed = names
            .into_iter()
            .filter(|&name| self.0.get(name) != later.0.get(name));
        changed
            .map(|name| {
                format!(
                    "{name}: {:.400} → {:.400}\n",
                    self.get(name),
                    later.get(name)
                )
            })
            .collect()
    }

    /// Leaves out a file, or all that is under a folder.
    pub fn without(mut self, path: &str) -> Self {
        self.0.retain(|name, _| !name.starts_with(path));
        self
    }

    pub fn without_drafts(mut self) -> Self {
        self.0.retain(|name, _| !name.ends_with(".dgx-tune-new"));
        self
    }

    /// Whether any file holds `text`.
    pub fn holds(&self, text: &str) -> bool {
        self.0.values().any(|entry| entry.contains(text))
    }

    /// Roughly how many bytes lie under a folder.
    pub fn size_of(&self, folder: &str) -> usize {
        let inside = self.0.iter().filter(|(name, _)| name.starts_with(folder));
        inside.map(|(_, entry)| entry.len()).sum()
    }

    fn get(&self, name: &str) -> String {
        self.0
            .get(name)
            .map_or("absent", String::as_str)
            .escape_debug()
            .to_string()
    }

    fn add_folder(&mut self, machine: &Machine, folder: &str) {
        for entry in fs::read_dir(machine.path(folder)).unwrap() {
            let entry = entry.unwrap();
            let name = format!("{folder}/{}", entry.file_name().display());
            if IGNORED.contains(&name.as_str()) {
                continue;
            }
            let metadata = entry.metadata().unwrap();
            let contents = if metadata.is_symlink() {
                fs::read_link(entry.path()).unwrap().display().to_string()
            } else if metadata.is_file() {
                let text = String::from_utf8(fs::read(entry.path()).unwrap());
                text.unwrap_or_else(|binary| binary.as_bytes().escape_ascii().to_string())
            } else {
                String::new()
            };
            if metadata.is_dir() {
                self.add_folder(machine, &name);
            }
            let (mode, user, group) = (metadata.mode(), metadata.uid(), metadata.gid());
            self.0
                .insert(name, format!("{mode:o} {user}:{group} {contents}"));
        }
    }
}
