//! Who made the machine, and which boot this is.

use super::Machine;
use crate::host::{BOOT_ID, Reading};
use crate::knob::Name;

/// Tells one machine from its clone, and one boot from the next.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct MachineIdentity {
    pub machine: Option<Name>,
    pub boot: Option<String>,
}

impl Machine<'_> {
    /// With single spaces: one vendor writes `Dell  Inc.`.
    pub fn dmi(&self, field: &str) -> Reading<Option<String>> {
        let text = self
            .host
            .text(&format!("/sys/class/dmi/id/{field}"))?
            .unwrap_or_default();
        Ok(Some(text.split_whitespace().collect::<Vec<_>>().join(" "))
            .filter(|text| !text.is_empty()))
    }

    pub fn product(&self) -> Option<String> {
        let name = self.or_gap(self.dmi("product_name"))?.replace('_', " ");
        let vendor = self.or_gap(self.dmi("sys_vendor"));
        let vendor = vendor.filter(|vendor| vendor.split(' ').next() != name.split(' ').next());
        Some(vendor.map_or(name.clone(), |vendor| format!("{vendor} {name}")))
    }

    pub fn identity(&self) -> Reading<MachineIdentity> {
        let id = self
            .host
            .text("/etc/machine-id")?
            .filter(|id| !id.is_empty() && id != "uninitialized");
        Ok(MachineIdentity {
            // systemd asks that the id itself never be stored.
            machine: id.map(|id| Name::digest(format!("dgx-tune {id}").as_bytes())),
            boot: self.host.text(BOOT_ID)?.filter(|id| !id.is_empty()),
        })
    }

    pub fn has_boot_parameter(&self, parameter: &str) -> Reading<bool> {
        Ok(self
            .host
            .text("/proc/cmdline")?
            .is_some_and(|line| line.split_whitespace().any(|word| word == parameter)))
    }
}
