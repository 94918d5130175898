//! The limits of logins, as one file for pam_limits.

use super::field::Inputs;
use super::spelling::{Count, one_of};
use crate::config::limits::{self, Limit, LimitValue, SoftOrHard};
use crate::error::Invalid;
use crate::host::Reading;
use crate::knob::ManagedFile;
use crate::machine::Machine;
use crate::target::{Bound, Key, Obstacle, Request, Rule, Setting};

/// systemd's, which logins get where no file says otherwise.
const SOFT_NOFILE: LimitValue = LimitValue::Count(1024);
const HARD_NOFILE: LimitValue = LimitValue::Count(524_288);
/// The kernel's since Linux 5.16, in KiB.
const MEMLOCK: LimitValue = LimitValue::Count(8192);

pub fn parse_item(text: &str) -> Result<String, Invalid> {
    one_of("a limit", text, &["memlock", "nofile"])
}

pub fn parse_value(text: &str) -> Result<String, Invalid> {
    Ok(limit_value(text)?.to_string())
}

fn limit_value(text: &str) -> Result<LimitValue, Invalid> {
    if ["unlimited", "infinity", "-1"].contains(&text.to_lowercase().as_str()) {
        return Ok(LimitValue::Unlimited);
    }
    match text.parse() {
        Ok(Count(count)) => Ok(LimitValue::Count(count)),
        Err(invalid) => Err(Invalid::new(
            invalid.message,
            "write \"unlimited\", or a number of files or of KiB",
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
    summary.push(knob.behaviour().activation.words().to_owned());
    let request = Request::Set(knob, ManagedFile::Limits.value(&text));
    let former = ManagedFile::EarlyLimits;
    let setting = Setting::shared(Key::new(ManagedFile::Limits.setting()), request)
        .with_former(former.knob(), former.value(&text))
        .with_note(summary.join(", "));
    vec![setting]
}

fn lines(item: &str, rule: &Rule, machine: &Machine) -> Result<String, Obstacle> {
    let asked = limit_value(&rule.value)?;
    if item == "nofile" {
        let most = machine
            .host
            .parsed("/proc/sys/fs/nr_open")?
            .unwrap_or(1 << 20);
        if asked > LimitValue::Count(most) {
            let message = format!("a nofile of {asked} is above fs.nr_open, so logins could fail");
            return Err(Obstacle::refused(message, format!("use at most {most}")));
        }
    }
    let mut theirs = limits::read(machine.host)?;
    theirs.retain(|line| !ManagedFile::is_ours(&line.file));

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
