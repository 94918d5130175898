//! Disks, RDMA interfaces and kernel modules.

use super::Machine;
use crate::knob::Name;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Module {
    /// Loaded, or built in.
    Present,
    Loadable,
    Missing,
}

impl Machine<'_> {
    /// Namespaces such as nvme0n1, not the hidden paths to them (nvme0c0n1).
    pub fn nvme_disks(&self) -> Vec<Name> {
        let disks = self.host.list("/sys/block");
        disks
            .iter()
            .filter(|name| name.starts_with("nvme") && !name.contains('c'))
            .filter_map(|name| Name::new(name))
            .collect()
    }

    pub fn rdma_devices(&self) -> Vec<String> {
        self.host.list("/sys/class/infiniband")
    }

    pub fn rdma_interfaces(&self) -> Vec<Name> {
        let of = |device: &String| self.host.list(&format!("/sys/class/infiniband/{device}/device/net"));
        let mut names: Vec<Name> =
            self.rdma_devices().iter().flat_map(of).filter_map(|name| Name::new(&name)).collect();
        names.sort();
        names.dedup();
        names
    }

    /// Whether it has an IPv4 address to reach others from.
    pub fn has_route_through(&self, interface: &str) -> bool {
        self.host
            .text("/proc/net/route")
            .is_some_and(|routes| routes.lines().any(|route| route.split('\t').next() == Some(interface)))
    }

    pub fn module(&self, name: &str) -> Module {
        let release = self.sysctl("kernel/osrelease").unwrap_or_default();
        let listed_in = |index: &str| {
            let modules = self.host.text(&format!("/lib/modules/{release}/{index}")).unwrap_or_default();
            let mut files = modules.lines().filter_map(|line| line.split_once(".ko")?.0.rsplit('/').next());
            files.any(|file| file.replace('-', "_") == name)
        };
        if self.has(&format!("/sys/module/{name}")) || listed_in("modules.builtin") {
            Module::Present
        } else if listed_in("modules.dep") {
            Module::Loadable
        } else {
            Module::Missing
        }
    }

    /// nvidia-peermem registers through this call, which only some builds of ib_core have.
    pub fn accepts_peer_memory(&self) -> bool {
        self.host.text("/proc/kallsyms").is_some_and(|symbols| symbols.contains("ib_register_peer_memory_client"))
    }

    pub fn sysctl_names(&self) -> Vec<String> {
        self.host.sysctl_names()
    }

    pub fn sysctl(&self, path: &str) -> Option<String> {
        self.host.text(&format!("/proc/sys/{path}"))
    }
}
