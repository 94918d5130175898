//! What a topology means for a job, in plain words.

use crate::machine::topology::{Fabric, Shape, Topology};

pub fn of(topology: &Topology, fabric: &Fabric) -> Vec<String> {
    let count = topology.gpus.len();
    let separate = (count > 1)
        .then(|| format!("Frameworks still see {count} separate GPUs, and use NCCL between them."));
    let mut notes = vec![shape(fabric)];
    notes.extend(ring(fabric));
    notes.extend(missing_links(fabric));
    notes.extend(
        [coherence(fabric), separate, locality(topology)]
            .into_iter()
            .flatten(),
    );
    notes
}

fn shape(fabric: &Fabric) -> String {
    let (count, peak, reach) = (fabric.links.len(), peak(fabric), reach(fabric));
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
fn pairs(fabric: &Fabric) -> impl Iterator<Item = usize> {
    fabric
        .links
        .iter()
        .flatten()
        .copied()
        .filter(|links| *links > 0)
}

fn reach(fabric: &Fabric) -> String {
    let (count, peak) = (fabric.links.len(), peak(fabric));
    match pairs(fabric).count() {
        0 => "No two GPUs here are linked.".to_owned(),
        linked if linked == count * (count - 1) => {
            format!("Each of the {count} GPUs can map every other's memory{peak}.")
        }
        _ => format!("The pairs marked NV can map each other's memory{peak}; the others use PCIe."),
    }
}

fn peak(fabric: &Fabric) -> String {
    let both_ways = |links: usize| fabric.link_gb_per_s.map(|rate| links * rate * 2);
    let rates = || pairs(fabric).filter_map(both_ways);
    let Some((least, most)) = rates().min().zip(rates().max()) else {
        return String::new();
    };
    let range = if least == most {
        most.to_string()
    } else {
        format!("{least} to {most}")
    };
    format!(", at a peak of {range} GB/s a pair (both directions together)")
}

fn ring(fabric: &Fabric) -> Option<String> {
    let Some(ring) = &fabric.ring else {
        let could_have_one = fabric.links.len() > 2 && fabric.shape != Shape::Unknown;
        return could_have_one.then(|| "No NVLink ring joins them all.".to_owned());
    };
    let order = ring
        .order
        .iter()
        .map(usize::to_string)
        .collect::<Vec<_>>()
        .join("-");
    let links = match ring.links {
        1 => "single links".to_owned(),
        2 => "double links".to_owned(),
        links => format!("{links} links a hop"),
    };
    Some(format!("A ring of {links} joins them all: {order}."))
}

fn missing_links(fabric: &Fabric) -> impl Iterator<Item = String> {
    let expected = fabric.links_expected;
    // Where only some cards are bridged, one with no link at all is no fault.
    let unbridged = |up: usize| up == 0 && fabric.shape == Shape::Partial;
    let gpus = fabric.links_up.iter().copied().enumerate();
    gpus.filter(move |(_, up)| *up < expected && !unbridged(*up))
        .map(move |(gpu, up)| {
            format!("A link is missing: GPU{gpu} has {up} of {expected} up. See `doctor`.")
        })
}

fn coherence(fabric: &Fabric) -> Option<String> {
    let note = if fabric.unified_memory {
        "CPU and GPU are coherent over NVLink-C2C, and share one memory."
    } else {
        "Each GPU is coherent with its Grace CPU over NVLink-C2C, at a peak of 900 GB/s a superchip."
    };
    (fabric.unified_memory || fabric.coherent).then(|| note.to_owned())
}

fn locality(topology: &Topology) -> Option<String> {
    match &topology.source_file {
        Some(path) => Some(format!(
            "This VM's sysfs hides GPU locality, so it comes from {path}."
        )),
        None => topology.gpus.iter().any(|gpu| gpu.node.is_none()).then(|| {
            "Nothing here tells which CPUs are near each GPU; in a VM, NCCL_TOPO_FILE would."
                .to_owned()
        }),
    }
}
