//! RDMA ports that are down, or slower than their siblings.

use super::rdma_rails::{Impact, has_lost_link, impact};
use super::rdma_siblings::Siblings;
use super::{Facts, Verdict};
use crate::machine::inventory::{MemoryKind, PortSetup, RdmaLink, RdmaPort};

pub(super) const NO_DEVICE: &str = "it has no RDMA device";
pub(super) const LOAD_DRIVER: &str =
    "load its RDMA driver, as with modprobe mlx5_ib, and look for a failed probe in dmesg";

pub(super) fn ports(facts: &Facts) -> Verdict {
    if facts.machine.memory.kind == MemoryKind::Unified {
        return Verdict::not_applicable("spark.connectx covers a Spark's ports");
    }
    let kinds = Siblings::of(facts);
    let Some((rails, others)) = kinds.split_first() else {
        return Verdict::not_applicable("no RDMA port");
    };
    let mut problems = problems_of(rails, impact(rails, facts));
    for kind in others {
        problems.extend(problems_of(kind, Impact::Minor));
    }
    if let Some(worst) = Verdict::worst(problems) {
        return worst;
    }
    let ports = kinds.iter().flat_map(Siblings::ports);
    match ports.filter(|port| port.active).count() {
        0 => unused(&kinds, facts),
        1 => Verdict::ok("1 port is active"),
        count => Verdict::ok(format!("{count} ports are active")),
    }
}

fn problems_of(kind: &Siblings, impact: Impact) -> Vec<Verdict> {
    let expected = match impact {
        Impact::Minor => kind.usual_ports_up(),
        Impact::PerhapsIntended | Impact::StopsJobs => kind.usual_ports_up().max(1),
    };
    let mut problems = vec![];
    for port in kind.missed_ports(expected) {
        problems.extend(not_up(port, kind, impact));
    }
    problems
}

/// With no sibling to go by, only its counter tells a lost link from a port that has no cable.
fn unused(kinds: &[Siblings], facts: &Facts) -> Verdict {
    let mut lost = vec![];
    for kind in kinds {
        for port in kind.ports() {
            if port.is_infiniband() && has_lost_link(port, facts) {
                lost.extend(not_up(port, kind, Impact::Minor));
            }
        }
    }
    Verdict::worst(lost).unwrap_or_else(|| Verdict::not_applicable("no RDMA port is in use"))
}

fn not_up(port: &RdmaPort, kind: &Siblings, impact: Impact) -> Option<Verdict> {
    let (evidence, next_step) = match port.link {
        RdmaLink::Active => return None,
        RdmaLink::Unknown => {
            let next_step = format!("see {}", port.file("state"));
            let verdict = Verdict::unknown("its state cannot be read", next_step);
            return Some(verdict.about(&port.label()));
        }
        RdmaLink::Waiting => (
            "no subnet manager has activated the link".to_owned(),
            "see sminfo, and start the fabric's subnet manager",
        ),
        RdmaLink::Down => why_down(port, kind),
    };
    let verdict = match impact {
        Impact::Minor | Impact::PerhapsIntended => Verdict::warn(evidence, next_step),
        Impact::StopsJobs => Verdict::fail(evidence, next_step),
    };
    Some(verdict.about(&port.label()))
}

/// The evidence, and the next step.
fn why_down(port: &RdmaPort, kind: &Siblings) -> (String, &'static str) {
    const SEE_CABLE: &str = "see ibstat; check the cable and the switch's port, \
                             or pass --skip rdma.ports if it is unused on purpose";
    if let Some((own, usual)) = kind.unlike_link_layers(port) {
        let evidence = format!("the link is down, and set to {own} among {usual} rails");
        return (
            evidence,
            "set the card's LINK_TYPE_P1 with mlxconfig, and reboot",
        );
    }
    match port.setup {
        PortSetup::Enabled => ("the link is down".to_owned(), SEE_CABLE),
        PortSetup::Disabled => ("the port is disabled".to_owned(), SEE_CABLE),
        PortSetup::NoDevice => (NO_DEVICE.to_owned(), LOAD_DRIVER),
    }
}

pub(super) fn rate(facts: &Facts) -> Verdict {
    let mut verdicts = vec![];
    for kind in Siblings::of(facts) {
        for port in kind.ports() {
            if port.active {
                verdicts.extend(rate_of(port, &kind.counterparts(port)));
            }
        }
    }
    Verdict::worst(verdicts)
        .unwrap_or_else(|| Verdict::not_applicable("no active RDMA port has a sibling"))
}

/// `counterparts` includes the port itself.
fn rate_of(port: &RdmaPort, counterparts: &[&RdmaPort]) -> Option<Verdict> {
    if counterparts.len() < 2 {
        return None;
    }
    let Some(Ok(own)) = port.parsed_rate() else {
        return Some(Verdict::not_checked("its rate cannot be read").about(&port.label()));
    };
    let rates = counterparts.iter().filter_map(|other| other.parsed_rate());
    let best = rates.flatten().fold(own, Ord::max);
    if own >= best {
        return Some(Verdict::ok("like ports have the same rate"));
    }
    let verdict = Verdict::warn(
        format!("{own}, where a like port has {best}"),
        "see mlxlink; reseat or replace the cable, and check the speed of the switch's port",
    );
    Some(verdict.about(&port.label()))
}
