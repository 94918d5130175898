//! The rules that journal format 1 can hold. The first release would misread any other.
//!
//! These lists are released and closed.

use super::{Rule, Tuner};

const FIELDS: [&str; 23] = [
    "cpu.governor",
    "cpu.max_idle_latency_us",
    "cpu.boost",
    "cpu.energy_preference",
    "cpu.prefetch",
    "cpu.max_frequency",
    "numa.balancing",
    "numa.zone_reclaim_mode",
    "hugepages.transparent",
    "hugepages.defrag",
    "hugepages.pools",
    "hugepages.max_share",
    "gpu.persistence",
    "gpu.power_limit",
    "gpu.locked_clocks",
    "gpu.compute_mode",
    "gpu.target_temperature",
    "devices.pci_runtime_pm",
    "devices.nvme_read_ahead",
    "devices.rdma_mtu",
    "devices.modules",
    "devices.limits",
    "devices.hugetlbfs",
];
/// These are read in any case and with any separators, and are loaded even if blacklisted.
pub const FIRST_MODULES: [&str; 4] = ["tcp_bbr", "sch_fq", "ib_umad", "nvidia_peermem"];
const LIMITS: [&str; 2] = ["memlock", "nofile"];

impl Rule {
    pub fn needs_format_2(&self) -> bool {
        if self.precedence > 0 || !self.unknown.is_empty() {
            return true;
        }
        let tuner = self.key.tuner();
        // Any variable fits, and an expectation is never stored.
        if tuner == Tuner::Env || tuner == Tuner::Expect {
            return false;
        }
        if tuner == Tuner::Sysctl {
            return self.key.is_pattern() || self.value == "keep";
        }
        let part = self.key.part().unwrap_or_default();
        match self.key.field() {
            "devices.modules" => !FIRST_MODULES.contains(&part),
            "devices.limits" => !LIMITS.contains(&part),
            "gpu.locked_clocks" => self.value == "max",
            field => !FIELDS.contains(&field),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::target::{About, Key};

    #[test]
    fn only_what_the_first_release_could_read_fits_format_1() {
        for (key, value, expected) in [
            ("vm.swappiness", "10", false),
            ("env.NCCL_DEBUG", "WARN", false),
            ("gpu.locked_clocks.0", "2200 MHz", false),
            ("devices.modules.tcp_bbr", "true", false),
            ("devices.limits.nofile", "4096", false),
            ("net.ipv4.conf.*.rp_filter", "0", true),
            ("net.ipv4.conf.all.rp_filter", "keep", true),
            ("gpu.locked_clocks.0", "max", true),
            ("devices.modules.sunrpc", "true", true),
            ("devices.limits.stack", "unlimited", true),
            ("devices.acs_redirect", "false", true),
            ("cmdline.iommu", "pt", true),
        ] {
            let mut rule = Rule::new(Key::new(key), About::default());
            rule.value = value.to_owned();
            assert_eq!(rule.needs_format_2(), expected, "{key} = {value}");
        }
    }
}
