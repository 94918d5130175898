//! What a job needs from this machine: its variables, devices, CPUs and memory.

mod consumers;
mod launcher;
mod placement;

use std::collections::BTreeMap;

use crate::machine::Machine;
use crate::machine::inventory::RdmaPort;
use crate::target::{Scope, Target};
use crate::tuners;

pub use consumers::Consumer;
pub use launcher::Launcher;
pub use placement::{CoreChoice, Placement};

pub struct Job {
    pub variables: BTreeMap<String, String>,
    /// The one that NCCL would read, if it exists.
    pub topology_file: Option<String>,
    pub has_gpus: bool,
    pub has_rdma: bool,
    pub warnings: Vec<String>,
}

impl Job {
    pub fn new(
        target: &Target,
        scope: &Scope,
        machine: &Machine,
    ) -> Result<Self, crate::error::Failure> {
        let ports = machine.rdma_ports();
        let (mut variables, mut warnings) = if machine.or_gap(machine.has_unified_memory()) {
            spark_link(&ports, machine)
        } else {
            Default::default()
        };
        variables.extend(tuners::job_variables(target, scope)?);
        // A container has its own /etc/nccl.conf, so it has to be told what the host's says.
        let mut topology_file =
            machine.topology_path(variables.get("NCCL_TOPO_FILE").map(String::as_str));
        if let Some(path) = topology_file.take_if(|path| !machine.has(path)) {
            warnings.push(format!(
                "the topology file {path} is missing; NCCL goes on without it"
            ));
        }
        variables.extend(
            topology_file
                .clone()
                .map(|path| ("NCCL_TOPO_FILE".to_owned(), path)),
        );
        Ok(Self {
            variables,
            topology_file,
            has_gpus: !machine.or_gap(machine.pci_gpus()).is_empty()
                || machine.has("/dev/nvidiactl"),
            has_rdma: ports.iter().any(|port| port.active),
            warnings,
        })
    }
}

/// Each port of a Spark's ConnectX-7 shows as two devices, and one alone gives half the bandwidth.
/// The GID index is left to NCCL: it differs between nodes and between boots.
fn spark_link(ports: &[RdmaPort], machine: &Machine) -> (BTreeMap<String, String>, Vec<String>) {
    let socket = |port: &RdmaPort| {
        port.address
            .as_ref()
            .and_then(|address| address.chars().last())
    };
    let mut cabled: Vec<&RdmaPort> = ports
        .iter()
        .filter(|port| {
            ports
                .iter()
                .any(|twin| twin.active && socket(twin) == socket(port))
        })
        .collect();
    cabled.sort_by_key(|port| (socket(port), &port.address));
    let up = cabled
        .iter()
        .filter(|port| port.active)
        .filter_map(|port| port.interface.as_ref());
    let Some(interface) = up
        .clone()
        .find(|name| machine.has_route_through(name))
        .or(up.clone().next())
    else {
        return Default::default();
    };

    let names = [
        "NCCL_SOCKET_IFNAME",
        "UCX_NET_DEVICES",
        "OMPI_MCA_btl_tcp_if_include",
        "GLOO_SOCKET_IFNAME",
    ];
    let devices = cabled
        .iter()
        .map(|port| port.device.as_str())
        .collect::<Vec<_>>()
        .join(",");
    let variables = names
        .map(|name| (name.to_owned(), interface.clone()))
        .into_iter()
        .chain([("NCCL_IB_HCA".to_owned(), devices)]);
    let down = cabled.iter().filter(|port| !port.active).map(|port| {
        format!(
            "{} is down, so NCCL gets half of the link; bring its interface up",
            port.device
        )
    });
    (variables.collect(), down.collect())
}
