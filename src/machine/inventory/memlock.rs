//! How much memory logins, containers and Slurm's jobs may lock.

use std::collections::BTreeSet;

use crate::config::limits::{self, DEFAULT_MEMLOCK, Limit, LimitValue, SoftOrHard};
use crate::config::systemd::{self, UnitFolders};
use crate::host::Reading;
use crate::machine::Machine;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum MemlockHolder {
    /// Everyone whom no line names.
    Logins,
    /// A user or a group that has lines of its own.
    LoginsOf(String),
    /// Docker's own options give them their limit.
    Containers,
    /// They inherit the limit of this service.
    ContainersUnder(&'static str),
    Slurmd,
}

#[derive(Debug)]
pub struct Memlock {
    pub holder: MemlockHolder,
    /// The soft one, in KiB.
    pub limit: Reading<LimitValue>,
}

impl Machine<'_> {
    pub(super) fn memlock(&self) -> Vec<Memlock> {
        let mut found = self.memlock_of_logins();
        let units = UnitFolders::list(self.host);
        match units.clone().and_then(|it| self.memlock_of_containers(&it)) {
            Ok(containers) => found.extend(containers),
            Err(unreadable) => found.push(Memlock {
                holder: MemlockHolder::Containers,
                limit: Err(unreadable),
            }),
        }
        let slurmd = units.and_then(|it| self.memlock_of_service(&it, "slurmd.service"));
        if let Some(limit) = slurmd.transpose() {
            let holder = MemlockHolder::Slurmd;
            found.push(Memlock { holder, limit });
        }
        found
    }

    fn memlock_of_logins(&self) -> Vec<Memlock> {
        let lines = limits::read(self.host);
        let mut found = vec![Memlock {
            holder: MemlockHolder::Logins,
            limit: lines
                .clone()
                .and_then(|it| self.memlock_of_domain(&it, "*")),
        }];
        let lines = self.or_gap(lines);
        let mut domains = BTreeSet::new();
        for line in &lines {
            let is_for_some = !["*", "root"].contains(&&*line.domain) && !line.is_for_all_people();
            if is_for_some && line.item == "memlock" {
                domains.insert(&line.domain);
            }
        }
        for domain in domains {
            found.push(Memlock {
                holder: MemlockHolder::LoginsOf(domain.clone()),
                limit: self.memlock_of_domain(&lines, domain),
            });
        }
        found
    }

    /// pam_limits cuts the soft limit to the hard one.
    fn memlock_of_domain(&self, lines: &[Limit], domain: &str) -> Reading<LimitValue> {
        let mut lowest = LimitValue::Unlimited;
        for side in [SoftOrHard::Soft, SoftOrHard::Hard] {
            let limit = match limits::deciding(lines, domain, side, "memlock") {
                Some(line) => line.amount,
                // Our own limit comes second, since it says little when a service runs us.
                None => limits::memlock_of(self.host, "self", side)?.unwrap_or(DEFAULT_MEMLOCK),
            };
            lowest = lowest.min(limit);
        }
        Ok(lowest)
    }

    /// Without a default in Docker's options, containers inherit the limit of containerd. That is
    /// Docker's own only where Docker has to start containerd itself. None without Docker.
    fn memlock_of_containers(&self, units: &UnitFolders) -> Reading<Option<Memlock>> {
        let daemon = self.docker_daemon(units)?;
        if let Some(default) = daemon.options.memlock {
            return Ok(Some(Memlock {
                holder: MemlockHolder::Containers,
                limit: Ok(default),
            }));
        }
        let Some(unit) = daemon.unit else {
            return Ok(None);
        };
        if !daemon.is_snap
            && let Some(limit) = self.memlock_of_service(units, "containerd.service")?
        {
            return Ok(Some(Memlock {
                holder: MemlockHolder::ContainersUnder("containerd"),
                limit: Ok(limit),
            }));
        }
        let service = if daemon.is_snap {
            "snap.docker.dockerd"
        } else {
            "docker"
        };
        Ok(Some(Memlock {
            holder: MemlockHolder::ContainersUnder(service),
            limit: systemd::memlock(self.host, &unit),
        }))
    }

    fn memlock_of_service(&self, units: &UnitFolders, name: &str) -> Reading<Option<LimitValue>> {
        match units.read(name)? {
            Some(unit) => systemd::memlock(self.host, &unit).map(Some),
            None => Ok(None),
        }
    }
}
