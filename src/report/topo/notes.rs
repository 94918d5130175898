//! What a topology means for a job, in plain words.

use crate::machine::topology::{CableHalf, Fabric, HalfFault, Shape, Topology};

pub fn of(topology: &Topology, fabric: &Fabric) -> Vec<String> {
    let mut notes = vec![];
    notes.extend(unlisted_gpus(topology));
    notes.push(shape(fabric));
    notes.extend(ring(fabric));
    notes.extend(missing_links(fabric));
    notes.extend(coherence(fabric).map(str::to_owned));
    let count = topology.gpus.len();
    if count > 1 {
        notes.push(format!(
            "Frameworks still see {count} separate GPUs, and use NCCL between them."
        ));
    }
    notes.extend(locality(topology));
    notes.extend(cables(topology, fabric));
    notes
}

fn unlisted_gpus(topology: &Topology) -> Option<String> {
    let unlisted = &topology.unlisted_gpus;
    if unlisted.is_empty() {
        return None;
    }
    Some(format!(
        "NVML does not list {} of the {} GPUs on PCI ({}), so only the others are shown. \
         `doctor` tells whether that is a fault.",
        unlisted.len(),
        unlisted.len() + topology.gpus.len(),
        unlisted.join(", ")
    ))
}

fn shape(fabric: &Fabric) -> String {
    let count = fabric.links.len();
    let peak = peak(fabric);
    let reach = reach(fabric);
    match fabric.shape {
        Shape::NoGpu => "There is no NVIDIA GPU.".to_owned(),
        Shape::Unknown => {
            "NVML does not answer, so this is the PCI part alone: NVLinks are not shown.".to_owned()
        }
        Shape::OneGpu => "Fabric: none, with one GPU.".to_owned(),
        Shape::Slice => format!(
            "Fabric: a slice of a switched board. The GPU has {} live NVLinks and no peer, \
             so they carry nothing.",
            fabric.links_up[0]
        ),
        Shape::Pcie => "Fabric: PCIe only. GPUs marked PIX or PXB can usually map each other's \
             memory, at PCIe speed; between the others, data may pass through CPU memory."
            .to_owned(),
        Shape::Partial => format!("Fabric: NVLink between some GPUs. {reach}"),
        Shape::CubeMesh => format!(
            "Fabric: hybrid cube mesh. Each GPU can map the memory of 4 direct neighbours \
             of 7{peak}; the other 3 are two hops away."
        ),
        Shape::FullyConnected => format!("Fabric: fully connected, {count}-way. {reach}"),
        Shape::Switched => format!("Fabric: switched, all to all. {reach}"),
        Shape::Clique => format!(
            "Fabric: switched, and part of a larger NVLink clique ({}) whose other nodes are \
             reached through IMEX. {reach}",
            fabric.clique.unwrap_or_default()
        ),
    }
}

/// The links of each linked pair, once from each side.
fn pairs(fabric: &Fabric) -> Vec<usize> {
    let mut pairs = fabric.links.concat();
    pairs.retain(|links| *links > 0);
    pairs
}

fn reach(fabric: &Fabric) -> String {
    let count = fabric.links.len();
    let linked = pairs(fabric).len();
    let peak = peak(fabric);
    if !fabric.with_unknown_peer.is_empty() {
        let gpus: Vec<String> = fabric
            .with_unknown_peer
            .iter()
            .map(|gpu| format!("GPU{gpu}"))
            .collect();
        format!(
            "The driver does not say where the links of {} lead, so the matrix lacks them.",
            gpus.join(", ")
        )
    } else if linked == 0 {
        "No two GPUs here are linked.".to_owned()
    } else if linked == count * (count - 1) {
        format!("Each of the {count} GPUs can map every other's memory{peak}.")
    } else {
        format!("The pairs marked NV can map each other's memory{peak}; the others use PCIe.")
    }
}

/// A clause on the bandwidth of a pair, or nothing if that is not known.
fn peak(fabric: &Fabric) -> String {
    let Some(one_way) = fabric.link_gb_per_s else {
        return String::new();
    };
    let mut rates: Vec<usize> = pairs(fabric)
        .iter()
        .map(|links| links * one_way * 2)
        .collect();
    rates.sort_unstable();
    rates.dedup();
    let range = match rates[..] {
        [] => return String::new(),
        [only] => only.to_string(),
        [least, .., most] => format!("{least} to {most}"),
    };
    format!(", at a peak of {range} GB/s a pair (both directions together)")
}

fn ring(fabric: &Fabric) -> Option<String> {
    let Some(ring) = &fabric.ring else {
        let could_have_one = fabric.links.len() > 2 && fabric.shape != Shape::Unknown;
        if could_have_one {
            return Some("No NVLink ring joins them all.".to_owned());
        }
        return None;
    };
    let gpus: Vec<String> = ring.order.iter().map(usize::to_string).collect();
    let order = gpus.join("-");
    let links = match ring.links {
        1 => "single links".to_owned(),
        2 => "double links".to_owned(),
        links => format!("{links} links a hop"),
    };
    Some(format!("A ring of {links} joins them all: {order}."))
}

fn missing_links(fabric: &Fabric) -> Vec<String> {
    let expected = fabric.links_expected;
    let mut notes = vec![];
    for (gpu, &up) in fabric.links_up.iter().enumerate() {
        // Where only some cards are bridged, one with no link at all is no fault.
        let is_unbridged = up == 0 && fabric.shape == Shape::Partial;
        if up < expected && !is_unbridged {
            notes.push(format!(
                "A link is missing: GPU{gpu} has {up} of {expected} up. See `doctor`."
            ));
        }
    }
    notes
}

fn coherence(fabric: &Fabric) -> Option<&'static str> {
    if fabric.unified_memory {
        Some("CPU and GPU are coherent over NVLink-C2C, and share one memory.")
    } else if fabric.coherent {
        Some(
            "Each GPU is coherent with its Grace CPU over NVLink-C2C, \
             at a peak of 900 GB/s a superchip.",
        )
    } else {
        None
    }
}

fn locality(topology: &Topology) -> Option<String> {
    if let Some(path) = &topology.source_file {
        return Some(format!(
            "This VM's sysfs hides GPU locality, so it comes from {path}."
        ));
    }
    if topology.gpus.iter().any(|gpu| gpu.node.is_none()) {
        let note = "Nothing here tells which CPUs are near each GPU; \
                    in a VM, NCCL_TOPO_FILE would.";
        return Some(note.to_owned());
    }
    None
}

fn cables(topology: &Topology, fabric: &Fabric) -> Vec<String> {
    if topology.cannot_see_cables && topology.cables.is_empty() {
        let note = "Cable: unknown, since the ConnectX-7 has no RDMA device. See `doctor`.";
        return vec![note.to_owned()];
    }
    if fabric.unified_memory && topology.cables.is_empty() {
        return vec!["Cable: no port of the ConnectX-7 has a link.".to_owned()];
    }
    let mut notes = vec![];
    for cable in &topology.cables {
        let halves: Vec<String> = cable.halves.iter().map(cable_half).collect();
        notes.push(format!("Cable: {}.", halves.join(" and ")));
    }
    notes
}

/// `rocep1s0f1 (enp1s0f1np1, 192.168.100.10, MTU 1500)`
fn cable_half(half: &CableHalf) -> String {
    let mut parts = vec![];
    parts.extend(half.interface.clone());
    match half.fault() {
        Some(HalfFault::Down) => parts.push("down".to_owned()),
        Some(HalfFault::UnknownState) => parts.push("state unknown".to_owned()),
        Some(HalfFault::NoAddress) => parts.push("no address".to_owned()),
        None => {}
    }
    for address in half.addresses.iter().flatten() {
        parts.push(address.ip.to_string());
    }
    parts.extend(half.mtu.map(|mtu| format!("MTU {mtu}")));
    if parts.is_empty() {
        return half.device.clone();
    }
    format!("{} ({})", half.device, parts.join(", "))
}
