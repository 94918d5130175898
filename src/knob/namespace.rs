//! A container has its own copy of some knobs, with the name of the host's and often its value too.

use super::{Fault, SysctlKey};
use crate::host::{Host, Namespace, NetworkFolder};

/// How the names of the sysctls begin that each namespace has its own of.
const SYSCTLS: [(&str, Namespace); 9] = [
    ("net.", Namespace::Network),
    ("kernel.shm", Namespace::Ipc),
    ("kernel.msg", Namespace::Ipc),
    ("kernel.sem", Namespace::Ipc),
    ("kernel.auto_msgmni", Namespace::Ipc),
    ("fs.mqueue.", Namespace::Ipc),
    ("kernel.hostname", Namespace::Uts),
    ("kernel.domainname", Namespace::Uts),
    ("user.", Namespace::User),
];

pub fn require_host_namespace(host: &Host, namespace: Namespace) -> Result<(), Fault> {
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

pub fn require_host_path(host: &Host, path: &str) -> Result<(), Fault> {
    if host.is_beside_state(path) {
        return Ok(());
    }
    let advice = match host.place_for_mount(path) {
        Some(_) if !path.starts_with("/etc/") => "leave it out with --skip".to_owned(),
        Some(place) => format!("mount it or its folder, so that it is at {place}"),
        None => "run it on the host".to_owned(),
    };
    Err(Fault::Failed(format!(
        "the host's {path} is not visible from this container; {advice}"
    )))
}

fn require_mounted_network(host: &Host, folder: &NetworkFolder) -> Result<(), Fault> {
    if folder.shows_first_network(host) {
        return Ok(());
    }
    let path = folder.path;
    let place = host.place_for_mount(path).unwrap_or_default();
    Err(Fault::Failed(format!(
        "the host's value is not visible from this container's network; \
         mount a volume that binds the host's {path} at {place}"
    )))
}

impl SysctlKey {
    /// Fails if this process would see a container's copy.
    pub fn require_host_value(&self, host: &Host) -> Result<(), Fault> {
        let Some(namespace) = self.namespace(host) else {
            return Ok(());
        };
        let path = self.path();
        if let Some(folder) = host.network_folder_to_mount(&path) {
            return require_mounted_network(host, &folder);
        }
        require_host_namespace(host, namespace)
    }

    fn namespace(&self, host: &Host) -> Option<Namespace> {
        let name = self.name();
        // Recent kernels show these host-wide limits in every namespace.
        let is_buffer_limit =
            name.starts_with("net.core.rmem_") || name.starts_with("net.core.wmem_");
        if is_buffer_limit && host.exists(&self.path()) == Ok(true) {
            return None;
        }
        for (prefix, namespace) in SYSCTLS {
            if name.starts_with(prefix) {
                return Some(namespace);
            }
        }
        if name == "vm.memfd_noexec" || (name == "kernel.pid_max" && !has_one_pid_max(host)) {
            return Some(Namespace::Pid);
        }
        None
    }
}

/// Since Linux 6.14, each PID namespace has its own.
fn has_one_pid_max(host: &Host) -> bool {
    let Ok(Some(release)) = host.text("/proc/sys/kernel/osrelease") else {
        return false;
    };
    let numbers = release.split(['.', '-']);
    let version: Vec<u32> = numbers.map_while(|number| number.parse().ok()).collect();
    !version.is_empty() && version < vec![6, 14]
}
