//! How much memory logins and container runtimes may lock.

use crate::config::limits::{self, LimitValue, SoftOrHard};
use crate::config::systemd::{self, Unit};
use crate::machine::Machine;
use crate::units::Bytes;

const DEFAULT: Bytes = Bytes(8 << 20);
const SERVICES: [MemlockHolder; 3] = [
    MemlockHolder::Docker,
    MemlockHolder::Containerd,
    MemlockHolder::Slurmd,
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MemlockHolder {
    Logins,
    Docker,
    Containerd,
    Slurmd,
}

impl MemlockHolder {
    /// A service goes by the name of its unit.
    pub fn name(self) -> &'static str {
        match self {
            Self::Logins => "logins",
            Self::Docker => "docker.service",
            Self::Containerd => "containerd.service",
            Self::Slurmd => "slurmd.service",
        }
    }
}

#[derive(Debug)]
pub struct Memlock {
    pub holder: MemlockHolder,
    /// None is unlimited.
    pub limit: Option<Bytes>,
}

impl Machine<'_> {
    pub(super) fn memlock(&self) -> Vec<Memlock> {
        let mut limits = vec![Memlock {
            holder: MemlockHolder::Logins,
            limit: self.login_memlock(),
        }];
        let default = match systemd::manager_setting(&self.files, "DefaultLimitMEMLOCK") {
            Some(value) => soft_limit(&value),
            None => Some(DEFAULT),
        };
        for holder in SERVICES {
            if let Some(unit) = self.or_gap(Unit::read(self.host, holder.name())) {
                let own = unit.values("LimitMEMLOCK").pop();
                let limit = own.map_or(default, soft_limit);
                limits.push(Memlock { holder, limit });
            }
        }
        limits
    }

    fn login_memlock(&self) -> Option<Bytes> {
        let lines = self.or_gap(limits::read(self.host));
        let configured = lines
            .iter()
            .rfind(|line| line.sets("*", SoftOrHard::Soft, "memlock"));
        let limit = match configured {
            Some(line) => Some(line.amount),
            // Our own limit comes second, since it says little when a service runs us.
            None => self.or_gap(limits::memlock_of(self.host, "self", SoftOrHard::Soft)),
        };
        match limit {
            Some(LimitValue::Count(kib)) => Some(Bytes::from_kib(kib)),
            Some(LimitValue::Unlimited) => None,
            None => Some(DEFAULT),
        }
    }
}

/// Of systemd's `soft:hard`. `unlimited`, `infinity` and `-1` are no limit.
fn soft_limit(text: &str) -> Option<Bytes> {
    let soft = text.trim().split(':').next()?;
    match soft.parse() {
        Ok(bytes) => Some(Bytes(bytes)),
        // It may have a suffix, as in `64M`.
        Err(_) => soft.parse().ok(),
    }
}
