//! The GPU settings that services make with nvidia-smi. A clock cap leaves no other trace.

use nix::fcntl::OFlag;

use super::shell::{self, ShellVariables, taken_branches};
use super::systemd::{self, Unit};
use crate::host::nvml::GpuIdentity;
use crate::host::{Host, read_bounded};
use crate::units::Bytes;

/// A file that is larger than this is a program, not a script.
const LARGEST_SCRIPT: Bytes = Bytes(32 << 10);
const PRINTERS: [&str; 3] = ["echo", "printf", "logger"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SmiOption {
    LockedClocks,
    PowerLimit,
    Persistence,
}

impl SmiOption {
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
pub struct Invocation {
    pub unit: String,
    pub setting: SmiOption,
    pub value: String,
    /// What follows `-i`: indexes, UUIDs or PCI addresses, between commas.
    gpus: Option<String>,
}

impl Invocation {
    pub fn reaches(&self, gpu: &GpuIdentity) -> bool {
        let Some(gpus) = &self.gpus else { return true };
        // A loop over a variable most likely visits every GPU.
        gpus.contains('$') || gpus.split(',').any(|name| names(name, gpu))
    }
}

fn names(name: &str, gpu: &GpuIdentity) -> bool {
    // nvidia-smi gives the PCI domain eight digits and sysfs four.
    let name = name.to_lowercase();
    let by_address =
        name.contains(':') && (name.ends_with(&gpu.address) || gpu.address.ends_with(&name));
    by_address || name == gpu.uuid.to_lowercase() || name.parse() == Ok(gpu.index)
}

/// As far as they can be read: a caller that finds no call has learnt nothing about the GPU.
pub fn calls(host: &Host) -> Vec<Invocation> {
    let mut calls = vec![];
    for name in systemd::services_in_use(host).unwrap_or_default() {
        let Ok(Some(unit)) = Unit::read(host, &name) else {
            continue;
        };
        for command in unit.start_commands() {
            let scripts = taken_branches(&scripts_of(host, &unit, command), command);
            calls.extend(parse(&name, &format!("{scripts}\n{command}")));
        }
    }
    calls
}

/// The unit's variables, followed by the text of each small file that `command` names.
fn scripts_of(host: &Host, unit: &Unit, command: &str) -> String {
    let mut words = unit.values("EnvironmentFile");
    words.extend(command.split([' ', '"', '\'', ';']));
    let mut text = unit.values("Environment").join("\n");
    for word in words {
        text.push('\n');
        text.push_str(&script(host, word).unwrap_or_default());
    }
    text
}

/// The text of the small file that a word of a command names, if it names one.
fn script(host: &Host, word: &str) -> Option<String> {
    let path = word.trim_start_matches(['-', '+', '!', '@', ':']);
    // Merely opening a device can have an effect, and reading /proc/kmsg takes the log away.
    let is_kernels = path.starts_with("/proc/") || path.starts_with("/sys/");
    if is_kernels || !path.starts_with('/') || !host.metadata(path).ok()?.is_file() {
        return None;
    }
    let file = host.open(path, OFlag::O_RDONLY).ok()?;
    String::from_utf8(read_bounded(&file, LARGEST_SCRIPT).ok()?).ok()
}

/// Finds the calls in shell text, with the variables that the same text sets.
fn parse(unit: &str, text: &str) -> Vec<Invocation> {
    let mut calls = vec![];
    let mut variables = ShellVariables::default();
    for command in shell::commands(text) {
        let command = variables.expand(&command);
        let Some((before, arguments)) = command.split_once("nvidia-smi ") else {
            variables.assign_from(&command);
            continue;
        };
        let is_only_printed = before
            .split_whitespace()
            .any(|word| PRINTERS.contains(&word));
        if !is_only_printed {
            calls.extend(read_arguments(unit, arguments));
        }
    }
    calls
}

fn read_arguments(unit: &str, arguments: &str) -> Vec<Invocation> {
    let words: Vec<&str> = arguments
        .split([' ', '\t', '=', '>', ')'])
        .filter(|word| !word.is_empty())
        .collect();
    let gpus = words
        .windows(2)
        .find(|pair| ["-i", "--id"].contains(&pair[0]))
        .map(|pair| pair[1].to_owned());
    let mut calls = vec![];
    for pair in words.windows(2) {
        if let Some(setting) = SmiOption::of(pair[0]) {
            calls.push(Invocation {
                unit: unit.to_owned(),
                setting,
                value: pair[1].to_owned(),
                gpus: gpus.clone(),
            });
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
            (
                "/usr/bin/nvidia-smi -lgc 300,2000",
                &[("300,2000", None)][..],
            ),
            (
                "nvidia-smi --id=1 --lock-gpu-clocks=0,1800",
                &[("0,1800", Some("1"))],
            ),
            (
                "sh -c 'nvidia-smi -i 0 -pm 1 && nvidia-smi -lgc 900'",
                &[("900", None)],
            ),
            (
                "SMI=/usr/bin/nvidia-smi\nTOP=\"2100\"\n$SMI -lgc \\\n 300,${TOP} # quiet",
                &[("300,2100", None)],
            ),
            ("nvidia-smi -lgc 0,$TOP", &[("0,$TOP", None)]),
            (
                "TOP=${TOP:-1900}\nnvidia-smi -lgc 0,$TOP>/dev/null",
                &[("0,1900", None)],
            ),
            ("echo 'try: nvidia-smi -lgc 0,900'", &[]),
            (
                "case $1 in\n quiet) nvidia-smi -lgc 900;;\n\
                 up|start) nvidia-smi -lgc 2000 ;;\nesac",
                &[("2000", None)],
            ),
            (
                "# A cap (for heat)\ncase \"$1\" in\n start) nvidia-smi -lgc 2000;;\nesac",
                &[("2000", None)],
            ),
            (
                "N=$(ls | wc -l)\nnvidia-smi -lgc 2000\ncase $1 in\n stop) true;;\nesac",
                &[("2000", None)],
            ),
            (
                "case $MODE in\n quiet) nvidia-smi -lgc 900;;\nesac",
                &[("900", None)],
            ),
            (
                "case ${1:-up} in\n up) nvidia-smi -lgc 900;;\nesac",
                &[("900", None)],
            ),
            (
                "case $1 in\n start) true;;\n --cap=*) nvidia-smi -lgc 900;;\nesac",
                &[("900", None)],
            ),
            (
                "case $1 in\n quiet) nvidia-smi -lgc 900;;\n *) nvidia-smi -lgc 2000;;\nesac",
                &[("2000", None)],
            ),
            (
                "case ${1:-up} in\n up) nvidia-smi -lgc 900;;\n *) exit 1;;\nesac",
                &[("900", None)],
            ),
            ("# nvidia-smi -lgc 300,2000\nother -lgc 5", &[]),
        ] {
            let calls = parse(
                "cap.service",
                &taken_branches(text, "/opt/cap start --cap=on"),
            );
            let caps = calls
                .iter()
                .filter(|call| call.setting == SmiOption::LockedClocks);
            assert_eq!(
                caps.map(|call| (&*call.value, call.gpus.as_deref()))
                    .collect::<Vec<_>>(),
                expected,
                "{text}"
            );
        }
    }
}
