//! The addresses and the MTU that a Spark's cables should have. As in NVIDIA's playbook for two
//! Sparks, each half gets a subnet of its own, from 192.168.100.0/24 on.

use std::net::Ipv4Addr;

use procfs::FromBufRead;
use procfs::net::{RouteEntries, RouteEntry};

use super::{Cable, CableHalf};
use crate::error::Invalid;
use crate::machine::Machine;

const FIRST_SUBNET: u8 = 100;
/// The playbook gives this last byte to one Spark, and the next to the other.
const FIRST_HOST: u8 = 10;
const PREFIX: u32 = 24;
/// A wider route is a way out, such as the default or a VPN's, and claims no subnet.
const WIDEST_SUBNET: u32 = 16;

pub struct InterfacePlan {
    pub name: String,
    pub addresses: PlannedAddresses,
    pub mtu: Option<u32>,
}

pub enum PlannedAddresses {
    Kept(Vec<AddressInSubnet>),
    New(AddressInSubnet),
    /// Its own could not be read. This one would do if it has none.
    Unknown(AddressInSubnet),
    /// They belong to an interface on top of this one.
    OnVlan,
}

pub struct AddressInSubnet {
    pub ip: Ipv4Addr,
    /// None if no route tells the size of its subnet.
    pub prefix: Option<u32>,
}

impl std::fmt::Display for AddressInSubnet {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.ip, self.prefix.unwrap_or(PREFIX))
    }
}

impl Machine<'_> {
    pub fn plan_interfaces(&self, cables: &[Cable]) -> Result<Vec<InterfacePlan>, Invalid> {
        let mut subnets = Subnets::new(self.subnet_routes(), cables);
        let mut plans = vec![];
        for cable in cables {
            for half in &cable.halves {
                let Some(name) = &half.interface else {
                    return Err(Invalid::new(
                        format!("{} shows no network interface here", half.device),
                        "run this on the host, outside any container",
                    ));
                };
                let half = without_repeated_address(half, cable);
                plans.push(InterfacePlan {
                    name: name.clone(),
                    addresses: subnets.addresses_of(&half, name, plans.len())?,
                    // Where they differ, someone has raised one half and forgotten the other.
                    mtu: cable.mtus().last().copied(),
                });
            }
        }
        Ok(plans)
    }

    /// The routes that need no gateway.
    fn subnet_routes(&self) -> Vec<RouteEntry> {
        let table = RouteEntries::from_buf_read(self.text("/proc/net/route").as_bytes());
        let mut routes = table.map(|table| table.0).unwrap_or_default();
        routes.retain(|route| route.gateway.is_unspecified() && !route.mask.is_unspecified());
        routes
    }
}

/// An address that both halves have stays with the first.
fn without_repeated_address(half: &CableHalf, cable: &Cable) -> CableHalf {
    let mut half = half.clone();
    if let Some((second, ip)) = cable.repeated_address()
        && second.device == half.device
        && let Some(addresses) = &mut half.addresses
    {
        addresses.retain(|address| address.ip != ip);
    }
    half
}

struct Subnets {
    routes: Vec<RouteEntry>,
    /// The addresses that the cables have, and those handed out so far.
    taken: Vec<Ipv4Addr>,
}

impl Subnets {
    fn new(routes: Vec<RouteEntry>, cables: &[Cable]) -> Self {
        let mut taken = vec![];
        for half in cables.iter().flat_map(|cable| &cable.halves) {
            taken.extend(half.addresses.iter().flatten().map(|address| address.ip));
        }
        Self { routes, taken }
    }

    fn addresses_of(
        &mut self,
        half: &CableHalf,
        interface: &str,
        position: usize,
    ) -> Result<PlannedAddresses, Invalid> {
        let Some(addresses) = &half.addresses else {
            return Ok(PlannedAddresses::Unknown(self.hand_out(position)?));
        };
        if addresses.is_empty() {
            return Ok(PlannedAddresses::New(self.hand_out(position)?));
        }
        let mut kept = vec![];
        for address in addresses {
            if address.interface.as_deref().unwrap_or(interface) == interface {
                kept.push(AddressInSubnet {
                    ip: address.ip,
                    prefix: self.prefix_of(address.ip, interface),
                });
            }
        }
        if kept.is_empty() {
            return Ok(PlannedAddresses::OnVlan);
        }
        Ok(PlannedAddresses::Kept(kept))
    }

    fn prefix_of(&self, ip: Ipv4Addr, interface: &str) -> Option<u32> {
        self.routes
            .iter()
            .filter(|route| route.iface == interface && ip & route.mask == route.destination)
            .map(prefix)
            .max()
    }

    /// It ends like an address that is there, which already differs from the other Spark's.
    fn hand_out(&mut self, position: usize) -> Result<AddressInSubnet, Invalid> {
        let mut last_bytes = self.taken.iter().map(|ip| ip.octets()[3]);
        let host = last_bytes.find(|byte| (1..u8::MAX).contains(byte));
        for subnet in (FIRST_SUBNET..=u8::MAX).skip(position) {
            let ip = Ipv4Addr::new(192, 168, subnet, host.unwrap_or(FIRST_HOST));
            if self.is_free(ip) {
                self.taken.push(ip);
                let prefix = Some(PREFIX);
                return Ok(AddressInSubnet { ip, prefix });
            }
        }
        Err(Invalid::new(
            "this machine already uses every subnet from 192.168.100.0 on",
            "give each half of the cable an address in a subnet of your own choice",
        ))
    }

    fn is_free(&self, ip: Ipv4Addr) -> bool {
        let own_mask = Ipv4Addr::from_bits(u32::MAX << (Ipv4Addr::BITS - PREFIX));
        for route in &self.routes {
            let mask = route.mask & own_mask;
            if prefix(route) >= WIDEST_SUBNET && ip & mask == route.destination & mask {
                return false;
            }
        }
        let mut taken = self.taken.iter();
        taken.all(|other| other & own_mask != ip & own_mask)
    }
}

fn prefix(route: &RouteEntry) -> u32 {
    route.mask.to_bits().leading_ones()
}
