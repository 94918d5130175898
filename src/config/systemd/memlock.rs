//! How much memory a service may lock.

use super::{ProcessSetting, ServiceResource, SettingsOf, Unit, manager_settings};
use crate::config::limits::{DEFAULT_MEMLOCK, LimitValue};
use crate::host::{Host, Reading};

/// The soft limit, in KiB.
pub fn memlock(host: &Host, service: &Unit) -> Reading<LimitValue> {
    if let Some(own) = soft_memlock(service, SettingsOf::Service) {
        return Ok(own);
    }
    let default = soft_memlock(&manager_settings(host)?, SettingsOf::Manager);
    Ok(default.unwrap_or(DEFAULT_MEMLOCK))
}

fn soft_memlock(unit: &Unit, of: SettingsOf) -> Option<LimitValue> {
    for (setting, _) in ProcessSetting::all_in(unit, of) {
        if let ProcessSetting::Limit { resource, soft, .. } = setting
            && resource == ServiceResource::Memlock
        {
            return Some(soft);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn soft_limit(text: &str) -> Option<LimitValue> {
        let unit = Unit::of_file("", &format!("[Service]\nLimitMEMLOCK={text}"));
        soft_memlock(&unit, SettingsOf::Service)
    }

    #[test]
    fn a_limit_is_read_as_systemd_reads_it() {
        for (text, kib) in [
            ("65536", 64),
            ("64K", 64),
            ("64 M", 64 << 10),
            ("1.5G", 1536 << 10),
            ("1G 512M", 1536 << 10),
            ("1G:infinity", 1 << 20),
        ] {
            assert_eq!(soft_limit(text), Some(LimitValue::Count(kib)), "{text}");
        }
        assert_eq!(soft_limit("infinity"), Some(LimitValue::Unlimited));
        for text in [
            "",
            "64k",
            "64KB",
            "64MiB",
            "-1",
            "unlimited",
            "Infinity",
            "\"infinity\"",
            "infinity # why",
            "infinity:1G",
            "2G:1G",
        ] {
            assert_eq!(soft_limit(text), None, "{text}");
        }
    }
}
