//! Who made the machine, which boot this is, and whether we see the host or a container.

use super::Machine;
use crate::host::{BOOT_ID, Reading};
use crate::knob::Name;

/// The kernel's fixed inode number for the host's IPC namespace.
const HOST_IPC: &str = "ipc:[4026531839]";

/// Tells one machine from its clone, and one boot from the next.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Identity {
    pub machine: Option<Name>,
    pub boot: Option<String>,
}

impl Machine<'_> {
    /// With single spaces: one vendor writes `Dell  Inc.`.
    pub fn dmi(&self, field: &str) -> Reading<Option<String>> {
        let text = self.host.text(&format!("/sys/class/dmi/id/{field}"))?.unwrap_or_default();
        Ok(Some(text.split_whitespace().collect::<Vec<_>>().join(" ")).filter(|text| !text.is_empty()))
    }

    pub fn product(&self) -> Option<String> {
        let name = self.or_gap(self.dmi("product_name"))?.replace('_', " ");
        let vendor = self.or_gap(self.dmi("sys_vendor"));
        let vendor = vendor.filter(|vendor| vendor.split(' ').next() != name.split(' ').next());
        Some(vendor.map_or(name.clone(), |vendor| format!("{vendor} {name}")))
    }

    pub fn identity(&self) -> Reading<Identity> {
        let id = self.host.text("/etc/machine-id")?.filter(|id| !id.is_empty() && id != "uninitialized");
        Ok(Identity {
            // systemd asks that the id itself never be stored.
            machine: id.map(|id| Name::digest(format!("dgx-tune {id}").as_bytes())),
            boot: self.host.text(BOOT_ID)?.filter(|id| !id.is_empty()),
        })
    }

    pub fn has_boot_parameter(&self, parameter: &str) -> Reading<bool> {
        Ok(self.host.text("/proc/cmdline")?.is_some_and(|line| line.split_whitespace().any(|word| word == parameter)))
    }

    /// A tree mounted read-only for `--root` says nothing about where we run.
    pub fn is_container(&self) -> bool {
        ["/.dockerenv", "/run/.containerenv", "/run/systemd/container"].iter().any(|marker| self.has(marker))
            || (self.is_live() && self.host.is_read_only("/sys"))
    }

    /// Why the host's value of a sysctl cannot be seen from here.
    pub fn hides_sysctl(&self, key: &str, path: &str) -> Option<&'static str> {
        const IPC: [&str; 4] = ["kernel.shm", "kernel.msg", "kernel.sem", "fs.mqueue."];
        if key.starts_with("net.") {
            let private = (self.is_live() || self.is_container()) && !self.has("/proc/sys/net/core/netdev_max_backlog");
            // Recent kernels show these host-wide limits in every namespace.
            let shared = || (key.starts_with("net.core.rmem_") || key.starts_with("net.core.wmem_")) && self.has(path);
            return (private && !shared()).then_some(
                "the host's value is not visible from this container's network; run it with --network host",
            );
        }
        let private = || self.host.link("/proc/self/ns/ipc").is_ok_and(|namespace| namespace != HOST_IPC);
        (IPC.iter().any(|prefix| key.starts_with(prefix)) && private())
            .then_some("the host's value is not visible from this container; run it with --ipc host")
    }
}
