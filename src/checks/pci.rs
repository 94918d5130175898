//! The PCIe switches and links above the GPUs.

use super::{Check, Facts, Verdict};
use crate::machine::inventory::{GpuFacts, MemoryKind};

pub const CHECKS: &[Check] = &[("pci.acs", acs)];

fn acs(facts: &Facts) -> Verdict {
    let machine = facts.machine;
    let ports = &facts.health.acs;
    if facts.is_virtual() {
        return Verdict::not_applicable("a VM needs it on");
    }
    let has_peers = machine.gpus.len() > 1 || facts.has_active_rdma();
    if ports.is_empty() || !has_peers {
        return Verdict::not_applicable("no GPU shares a PCIe switch with a peer");
    }
    let hosts_vms = machine.gpus.iter().any(GpuFacts::is_passed_through);
    if machine.memory.kind == MemoryKind::Coherent || hosts_vms {
        return Verdict::not_applicable("Grace, and hosts of VMs, have their own ACS settings");
    }

    let mut redirecting = vec![];
    let mut any_unreadable = false;
    for (address, redirects) in ports {
        match redirects {
            Some(true) => redirecting.push(address),
            Some(false) => {}
            None => any_unreadable = true,
        }
    }
    if let Some(first) = redirecting.first() {
        let count = redirecting.len();
        return Verdict::warn(
            format!(
                "ACS is on at {count} switch ports, such as {first}, \
                 so peer traffic goes through the CPU"
            ),
            "turn it off in the BIOS, or with pci=disable_acs_redir",
        );
    }
    if any_unreadable {
        return Verdict::not_checked("only root can read PCI capabilities")
            .with_next_step("run it with sudo");
    }
    Verdict::ok("off at the switch ports above the GPUs")
}
