//! The resources that have a limit, and how systemd and /proc spell their amounts.

use crate::config::limits::LimitValue;
use crate::units::Bytes;

/// Each is 1024 times the one before it. systemd knows no other spelling, such as `k` or `MiB`.
const SUFFIXES: [char; 7] = ['B', 'K', 'M', 'G', 'T', 'P', 'E'];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ServiceResource {
    Memlock,
    Nofile,
    Stack,
    Nproc,
    Core,
}

impl ServiceResource {
    pub const ALL: [Self; 5] = [
        Self::Memlock,
        Self::Nofile,
        Self::Stack,
        Self::Nproc,
        Self::Core,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Memlock => "memlock",
            Self::Nofile => "nofile",
            Self::Stack => "stack",
            Self::Nproc => "nproc",
            Self::Core => "core",
        }
    }

    /// Our values for these are in KiB. systemd's and the kernel's are in bytes.
    pub fn is_size(self) -> bool {
        match self {
            Self::Memlock | Self::Stack | Self::Core => true,
            Self::Nofile | Self::Nproc => false,
        }
    }

    pub fn row_in_proc(self) -> &'static str {
        match self {
            Self::Memlock => "Max locked memory",
            Self::Nofile => "Max open files",
            Self::Stack => "Max stack size",
            Self::Nproc => "Max processes",
            Self::Core => "Max core file size",
        }
    }

    /// systemd knows neither `unlimited` nor `-1`.
    pub(super) fn parse(self, text: &str) -> Option<LimitValue> {
        if text == "infinity" {
            Some(LimitValue::Unlimited)
        } else if self.is_size() {
            kib(text).map(LimitValue::Count)
        } else {
            text.parse().ok().map(LimitValue::Count)
        }
    }

    pub(super) fn spell(self, amount: LimitValue) -> String {
        match amount {
            LimitValue::Unlimited => "infinity".to_owned(),
            LimitValue::Count(kib) if self.is_size() => Bytes::from_kib(kib).0.to_string(),
            LimitValue::Count(count) => count.to_string(),
        }
    }

    pub(super) fn show(self, amount: LimitValue) -> String {
        match amount {
            LimitValue::Count(kib @ 1..) if self.is_size() => Bytes::from_kib(kib).to_string(),
            LimitValue::Count(_) | LimitValue::Unlimited => amount.to_string(),
        }
    }
}

/// Such as `65536`, `1.5G` or `1G 512M`.
fn kib(text: &str) -> Option<u64> {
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
    Some(kib as u64)
}
