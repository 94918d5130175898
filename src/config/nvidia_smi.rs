//! The GPU settings that services make with nvidia-smi. For a clock cap, this is the only trace that there is.

use nix::fcntl::OFlag;

use super::systemd::{self, Unit};
use crate::host::nvml::Identity;
use crate::host::{Host, read_bounded};
use crate::units::Bytes;

/// A file that is larger than this is a program, not a script.
const LARGEST_SCRIPT: Bytes = Bytes(32 << 10);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Setting {
    LockedClocks,
    PowerLimit,
    Persistence,
}

impl Setting {
    fn of(option: &str) -> Option<Self> {
        match option {
            "-lgc" | "--lock-gpu-clocks" => Some(Self::LockedClocks),
            "-pl" | "--power-limit" => Some(Self::PowerLimit),
            "-pm" | "--persistence-mode" => Some(Self::Persistence),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Call {
    pub unit: String,
    pub setting: Setting,
    pub value: String,
    /// What follows `-i`: indexes, UUIDs or PCI addresses, between commas.
    gpus: Option<String>,
}

impl Call {
    pub fn reaches(&self, gpu: &Identity) -> bool {
        let Some(gpus) = &self.gpus else { return true };
        // A loop over a variable most likely visits every GPU.
        gpus.contains('$') || gpus.split(',').any(|name| names(name, gpu))
    }
}

fn names(name: &str, gpu: &Identity) -> bool {
    // nvidia-smi gives the PCI domain eight digits and sysfs four.
    let name = name.to_lowercase();
    let by_address = name.contains(':') && (name.ends_with(&gpu.address) || gpu.address.ends_with(&name));
    by_address || name == gpu.uuid.to_lowercase() || name.parse() == Ok(gpu.index)
}

/// As far as they can be read: a caller that finds no call has learnt nothing about the GPU.
pub fn calls(host: &Host) -> Vec<Call> {
    let mut calls = vec![];
    for name in systemd::services_in_use(host).unwrap_or_default() {
        let Ok(Some(unit)) = Unit::read(host, &name) else { continue };
        for command in unit.start_commands() {
            let mut text = unit.values("Environment").join("\n");
            for file in unit.values("EnvironmentFile").into_iter().chain(command.split([' ', '"', '\'', ';'])) {
                text.push('\n');
                text.push_str(&script(host, file).unwrap_or_default());
            }
            calls.extend(parse(&name, &format!("{text}\n{command}")));
        }
    }
    calls
}

/// The text of the small file that a word of a command names, if it names one.
fn script(host: &Host, word: &str) -> Option<String> {
    let path = word.trim_start_matches(['-', '+', '!', '@', ':']);
    // Merely opening a device can have an effect, and reading /proc/kmsg takes the log away.
    let special = ["/proc/", "/sys/"].iter().any(|folder| path.starts_with(folder));
    if special || !path.starts_with('/') || !host.metadata(path).ok()?.is_file() {
        return None;
    }
    let file = host.open(path, OFlag::O_RDONLY).ok()?;
    String::from_utf8(read_bounded(&file, LARGEST_SCRIPT).ok()?).ok()
}

/// Finds the calls in shell text, with the variables that the same text sets.
fn parse(unit: &str, text: &str) -> Vec<Call> {
    let mut calls = vec![];
    let mut variables: Vec<(String, String)> = vec![];
    for line in text.replace("\\\n", " ").replace(['"', '\''], "").lines() {
        let code = line.split('#').next().unwrap_or_default();
        for command in code.split([';', '&', '|']) {
            let command = expand(command, &variables);
            match command.split_once("nvidia-smi ") {
                Some((_, arguments)) => calls.extend(read_arguments(unit, arguments)),
                None => {
                    let assignments = command.split_whitespace().filter_map(|word| word.split_once('='));
                    variables.extend(assignments.map(|(name, value)| (name.to_owned(), value.to_owned())));
                }
            }
        }
    }
    calls
}

/// Replaces `$NAME` and `${NAME}`. One that is not known stays as it is.
fn expand(command: &str, variables: &[(String, String)]) -> String {
    let mut parts = command.split('$');
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (name, rest) = match part.strip_prefix('{').and_then(|braced| braced.split_once('}')) {
            Some(braced) => braced,
            None => part.split_at(part.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(part.len())),
        };
        match variables.iter().rfind(|(known, _)| known == name) {
            Some((_, value)) => text.push_str(&format!("{value}{rest}")),
            None => text.push_str(&format!("${part}")),
        }
    }
    text
}

fn read_arguments(unit: &str, arguments: &str) -> Vec<Call> {
    let words: Vec<&str> = arguments.split([' ', '\t', '=']).filter(|word| !word.is_empty()).collect();
    let gpus = words.windows(2).find(|pair| ["-i", "--id"].contains(&pair[0])).map(|pair| pair[1].to_owned());
    let mut calls = vec![];
    for pair in words.windows(2) {
        if let Some(setting) = Setting::of(pair[0]) {
            calls.push(Call { unit: unit.to_owned(), setting, value: pair[1].to_owned(), gpus: gpus.clone() });
        }
    }
    calls
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cap_is_found_however_it_is_written() {
        for (text, expected) in [
            ("/usr/bin/nvidia-smi -lgc 300,2000", &[("300,2000", None)][..]),
            ("nvidia-smi --id=1 --lock-gpu-clocks=0,1800", &[("0,1800", Some("1"))]),
            ("sh -c 'nvidia-smi -i 0 -pm 1 && nvidia-smi -lgc 900'", &[("900", None)]),
            ("SMI=/usr/bin/nvidia-smi\nTOP=\"2100\"\n$SMI -lgc \\\n 300,${TOP} # quiet", &[("300,2100", None)]),
            ("nvidia-smi -lgc 0,$TOP", &[("0,$TOP", None)]),
            ("# nvidia-smi -lgc 300,2000\nother -lgc 5", &[]),
        ] {
            let calls = parse("cap.service", text);
            let caps = calls.iter().filter(|call| call.setting == Setting::LockedClocks);
            assert_eq!(caps.map(|call| (&*call.value, call.gpus.as_deref())).collect::<Vec<_>>(), expected, "{text}");
        }
    }
}
