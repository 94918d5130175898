//! What TuneD's profiles set. Whatever TuneD would have to run a program for is left out.

mod ini;
mod profiles;
mod section;
mod values;
mod variables;

use regex_lite::RegexBuilder;

use super::key_value::KeyValue;
use crate::host::{BestEffort, Unreadable};

pub use ini::unquoted;
pub use profiles::merge;
pub use section::Section;
pub use values::{DeviceShare, Operator, share_of, split_operator, split_outside_calls};
pub use variables::TunedVariables;

/// Between the items of a list.
pub const SEPARATORS: [char; 2] = [',', ';'];
const ACTIVE: &str = "/etc/tuned/active_profile";
/// Those of TuneD 2.28.
pub const PLUGINS: [&str; 24] = [
    "acpi",
    "audio",
    "bootloader",
    "cpu",
    "disk",
    "eeepc_she",
    "irq",
    "irqbalance",
    "modules",
    "mounts",
    "net",
    "rtentsk",
    "scheduler",
    "script",
    "scsi_host",
    "selinux",
    "service",
    "sysctl",
    "sysfs",
    "systemd",
    "uncore",
    "usb",
    "video",
    "vm",
];
/// The parts of `uname -a`, in its order.
const UNAME: [&str; 5] = ["ostype", "hostname", "osrelease", "version", "arch"];

/// Some profiles and all that they include, as one.
#[derive(Default)]
pub struct Merged {
    /// In the order that they lie over each other.
    pub files: Vec<String>,
    /// In the order that they are applied.
    pub sections: Vec<Section>,
    pub variables: TunedVariables,
    pub skipped: Vec<SkippedLine>,
}

/// A line, or one name of an `include`, that has no part in the merged profile.
pub struct SkippedLine {
    pub line: KeyValue,
    pub why: Skip,
}

impl SkippedLine {
    fn new(line: KeyValue, why: Skip) -> Self {
        Self { line, why }
    }
}

/// Each `by` is a `file:line`.
pub enum Skip {
    Overridden {
        by: String,
    },
    /// With `replace` or `drop`.
    Removed {
        by: String,
    },
    /// A later line names another script.
    EarlierScript,
    Malformed,
    OutsideSections,
    /// An include or a variable.
    Computed,
    /// An include that comes twice, or closes a cycle.
    AlreadyRead,
    /// A file that TuneD goes on without.
    MissingOptional,
    /// TuneD would load nothing. The folders are the installed ones.
    MissingProfile {
        folders: Vec<String>,
    },
    Unreadable(Unreadable),
}

/// Whether the text has one of TuneD's sections.
pub fn is_profile(text: &str) -> bool {
    let ini = ini::parse("", text);
    let mut names: Vec<&str> = ini.headers.iter().map(|it| it.section.as_str()).collect();
    for option in &ini.options {
        if option.name == "type" && !option.section.is_empty() {
            names.push(&option.value);
        }
    }
    names
        .iter()
        .any(|name| *name == "main" || PLUGINS.contains(name))
}

pub struct ActiveProfile {
    /// Several names, if profiles are merged.
    pub name: String,
    /// In the order that they are applied.
    pub options: Vec<PluginOption>,
}

pub struct PluginOption {
    /// Such as `sysctl` or `vm`.
    pub plugin: String,
    pub name: String,
    /// None if it cannot be worked out from the files.
    pub value: Option<String>,
    /// `file:line`
    pub source: String,
}

pub fn active_profile(files: &BestEffort) -> ActiveProfile {
    let active = files.text(ACTIVE);
    let mut names: Vec<&str> = active.split_whitespace().collect();
    let mut profile = ActiveProfile {
        name: names.join(" "),
        options: vec![],
    };
    if names.is_empty() {
        return profile;
    }
    let post_loaded = files.text("/etc/tuned/post_loaded_profile");
    names.extend(post_loaded.split_whitespace());

    let merged = profiles::installed(files, &names, ACTIVE);
    for skipped in merged.skipped {
        if let Skip::Unreadable(unreadable) = skipped.why {
            files.or_gap::<()>(Err(unreadable));
        }
    }
    let variables = &merged.variables;
    for section in &merged.sections {
        if !applies(files, section, variables) {
            continue;
        }
        for option in section.plugin_options() {
            profile.options.push(expand(section, option, variables));
        }
    }
    profile
}

fn expand(section: &Section, option: &KeyValue, variables: &TunedVariables) -> PluginOption {
    PluginOption {
        plugin: section.plugin().to_owned(),
        name: option.name.clone(),
        value: variables.expand(&option.value),
        source: option.source(),
    }
}

/// A section can be switched off, or be for some machines only.
fn applies(files: &BestEffort, section: &Section, variables: &TunedVariables) -> bool {
    if !section.is_enabled() {
        return false;
    }
    if let Some(pattern) = section.get("uname_regex") {
        let parts = UNAME.map(|part| files.text(&format!("/proc/sys/kernel/{part}")));
        if !is_found(pattern, &parts.join(" "), variables) {
            return false;
        }
    }
    match section.get("cpuinfo_regex") {
        Some(pattern) => is_found(pattern, &files.text("/proc/cpuinfo"), variables),
        None => true,
    }
}

fn is_found(pattern: &str, text: &str, variables: &TunedVariables) -> bool {
    let Some(pattern) = variables.expand(pattern) else {
        return false;
    };
    let regex = RegexBuilder::new(&pattern).multi_line(true).build();
    regex.is_ok_and(|regex| regex.is_match(text))
}
