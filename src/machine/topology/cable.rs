//! The cables of a DGX Spark. Each socket of its ConnectX-7 shows as two devices, on two PCIe
//! links, and one alone gives half the bandwidth.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, Ipv6Addr};

use schemars::JsonSchema;
use serde::Serialize;

use crate::host::Reading;
use crate::machine::Machine;
use crate::machine::inventory::{RdmaLink, RdmaPort};

/// A socket that has a link.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Cable {
    /// Two, unless a device is missing.
    pub halves: Vec<CableHalf>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct CableHalf {
    pub device: String,
    pub interface: Option<String>,
    pub link: RdmaLink,
    pub mtu: Option<u32>,
    /// Those that RoCE v2 can use. None if they cannot be read.
    pub addresses: Option<Vec<RoceAddress>>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct RoceAddress {
    pub ip: Ipv4Addr,
    /// The one that holds it, which may be a VLAN on top of the device's own.
    pub interface: Option<String>,
}

/// Why a half can carry no traffic, or may not.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HalfFault {
    Down,
    UnknownState,
    NoAddress,
}

impl CableHalf {
    pub fn fault(&self) -> Option<HalfFault> {
        let lacks_address = self.addresses.as_ref().is_some_and(Vec::is_empty);
        match self.link {
            RdmaLink::Down | RdmaLink::Waiting => Some(HalfFault::Down),
            RdmaLink::Unknown => Some(HalfFault::UnknownState),
            RdmaLink::Active if lacks_address => Some(HalfFault::NoAddress),
            RdmaLink::Active => None,
        }
    }

    /// The interface that others reach it through.
    pub fn addressed_interface(&self) -> Option<&str> {
        let first = self.addresses.iter().flatten().next();
        let holder = first.and_then(|address| address.interface.as_deref());
        holder.or(self.interface.as_deref())
    }
}

impl RoceAddress {
    /// A bond of both halves rightly shows its one address on each.
    fn clashes_with(&self, other: &Self) -> bool {
        let is_one_interface = self.interface.is_some() && self.interface == other.interface;
        self.ip == other.ip && !is_one_interface
    }
}

impl Cable {
    /// The second half, and an address of the first that it has too.
    pub fn repeated_address(&self) -> Option<(&CableHalf, Ipv4Addr)> {
        let [first, second] = &self.halves[..] else {
            return None;
        };
        for address in second.addresses.iter().flatten() {
            if first
                .addresses
                .iter()
                .flatten()
                .any(|other| other.clashes_with(address))
            {
                return Some((second, address.ip));
            }
        }
        None
    }

    /// Each different one, smallest first.
    pub fn mtus(&self) -> BTreeSet<u32> {
        self.halves.iter().filter_map(|half| half.mtu).collect()
    }
}

impl Machine<'_> {
    /// Empty on any machine but a Spark.
    pub fn cables(&self) -> Vec<Cable> {
        if !self.or_gap(self.has_unified_memory()) {
            return vec![];
        }
        let mut ports = self.rdma_ports();
        ports.retain(|port| port.address.is_some() && !port.is_virtual_function);
        ports.sort_by(|a, b| a.address.cmp(&b.address));
        // The two devices of a socket have the same PCI function number.
        let mut sockets: BTreeMap<Option<&str>, Vec<&RdmaPort>> = BTreeMap::new();
        for port in &ports {
            sockets.entry(port.function()).or_default().push(port);
        }

        let mut cables = vec![];
        for socket in sockets.values() {
            if socket.iter().any(|port| port.active) {
                let halves = socket.iter().map(|port| self.cable_half(port)).collect();
                cables.push(Cable { halves });
            }
        }
        cables
    }

    /// Whether this is a Spark whose ConnectX-7 is on the bus without its RDMA devices.
    pub fn cannot_see_cables(&self) -> bool {
        self.or_gap(self.has_unified_memory()) && !self.ports_without_device().is_empty()
    }

    fn cable_half(&self, port: &RdmaPort) -> CableHalf {
        CableHalf {
            device: port.device.clone(),
            interface: port.interface.clone(),
            link: port.link,
            mtu: port.mtu,
            addresses: self.or_gap(self.roce_addresses(port)),
        }
    }

    /// The table keeps its size, with zeros in the unused entries, and may have holes.
    fn roce_addresses(&self, port: &RdmaPort) -> Reading<Option<Vec<RoceAddress>>> {
        let indexes = self.host.numbered(&port.file("gids"), "")?;
        if indexes.is_empty() {
            return Ok(None);
        }
        let mut addresses = vec![];
        for index in indexes {
            let gid: Option<Ipv6Addr> = self.host.parsed(&port.file(&format!("gids/{index}")))?;
            let Some(ip) = gid.and_then(|gid| gid.to_ipv4_mapped()) else {
                continue;
            };
            let type_file = port.file(&format!("gid_attrs/types/{index}"));
            let Some(version) = self.host.text(&type_file)? else {
                return Ok(None);
            };
            if version == "RoCE v2" {
                let interface = self.word(&port.file(&format!("gid_attrs/ndevs/{index}")));
                addresses.push(RoceAddress { ip, interface });
            }
        }
        Ok(Some(addresses))
    }
}
