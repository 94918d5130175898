//! Whether jobs may lock the memory that RDMA needs.

use super::{Check, Facts, Verdict};
use crate::config::limits::LimitValue;
use crate::machine::inventory::{Memlock, MemlockHolder};
use crate::units::Bytes;

const ENOUGH_MEMLOCK: Bytes = Bytes(1 << 30);

pub const CHECKS: &[Check] = &[("rdma.memlock", memlock)];

fn memlock(facts: &Facts) -> Verdict {
    if !facts.has_active_rdma() {
        return Verdict::not_applicable("no active RDMA port");
    }
    let mut verdicts = vec![];
    for memlock in &facts.health.memlock {
        verdicts.push(memlock_of(facts, memlock));
    }
    Verdict::worst(verdicts).unwrap_or_else(|| Verdict::not_checked("no limit could be read"))
}

fn memlock_of(facts: &Facts, memlock: &Memlock) -> Verdict {
    let size = match &memlock.limit {
        Ok(LimitValue::Count(kib)) if Bytes::from_kib(*kib) < ENOUGH_MEMLOCK => {
            Bytes::from_kib(*kib).rounded()
        }
        Ok(LimitValue::Count(_) | LimitValue::Unlimited) => return Verdict::ok("high enough"),
        Err(unreadable) => return Verdict::not_checked(unreadable.to_string()),
    };
    match &memlock.holder {
        MemlockHolder::Logins => {
            let apply = facts.hints.own("apply -p multi-node");
            Verdict::warn(
                format!("logins can lock only {size}"),
                format!("`{apply}` lifts it for logins"),
            )
        }
        // Nothing says that they run jobs, and someone has singled them out.
        MemlockHolder::LoginsOf(who) => Verdict::ok(format!("{who} can lock only {size}")),
        MemlockHolder::Containers => Verdict::warn(
            format!("docker's containers can lock only {size}"),
            "run containers with --ulimit memlock=-1, or set default-ulimits in daemon.json",
        ),
        MemlockHolder::ContainersUnder(service) => Verdict::warn(
            format!("docker's containers can lock only {size}"),
            format!(
                "run containers with --ulimit memlock=-1, or {}",
                lift_for(facts, service)
            ),
        ),
        MemlockHolder::Slurmd => Verdict::warn(
            format!("slurmd.service can lock only {size}"),
            lift_for(facts, "slurmd"),
        ),
    }
}

fn lift_for(facts: &Facts, service: &str) -> String {
    let setting = format!("services.{service}.limits.memlock=unlimited");
    let apply = facts.hints.own(&format!("apply --set {setting}"));
    format!("`{apply}` lifts it from the next start of {service}")
}
