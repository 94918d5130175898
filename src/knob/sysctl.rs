//! Keys under /proc/sys: how they and their values are spelt.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{Name, Value};
use crate::error::Invalid;
use crate::units::IdSet;

/// Dotted, with a `/` for any dot inside a name, as in sysctl.d: `net.ipv4.conf.eth0/100.arp_ignore`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct SysctlKey(String);

fn swap_separators(text: &str) -> String {
    text.chars()
        .map(|c| {
            if c == '.' {
                '/'
            } else if c == '/' {
                '.'
            } else {
                c
            }
        })
        .collect()
}

impl SysctlKey {
    /// Keys that another section owns, and their names there.
    const OWNED: [(&str, &str); 2] = [
        ("kernel.numa_balancing", "numa.balancing"),
        ("vm.zone_reclaim_mode", "numa.zone_reclaim_mode"),
    ];

    /// For keys that this program spells itself.
    pub fn builtin(key: &'static str) -> Self {
        Self(key.to_owned())
    }

    pub fn path(&self) -> String {
        format!("/proc/sys/{}", swap_separators(&self.0))
    }

    /// Its name in profiles and reports.
    pub fn name(&self) -> &str {
        Self::OWNED
            .iter()
            .find(|(key, _)| *key == self.0)
            .map_or(&self.0, |(_, name)| name)
    }

    pub fn syntax(&self) -> Syntax {
        match self.0.as_str() {
            "net.ipv4.ip_local_reserved_ports"
            | "net.ipv6.icmp.ratemask"
            | "kernel.watchdog_cpumask" => Syntax::Ranges,
            "net.core.rps_default_mask" | "net.core.flow_limit_cpu_bitmap" => Syntax::Mask,
            "net.ipv4.tcp_allowed_congestion_control" | "kernel.seccomp.actions_logged" => {
                Syntax::Words
            }
            "kernel.hostname" | "kernel.domainname" => Syntax::Text,
            _ => Syntax::Fields,
        }
    }

    /// Splits `net.ipv4.conf.eth0.rp_filter` into its folder, interface and setting.
    pub(super) fn by_interface(&self) -> Option<(&str, &str, &str)> {
        let (rest, setting) = self.0.rsplit_once('.')?;
        let (folder, interface) = rest.rsplit_once('.')?;
        (folder.starts_with("net.") && (folder.ends_with(".conf") || folder.ends_with(".neigh")))
            .then_some((folder, interface, setting))
    }

    pub(super) fn for_interface(folder: &str, interface: &str, setting: &str) -> Option<Self> {
        format!("{folder}.{}.{setting}", swap_separators(interface))
            .parse()
            .ok()
    }
}

impl FromStr for SysctlKey {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let text = text.trim();
        let text = text.strip_prefix("/proc/sys/").unwrap_or(text);
        // As in sysctl.d, the first separator says which of the two divides the names.
        let slashed = text
            .find(['.', '/'])
            .is_some_and(|at| text[at..].starts_with('/'));
        let key = if slashed {
            swap_separators(text)
        } else {
            text.to_owned()
        };
        let path = swap_separators(&key);
        let example = "write it like vm.swappiness or \"net/ipv4/conf/eth0.100/arp_ignore\"";
        if path.split('/').any(|part| Name::new(part).is_none()) {
            return Err(Invalid::new(
                format!("`{text}` leaves /proc/sys or has an empty part"),
                example,
            ));
        }
        if !key.contains('.') || key.contains([' ', '*', '?', '=']) {
            return Err(Invalid::new(
                format!("`{text}` is not the name of one sysctl"),
                example,
            ));
        }
        // The kernel has two names for this one value.
        if key == "net.nf_conntrack_max" {
            return Ok(Self("net.netfilter.nf_conntrack_max".to_owned()));
        }
        Ok(Self(key))
    }
}

impl TryFrom<String> for SysctlKey {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        text.parse()
    }
}

impl fmt::Display for SysctlKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// How the kernel reads a key's value. It prints a set in its own order and form.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    /// A word, a number, or a fixed count of numbers.
    Fields,
    Text,
    /// A set of ports, CPUs or ICMP types: `6817,29500-29501`.
    Ranges,
    /// A set of CPUs in hex: `00000000,000000f0`.
    Mask,
    /// A set of names.
    Words,
}

impl Syntax {
    pub fn same(self, a: &str, b: &str) -> bool {
        match self {
            _ if a == b => true,
            Self::Fields | Self::Text => false,
            Self::Ranges => a.parse::<IdSet>().is_ok_and(|a| b.parse() == Ok(a)),
            Self::Mask => IdSet::from_mask(a).is_some_and(|a| IdSet::from_mask(b) == Some(a)),
            Self::Words => {
                a.split_whitespace().collect::<BTreeSet<_>>() == b.split_whitespace().collect()
            }
        }
    }
}

/// Two sysctls that zero each other, kept as one knob whose value is `ratio amount`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Twins {
    Dirty,
    DirtyBackground,
    Overcommit,
}

impl Twins {
    pub const ALL: [Self; 3] = [Self::Dirty, Self::DirtyBackground, Self::Overcommit];

    pub fn names(self) -> [&'static str; 2] {
        match self {
            Self::Dirty => ["vm.dirty_ratio", "vm.dirty_bytes"],
            Self::DirtyBackground => ["vm.dirty_background_ratio", "vm.dirty_background_bytes"],
            Self::Overcommit => ["vm.overcommit_ratio", "vm.overcommit_kbytes"],
        }
    }

    pub fn of(key: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|pair| pair.names().contains(&key))
    }

    /// The pair's value when `key` is set to `number`.
    pub fn value(self, key: &str, number: i128) -> Value {
        Value::from_numbers(
            self.names()
                .map(|name| if name == key { number } else { 0 }),
        )
    }

    /// Which of the two is in force: 0 for the ratio, 1 for the amount.
    pub(super) fn in_force(value: &Value) -> usize {
        usize::from(matches!(value.numbers().as_deref(), Some([0, amount]) if *amount != 0))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn both_spellings_reach_a_dotted_interface() {
        for text in [
            "net/ipv4/conf/eth0.100/arp_ignore",
            "net.ipv4.conf.eth0/100.arp_ignore",
        ] {
            assert_eq!(
                text.parse::<SysctlKey>().unwrap().path(),
                "/proc/sys/net/ipv4/conf/eth0.100/arp_ignore"
            );
        }
    }

    #[test]
    fn a_set_is_the_same_in_any_spelling() {
        for (syntax, kernels, same, other) in [
            (
                Syntax::Ranges,
                "6817,29500-29501",
                "29501,29500,6817",
                "6817,29500",
            ),
            (Syntax::Mask, "00000000,000000f0", "F0", "f"),
            (Syntax::Words, "reno cubic", "cubic reno", "reno"),
        ] {
            assert!(
                syntax.same(kernels, same) && !syntax.same(kernels, other),
                "{syntax:?}"
            );
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_key_leaves_proc_sys(text in "(vm|net|/proc/sys)?([./]{1,3}[a-z0]{0,3}){0,5}") {
            if let Ok(key) = text.parse::<SysctlKey>() {
                prop_assert!(key.path()[1..].split('/').all(|part| !["", ".", ".."].contains(&part)));
                prop_assert_eq!(key.to_string().parse(), Ok(key));
            }
        }
    }
}
