//! Keys under /proc/sys: how they are spelt, and which ones are no settings at all.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::{Name, Value};
use crate::error::Invalid;

const AREAS: [&str; 10] = ["abi", "crypto", "debug", "dev", "fs", "kernel", "net", "sunrpc", "user", "vm"];

/// Why a key is refused, and the keys that it is said of.
const REFUSED: [(&str, &[&str]); 10] = [
    (
        "is a coarser name for its twin that ends in _ms, so writing it back would lose precision",
        &["net.*.route.gc_min_interval", "net.*.neigh.*.base_reachable_time", "net.*.neigh.*.retrans_time"],
    ),
    (
        "is a one-way switch: only a reboot undoes it",
        &[
            "kernel.modules_disabled",
            "kernel.kexec_load_disabled",
            "kernel.kexec_load_limit_*",
            "kernel.unprivileged_bpf_disabled",
            "kernel.yama.ptrace_scope",
            "kernel.tainted",
            "kernel.usermodehelper.*",
            "kernel.loadpin.enforce",
            "net.netfilter.nf_hooks_lwtunnel",
        ],
    ),
    (
        "is a write-only trigger or clears counters, so there is nothing to restore",
        &[
            "vm.drop_caches",
            "vm.compact_memory",
            "vm.stat_refresh",
            "vm.numa_stat",
            "net.*.route.flush",
            "fs.binfmt_misc.status",
        ],
    ),
    (
        "is a forwarding or IPv6 switch that overwrites every interface; undoing it breaks container networks",
        &["net.ipv4.ip_forward", "net.*.conf.*forwarding", "net.ipv6.conf.*.disable_ipv6"],
    ),
    (
        "names a program that the kernel runs as root",
        &["kernel.core_pattern", "kernel.modprobe", "kernel.hotplug", "kernel.poweroff_cmd", "fs.binfmt_misc.*"],
    ),
    (
        "refuses its own current value, so it could not be restored",
        &["kernel.max_rcu_stall_to_panic", "kernel.sched_energy_aware", "kernel.cad_pid"],
    ),
    (
        "is moved by the kernel itself",
        &[
            "kernel.ns_last_pid",
            "kernel.random.*id",
            "kernel.*_next_id",
            "fs.*-state",
            "fs.inode-nr",
            "fs.file-nr",
            "fs.quota.*",
        ],
    ),
    ("sets both kernel.nmi_watchdog and kernel.soft_watchdog, but reads back as one", &["kernel.watchdog"]),
    (
        "is a secret, and all users can read the journal",
        &["net.ipv4.tcp_fastopen_key", "net.ipv6.conf.*.stable_secret"],
    ),
    ("follows the writer's memory policy; hugepages.pools places pages by node", &["vm.nr_hugepages_mempolicy"]),
];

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
    const OWNED: [(&str, &str); 2] =
        [("kernel.numa_balancing", "numa.balancing"), ("vm.zone_reclaim_mode", "numa.zone_reclaim_mode")];

    /// For keys that this program spells itself.
    pub fn builtin(key: &'static str) -> Self {
        Self(key.to_owned())
    }

    pub fn path(&self) -> String {
        format!("/proc/sys/{}", swap_separators(&self.0))
    }

    /// Its name in profiles and reports.
    pub fn name(&self) -> &str {
        Self::OWNED.iter().find(|(key, _)| *key == self.0).map_or(&self.0, |(_, name)| name)
    }

    /// Splits `net.ipv4.conf.eth0.rp_filter` into its folder, interface and setting.
    pub(super) fn by_interface(&self) -> Option<(&str, &str, &str)> {
        let (rest, setting) = self.0.rsplit_once('.')?;
        let (folder, interface) = rest.rsplit_once('.')?;
        (folder.starts_with("net.") && (folder.ends_with(".conf") || folder.ends_with(".neigh")))
            .then_some((folder, interface, setting))
    }

    pub(super) fn for_interface(folder: &str, interface: &str, setting: &str) -> Option<Self> {
        format!("{folder}.{}.{setting}", swap_separators(interface)).parse().ok()
    }
}

impl FromStr for SysctlKey {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let text = text.trim();
        let text = text.strip_prefix("/proc/sys/").unwrap_or(text);
        // As in sysctl.d, the first separator says which of the two divides the names.
        let slashed = text.find(['.', '/']).is_some_and(|at| text[at..].starts_with('/'));
        let key = if slashed { swap_separators(text) } else { text.to_owned() };
        let path = swap_separators(&key);
        let example = "write it like vm.swappiness or \"net/ipv4/conf/eth0.100/arp_ignore\"";
        if path.split('/').any(|part| Name::new(part).is_none()) {
            return Err(Invalid::new(format!("`{text}` leaves /proc/sys or has an empty part"), example));
        }
        let Some((area, _)) = key.split_once('.').filter(|_| !key.contains([' ', '*', '?', '='])) else {
            return Err(Invalid::new(format!("`{text}` is not the name of one sysctl"), example));
        };
        if !AREAS.contains(&area) {
            return Err(Invalid::unknown("part of /proc/sys", area, &AREAS));
        }
        let matches =
            |pattern: &&str| *pattern == key || (pattern.contains('*') && WildMatch::new(pattern).matches(&key));
        match REFUSED.iter().find(|(_, keys)| keys.iter().any(matches)) {
            Some((why, _)) => Err(Invalid::new(
                format!("{key} is refused: it {why}"),
                "remove it from the profile; if you need it, set it yourself with sysctl",
            )),
            None => Ok(Self(key)),
        }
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
        Self::ALL.into_iter().find(|pair| pair.names().contains(&key))
    }

    /// The pair's value when `key` is set to `number`.
    pub fn value(self, key: &str, number: i128) -> Value {
        Value::from_numbers(self.names().map(|name| if name == key { number } else { 0 }))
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
        for text in ["net/ipv4/conf/eth0.100/arp_ignore", "net.ipv4.conf.eth0/100.arp_ignore"] {
            assert_eq!(text.parse::<SysctlKey>().unwrap().path(), "/proc/sys/net/ipv4/conf/eth0.100/arp_ignore");
        }
    }

    #[test]
    fn a_refused_key_is_refused_in_every_spelling() {
        for text in
            ["kernel.core_pattern", "kernel/core_pattern", "/proc/sys/kernel/core_pattern", "kernel/./core_pattern"]
        {
            assert!(text.parse::<SysctlKey>().is_err(), "{text}");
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
