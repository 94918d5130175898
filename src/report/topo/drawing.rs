//! The GPUs and NICs under each NUMA node, as a tree.

use crate::machine::topology::{Device, Route, Topology};
use crate::report::page::{Page, Tone};

/// The devices that share a PCIe switch.
struct Branch<'a> {
    first: &'a Device,
    labels: Vec<String>,
}

pub fn draw(page: &mut Page, topology: &Topology) {
    for node in &topology.nodes {
        page.line(Tone::Strong, &format!("node{}  cpu{}", node.id, node.cpus));
        draw_branches(page, &branches(topology, Some(node.id)));
    }
    let unplaced = branches(topology, None);
    if !unplaced.is_empty() {
        page.line(Tone::Strong, "no known node");
        draw_branches(page, &unplaced);
    }
}

fn branches(topology: &Topology, node: Option<u32>) -> Vec<Branch<'_>> {
    let mut branches = vec![];
    for (index, gpu) in topology.gpus.iter().enumerate() {
        if gpu.node == node {
            attach(&mut branches, gpu, format!("GPU{index}"));
        }
    }
    for nic in &topology.nics {
        if nic.node == node {
            let label = match nic.outage {
                Some(outage) => format!("{} ({outage})", nic.name),
                None => nic.name.clone(),
            };
            attach(&mut branches, nic, label);
        }
    }
    branches
}

fn attach<'a>(branches: &mut Vec<Branch<'a>>, device: &'a Device, label: String) {
    for branch in branches.iter_mut() {
        if branch.first.route_to(device) <= Route::Pxb {
            branch.labels.push(label);
            return;
        }
    }
    branches.push(Branch {
        first: device,
        labels: vec![label],
    });
}

fn draw_branches(page: &mut Page, branches: &[Branch]) {
    for (index, branch) in branches.iter().enumerate() {
        let is_last = index + 1 == branches.len();
        let joint = if is_last { "└─" } else { "├─" };
        let devices = branch.labels.join(" ─ ");
        page.line(Tone::Plain, &format!("{joint} {devices}"));
    }
}
