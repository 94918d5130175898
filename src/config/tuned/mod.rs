//! What TuneD's active profiles set. Whatever TuneD would have to run a program for is left out.

mod profiles;
mod variables;

use regex_lite::RegexBuilder;

use super::key_value::KeyValue;
use crate::host::BestEffort;
use profiles::Section;
use variables::TunedVariables;

/// The parts of `uname -a`, in its order.
const UNAME: [&str; 5] = ["ostype", "hostname", "osrelease", "version", "arch"];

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
    let active = files.text("/etc/tuned/active_profile");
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

    let mut sections = profiles::merged(files, &names);
    let variables = TunedVariables::of(files, &sections);
    sections.retain(|section| applies(files, section, &variables));
    sections.sort_by_key(Section::priority);
    for section in &sections {
        for option in section.plugin_options() {
            profile.options.push(expand(section, option, &variables));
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
