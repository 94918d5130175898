//! The variables that make a job use the cable between two DGX Sparks.

use std::collections::BTreeMap;

use crate::machine::Machine;
use crate::machine::inventory::RdmaPort;

const INTERFACE_VARIABLES: [&str; 4] = [
    "NCCL_SOCKET_IFNAME",
    "UCX_NET_DEVICES",
    "OMPI_MCA_btl_tcp_if_include",
    "GLOO_SOCKET_IFNAME",
];

/// Each socket of the ConnectX-7 shows as two devices, and one alone gives half the bandwidth.
pub struct Link<'a> {
    interface: &'a str,
    /// Both devices of each socket that has a cable.
    ports: Vec<&'a RdmaPort>,
}

impl<'a> Link<'a> {
    /// None if no cabled port has an interface that is up.
    pub fn find(all: &'a [RdmaPort], machine: &Machine) -> Option<Self> {
        let mut ports: Vec<&RdmaPort> = all.iter().filter(|port| has_cable(port, all)).collect();
        ports.sort_by_key(|port| (socket(port), &port.address));

        let up: Vec<&str> = ports
            .iter()
            .filter(|port| port.active)
            .filter_map(|port| port.interface.as_deref())
            .collect();
        let routed = up.iter().find(|name| machine.has_route_through(name));
        let interface = routed.or(up.first())?;
        Some(Self { interface, ports })
    }

    /// The GID index is left to NCCL: it differs between nodes and between boots.
    pub fn variables(&self) -> BTreeMap<String, String> {
        let mut variables = BTreeMap::new();
        for name in INTERFACE_VARIABLES {
            variables.insert(name.to_owned(), self.interface.to_owned());
        }
        let devices: Vec<&str> = self.ports.iter().map(|port| port.device.as_str()).collect();
        variables.insert("NCCL_IB_HCA".to_owned(), devices.join(","));
        variables
    }

    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = vec![];
        for port in &self.ports {
            if !port.active {
                warnings.push(format!(
                    "{} is down, so NCCL gets half of the link; bring its interface up",
                    port.device
                ));
            }
        }
        warnings
    }
}

/// The two devices of a socket have the same PCI function number.
fn socket(port: &RdmaPort) -> Option<char> {
    port.address.as_ref()?.chars().last()
}

fn has_cable(port: &RdmaPort, all: &[RdmaPort]) -> bool {
    all.iter()
        .any(|other| other.active && socket(other) == socket(port))
}
