//! The topology: a drawing, the matrix, and what follows from them in plain words.

mod notes;

use schemars::JsonSchema;
use serde::Serialize;

use super::page::{Line, Page, Tone};
use super::{Detail, Report};
use crate::machine::topology::{Device, Fabric, Route, Topology};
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
        let matrix = gpus()
            .map(|from| gpus().map(|to| cell(from, to)).collect())
            .collect();
        let nearest = |(gpu, nic): (&Device, Option<&Device>)| {
            nic.map(|nic| Nearest {
                name: nic.name.clone(),
                route: gpu.route_to(nic).to_string(),
            })
        };
        let nearest_nics = topology
            .gpus
            .iter()
            .zip(topology.nearest_nics())
            .map(nearest)
            .collect();
        Self {
            machine,
            notes: notes::of(&topology, &fabric),
            matrix,
            nearest_nics,
            topology,
            fabric,
        }
    }

    /// Under each node, the devices that share a PCIe switch stand on one branch.
    fn draw(&self, page: &mut Page) {
        let Topology {
            nodes, gpus, nics, ..
        } = &self.topology;
        let labelled = gpus
            .iter()
            .enumerate()
            .map(|(index, gpu)| (format!("GPU{index}"), gpu))
            .chain(nics.iter().map(|nic| (nic.name.clone(), nic)));
        let headings = nodes
            .iter()
            .map(|node| (Some(node.id), format!("node{}  cpu{}", node.id, node.cpus)));
        for (node, heading) in headings.chain([(None, "no known node".to_owned())]) {
            let mut branches: Vec<(&Device, Vec<String>)> = vec![];
            for (label, device) in labelled.clone().filter(|(_, device)| device.node == node) {
                match branches
                    .iter_mut()
                    .find(|(first, _)| first.route_to(device) <= Route::Pxb)
                {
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
                        if index + 1 == branches.len() {
                            "└─"
                        } else {
                            "├─"
                        },
                        labels.join(" ─ ")
                    ),
                );
            }
        }
    }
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
                    nic.as_ref().map_or("none".to_owned(), |nic| {
                        format!("{} ({})", nic.name, nic.route)
                    }),
                ];
                Line::plain(
                    Tone::Plain,
                    [name].into_iter().chain(row.iter().cloned()).chain(place),
                )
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
        self.notes
            .iter()
            .for_each(|note| page.line(Tone::Plain, note));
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
    fn is_data(&self) -> bool {
        true
    }

    fn text(&self, page: &mut Page, _: Detail) {
        page.line(Tone::Plain, &self.cpu_bind);
    }
}
