//! The limits of logins, as one file for pam_limits.

use super::field::Inputs;
use super::spelling::{Count, one_of};
use crate::config::limits::{self, Limit, LimitValue, SoftOrHard};
use crate::error::Invalid;
use crate::host::{Host, Reading};
use crate::knob::ManagedFile;
use crate::machine::Machine;
use crate::target::{Bound, Key, Obstacle, Request, Rule, Setting};

/// systemd's, which logins get where no file says otherwise.
const SOFT_NOFILE: LimitValue = LimitValue::Count(1024);
const HARD_NOFILE: LimitValue = LimitValue::Count(524_288);
/// The kernel's since Linux 5.16, in KiB.
const MEMLOCK: LimitValue = LimitValue::Count(8192);
/// The kernel's, in KiB. The hard limits of both are unlimited.
const SOFT_STACK: LimitValue = LimitValue::Count(8192);
const SOFT_CORE: LimitValue = LimitValue::Count(0);

/// The kernel's default for fs.nr_open.
const NR_OPEN: u64 = 1 << 20;

const ITEMS: [&str; 7] = [
    "memlock",
    "nofile",
    "stack",
    "nproc",
    "core",
    "rss",
    "maxlogins",
];
/// Below these, a login may fail, or have no room for the command that mends it.
const LEAST: [(&str, u64); 3] = [("stack", 1024), ("nproc", 256), ("maxlogins", 4)];

pub fn parse_item(text: &str) -> Result<String, Invalid> {
    one_of("a limit", text, &ITEMS)
}

pub fn parse_value(text: &str) -> Result<String, Invalid> {
    Ok(limit_value(text)?.to_string())
}

pub fn means_unlimited(text: &str) -> bool {
    ["unlimited", "infinity", "-1"].contains(&text.to_lowercase().as_str())
}

pub fn highest_nofile(host: &Host) -> Reading<u64> {
    Ok(host.parsed("/proc/sys/fs/nr_open")?.unwrap_or(NR_OPEN))
}

fn limit_value(text: &str) -> Result<LimitValue, Invalid> {
    if means_unlimited(text) {
        return Ok(LimitValue::Unlimited);
    }
    match text.parse() {
        Ok(Count(count)) => Ok(LimitValue::Count(count)),
        Err(invalid) => Err(Invalid::new(
            invalid.message,
            "write \"unlimited\", or a plain number, which is in KiB for a size",
        )),
    }
}

pub fn settings(rules: &[&Rule], inputs: &Inputs) -> Vec<Setting> {
    let mut text = String::new();
    let mut summary = vec![];
    for rule in rules {
        let item = rule.key.part().unwrap_or_default();
        match lines(item, rule, inputs.machine) {
            Ok(lines) => text += &lines,
            // The file is written whole or not at all.
            Err(obstacle) => return vec![rule.blocked(obstacle)],
        }
        summary.push(format!("{item} {}", rule.value));
    }
    let knob = ManagedFile::Limits.knob();
    let when = knob.behaviour().activation.words();
    let request = Request::Set(knob, ManagedFile::Limits.value(&text));
    let former = ManagedFile::EarlyLimits;
    let setting = Setting::shared(Key::new(ManagedFile::Limits.setting()), request)
        .with_former(former.knob(), former.value(&text))
        .with_summary(summary.join(", "))
        .with_note(format!("this counts {when}"));
    vec![setting]
}

fn lines(item: &str, rule: &Rule, machine: &Machine) -> Result<String, Obstacle> {
    let asked = limit_value(&rule.value)?;
    if item == "nofile" {
        let most = highest_nofile(machine.host)?;
        if asked > LimitValue::Count(most) {
            let message = format!("a nofile of {asked} is above fs.nr_open, so logins could fail");
            return Err(Obstacle::refused(message, format!("use at most {most}")));
        }
    }
    if rule.bound != Bound::AtLeast {
        require_usable(item, asked)?;
    }
    let mut theirs = limits::read(machine.host)?;
    theirs.retain(|line| !ManagedFile::is_ours(&line.file));
    if item == "maxlogins" {
        return maxlogins_line(asked, rule.bound, &theirs);
    }

    let mut lines = String::new();
    for domain in ["*", "root"] {
        for side in [SoftOrHard::Soft, SoftOrHard::Hard] {
            let configured = theirs.iter().rfind(|line| line.sets(domain, side, item));
            if let Some(amount) = amount(item, side, asked, rule.bound, configured, machine)? {
                lines.push_str(&format!("{domain} {side} {item} {amount}\n"));
            }
        }
    }
    Ok(lines)
}

/// Fails for a limit that would lock people out, or that would limit nothing.
fn require_usable(item: &str, asked: LimitValue) -> Result<(), Invalid> {
    if item == "rss" && asked != LimitValue::Unlimited {
        return Err(Invalid::new(
            "Linux does not enforce a limit on rss",
            "use \"unlimited\", and limit memory with MemoryMax= on user.slice",
        ));
    }
    for (name, least) in LEAST {
        if name == item && asked < LimitValue::Count(least) {
            let message = format!("with {item} at {asked}, people could be locked out");
            return Err(Invalid::new(message, format!("use at least {least}")));
        }
    }
    Ok(())
}

/// pam_limits has one number of logins, neither soft nor hard, and never holds root to it.
fn maxlogins_line(asked: LimitValue, bound: Bound, theirs: &[Limit]) -> Result<String, Obstacle> {
    if let Some(line) = theirs.iter().find(|line| line.item == "maxsyslogins") {
        let source = line.source();
        return Err(Obstacle::refused(
            format!("{source} sets maxsyslogins, and pam_limits cannot keep that beside maxlogins"),
            "remove one of the two",
        ));
    }
    let configured = theirs
        .iter()
        .rfind(|line| line.domain == "*" && line.item == "maxlogins");
    let without_us = configured.map_or(LimitValue::Unlimited, |line| line.amount);
    let amount = match bound {
        Bound::Exactly => asked,
        Bound::AtLeast => asked.max(without_us),
        Bound::AtMost => asked.min(without_us),
    };
    Ok(format!("* - maxlogins {amount}\n"))
}

/// What one line of ours has to say; none where a login is better off without it.
fn amount(
    item: &str,
    side: SoftOrHard,
    asked: LimitValue,
    bound: Bound,
    configured: Option<&Limit>,
    machine: &Machine,
) -> Reading<Option<LimitValue>> {
    let pick = match bound {
        Bound::Exactly => return Ok(Some(asked)),
        Bound::AtLeast => LimitValue::max,
        Bound::AtMost => LimitValue::min,
    };
    if let Some(line) = configured {
        return Ok(Some(pick(asked, line.amount)));
    }
    let default = match (item, side) {
        ("nofile", SoftOrHard::Soft) => SOFT_NOFILE,
        ("nofile", SoftOrHard::Hard) => HARD_NOFILE,
        ("stack", SoftOrHard::Soft) => SOFT_STACK,
        ("core", SoftOrHard::Soft) => SOFT_CORE,
        ("stack" | "core" | "rss", _) => LimitValue::Unlimited,
        // The default follows the amount of memory, so the file never repeats it.
        ("nproc", _) => {
            let of_init = limits::nproc_of_init(machine.host, side)?;
            return Ok((pick(asked, of_init) == asked).then_some(asked));
        }
        _ => match limits::memlock_of(machine.host, "1", side)? {
            // Ubuntu's pam_limits hands down init's limit, and Debian's does not. A floor may
            // lower neither.
            Some(of_init) if bound == Bound::AtLeast && of_init > MEMLOCK => {
                return Ok((asked > MEMLOCK).then(|| asked.max(round_up(of_init))));
            }
            _ => MEMLOCK,
        },
    };
    Ok(Some(pick(asked, default)))
}

/// systemd derives its limit from the amount of memory, which can differ a little between boots.
fn round_up(amount: LimitValue) -> LimitValue {
    match amount {
        LimitValue::Count(kib) => kib
            .checked_next_power_of_two()
            .map_or(LimitValue::Unlimited, LimitValue::Count),
        LimitValue::Unlimited => LimitValue::Unlimited,
    }
}
