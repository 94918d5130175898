//! The GPU settings that services make with nvidia-smi. For a clock cap, this is the only trace that there is.

use nix::fcntl::OFlag;
use wildmatch::WildMatch;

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
            let mut text = unit.values("Environment").join("\n");
            for file in unit
                .values("EnvironmentFile")
                .into_iter()
                .chain(command.split([' ', '"', '\'', ';']))
            {
                text.push('\n');
                text.push_str(&script(host, file).unwrap_or_default());
            }
            calls.extend(parse(
                &name,
                &format!("{}\n{command}", taken_branches(&text, command)),
            ));
        }
    }
    calls
}

/// The text of the small file that a word of a command names, if it names one.
fn script(host: &Host, word: &str) -> Option<String> {
    let path = word.trim_start_matches(['-', '+', '!', '@', ':']);
    // Merely opening a device can have an effect, and reading /proc/kmsg takes the log away.
    let special = ["/proc/", "/sys/"]
        .iter()
        .any(|folder| path.starts_with(folder));
    if special || !path.starts_with('/') || !host.metadata(path).ok()?.is_file() {
        return None;
    }
    let file = host.open(path, OFlag::O_RDONLY).ok()?;
    String::from_utf8(read_bounded(&file, LARGEST_SCRIPT).ok()?).ok()
}

/// A script with only the branches of its `case $1` that `command` reaches. Where that is not plain, all of it:
/// a cap that is missed does more harm than one too many.
fn taken_branches(script: &str, command: &str) -> String {
    let lines: Vec<&str> = script
        .lines()
        .map(|line| line.split('#').next().unwrap_or_default())
        .collect();
    let code = lines.join("\n").replace(['"', '\''], "");
    with_reached_branches(&code, command).unwrap_or(code)
}

fn with_reached_branches(code: &str, command: &str) -> Option<String> {
    let (before, rest) = code
        .split_once("case $1")
        .or_else(|| code.split_once("case ${1"))?;
    let (subject, rest) = rest.split_once(" in")?;
    let (branches, after) = rest.split_once("esac")?;
    if branches.contains("case ") {
        return None;
    }
    let default = subject.trim_start_matches(":-").trim_end_matches('}');
    // Options are read in a loop, so the arguments can reach several branches.
    let mut choices = [command, default, "*"]
        .into_iter()
        .map(|words| bodies_named_by(words, branches));
    let bodies = choices.find(|bodies| !bodies.is_empty())?;
    Some(format!("{before}\n{}\n{after}", bodies.join("\n")))
}

/// The branch for all other words is named only by `*` itself.
fn bodies_named_by<'a>(words: &str, branches: &'a str) -> Vec<&'a str> {
    let mut bodies = vec![];
    for (label, body) in branches
        .split(";;")
        .filter_map(|branch| branch.split_once(')'))
    {
        let is_named = |name: &str| match name.trim() {
            "*" => words == "*",
            pattern => words
                .split_whitespace()
                .any(|word| WildMatch::new(pattern).matches(word)),
        };
        if label.split('|').any(is_named) {
            bodies.push(body);
        }
    }
    bodies
}

/// Finds the calls in shell text, with the variables that the same text sets.
fn parse(unit: &str, text: &str) -> Vec<Invocation> {
    let mut calls = vec![];
    let mut variables: Vec<(String, String)> = vec![];
    for line in text.replace("\\\n", " ").replace(['"', '\''], "").lines() {
        let code = line.split('#').next().unwrap_or_default();
        for command in code.split([';', '&', '|']) {
            let command = expand(command, &variables);
            match command.split_once("nvidia-smi ") {
                Some((before, _))
                    if before
                        .split_whitespace()
                        .any(|word| PRINTERS.contains(&word)) => {}
                Some((_, arguments)) => calls.extend(read_arguments(unit, arguments)),
                None => {
                    let assignments = command
                        .split_whitespace()
                        .filter_map(|word| word.split_once('='));
                    variables.extend(
                        assignments.map(|(name, value)| (name.to_owned(), value.to_owned())),
                    );
                }
            }
        }
    }
    calls
}

/// Replaces `$NAME`, `${NAME}` and `${NAME:-default}`. One that is not known stays as it is.
fn expand(command: &str, variables: &[(String, String)]) -> String {
    let mut parts = command.split('$');
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (name, rest) = match part
            .strip_prefix('{')
            .and_then(|braced| braced.split_once('}'))
        {
            Some(braced) => braced,
            None => part.split_at(
                part.find(|c: char| !c.is_ascii_alphanumeric() && c != '_')
                    .unwrap_or(part.len()),
            ),
        };
        let (name, default) = name
            .split_once(":-")
            .map_or((name, None), |(name, default)| (name, Some(default)));
        match variables
            .iter()
            .rfind(|(known, _)| known == name)
            .map(|(_, value)| value.as_str())
            .or(default)
        {
            Some(value) => text.push_str(&format!("{value}{rest}")),
            None => text.push_str(&format!("${part}")),
        }
    }
    text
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
                "case $1 in\n quiet) nvidia-smi -lgc 900;;\n up|start) nvidia-smi -lgc 2000 ;;\nesac",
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
