//! How much memory a service may lock.

use super::{Unit, manager_settings};
use crate::config::limits::{DEFAULT_MEMLOCK, LimitValue};
use crate::host::{Host, Reading};

/// Each is 1024 times the one before it. systemd knows no other spelling, such as `k` or `MiB`.
const SUFFIXES: [char; 7] = ['B', 'K', 'M', 'G', 'T', 'P', 'E'];

/// The soft limit, in KiB.
pub fn memlock(host: &Host, service: &Unit) -> Reading<LimitValue> {
    if let Some(own) = last_valid(&service.values("Service", "LimitMEMLOCK")) {
        return Ok(own);
    }
    let manager = manager_settings(host)?;
    let default = last_valid(&manager.values("Manager", "DefaultLimitMEMLOCK"));
    Ok(default.unwrap_or(DEFAULT_MEMLOCK))
}

/// systemd ignores a limit that it cannot parse, and that includes an empty one.
fn last_valid(values: &[&str]) -> Option<LimitValue> {
    values.iter().rev().find_map(|value| soft_limit(value))
}

/// Of `soft:hard`, or of one value for both.
fn soft_limit(text: &str) -> Option<LimitValue> {
    let (soft, hard) = text.split_once(':').unwrap_or((text, text));
    let soft = limit(soft)?;
    if soft > limit(hard)? {
        return None;
    }
    Some(soft)
}

/// Such as `65536`, `1.5G` or `1G 512M`. systemd knows neither `unlimited` nor `-1`.
fn limit(text: &str) -> Option<LimitValue> {
    if text == "infinity" {
        return Some(LimitValue::Unlimited);
    }
    if text.is_empty() {
        return None;
    }
    let mut kib = 0.0;
    for part in text.split_inclusive(SUFFIXES) {
        let number = part.trim_end_matches(SUFFIXES).trim();
        if !number.chars().all(|c| c.is_ascii_digit() || c == '.') {
            return None;
        }
        let power = SUFFIXES.iter().position(|suffix| part.ends_with(*suffix));
        let bytes_each = 1024_f64.powi(power.unwrap_or(0) as i32);
        kib += number.parse::<f64>().ok()? * bytes_each / 1024.0;
    }
    Some(LimitValue::Count(kib as u64))
}

#[cfg(test)]
mod tests {
    use super::*;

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
