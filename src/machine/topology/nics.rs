//! The NICs that a job's traffic would use.

use crate::machine::Machine;
use crate::machine::inventory::slot_of;

/// PCI's classes for Ethernet and InfiniBand controllers.
const NETWORK_CLASSES: [u16; 2] = [0x0200, 0x0207];

#[derive(PartialEq)]
pub(super) struct FastNic {
    pub name: String,
    pub address: String,
}

impl Machine<'_> {
    /// The RDMA devices, or where there are none, every network controller.
    pub(super) fn fast_nics(&self) -> Vec<FastNic> {
        let rdma = self.rdma_nics();
        if rdma.is_empty() {
            self.network_controllers()
        } else {
            rdma
        }
    }

    fn rdma_nics(&self) -> Vec<FastNic> {
        let mut nics = vec![];
        for port in self.rdma_ports() {
            if port.is_for_jobs()
                && let Some(address) = port.address
            {
                let name = port.device;
                nics.push(FastNic { name, address });
            }
        }
        // A device can have several ports.
        nics.dedup();
        nics.sort_by(|a, b| a.address.cmp(&b.address));
        nics
    }

    fn network_controllers(&self) -> Vec<FastNic> {
        let management_slots = self.switch_management_slots();
        let mut nics = vec![];
        for device in self.or_gap(self.pci_devices()) {
            if NETWORK_CLASSES.contains(&device.class)
                && !management_slots.contains(&slot_of(&device.address))
            {
                let address = device.address.to_string();
                let interface = self.names(&device.file("net")).pop();
                let name = interface.unwrap_or_else(|| address.clone());
                nics.push(FastNic { name, address });
            }
        }
        nics
    }
}
