//! Knobs that a container has its own of. Such a copy has the name of the host's, and often its baseline too.

use super::{Fault, SysctlKey};
use crate::host::{Host, Namespace};

pub(super) fn require(host: &Host, namespace: Namespace) -> Result<(), Fault> {
    if host.shares(namespace) {
        return Ok(());
    }
    let (place, option) = match namespace {
        Namespace::Network => ("container's network", "--network host"),
        Namespace::Ipc => ("container", "--ipc host"),
        Namespace::Uts => ("container", "--uts host"),
        Namespace::Pid => ("container", "--pid host"),
        Namespace::User => ("container", "--userns host"),
    };
    Err(Fault::Failed(format!(
        "the host's value is not visible from this {place}; run it with {option}"
    )))
}

pub(super) fn require_hosts_path(host: &Host, path: &str) -> Result<(), Fault> {
    if host.is_beside_state(path) {
        return Ok(());
    }
    Err(Fault::Failed(format!(
        "the host's {path} is not visible from this container; run it on the host"
    )))
}

impl SysctlKey {
    pub fn require_hosts(&self, host: &Host) -> Result<(), Fault> {
        self.namespace(host)
            .map_or(Ok(()), |namespace| require(host, namespace))
    }

    fn namespace(&self, host: &Host) -> Option<Namespace> {
        let starts_with = |prefixes: &[&str]| {
            prefixes
                .iter()
                .any(|prefix| self.name().starts_with(prefix))
        };
        if starts_with(&["net.core.rmem_", "net.core.wmem_"])
            && host.exists(&self.path()) == Ok(true)
        {
            // Recent kernels show these host-wide limits in every namespace.
            None
        } else if starts_with(&["net."]) {
            Some(Namespace::Network)
        } else if starts_with(&[
            "kernel.shm",
            "kernel.msg",
            "kernel.sem",
            "kernel.auto_msgmni",
            "fs.mqueue.",
        ]) {
            Some(Namespace::Ipc)
        } else if starts_with(&["kernel.hostname", "kernel.domainname"]) {
            Some(Namespace::Uts)
        } else if starts_with(&["user."]) {
            Some(Namespace::User)
        } else if self.name() == "vm.memfd_noexec"
            || (self.name() == "kernel.pid_max" && !is_before_6_14(host))
        {
            Some(Namespace::Pid)
        } else {
            None
        }
    }
}

/// Until then there was one pid_max for all.
fn is_before_6_14(host: &Host) -> bool {
    let release = host
        .text("/proc/sys/kernel/osrelease")
        .unwrap_or_default()
        .unwrap_or_default();
    let version: Vec<u32> = release
        .split(['.', '-'])
        .map_while(|number| number.parse().ok())
        .collect();
    !version.is_empty() && version < vec![6, 14]
}
