//! Checks an NCCL topology file against NCCL's syntax and against this machine.

use super::{Check, Facts, Finding, Verdict};
use crate::host::Reading;
use crate::machine::inventory::Inventory;
use crate::machine::topology::{Flaw, ListedCpu, ListedDevice, Topology, TopologyFile};

pub const CHECKS: &[Check] = &[("nccl.topology_file", configured)];

const USE_OWN_FILE: &str = "use this machine's own file";
const USE_RIGHT_SIZE: &str = "use the file for this machine's size";

/// A file, and the machine as sysfs alone shows it.
pub struct Subject {
    pub path: String,
    pub file: Result<TopologyFile, Flaw>,
    pub sysfs: Reading<Topology>,
}

fn configured(facts: &Facts) -> Verdict {
    let Some(subject) = facts.topology else {
        return Verdict::not_applicable("NCCL_TOPO_FILE is not set");
    };
    // A part that cannot be checked does not count: a VM that hides its GPUs' nodes is the very
    // reason for the file.
    let findings = subject.check(facts.machine);
    let problems = findings
        .into_iter()
        .map(|finding| finding.verdict)
        .filter(Verdict::is_problem);
    match Verdict::worst(problems) {
        Some(worst) => worst.about(&subject.path),
        None => Verdict::ok(format!("{} fits this machine", subject.path)),
    }
}

fn finding(name: &'static str, problems: Vec<Verdict>, if_none: &str) -> Finding {
    let verdict = Verdict::worst(problems).unwrap_or_else(|| Verdict::ok(if_none));
    Finding { name, verdict }
}

impl Subject {
    pub fn check(&self, machine: &Inventory) -> Vec<Finding> {
        let file = match &self.file {
            Ok(file) => file,
            Err(flaw) => {
                return vec![Finding {
                    name: "file.syntax",
                    verdict: syntax(flaw),
                }];
            }
        };
        let flaws = file.flaws.iter().map(syntax).collect();
        let syntax = finding("file.syntax", flaws, "NCCL can parse it");
        let sysfs = match &self.sysfs {
            Ok(sysfs) => sysfs,
            Err(unreadable) => {
                let verdict = Verdict::unknown(unreadable.to_string(), "run this on the host");
                let name = "file.cpus";
                return vec![syntax, Finding { name, verdict }];
            }
        };
        let cpus = cpus(file, sysfs, machine);
        let devices = devices(file, sysfs, machine);
        let nodes = nodes(file, sysfs, machine);
        vec![
            syntax,
            finding("file.cpus", cpus, "each mask is its node's CPUs"),
            finding("file.devices", devices, "every device is on this machine"),
            finding("file.nodes", nodes, "each device is under its own node"),
        ]
    }
}

fn cpus(file: &TopologyFile, sysfs: &Topology, machine: &Inventory) -> Vec<Verdict> {
    let mut problems = vec![];
    for cpu in &file.cpus {
        if let Some(problem) = wrong_architecture(cpu, machine) {
            problems.push(at_line(cpu.line, problem));
        }
        if let Some(problem) = wrong_node_or_mask(cpu, sysfs) {
            problems.push(at_line(cpu.line, problem));
        }
    }
    problems
}

fn wrong_node_or_mask(cpu: &ListedCpu, sysfs: &Topology) -> Option<Verdict> {
    const GIVE_OWN_MASK: &str = "give each node its own mask";
    let id = cpu.node?;
    let nodes = &sysfs.nodes;
    let offline = &sysfs.offline_cpus;
    let Some(node) = nodes.iter().find(|node| node.id == id) else {
        if let Some(mask) = &cpu.affinity
            && !mask.is_empty()
            && mask.is_subset(offline)
        {
            return None;
        }
        let evidence = format!("this machine has no node {id} with CPUs");
        return Some(Verdict::fail(evidence, USE_OWN_FILE));
    };
    let mask = cpu.affinity.as_ref()?;
    // The kernel leaves offline CPUs out of any mask that NCCL binds a thread to.
    let online = mask.without(offline);
    if online == node.cpus {
        return None;
    }
    let evidence = format!(
        "the mask of node {id} is cpu{mask}, but the node has cpu{}",
        node.cpus
    );
    if let Some(other) = nodes.iter().find(|other| other.cpus == online) {
        let evidence = format!("{evidence} (that is node {}'s mask: swapped?)", other.id);
        return Some(Verdict::fail(evidence, GIVE_OWN_MASK));
    }
    if !online.is_empty() && online.is_subset(&node.cpus) {
        return Some(Verdict::warn(evidence, "widen it, unless you mean it"));
    }
    Some(Verdict::fail(evidence, GIVE_OWN_MASK))
}

fn devices(file: &TopologyFile, sysfs: &Topology, machine: &Inventory) -> Vec<Verdict> {
    let mut problems = vec![];
    for listed in &file.devices {
        if let Some(problem) = wrong_device(listed, machine) {
            problems.push(at_line(listed.line, problem));
        }
    }
    for gpu in &sysfs.gpus {
        if file.device(&gpu.address).is_none() {
            let evidence = format!("the GPU at {} is not in the file", gpu.address);
            problems.push(Verdict::warn(evidence, USE_RIGHT_SIZE));
        }
    }
    problems
}

fn nodes(file: &TopologyFile, sysfs: &Topology, machine: &Inventory) -> Vec<Verdict> {
    if machine.provenance.hypervisor.is_some() && sysfs.is_flat() {
        let evidence = "this VM does not show its GPUs' nodes";
        return vec![Verdict::not_checked(evidence)];
    }
    let mut problems = vec![];
    for device in sysfs.gpus.iter().chain(&sysfs.nics) {
        if let Some(listed) = file.device(&device.address)
            && let Some(in_file) = listed.node
            && let Some(in_sysfs) = device.node
            && in_file != in_sysfs
            // A node without online CPUs is for file.cpus to judge.
            && sysfs.nodes.iter().any(|node| node.id == in_file)
        {
            let evidence = format!(
                "{} is under node {in_file}, but sysfs has it on node {in_sysfs}",
                device.address
            );
            let problem = Verdict::fail(evidence, "move it under its own node");
            problems.push(at_line(listed.line, problem));
        }
    }
    problems
}

fn at_line(line: usize, verdict: Verdict) -> Verdict {
    verdict.about(&format!("line {line}"))
}

fn wrong_architecture(cpu: &ListedCpu, machine: &Inventory) -> Option<Verdict> {
    let listed = cpu.architecture.as_ref()?;
    let kernel_name = machine.cpu.architecture.as_deref()?;
    let own = kernel_name
        .replace("aarch64", "arm64")
        .replace("ppc64le", "ppc64");
    if *listed == own {
        return None;
    }
    let evidence = format!("arch is {listed}, but this machine is {own}");
    Some(Verdict::fail(evidence, USE_OWN_FILE))
}

fn wrong_device(listed: &ListedDevice, machine: &Inventory) -> Option<Verdict> {
    let address = &listed.address;
    let Some(device) = machine.pci.iter().find(|device| device.address == *address) else {
        let evidence = format!("{address} is not on this machine");
        return Some(Verdict::fail(evidence, USE_RIGHT_SIZE));
    };
    // Only the base class counts: 0302 and 0300 are both GPUs, 0207 and 0200 both NICs.
    let base_class = format!("{:02x}", listed.class? >> 8);
    if device.class.starts_with(&base_class) {
        return None;
    }
    let evidence = format!("{address} is another kind of device here");
    Some(Verdict::fail(evidence, USE_RIGHT_SIZE))
}

fn syntax(flaw: &Flaw) -> Verdict {
    let Some(line) = flaw.line else {
        return Verdict::fail(
            format!("{}; NCCL would go on without it and not say so", flaw.what),
            "install the file, or unset NCCL_TOPO_FILE",
        );
    };
    let verdict = if flaw.fatal {
        let next_step = "correct it: NCCL fails to start on a file that it cannot parse";
        Verdict::fail(&flaw.what, next_step)
    } else {
        Verdict::warn(&flaw.what, "remove it")
    };
    at_line(line, verdict)
}
