//! An NCCL topology file, held against NCCL's syntax and against this machine.

use super::Grade::{Fail, NotApplicable, NotChecked, Ok, Warn};
use super::{Check, Facts, Finding, Verdict};
use crate::machine::inventory::Inventory;
use crate::machine::topology::{Flaw, Topology, TopologyFile};

pub const CHECKS: &[Check] = &[("nccl.topology_file", configured)];

/// A file, and the machine as sysfs alone shows it.
pub struct Subject {
    pub path: String,
    pub file: Result<TopologyFile, Flaw>,
    pub sysfs: Topology,
}

fn configured(facts: &Facts) -> Verdict {
    let Some(subject) = facts.topology else {
        return NotApplicable.because("NCCL_TOPO_FILE is not set");
    };
    // A VM that hides its GPUs' nodes is the very reason for the file, so that part often cannot be checked.
    let verdicts = subject
        .check(facts.machine)
        .into_iter()
        .map(|finding| finding.verdict)
        .filter(|verdict| verdict.status > NotChecked);
    let trouble = Verdict::worst(verdicts).map(|worst| Verdict {
        evidence: format!("{}: {}", subject.path, worst.evidence),
        ..worst
    });
    trouble.unwrap_or_else(|| Ok.because(format!("{} fits this machine", subject.path)))
}

impl Subject {
    pub fn check(&self, machine: &Inventory) -> Vec<Finding> {
        let finding = |(name, fine, troubles): (_, &str, Vec<Verdict>)| Finding {
            name,
            verdict: Verdict::worst(troubles).unwrap_or_else(|| Ok.because(fine)),
        };
        match &self.file {
            Err(flaw) => vec![finding(("file.syntax", "", vec![syntax(flaw)]))],
            Result::Ok(file) => [
                (
                    "file.syntax",
                    "NCCL can parse it",
                    file.flaws.iter().map(syntax).collect(),
                ),
                (
                    "file.cpus",
                    "each mask is its node's CPUs",
                    self.cpus(file, machine),
                ),
                (
                    "file.devices",
                    "every device is on this machine",
                    self.devices(file, machine),
                ),
                (
                    "file.nodes",
                    "each device is under its own node",
                    self.nodes(file, machine),
                ),
            ]
            .map(finding)
            .into(),
        }
    }

    fn cpus(&self, file: &TopologyFile, machine: &Inventory) -> Vec<Verdict> {
        let own_architecture = machine
            .cpu
            .architecture
            .as_deref()
            .map(|name| name.replace("aarch64", "arm64").replace("ppc64le", "ppc64"));
        let mut troubles = vec![];
        for cpu in &file.cpus {
            let wrong = |what: String| Fail.because(format!("line {}: {what}", cpu.line));
            if let Some((listed, own)) = cpu
                .architecture
                .as_ref()
                .zip(own_architecture.as_ref())
                .filter(|(listed, own)| listed != own)
            {
                troubles.push(
                    wrong(format!("arch is {listed}, but this machine is {own}"))
                        .then("use this machine's own file"),
                );
            }
            let Some(id) = cpu.node else { continue };
            let Some(node) = self.sysfs.nodes.iter().find(|node| node.id == id) else {
                troubles.push(
                    wrong(format!("this machine has no node {id} with CPUs"))
                        .then("use this machine's own file"),
                );
                continue;
            };
            let Some(mask) = cpu.affinity.as_ref().filter(|mask| **mask != node.cpus) else {
                continue;
            };
            let seen = format!(
                "the mask of node {id} is cpu{mask}, but the node has cpu{}",
                node.cpus
            );
            troubles.push(
                match self.sysfs.nodes.iter().find(|other| other.cpus == *mask) {
                    Some(other) => wrong(format!(
                        "{seen} (that is node {}'s mask: swapped?)",
                        other.id
                    ))
                    .then("give each node its own mask"),
                    None if !mask.is_empty() && mask.is_subset(&node.cpus) => Verdict {
                        status: Warn,
                        ..wrong(seen)
                    }
                    .then("widen it, unless you mean it"),
                    None => wrong(seen).then("give each node its own mask"),
                },
            );
        }
        troubles
    }

    fn devices(&self, file: &TopologyFile, machine: &Inventory) -> Vec<Verdict> {
        let absent = file.devices.iter().filter_map(|listed| {
            let found = machine
                .pci
                .iter()
                .find(|device| device.address == listed.address);
            // 0302 and 0300 are both GPUs; 0207 and 0200 both NICs.
            let alike = |class: &String| {
                listed
                    .class
                    .is_none_or(|listed| class.starts_with(&format!("{:02x}", listed >> 8)))
            };
            let what = if found.is_none() {
                "is not on this machine"
            } else {
                "is another kind of device here"
            };
            (!found.is_some_and(|device| alike(&device.class)))
                .then(|| Fail.because(format!("line {}: {} {what}", listed.line, listed.address)))
        });
        let unlisted = self
            .sysfs
            .gpus
            .iter()
            .filter(|gpu| file.device(&gpu.address).is_none());
        let unlisted = unlisted
            .map(|gpu| Warn.because(format!("the GPU at {} is not in the file", gpu.address)));
        absent
            .chain(unlisted)
            .map(|verdict| verdict.then("use the file for this machine's size"))
            .collect()
    }

    fn nodes(&self, file: &TopologyFile, machine: &Inventory) -> Vec<Verdict> {
        if machine.provenance.hypervisor.is_some() && self.sysfs.is_flat() {
            return vec![NotChecked.because("this VM does not show its GPUs' nodes")];
        }
        let misplaced = self
            .sysfs
            .gpus
            .iter()
            .chain(&self.sysfs.nics)
            .filter_map(|device| {
                let listed = file.device(&device.address)?;
                let (theirs, own) = listed
                    .node
                    .zip(device.node)
                    .filter(|(theirs, own)| theirs != own)?;
                Some(Fail.because(format!(
                    "line {}: {} is under node {theirs}, but sysfs has it on node {own}",
                    listed.line, device.address
                )))
            });
        misplaced
            .map(|verdict| verdict.then("move it under its own node"))
            .collect()
    }
}

fn syntax(flaw: &Flaw) -> Verdict {
    match (flaw.line, flaw.fatal) {
        (None, _) => Fail
            .because(format!(
                "{}; NCCL would go on without it and not say so",
                flaw.what
            ))
            .then("install the file, or unset NCCL_TOPO_FILE"),
        (Some(line), true) => Fail
            .because(format!("line {line}: {}", flaw.what))
            .then("correct it: NCCL fails to start on a file that it cannot parse"),
        (Some(line), false) => Warn
            .because(format!("line {line}: {}", flaw.what))
            .then("remove it"),
    }
}
