//! Keys under /proc/sys: how they and their values are spelt.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{Name, Value};
use crate::error::Invalid;
use crate::units::IdSet;

/// Dotted as in sysctl.d, with a `/` for a dot inside a name: `net.ipv4.conf.eth0/100.arp_ignore`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct SysctlKey(String);

/// The names that stand in an interface's place in a key, and are no interface.
pub const ALL: &str = "all";
pub const DEFAULT: &str = "default";

/// The parts of a key like `net.ipv4.conf.eth0.rp_filter`.
pub struct PerInterface<'a> {
    pub folder: &'a str,
    pub interface: &'a str,
    pub setting: &'a str,
}

pub(super) fn swap_separators(text: &str) -> String {
    let mut swapped = String::with_capacity(text.len());
    for character in text.chars() {
        swapped.push(match character {
            '.' => '/',
            '/' => '.',
            other => other,
        });
    }
    swapped
}

impl SysctlKey {
    /// Keys that another section owns, and their names there.
    const OWNED: [(&str, &str); 2] = [
        ("kernel.numa_balancing", "numa.balancing"),
        ("vm.zone_reclaim_mode", "numa.zone_reclaim_mode"),
    ];

    /// As in sysctl.d, the first separator says which of the two divides the names.
    pub fn dotted(text: &str) -> String {
        let text = text.trim();
        let text = text.strip_prefix("/proc/sys/").unwrap_or(text);
        if text.matches(['.', '/']).next() == Some("/") {
            swap_separators(text)
        } else {
            text.to_owned()
        }
    }

    /// For keys that this program spells itself.
    pub fn builtin(key: &'static str) -> Self {
        Self(key.to_owned())
    }

    pub fn path(&self) -> String {
        format!("/proc/sys/{}", swap_separators(&self.0))
    }

    /// Its name in profiles and reports.
    pub fn name(&self) -> &str {
        for (key, name) in Self::OWNED {
            if key == self.0 {
                return name;
            }
        }
        &self.0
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

    pub(super) fn per_interface(&self) -> Option<PerInterface<'_>> {
        let (rest, setting) = self.0.rsplit_once('.')?;
        let (folder, interface) = rest.rsplit_once('.')?;
        let has_interfaces = folder.ends_with(".conf") || folder.ends_with(".neigh");
        if !folder.starts_with("net.") || !has_interfaces {
            return None;
        }
        Some(PerInterface {
            folder,
            interface,
            setting,
        })
    }

    /// The real interface that it belongs to.
    pub(super) fn interface_name(&self) -> Option<String> {
        match self.per_interface()?.interface {
            ALL | DEFAULT => None,
            name => Some(name.replace('/', ".")),
        }
    }

    pub(super) fn on_interface(&self, interface: &str) -> Option<Self> {
        let parts = self.per_interface()?;
        Self::for_interface(parts.folder, interface, parts.setting)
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
        let key = Self::dotted(text);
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
    pub(super) fn equality(self) -> fn(&Value, &Value) -> bool {
        match self {
            Self::Fields | Self::Text => Value::satisfies,
            Self::Ranges => |a, b| same_set(a, b, |text| text.parse::<IdSet>().ok()),
            Self::Mask => |a, b| same_set(a, b, IdSet::from_mask),
            Self::Words => |a, b| same_set(a, b, words),
        }
    }
}

fn same_set<S: PartialEq>(a: &Value, b: &Value, parse: fn(&str) -> Option<S>) -> bool {
    match (a.text().and_then(parse), b.text().and_then(parse)) {
        (Some(a), Some(b)) => a == b,
        _ => a == b,
    }
}

fn words(text: &str) -> Option<BTreeSet<String>> {
    Some(text.split_whitespace().map(str::to_owned).collect())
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
            let holds = syntax.equality();
            assert!(holds(&Value::new(kernels), &Value::new(same)), "{syntax:?}");
            assert!(
                !holds(&Value::new(kernels), &Value::new(other)),
                "{syntax:?}"
            );
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_key_leaves_proc_sys(text in "(vm|net|/proc/sys)?([./]{1,3}[a-z0]{0,3}){0,5}") {
            if let Ok(key) = text.parse::<SysctlKey>() {
                for part in key.path()[1..].split('/') {
                    prop_assert!(!["", ".", ".."].contains(&part));
                }
                prop_assert_eq!(key.to_string().parse(), Ok(key));
            }
        }
    }
}
