//! The cable between two DGX Sparks.

use super::rdma_ports::{LOAD_DRIVER, NO_DEVICE};
use super::spark::on_spark;
use super::{Check, Facts, Verdict};
use crate::machine::inventory::RdmaLink;
use crate::machine::topology::{Cable, CableHalf, HalfFault};

pub const CHECKS: &[Check] = &[("spark.connectx", |facts| on_spark(facts, connectx))];

fn connectx(facts: &Facts) -> Verdict {
    let cables = &facts.health.cables;
    if cables.is_empty() {
        return without_cable(facts);
    }
    let netplan = facts.hints.reading("topo --netplan");
    let mend = format!("`{netplan}` prints a netplan file that mends it");
    let mut problems = vec![];
    let mut halves = vec![];
    for cable in cables {
        halves.extend(&cable.halves);
        problems.extend(missing_half(cable));
        for half in &cable.halves {
            problems.extend(unusable(half, &mend));
        }
        problems.extend(repeated_address(cable, &mend));
        problems.extend(unequal_mtus(cable, &mend));
    }
    if let Some(worst) = Verdict::worst(problems) {
        return worst;
    }
    let count = halves.len();
    if halves.iter().any(|half| half.addresses.is_none()) {
        return Verdict::ok(format!(
            "{count} RDMA devices are active; their addresses are not known"
        ));
    }
    Verdict::ok(format!("{count} RDMA devices are active and addressed"))
}

/// Without a cable, the chip leaves the bus soon after boot.
fn without_cable(facts: &Facts) -> Verdict {
    let machine = facts.machine;
    if let Some(port) = machine
        .rdma
        .iter()
        .find(|port| port.link == RdmaLink::Unknown)
    {
        return unknown_state(&port.device);
    }
    let mut dead = vec![];
    for port in &facts.health.ports_without_device {
        dead.push(Verdict::warn(NO_DEVICE, LOAD_DRIVER).about(&port.label()));
    }
    if let Some(worst) = Verdict::worst(dead) {
        return worst;
    }
    let mut devices = machine.pci.iter();
    if !devices.any(|device| device.id.is_mellanox()) {
        return Verdict::not_applicable("no cable, so the ConnectX-7 is off the bus");
    }
    if machine.rdma.is_empty() {
        return Verdict::not_checked("the ConnectX-7's RDMA devices cannot be seen from here");
    }
    // link_downed cannot tell these apart: it also grows when the other Spark is switched off.
    Verdict::not_applicable("no cable, or the other end is off")
}

fn unknown_state(device: &str) -> Verdict {
    Verdict::unknown("its state cannot be read", "see ibdev2netdev").about(device)
}

fn missing_half(cable: &Cable) -> Option<Verdict> {
    let [only] = &cable.halves[..] else {
        return None;
    };
    let verdict = Verdict::warn(
        "the other device of its port is missing, so NCCL gets half of the link",
        "see lspci -d 15b3: and the kernel's lines on mlx5; reboot with the cable in",
    );
    Some(verdict.about(&only.device))
}

fn unusable(half: &CableHalf, mend: &str) -> Option<Verdict> {
    let evidence = match half.fault()? {
        HalfFault::UnknownState => return Some(unknown_state(&half.device)),
        HalfFault::Down => "down, although the other half of its port is up",
        HalfFault::NoAddress => "no IPv4 address for RoCE v2",
    };
    Some(Verdict::warn(evidence, mend).about(&half.device))
}

fn repeated_address(cable: &Cable, mend: &str) -> Option<Verdict> {
    let (half, ip) = cable.repeated_address()?;
    let evidence = format!("both halves of a cable have the address {ip}");
    Some(Verdict::warn(evidence, mend).about(&half.device))
}

fn unequal_mtus(cable: &Cable, mend: &str) -> Option<Verdict> {
    let known = cable.halves.iter().filter(|half| half.mtu.is_some());
    let smallest = known.clone().min_by_key(|half| half.mtu)?;
    let largest = known.max_by_key(|half| half.mtu)?;
    if smallest.mtu == largest.mtu {
        return None;
    }
    let evidence = format!(
        "MTU {}, but {} on {}, the other half of its port",
        smallest.mtu?, largest.mtu?, largest.device
    );
    Some(Verdict::warn(evidence, mend).about(&smallest.device))
}
