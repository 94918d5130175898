//! Whether jobs may lock the memory that RDMA needs.

use super::{Check, Facts, Verdict};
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
    if is_enough(memlock) {
        return Verdict::ok("high enough");
    }
    let who = memlock.holder.name();
    let next_step = match memlock.holder {
        MemlockHolder::Containerd => return Verdict::not_applicable("judged with Docker"),
        MemlockHolder::Docker => {
            if containers_can_lock_enough(facts) {
                return Verdict::ok("high enough");
            }
            "run containers with --ulimit memlock=-1, or set default-ulimits in daemon.json"
                .to_owned()
        }
        MemlockHolder::Logins => {
            let apply = facts.hints.own("apply -p multi-node");
            format!("`{apply}` lifts it for logins")
        }
        MemlockHolder::Slurmd => format!("add LimitMEMLOCK=infinity to {who}"),
    };
    let size = memlock.limit.unwrap_or_default().rounded();
    Verdict::warn(format!("{who} can lock only {size}"), next_step)
}

fn is_enough(memlock: &Memlock) -> bool {
    memlock.limit.is_none_or(|limit| limit >= ENOUGH_MEMLOCK)
}

/// Containers get their limit from Docker's default, or inherit containerd's.
fn containers_can_lock_enough(facts: &Facts) -> bool {
    let health = facts.health;
    if health.docker.config["default-ulimits"]["memlock"]["soft"] == -1 {
        return true;
    }
    health
        .memlock
        .iter()
        .any(|memlock| memlock.holder == MemlockHolder::Containerd && is_enough(memlock))
}
