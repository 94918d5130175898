//! The PCIe switches and links above the GPUs.

use super::{Check, Facts, Verdict};
use crate::machine::inventory::{GpuFacts, LinkTo, MemoryKind, PciLink};

pub const CHECKS: &[Check] = &[("pci.links", links), ("pci.acs", acs)];

fn links(facts: &Facts) -> Verdict {
    if facts.is_virtual() {
        return Verdict::not_applicable("a VM's links are made up");
    }
    let links = facts.health.pci_links.iter();
    let verdicts = links.filter_map(|link| judge_link(facts, link));
    Verdict::worst(verdicts).unwrap_or_else(|| Verdict::not_applicable("no switch or RDMA NIC"))
}

fn judge_link(facts: &Facts, link: &PciLink) -> Option<Verdict> {
    const RESEAT: &str = "reseat the board or its cable, and check the slot's bifurcation";
    let subject = match link.to {
        LinkTo::Switch => format!("switch {}", link.address),
        LinkTo::Nic => format!("NIC {}", link.address),
    };
    let lanes = link.lanes?;
    if lanes.now < lanes.most {
        let evidence = format!("the link above it is x{} of x{}", lanes.now, lanes.most);
        // A desktop's chipset is a switch too, and may be wired with fewer lanes than it has.
        let is_board = facts.machine.gpus.iter().any(GpuFacts::is_soldered);
        let verdict = if link.to == LinkTo::Switch && is_board {
            Verdict::fail(evidence, RESEAT)
        } else {
            Verdict::warn(evidence, RESEAT)
        };
        return Some(verdict.about(&subject));
    }
    if let Some(speed) = link.speed
        && speed.now < speed.most
    {
        let evidence = format!(
            "the link above it runs at {} of {} GT/s",
            speed.now, speed.most
        );
        return Some(Verdict::warn(evidence, RESEAT).about(&subject));
    }
    Some(Verdict::ok(
        "full width and speed above switches and RDMA NICs",
    ))
}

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
            acs_advice(facts),
        )
        .naming(first);
    }
    if any_unreadable {
        return Verdict::not_checked("only root can read PCI capabilities")
            .with_next_step("run it with sudo");
    }
    Verdict::ok("off at the switch ports above the GPUs")
}

/// Under lockdown, the kernel lets no program write the register.
fn acs_advice(facts: &Facts) -> String {
    let step = match facts.machine.security.lockdown.as_deref() {
        None | Some("none") => {
            let apply = facts.hints.own("apply --set devices.acs_redirect=false");
            format!("run `{apply}`")
        }
        Some(_) => {
            let apply = facts.hints.own("apply -p hgx-boot");
            format!("run `{apply}`, which adds pci=disable_acs_redir, and reboot")
        }
    };
    format!("{step}, or turn it off in the BIOS")
}
