//! The topology: a drawing, the matrix, and what follows from them in plain words.

use schemars::JsonSchema;
use serde::Serialize;

use super::page::{Line, Page, Tone};
use super::{Detail, Report};
use crate::machine::topology::{Device, Fabric, Route, Shape, Topology};
use crate::units::IdSet;

const LEGEND: [(&str, &str); 6] = [
    ("NV", "NV#: that many NVLinks"),
    ("PIX", "PIX: one PCIe switch"),
    ("PXB", "PXB: several PCIe switches"),
    ("PHB", "PHB: one host bridge"),
    ("NODE", "NODE: one NUMA node"),
    ("SYS", "SYS: between NUMA nodes"),
];

#[derive(Serialize, JsonSchema)]
pub struct TopologyReport {
    machine: String,
    #[serde(flatten)]
    topology: Topology,
    /// GPU to GPU, as `nvidia-smi topo -m` has it.
    matrix: Vec<Vec<String>>,
    /// For each GPU.
    nearest_nics: Vec<Option<Nearest>>,
    fabric: Fabric,
    notes: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct Nearest {
    name: String,
    route: String,
}

impl TopologyReport {
    pub fn new(machine: String, topology: Topology, fabric: Fabric) -> Self {
        let gpus = || topology.gpus.iter().enumerate();
        let cell = |(a, from): (usize, &Device), (b, to): (usize, &Device)| match fabric.links[a][b]
        {
            _ if a == b => "X".to_owned(),
            0 => from.route_to(to).to_string(),
            links => format!("NV{links}"),
        };
        let matrix = gpus().map(|from| gpus().map(|to| cell(from, to)).collect()).collect();
        let nearest = |(gpu, nic): (&Device, Option<&Device>)| {
            nic.map(|nic| Nearest { name: nic.name.clone(), route: gpu.route_to(nic).to_string() })
        };
        let nearest_nics = topology.gpus.iter().zip(topology.nearest_nics()).map(nearest).collect();
        Self { machine, notes: explain(&topology, &fabric), matrix, nearest_nics, topology, fabric }
    }

    /// Under each node, the devices that share a PCIe switch stand on one branch.
    fn draw(&self, page: &mut Page) {
        let Topology { nodes, gpus, nics, .. } = &self.topology;
        let labelled = gpus
            .iter()
            .enumerate()
            .map(|(index, gpu)| (format!("GPU{index}"), gpu))
            .chain(nics.iter().map(|nic| (nic.name.clone(), nic)));
        let headings =
            nodes.iter().map(|node| (Some(node.id), format!("node{}  cpu{}", node.id, node.cpus)));
        for (node, heading) in headings.chain([(None, "no known node".to_owned())]) {
            let mut branches: Vec<(&Device, Vec<String>)> = vec![];
            for (label, device) in labelled.clone().filter(|(_, device)| device.node == node) {
                match branches.iter_mut().find(|(first, _)| first.route_to(device) <= Route::Pxb) {
                    Some((_, labels)) => labels.push(label),
                    None => branches.push((device, vec![label])),
                }
            }
            if node.is_some() || !branches.is_empty() {
                page.line(Tone::Strong, &heading);
            }
            for (index, (_, labels)) in branches.iter().enumerate() {
                page.line(
                    Tone::Plain,
                    &format!(
                        "{} {}",
                        if index + 1 == branches.len() { "└─" } else { "├─" },
                        labels.join(" ─ ")
                    ),
                );
            }
        }
    }
}

fn explain(topology: &Topology, fabric: &Fabric) -> Vec<String> {
    let count = topology.gpus.len();
    let rate = |links: usize| fabric.link_gb_per_s.map(|rate| (links * rate * 2).to_string());
    let pairs = || fabric.links.iter().flatten().copied().filter(|links| *links > 0);
    let peak = match (pairs().min().and_then(rate), pairs().max().and_then(rate)) {
        (Some(least), Some(most)) if least != most => {
            format!(", at a peak of {least} to {most} GB/s a pair (both directions together)")
        }
        (_, Some(most)) => format!(", at a peak of {most} GB/s a pair (both directions together)"),
        _ => String::new(),
    };
    let all_to_all = format!("Each of the {count} GPUs can map every other's memory{peak}.");
    let clique = fabric.clique.unwrap_or_default();
    let mut notes = vec![match fabric.shape {
        Shape::NoGpu => "There is no NVIDIA GPU.".to_owned(),
        Shape::Unknown => "NVML does not answer, so this is the PCI part alone: NVLinks are not shown.".to_owned(),
        Shape::OneGpu => "Fabric: none, with one GPU.".to_owned(),
        Shape::Slice => format!("Fabric: a slice of a switched board. The GPU has {} live NVLinks and no peer, so they carry nothing.", fabric.links_up[0]),
        Shape::Pcie => "Fabric: PCIe only. GPUs marked PIX or PXB can usually map each other's memory, at PCIe speed; between the others, data may pass through CPU memory.".to_owned(),
        Shape::Partial => format!("Fabric: NVLink between some GPUs. The pairs marked NV can map each other's memory{peak}; the others use PCIe."),
        Shape::CubeMesh => format!("Fabric: hybrid cube mesh. Each GPU can map the memory of 4 direct neighbours of 7{peak}; the other 3 are two hops away."),
        Shape::FullyConnected if pairs().count() < count * (count - 1) => format!("Fabric: fully connected, {count}-way, but for one pair. Those marked NV can map each other's memory{peak}."),
        Shape::FullyConnected => format!("Fabric: fully connected, {count}-way. {all_to_all}"),
        Shape::Switched => format!("Fabric: switched, all to all. {all_to_all}"),
        Shape::Clique => format!("Fabric: switched, and part of a larger NVLink clique ({clique}) whose other nodes are reached through IMEX. {all_to_all}"),
    }];
    let ring = fabric.ring.as_ref().map(|ring| {
        let order = ring.order.iter().map(usize::to_string).collect::<Vec<_>>().join("-");
        let links = match ring.links {
            1 => "single links".to_owned(),
            2 => "double links".to_owned(),
            links => format!("{links} links a hop"),
        };
        format!("A ring of {links} joins them all: {order}.")
    });
    notes.extend(
        ring.or((count > 2 && fabric.shape != Shape::Unknown)
            .then(|| "No NVLink ring joins them all.".to_owned())),
    );
    let short = fabric.links_up.iter().enumerate().filter(|(_, up)| {
        **up < fabric.links_expected && (**up > 0 || fabric.shape != Shape::Partial)
    });
    notes.extend(short.map(|(gpu, up)| {
        format!(
            "A link is missing: GPU{gpu} has {up} of {} up. See `dgx-tune doctor`.",
            fabric.links_expected
        )
    }));
    let more = [
        (fabric.unified_memory, "CPU and GPU are coherent over NVLink-C2C, and share one memory.".to_owned()),
        (fabric.coherent && !fabric.unified_memory, "Each GPU is coherent with its Grace CPU over NVLink-C2C, at a peak of 900 GB/s in all.".to_owned()),
        (count > 1, format!("Frameworks still see {count} separate GPUs, and use NCCL between them.")),
        (topology.gpus.iter().any(|gpu| gpu.node.is_none()), "Nothing here tells which CPUs are near each GPU; in a VM, NCCL_TOPO_FILE would.".to_owned()),
    ];
    notes.extend(more.into_iter().filter_map(|(applies, note)| applies.then_some(note)));
    notes.extend(
        topology
            .source_file
            .iter()
            .map(|path| format!("This VM's sysfs hides GPU locality, so it comes from {path}.")),
    );
    notes
}

impl Report for TopologyReport {
    fn text(&self, page: &mut Page, _: Detail) {
        page.line(Tone::Strong, &self.machine);
        page.gap();
        self.draw(page);
        page.gap();
        let names = || (0..self.matrix.len()).map(|index| format!("GPU{index}"));
        let header = Line::plain(
            Tone::Strong,
            [String::new()]
                .into_iter()
                .chain(names())
                .chain(["Node", "CPUs", "Nearest NIC"].map(str::to_owned)),
        );
        let rows = names()
            .zip(&self.matrix)
            .zip(self.topology.gpus.iter().zip(&self.nearest_nics))
            .map(|((name, row), (gpu, nic))| {
                let place = [
                    gpu.node.map_or("?".to_owned(), |node| node.to_string()),
                    gpu.cpus.to_string(),
                    nic.as_ref()
                        .map_or("none".to_owned(), |nic| format!("{} ({})", nic.name, nic.route)),
                ];
                Line::plain(Tone::Plain, [name].into_iter().chain(row.iter().cloned()).chain(place))
            });
        if !self.matrix.is_empty() {
            page.table(&[header].into_iter().chain(rows).collect::<Vec<_>>());
        }
        let words = || {
            self.matrix
                .iter()
                .flatten()
                .chain(self.nearest_nics.iter().flatten().map(|nic| &nic.route))
        };
        let legend: Vec<&str> = LEGEND
            .into_iter()
            .filter(|(word, _)| words().any(|used| used.starts_with(word)))
            .map(|(_, meaning)| meaning)
            .collect();
        if !legend.is_empty() {
            page.line(Tone::Faint, &legend.join(" · "));
        }
        page.gap();
        self.notes.iter().for_each(|note| page.line(Tone::Plain, note));
    }
}

#[derive(Serialize, JsonSchema)]
pub struct CpuBind {
    /// The value for `srun --cpu-bind=`.
    pub cpu_bind: String,
    /// Each rank's CPUs.
    ranks: Vec<IdSet>,
}

impl CpuBind {
    pub fn new(ranks: Vec<IdSet>) -> Self {
        Self {
            cpu_bind: format!(
                "mask_cpu:{}",
                ranks.iter().map(IdSet::mask).collect::<Vec<_>>().join(",")
            ),
            ranks,
        }
    }
}

impl Report for CpuBind {
    fn text(&self, page: &mut Page, _: Detail) {
        page.line(Tone::Plain, &self.cpu_bind);
    }
}
