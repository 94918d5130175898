//! The topology: a drawing, the matrix, and what follows from them in plain words.

mod drawing;
mod netplan;
mod notes;

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Serialize;

use super::page::{Line, Page, Tone};
use super::{Detail, Report};
use crate::machine::topology::{Fabric, Route, Topology};
use crate::units::IdSet;

pub use netplan::Netplan;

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
    /// What the abbreviations in the matrix mean.
    #[serde(skip)]
    legend: Vec<&'static str>,
}

#[derive(Serialize, JsonSchema)]
struct Nearest {
    name: String,
    route: String,
}

impl TopologyReport {
    pub fn new(machine: String, topology: Topology, fabric: Fabric) -> Self {
        let mut legend = Legend::default();
        let mut matrix = vec![];
        for (a, from) in topology.gpus.iter().enumerate() {
            let mut row = vec![];
            for (b, to) in topology.gpus.iter().enumerate() {
                let links = fabric.links[a][b];
                if a == b {
                    row.push("X".to_owned());
                } else if links > 0 {
                    row.push(legend.nvlinks(links));
                } else {
                    row.push(legend.route(from.route_to(to)));
                }
            }
            matrix.push(row);
        }
        let mut nearest_nics = vec![];
        for (gpu, nic) in topology.gpus.iter().zip(topology.nearest_nics()) {
            nearest_nics.push(nic.map(|nic| Nearest {
                name: nic.name.clone(),
                route: legend.route(gpu.route_to(nic)),
            }));
        }
        Self {
            machine,
            notes: notes::of(&topology, &fabric),
            legend: legend.meanings(),
            matrix,
            nearest_nics,
            topology,
            fabric,
        }
    }

    fn header(&self) -> Line {
        let mut cells = vec![String::new()];
        for index in 0..self.matrix.len() {
            cells.push(format!("GPU{index}"));
        }
        cells.extend(["Node", "CPUs", "Nearest NIC"].map(str::to_owned));
        Line::plain(Tone::Strong, cells)
    }

    fn row(&self, index: usize) -> Line {
        let gpu = &self.topology.gpus[index];
        let node = match gpu.node {
            Some(node) => node.to_string(),
            None => "?".to_owned(),
        };
        let nic = match &self.nearest_nics[index] {
            Some(nic) => format!("{} ({})", nic.name, nic.route),
            None => "none".to_owned(),
        };
        let mut cells = vec![format!("GPU{index}")];
        cells.extend_from_slice(&self.matrix[index]);
        cells.extend([node, gpu.cpus.to_string(), nic]);
        Line::plain(Tone::Plain, cells)
    }
}

/// Hands out abbreviations, and remembers which of them need explaining.
#[derive(Default)]
struct Legend {
    has_nvlinks: bool,
    routes: BTreeSet<Route>,
}

impl Legend {
    fn nvlinks(&mut self, count: usize) -> String {
        self.has_nvlinks = true;
        format!("NV{count}")
    }

    fn route(&mut self, route: Route) -> String {
        self.routes.insert(route);
        route.to_string()
    }

    fn meanings(&self) -> Vec<&'static str> {
        let mut meanings = vec![];
        if self.has_nvlinks {
            meanings.push("NV#: that many NVLinks");
        }
        for route in &self.routes {
            meanings.push(match route {
                Route::Pix => "PIX: one PCIe switch",
                Route::Pxb => "PXB: several PCIe switches",
                Route::Phb => "PHB: one host bridge",
                Route::Node => "NODE: one NUMA node",
                Route::Sys => "SYS: between NUMA nodes",
            });
        }
        meanings
    }
}

impl Report for TopologyReport {
    fn text(&self, page: &mut Page, _: Detail) {
        page.line(Tone::Strong, &self.machine);
        page.gap();
        drawing::draw(page, &self.topology);
        page.gap();
        if !self.matrix.is_empty() {
            let mut lines = vec![self.header()];
            for index in 0..self.matrix.len() {
                lines.push(self.row(index));
            }
            page.table(&lines);
        }
        if !self.legend.is_empty() {
            page.line(Tone::Faint, &self.legend.join(" · "));
        }
        page.gap();
        page.lines(Tone::Plain, &self.notes);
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
        let masks: Vec<String> = ranks.iter().map(IdSet::mask).collect();
        Self {
            cpu_bind: format!("mask_cpu:{}", masks.join(",")),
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
