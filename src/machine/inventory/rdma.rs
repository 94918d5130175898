//! The ports of RDMA devices.

use schemars::JsonSchema;
use serde::Serialize;

use super::switch_ports::slot_of;
use crate::machine::Machine;

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct RdmaPort {
    pub device: String,
    pub port: u32,
    /// Its PCI address.
    pub address: Option<String>,
    pub active: bool,
    pub state: Option<String>,
    pub rate: Option<String>,
    /// `InfiniBand` or `Ethernet`.
    pub link_layer: Option<String>,
    pub firmware: Option<String>,
    pub interface: Option<String>,
    /// Of its interface.
    pub mtu: Option<u32>,
    /// Whether it only manages the board's NVLink switches.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub manages_switches: bool,
}

impl RdmaPort {
    /// False for a port that can never carry a job's traffic, whatever its state.
    pub fn is_for_jobs(&self) -> bool {
        !self.manages_switches
    }
}

impl Machine<'_> {
    pub fn rdma_ports(&self) -> Vec<RdmaPort> {
        let management_slots = self.switch_management_slots();
        let mut ports = vec![];
        for device in self.or_gap(self.rdma_devices()) {
            ports.extend(self.ports_of(&device, &management_slots));
        }
        ports
    }

    fn ports_of(&self, device: &str, management_slots: &[&str]) -> Vec<RdmaPort> {
        let folder = format!("/sys/class/infiniband/{device}");
        let address = self.pci_address_behind(&format!("{folder}/device"));
        let slot = address.as_deref().map(slot_of);
        let manages_switches = slot.is_some_and(|slot| management_slots.contains(&slot));
        let mut interfaces = self.names(&format!("{folder}/device/net")).into_iter();
        let mut ports = vec![];
        for port in self.numbered(&format!("{folder}/ports"), "") {
            let port_folder = format!("{folder}/ports/{port}");
            let state = self.port_state(&port_folder);
            let interface = interfaces.next();
            ports.push(RdmaPort {
                device: device.to_owned(),
                port,
                address: address.clone(),
                active: state.as_deref() == Some("active"),
                state,
                rate: self.word(&format!("{port_folder}/rate")),
                link_layer: self.word(&format!("{port_folder}/link_layer")),
                firmware: self.word(&format!("{folder}/fw_ver")),
                mtu: interface
                    .as_ref()
                    .and_then(|name| self.value(&format!("/sys/class/net/{name}/mtu"))),
                interface,
                manages_switches,
            });
        }
        ports
    }

    /// None for a device that is not on PCI.
    fn pci_address_behind(&self, link: &str) -> Option<String> {
        let path = self.host.resolve(link).ok()?;
        let name = path.rsplit('/').next()?;
        if !name.contains(':') {
            return None;
        }
        Some(name.to_owned())
    }

    /// The file reads `4: ACTIVE`.
    fn port_state(&self, port_folder: &str) -> Option<String> {
        let state = self.word(&format!("{port_folder}/state"))?;
        Some(state.rsplit(' ').next()?.to_lowercase())
    }
}
