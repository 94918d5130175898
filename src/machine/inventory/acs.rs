//! Access Control Services on the PCIe switch ports above GPUs.

use std::collections::BTreeSet;

use crate::machine::Machine;

/// All that an ordinary user may read of a device's configuration.
const PUBLIC_BYTES: usize = 64;
const FIRST_EXTENDED_CAPABILITY: usize = 0x100;
/// The list of a broken device may loop.
const MOST_CAPABILITIES: usize = 1024;
const ACS_ID: u32 = 0x000d;
/// Request and completion redirect, and egress control: what `pci=disable_acs_redir` clears.
const REDIRECT: u32 = 0x2c;

impl Machine<'_> {
    /// Each port, and whether it redirects peer traffic; none where only root can tell.
    pub(super) fn acs(&self) -> Vec<(String, Option<bool>)> {
        let mut ports = BTreeSet::new();
        for gpu in self.or_gap(self.pci_gpus()) {
            // After the host bridge and the root port come the ports of switches.
            ports.extend(self.bridges_above(gpu).into_iter().skip(2));
        }
        let mut found = vec![];
        for address in ports {
            let redirects = self.redirects(&address);
            found.push((address, redirects));
        }
        found
    }

    fn redirects(&self, address: &str) -> Option<bool> {
        let path = format!("/sys/bus/pci/devices/{address}/config");
        let config = self.host.read_bytes(&path).ok()?;
        if config.len() <= PUBLIC_BYTES {
            return None;
        }
        Some(control_register(&config).is_some_and(|bits| bits & REDIRECT != 0))
    }
}

/// Walks the extended capabilities. Each header holds an id, and the offset of the next one.
fn control_register(config: &[u8]) -> Option<u32> {
    let mut offset = FIRST_EXTENDED_CAPABILITY;
    for _ in 0..MOST_CAPABILITIES {
        let header = dword(config, offset)?;
        if header & 0xffff == ACS_ID {
            return Some(dword(config, offset + 4)? >> 16);
        }
        offset = (header >> 20) as usize & !3;
        if offset < FIRST_EXTENDED_CAPABILITY {
            break;
        }
    }
    None
}

fn dword(config: &[u8], offset: usize) -> Option<u32> {
    let bytes = config.get(offset..)?.first_chunk()?;
    Some(u32::from_le_bytes(*bytes))
}
