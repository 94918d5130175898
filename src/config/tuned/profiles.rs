//! Finding TuneD's profiles, and merging them with those that they include.

use crate::config::key_value::{self, Dialect, KeyValue};
use crate::host::BestEffort;

/// An earlier folder hides a later one. TuneD has had the folders named `profiles` since 2.23.
const FOLDERS: [&str; 4] = [
    "/etc/tuned/profiles",
    "/etc/tuned",
    "/usr/lib/tuned/profiles",
    "/usr/lib/tuned",
];
const SEPARATORS: [char; 2] = [',', ';'];

/// A section's own options, which a later profile's section of that name does not inherit.
const NOT_INHERITED: [&str; 5] = ["type", "enabled", "replace", "drop", "devices"];
/// Its other own options. All the rest are for its plugin.
const INHERITED: [&str; 7] = [
    "priority",
    "prepend",
    "devices_udev_regex",
    "cpuinfo_regex",
    "uname_regex",
    "script_pre",
    "script_post",
];

pub(super) struct Section {
    name: String,
    /// One for each name.
    options: Vec<KeyValue>,
}

impl Section {
    pub(super) fn get(&self, name: &str) -> Option<&str> {
        key_value::last(&self.options, name)
    }

    pub(super) fn plugin(&self) -> &str {
        self.get("type").unwrap_or(&self.name)
    }

    pub(super) fn is_enabled(&self) -> bool {
        self.get("enabled").is_none_or(is_true)
    }

    /// A section with a higher one is applied later.
    pub(super) fn priority(&self) -> i32 {
        let priority = self.get("priority").and_then(|text| text.parse().ok());
        priority.unwrap_or(0)
    }

    pub(super) fn plugin_options(&self) -> Vec<&KeyValue> {
        let mut options = vec![];
        for option in &self.options {
            let name = option.name.as_str();
            if !NOT_INHERITED.contains(&name) && !INHERITED.contains(&name) {
                options.push(option);
            }
        }
        options
    }

    /// An option that is set again keeps its place, which matters to variables.
    fn set(&mut self, option: KeyValue) {
        match self.options.iter_mut().find(|it| it.name == option.name) {
            Some(earlier) => *earlier = option,
            None => self.options.push(option),
        }
    }

    fn merge(&mut self, later: Section) {
        if later.get("replace").is_some_and(is_true) {
            self.options.clear();
        }
        let mut dropped = NOT_INHERITED.to_vec();
        let listed = later.get("drop").unwrap_or_default();
        dropped.extend(listed.split(SEPARATORS).map(str::trim));
        self.options.retain(|it| !dropped.contains(&&*it.name));

        let inherited = self.options.len();
        let prepends = later.get("prepend").is_some_and(is_true);
        for option in later.options {
            self.set(option);
        }
        if prepends {
            self.options.rotate_left(inherited);
        }
    }
}

fn is_true(text: &str) -> bool {
    ["True", "true", "1"].contains(&text)
}

/// The sections of these profiles. A later profile wins, and each wins over those it includes.
pub(super) fn merged(files: &BestEffort, names: &[&str]) -> Vec<Section> {
    let mut loader = Loader {
        files,
        folders: folders(files),
        already_read: vec![],
        sections: vec![],
    };
    for name in names {
        loader.load(name);
    }
    loader.sections
}

fn folders(files: &BestEffort) -> Vec<String> {
    let settings = key_value::read(files, "/etc/tuned/tuned-main.conf", &Dialect::INI);
    let Some(listed) = key_value::last(&settings, "profile_dirs") else {
        return FOLDERS.map(str::to_owned).to_vec();
    };
    // In that list the last folder wins.
    let folders = listed.rsplit(SEPARATORS);
    folders.map(|folder| folder.trim().to_owned()).collect()
}

struct Loader<'a> {
    files: &'a BestEffort<'a>,
    folders: Vec<String>,
    already_read: Vec<String>,
    sections: Vec<Section>,
}

impl Loader<'_> {
    fn load(&mut self, profile: &str) {
        // A leading minus only says that the profile may be missing.
        let Some(folder) = self.find(profile.trim_start_matches('-')) else {
            return;
        };
        let path = format!("{folder}/tuned.conf");
        let text = self.files.text(&path).replace("${i:PROFILE_DIR}", &folder);
        self.already_read.push(folder);

        let mut sections: Vec<Section> = vec![];
        for option in key_value::parse(&path, &text, &Dialect::INI) {
            section_named(&mut sections, &option.section).set(option);
        }
        let main = section_named(&mut sections, "main");
        for parent in included(main.get("include").unwrap_or_default()) {
            self.load(parent);
        }
        for section in sections {
            section_named(&mut self.sections, &section.name).merge(section);
        }
    }

    /// A profile that includes its own name means the one in a later folder.
    fn find(&self, profile: &str) -> Option<String> {
        let name = profile.rsplit('/').next()?;
        for folder in &self.folders {
            let folder = format!("{folder}/{name}");
            if !self.already_read.contains(&folder)
                && self.files.has(&format!("{folder}/tuned.conf"))
            {
                return Some(folder);
            }
        }
        None
    }
}

/// Adds it if it is not there.
fn section_named<'a>(sections: &'a mut Vec<Section>, name: &str) -> &'a mut Section {
    let found = sections.iter().position(|section| section.name == name);
    let index = found.unwrap_or(sections.len());
    if found.is_none() {
        sections.push(Section {
            name: name.to_owned(),
            options: vec![],
        });
    }
    &mut sections[index]
}

/// The names in an `include`, without those that a `${f:..}` works out.
fn included(list: &str) -> Vec<&str> {
    let mut names = vec![];
    let mut open_calls = 0_usize;
    for part in list.split(SEPARATORS) {
        open_calls += part.matches("${").count();
        if open_calls == 0 && !part.trim().is_empty() {
            names.push(part.trim());
        }
        open_calls = open_calls.saturating_sub(part.matches('}').count());
    }
    names
}
