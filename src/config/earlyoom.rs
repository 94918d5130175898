//! earlyoom as distributions ship it: its arguments, its unit, and its running process.

use super::dpkg;
use super::key_value::{self, Dialect};
use super::systemd::{LOCAL_UNITS, Unit, UnitFolders};
use crate::host::{Host, Reading, Unreadable, decode, if_present};
use crate::units::{Bytes, Release};

pub const FILE: &str = "/etc/default/earlyoom";
pub const UNIT: &str = "earlyoom.service";
const VARIABLE: &str = "EARLYOOM_ARGS";
const PROGRAMS: [&str; 2] = ["/usr/bin/earlyoom", "/usr/local/bin/earlyoom"];
/// A line in the log each hour, and not each second. The package's file has only these.
const QUIET: [&str; 2] = ["-r", "3600"];
/// earlyoom acts only if free swap is at or below this share too, which it always is.
const IGNORE_SWAP: [&str; 2] = ["-s", "100,100"];
const ENVIRONMENT_FILE: Dialect = Dialect {
    allows_blank_before_equals: true,
    quotes: &['"'],
    ..Dialect::PLAIN
};

/// What follows the program's name.
#[derive(Debug, PartialEq, Eq)]
pub struct EarlyoomArguments(Vec<String>);

impl EarlyoomArguments {
    /// TERM at the floor, and KILL at half of it. `avoid` is a regex without blanks or quotes.
    pub fn new(floor: Bytes, avoid: Option<String>) -> Self {
        let mut words = QUIET.map(str::to_owned).to_vec();
        words.push("-M".to_owned());
        words.push(format!("{},{}", floor.kib(), floor.kib() / 2));
        words.extend(IGNORE_SWAP.map(str::to_owned));
        if let Some(regex) = avoid {
            words.push("--avoid".to_owned());
            words.push(regex);
        }
        Self(words)
    }

    /// systemd splits the variable at blanks, and takes the quotes off each word.
    pub fn in_file(bytes: &[u8]) -> Self {
        let assignments = key_value::parse(FILE, &decode(bytes), &ENVIRONMENT_FILE);
        let value = key_value::last(&assignments, VARIABLE).unwrap_or_default();
        let mut words = vec![];
        for word in value.split_whitespace() {
            words.push(word.trim_matches('\'').to_owned());
        }
        Self(words)
    }

    pub fn line(&self) -> String {
        format!("{VARIABLE}=\"{}\"\n", self.0.join(" "))
    }

    /// Whether they say no more than the package's.
    pub fn are_stock(&self) -> bool {
        self.0.is_empty() || self.0 == QUIET
    }

    /// None unless they give a size, and ignore swap.
    pub fn floor(&self) -> Option<Bytes> {
        if self.first_number("-s")? < 100 || self.0.iter().any(|word| word == "--dryrun") {
            return None;
        }
        self.first_number("-M").map(Bytes::from_kib)
    }

    fn first_number(&self, option: &str) -> Option<u64> {
        let pair = self.0.windows(2).rfind(|pair| pair[0] == option)?;
        pair[1].split(',').next()?.parse().ok()
    }
}

pub fn is_installed(host: &Host) -> Reading<bool> {
    for program in PROGRAMS {
        if host.exists(program)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// From 1.8 on, earlyoom turns a size into a share of MemTotal, and holds that against MemAvailable
/// plus AnonPages. Its floor therefore sinks as CUDA, tmpfs or huge pages take memory.
pub fn version_with_sinking_floor(host: &Host) -> Reading<Option<String>> {
    let Some(version) = dpkg::version(host, "earlyoom")? else {
        return Ok(None);
    };
    let order = Release(version.clone()).compare_to_prefix(&Release("1.8".to_owned()));
    Ok(order.is_ge().then_some(version))
}

/// The arguments of each earlyoom that runs.
pub fn running(host: &Host) -> Reading<Vec<EarlyoomArguments>> {
    let mut found = vec![];
    for pid in host.numbered("/proc", "")? {
        // A process may end at any time, and hidepid=1 closes those of other users.
        if host.text(&format!("/proc/{pid}/comm")) != Ok(Some("earlyoom".to_owned())) {
            continue;
        }
        let path = format!("/proc/{pid}/cmdline");
        let bytes = if_present(&path, host.read_bytes(&path))?.unwrap_or_default();
        // A zombie has no command line.
        if !bytes.is_empty() {
            let text = String::from_utf8_lossy(&bytes);
            let words = text.split_terminator('\0').skip(1);
            found.push(EarlyoomArguments(words.map(str::to_owned).collect()));
        }
    }
    if found.is_empty() && host.hides_processes() {
        let cause = "it does not show all of the host's processes";
        return Err(Unreadable::because("/proc", cause));
    }
    Ok(found)
}

/// Why a boot would not start earlyoom with the arguments in its file, and what to do about that.
pub fn unit_problem(host: &Host) -> Reading<Option<String>> {
    let hints = host.hints();
    let folders = UnitFolders::list(host)?;
    let Some(unit) = folders.read(UNIT)? else {
        if !folders.has(UNIT) {
            return Ok(Some(format!("there is no {UNIT} to start earlyoom")));
        }
        let unmask = hints.other(&format!("systemctl unmask {UNIT}"));
        return Ok(Some(format!("{UNIT} is masked; to undo that: {unmask}")));
    };
    if !uses_only_the_file(host, &unit)? {
        let show = hints.other_as_user(&format!("systemctl cat {UNIT}"));
        return Ok(Some(format!(
            "{UNIT} does not take its arguments from this file alone; see: {show}"
        )));
    }
    if !is_enabled(host)? {
        let enable = hints.other(&format!("systemctl enable {UNIT}"));
        return Ok(Some(format!(
            "{UNIT} is disabled, so a boot does not start it; to enable it: {enable}"
        )));
    }
    Ok(None)
}

fn uses_only_the_file(host: &Host, unit: &Unit) -> Reading<bool> {
    let [command] = unit.list("ExecStart")[..] else {
        return Ok(false);
    };
    let arguments: Vec<&str> = command.split_whitespace().skip(1).collect();
    if arguments != [format!("${VARIABLE}")] {
        return Ok(false);
    }
    // The last file that sets the variable wins, also over `Environment=`.
    for file in unit.list("EnvironmentFile").into_iter().rev() {
        let path = file.trim_start_matches('-');
        if path == FILE {
            return Ok(true);
        }
        let text = host.text(path)?.unwrap_or_default();
        let assignments = key_value::parse(path, &text, &ENVIRONMENT_FILE);
        if key_value::last(&assignments, VARIABLE).is_some() {
            return Ok(false);
        }
    }
    Ok(false)
}

/// A link in /run, from `enable --runtime`, does not outlast a reboot.
fn is_enabled(host: &Host) -> Reading<bool> {
    for folder in [LOCAL_UNITS, "/usr/lib/systemd/system"] {
        for target in ["multi-user", "default", "basic", "sysinit"] {
            let link = format!("{folder}/{target}.target.wants/{UNIT}");
            if if_present(&link, host.link_metadata(&link))?.is_some() {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
