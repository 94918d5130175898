//! RDMA ports that are down, or slower than their siblings.

use super::rdma_siblings::{RdmaCard, Siblings};
use super::{Facts, Verdict};
use crate::machine::inventory::{MemoryKind, RdmaLink, RdmaPort};

/// Two cards may well be there for two purposes. More than that are a set of rails.
const FEWEST_RAILS: usize = 3;

pub(super) fn ports(facts: &Facts) -> Verdict {
    if facts.machine.memory.kind == MemoryKind::Unified {
        return Verdict::not_applicable("spark.connectx covers a Spark's ports");
    }
    let kinds = Siblings::of(facts.machine);
    if kinds.is_empty() {
        return Verdict::not_applicable("no RDMA port");
    }
    let mut problems = vec![];
    for (index, kind) in kinds.iter().enumerate() {
        let are_rails = index == 0;
        let is_fatal = are_rails && stops_jobs(kind, facts);
        let mut expected = kind.usual_ports_up();
        if is_fatal {
            expected = expected.max(1);
        }
        for card in &kind.cards {
            for port in missed_ports(card, kind, expected) {
                problems.extend(not_up(port, is_fatal));
            }
        }
    }
    if let Some(worst) = Verdict::worst(problems) {
        return worst;
    }
    let ports = kinds.iter().flat_map(Siblings::ports);
    match ports.filter(|port| port.active).count() {
        0 => unused(facts),
        1 => Verdict::ok("1 port is active"),
        count => Verdict::ok(format!("{count} ports are active")),
    }
}

/// With no sibling to go by, only its counter tells a lost link from a port that has no cable.
fn unused(facts: &Facts) -> Verdict {
    let mut lost = vec![];
    for errors in &facts.health.rdma_errors.ports {
        if errors.port.is_infiniband() && errors.link_downed.is_some_and(|count| count > 0) {
            lost.extend(not_up(&errors.port, false));
        }
    }
    Verdict::worst(lost).unwrap_or_else(|| Verdict::not_applicable("no RDMA port is in use"))
}

/// Whether the ports that these cards lack make the machine unfit for jobs across nodes.
fn stops_jobs(rails: &Siblings, facts: &Facts) -> bool {
    let count = rails.cards.len();
    if rails.cards_up() > 0 {
        let usual = rails.usual_ports_up();
        let whole = rails.cards.iter().filter(|card| card.ports_up() >= usual);
        return count >= FEWEST_RAILS && whole.count() < facts.machine.gpus.len();
    }
    if count == 1 {
        let has_cable = rails.ports().any(|port| port.link == RdmaLink::Waiting);
        return has_cable && !facts.has_active_rdma();
    }
    // Many ordinary Ethernet cards can do RDMA, and are left unplugged beside those in use.
    let is_infiniband = rails.ports().all(RdmaPort::is_infiniband);
    count >= FEWEST_RAILS || is_infiniband || !facts.has_active_rdma()
}

/// Those that should be up, going by their cables or by the `expected` number for each card.
fn missed_ports<'a>(card: &RdmaCard<'a>, kind: &Siblings, expected: usize) -> Vec<&'a RdmaPort> {
    let mut missed = vec![];
    let mut down = vec![];
    for &port in &card.ports {
        match port.link {
            RdmaLink::Active => {}
            RdmaLink::Waiting | RdmaLink::Unknown => missed.push(port),
            RdmaLink::Down => down.push(port),
        }
    }
    if card.ports_up() + missed.len() >= expected {
        return missed;
    }
    // Where the siblings show which port has the cable, the other one is not named.
    if down.iter().any(|port| !kind.counterparts(port).is_empty()) {
        down.retain(|port| !kind.counterparts(port).is_empty());
    }
    missed.extend(down);
    missed
}

fn not_up(port: &RdmaPort, is_fatal: bool) -> Option<Verdict> {
    let (evidence, next_step) = match port.link {
        RdmaLink::Active => return None,
        RdmaLink::Unknown => {
            let next_step = format!("see {}", port.file("state"));
            let verdict = Verdict::unknown("its state cannot be read", next_step);
            return Some(verdict.about(&port.label()));
        }
        RdmaLink::Waiting => (
            "no subnet manager has activated the link",
            "see sminfo, and start the fabric's subnet manager",
        ),
        RdmaLink::Down => (
            "the link is down",
            "see ibstat; check the cable and the switch's port, \
             or pass --skip rdma.ports if it is unused on purpose",
        ),
    };
    let verdict = if is_fatal {
        Verdict::fail(evidence, next_step)
    } else {
        Verdict::warn(evidence, next_step)
    };
    Some(verdict.about(&port.label()))
}

pub(super) fn rate(facts: &Facts) -> Verdict {
    let mut verdicts = vec![];
    for kind in Siblings::of(facts.machine) {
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
