//! Access Control Services on the PCIe switch ports above GPUs.

use std::collections::BTreeSet;

use crate::host::ConfigSpace;
use crate::knob::Acs;
use crate::machine::Machine;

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
        let space = ConfigSpace::open(self.host, address).ok()??;
        let acs = Acs::of(&space).ok()?;
        Some(acs.is_some_and(|acs| acs.redirect_bits() != 0))
    }
}
