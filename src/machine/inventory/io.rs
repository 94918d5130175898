//! PCI devices, disks and network ports.

use schemars::JsonSchema;
use serde::Serialize;

use crate::machine::{Machine, PciDevice, PciId};
use crate::units::Bytes;

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Pci {
    pub address: String,
    pub id: PciId,
    /// Base class and subclass in hex: `0302`.
    pub class: String,
    pub driver: Option<String>,
    pub node: Option<u32>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Disk {
    pub name: String,
    pub model: Option<String>,
    pub firmware: Option<String>,
    pub serial: Option<String>,
    pub bytes: Option<Bytes>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Nic {
    pub name: String,
    pub driver: Option<String>,
    pub state: Option<String>,
    pub mbit_per_s: Option<u32>,
    pub mtu: Option<u32>,
    pub mac: Option<String>,
}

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
}

impl Machine<'_> {
    pub(super) fn pci_inventory(&self) -> Vec<Pci> {
        let entry = |device: &PciDevice| Pci {
            address: device.address.to_string(),
            id: device.id,
            class: format!("{:04x}", device.class),
            driver: self.driver_of(device),
            node: self.value(&device.file("numa_node")),
        };
        self.or_gap(self.pci_devices()).iter().map(entry).collect()
    }

    pub(super) fn disks(&self) -> Vec<Disk> {
        const SECTOR: Bytes = Bytes(512);
        let disk = |name: &crate::knob::Name| {
            let file = |file| self.word(&format!("/sys/block/{name}/device/{file}"));
            let bytes = self
                .value(&format!("/sys/block/{name}/size"))
                .map(|sectors| SECTOR.times(sectors));
            Disk {
                name: name.to_string(),
                model: file("model"),
                firmware: file("firmware_rev"),
                serial: file("serial"),
                bytes,
            }
        };
        self.or_gap(self.nvme_disks()).iter().map(disk).collect()
    }

    /// Those with hardware behind them: a Kubernetes node has hundreds without.
    pub(super) fn nics(&self) -> Vec<Nic> {
        let nic = |name: String| {
            let path = |file| format!("/sys/class/net/{name}/{file}");
            self.has(&path("device")).then(|| Nic {
                driver: self.host.link_name(&path("device/driver")),
                state: self.word(&path("operstate")),
                mbit_per_s: self.value(&path("speed")),
                mtu: self.value(&path("mtu")),
                mac: self.word(&path("address")),
                name: name.clone(),
            })
        };
        self.names("/sys/class/net")
            .into_iter()
            .filter_map(nic)
            .collect()
    }

    pub fn rdma_ports(&self) -> Vec<RdmaPort> {
        let mut ports = vec![];
        for device in self.or_gap(self.rdma_devices()) {
            let folder = format!("/sys/class/infiniband/{device}");
            let interfaces = self.names(&format!("{folder}/device/net"));
            let address = self
                .host
                .resolve(&format!("{folder}/device"))
                .ok()
                .and_then(|path| path.rsplit('/').next().map(str::to_owned));
            for (index, port) in self
                .numbered(&format!("{folder}/ports"), "")
                .into_iter()
                .enumerate()
            {
                let file = |name| self.word(&format!("{folder}/ports/{port}/{name}"));
                // `4: ACTIVE`
                let state = file("state")
                    .map(|state| state.rsplit(' ').next().unwrap_or_default().to_lowercase());
                let interface = interfaces.get(index).cloned();
                ports.push(RdmaPort {
                    device: device.clone(),
                    port,
                    address: address.clone().filter(|address| address.contains(':')),
                    active: state.as_deref() == Some("active"),
                    state,
                    rate: file("rate"),
                    link_layer: file("link_layer"),
                    firmware: self.word(&format!("{folder}/fw_ver")),
                    mtu: interface
                        .as_ref()
                        .and_then(|name| self.value(&format!("/sys/class/net/{name}/mtu"))),
                    interface,
                });
            }
        }
        ports
    }
}
