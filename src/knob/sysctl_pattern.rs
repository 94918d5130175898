//! A name for several sysctls, as in sysctl.d: `net.ipv4.conf.*.rp_filter`.

use std::fmt;
use std::str::FromStr;

use super::sysctl_key::swap_separators;
use super::{Name, SysctlKey};
use crate::error::Invalid;
use crate::host::{Host, Reading, if_present};

const WILDCARDS: [char; 3] = ['*', '?', '['];

/// Dotted like a [`SysctlKey`]. Each part is a pattern of glob(7) for one name in a path.
#[derive(Debug)]
pub struct SysctlPattern {
    text: String,
    parts: Vec<glob::Pattern>,
}

impl SysctlPattern {
    pub fn is_pattern(text: &str) -> bool {
        text.contains(WILDCARDS)
    }

    /// Whether it matches all that `key` names. That may be another pattern.
    pub fn covers(&self, key: &str) -> bool {
        let names: Vec<&str> = key.split('.').collect();
        let mut pairs = self.parts.iter().zip(&names);
        names.len() == self.parts.len() && pairs.all(|(part, name)| part_covers(part, name))
    }

    /// Whether it could match `key`, or a sysctl below that.
    pub fn may_reach(&self, key: &str) -> bool {
        let names: Vec<&str> = key.split('.').collect();
        let mut pairs = self.parts.iter().zip(&names);
        names.len() <= self.parts.len()
            && pairs.all(|(part, name)| Self::is_pattern(name) || part_covers(part, name))
    }

    /// The dotted names of the files that it matches now.
    pub fn matches(&self, host: &Host) -> Reading<Vec<String>> {
        let mut paths = vec!["/proc/sys".to_owned()];
        for part in &self.parts {
            let mut next = vec![];
            for folder in &paths {
                for name in names_in(host, folder, part)? {
                    next.push(format!("{folder}/{name}"));
                }
            }
            paths = next;
        }
        let mut names = vec![];
        for path in paths {
            if if_present(&path, host.metadata(&path))?.is_some_and(|file| file.is_file()) {
                names.push(SysctlKey::dotted(&path));
            }
        }
        Ok(names)
    }

    /// A key in the same corner of /proc/sys, which therefore belongs to the same namespace.
    pub fn example(&self) -> Result<SysctlKey, Invalid> {
        self.text.replace(WILDCARDS, "x").parse()
    }
}

fn part_covers(part: &glob::Pattern, name: &str) -> bool {
    if SysctlPattern::is_pattern(name) {
        return part.as_str() == "*" || part.as_str() == swap_separators(name);
    }
    part.matches(&swap_separators(name))
}

fn names_in(host: &Host, folder: &str, part: &glob::Pattern) -> Reading<Vec<String>> {
    if !SysctlPattern::is_pattern(part.as_str()) {
        return Ok(vec![part.to_string()]);
    }
    let options = glob::MatchOptions {
        require_literal_leading_dot: true,
        ..glob::MatchOptions::new()
    };
    let mut names = host.list(folder)?;
    names.retain(|name| part.matches_with(name, options));
    Ok(names)
}

impl FromStr for SysctlPattern {
    type Err = Invalid;

    fn from_str(written: &str) -> Result<Self, Invalid> {
        // glibc takes `[^a]` for `[!a]`, and `**` for `*`.
        let mut text = SysctlKey::dotted(written).replace("[^", "[!");
        while text.contains("**") {
            text = text.replace("**", "*");
        }
        if !text.contains('.') || text.contains([' ', '=', '\\', '{']) || text.contains("[:") {
            return Err(not_a_pattern(written));
        }
        let mut parts = vec![];
        for part in swap_separators(&text).split('/') {
            match Name::new(part).map(|part| glob::Pattern::new(&part)) {
                Some(Ok(part)) => parts.push(part),
                Some(Err(_)) | None => return Err(not_a_pattern(written)),
            }
        }
        Ok(Self { text, parts })
    }
}

fn not_a_pattern(written: &str) -> Invalid {
    Invalid::new(
        format!("`{written}` is not a pattern for sysctls"),
        "use *, ? and [a-z] within the parts of a name, as in \"net.ipv4.conf.*.rp_filter\"",
    )
}

impl fmt::Display for SysctlPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_stays_within_one_part() {
        for (pattern, key, expected) in [
            ("net.ipv4.conf.*.a", "net.ipv4.conf.eth0/100.a", true),
            ("net/ipv4/conf/eth0.*/a", "net.ipv4.conf.eth0/100.a", true),
            ("net.*.a", "net.ipv4.conf.eth0.a", false),
            ("net.*", "net.core.a", false),
            ("net.eth[0-3].a", "net.eth4.a", false),
            ("net.eth[^0-3].a", "net.eth4.a", true),
            ("net.**.a", "net.eth?.a", true),
            ("net.eth?.a", "net.eth*.a", false),
        ] {
            let covers = pattern.parse::<SysctlPattern>().unwrap().covers(key);
            assert_eq!(covers, expected, "{pattern} and {key}");
        }
    }
}
