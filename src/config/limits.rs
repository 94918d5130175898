//! Resource limits, as pam_limits gives them to logins.

use std::fmt;

use super::drop_ins;
use super::systemd::ServiceResource;
use crate::host::{Host, Reading, Unreadable};

const MAIN: &str = "/etc/security/limits.conf";
const DROP_INS: &str = "/etc/security/limits.d";

/// The kernel's since Linux 5.16, which is also systemd's.
pub const DEFAULT_MEMLOCK: LimitValue = LimitValue::Count(8192);
/// Accounts below this are the system's, not people's.
const FIRST_UID: u32 = 1000;

/// A number of files, processes or logins, or of KiB.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum LimitValue {
    Count(u64),
    Unlimited,
}

impl LimitValue {
    /// pam_limits takes the digits that a value starts with, and skips a line that has none.
    pub fn parse(text: &str) -> Option<Self> {
        if ["-1", "-", "unlimited", "infinity"].contains(&text.to_lowercase().as_str()) {
            return Some(Self::Unlimited);
        }
        let digits: String = text
            .trim_start_matches('+')
            .chars()
            .take_while(char::is_ascii_digit)
            .collect();
        if digits.is_empty() {
            return None;
        }
        // strtoull stops at the largest number, which stands for no limit.
        Some(digits.parse().map_or(Self::Unlimited, Self::Count))
    }
}

impl fmt::Display for LimitValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(count) => count.fmt(f),
            Self::Unlimited => f.write_str("unlimited"),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SoftOrHard {
    Soft,
    Hard,
}

impl fmt::Display for SoftOrHard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Soft => "soft",
            Self::Hard => "hard",
        })
    }
}

/// A line of the type `-` gives two of these.
#[derive(Debug, Clone)]
pub struct Limit {
    /// To Debian's pam_limits, `*` is everyone but root.
    pub domain: String,
    pub side: SoftOrHard,
    pub item: String,
    pub amount: LimitValue,
    pub file: String,
    pub line: usize,
}

impl Limit {
    pub fn sets(&self, domain: &str, side: SoftOrHard, item: &str) -> bool {
        self.domain == domain && self.side == side && self.item == item
    }

    /// Whether its domain is a range like `1000:`, which holds every person's account.
    pub fn is_for_all_people(&self) -> bool {
        let first = self.domain.strip_suffix(':').map(str::parse::<u32>);
        matches!(first, Some(Ok(..=FIRST_UID)))
    }

    pub fn source(&self) -> String {
        format!("{}:{}", self.file, self.line)
    }
}

/// In the order that they are read. Of two for one domain, the later wins.
pub fn read(host: &Host) -> Reading<Vec<Limit>> {
    let mut files = vec![MAIN.to_owned()];
    files.extend(drop_ins::in_folder(host, DROP_INS, ".conf")?);
    files.retain(|path| !drop_ins::is_hidden(path));
    let mut limits = vec![];
    for file in files {
        limits.extend(parse(&file, &host.text(&file)?.unwrap_or_default()));
    }
    Ok(limits)
}

/// The line that decides one side of a limit for the users of `domain`. Lines for a user, a range
/// of users or a group win over those for `*`, wherever they stand.
pub fn deciding<'a>(
    all: &'a [Limit],
    domain: &str,
    side: SoftOrHard,
    item: &str,
) -> Option<&'a Limit> {
    let mut for_everyone = None;
    let mut for_users = None;
    let mut for_group = None;
    for line in all {
        if line.side != side || line.item != item {
            continue;
        }
        if line.domain == "*" {
            for_everyone = Some(line);
        } else if line.domain == domain && domain.starts_with('@') {
            for_group = Some(line);
        } else if line.domain == domain || line.is_for_all_people() {
            for_users = Some(line);
        }
    }
    for_users.or(for_group).or(for_everyone)
}

fn parse(file: &str, text: &str) -> Vec<Limit> {
    let mut limits = vec![];
    for (line, number) in text.lines().zip(1..) {
        let code = line.split_once('#').map_or(line, |(code, _)| code);
        let words: Vec<&str> = code.split_whitespace().collect();
        let [domain, sides, item, value, ..] = words[..] else {
            continue;
        };
        let Some(amount) = LimitValue::parse(value) else {
            continue;
        };
        let sides: &[SoftOrHard] = match sides.to_lowercase().as_str() {
            "soft" => &[SoftOrHard::Soft],
            "hard" => &[SoftOrHard::Hard],
            "-" => &[SoftOrHard::Soft, SoftOrHard::Hard],
            _ => &[],
        };
        for &side in sides {
            limits.push(Limit {
                domain: domain.to_owned(),
                side,
                item: item.to_lowercase(),
                amount,
                file: file.to_owned(),
                line: number,
            });
        }
    }
    limits
}

/// How much memory a process may lock, in KiB. `process` is a pid, or `self`.
pub fn memlock_of(host: &Host, process: &str, side: SoftOrHard) -> Reading<Option<LimitValue>> {
    limit_of(host, process, ServiceResource::Memlock, side)
}

/// How many processes init may have, which is also what a login starts from.
pub fn nproc_of_init(host: &Host, side: SoftOrHard) -> Reading<LimitValue> {
    limit_of(host, "1", ServiceResource::Nproc, side)?
        .ok_or_else(|| Unreadable::because("/proc/1/limits", "it gives no limit on processes"))
}

fn limit_of(
    host: &Host,
    process: &str,
    resource: ServiceResource,
    side: SoftOrHard,
) -> Reading<Option<LimitValue>> {
    let path = format!("/proc/{process}/limits");
    match host.text(&path)? {
        Some(table) => Ok(limit_in(&table, resource, side)),
        None if host.can_hide_processes() => {
            Err(Unreadable::because(&path, "this /proc hides that process"))
        }
        None => Ok(None),
    }
}

/// Sizes are in KiB. procfs's `Limits` needs all sixteen rows, and a tree may hold only this one.
pub(super) fn limit_in(
    table: &str,
    resource: ServiceResource,
    side: SoftOrHard,
) -> Option<LimitValue> {
    let row = table
        .lines()
        .find_map(|line| line.strip_prefix(resource.row_in_proc()))?;
    let column = match side {
        SoftOrHard::Soft => 0,
        SoftOrHard::Hard => 1,
    };
    match LimitValue::parse(row.split_whitespace().nth(column)?)? {
        LimitValue::Count(bytes) if resource.is_size() => Some(LimitValue::Count(bytes / 1024)),
        limit => Some(limit),
    }
}

/// A later line that changes what `file` sets: pam_limits takes the last line for a domain.
pub fn overruling<'a>(all: &'a [Limit], file: &str) -> Option<&'a Limit> {
    for own in all.iter().filter(|line| line.file == file) {
        let last = all
            .iter()
            .rfind(|line| line.sets(&own.domain, own.side, &own.item));
        if last.is_some_and(|last| last.amount != own.amount) {
            return last;
        }
    }
    None
}

/// A line for a user or a group wins over one for `*`, wherever it stands.
pub fn lower_for_some_users<'a>(all: &'a [Limit], file: &str) -> Option<&'a Limit> {
    for own in all.iter().filter(|line| line.file == file) {
        for line in all {
            let is_for_some = line.domain != "*" && line.domain != "root";
            if is_for_some && line.item == own.item && line.amount < own.amount {
                return Some(line);
            }
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_read_as_pam_limits_reads_it() {
        for (line, expected) in [
            (
                "* hard nofile 1000000# big jobs",
                &["* hard nofile 1000000"][..],
            ),
            ("  *\tHARD NoFile 64k\r", &["* hard nofile 64"]),
            (
                "@ai - memlock Infinity",
                &["@ai soft memlock unlimited", "@ai hard memlock unlimited"],
            ),
            ("#* hard nofile 5", &[]),
            ("* hard nofile # 5", &[]),
            ("* hard nofile lots", &[]),
            ("* firm nofile 5", &[]),
        ] {
            let found = parse("file", line).into_iter();
            let found: Vec<_> = found
                .map(|it| format!("{} {} {} {}", it.domain, it.side, it.item, it.amount))
                .collect();
            assert_eq!(found, expected, "{line}");
        }
    }
}
