//! What traffic between GPUs and NICs needs from the machine.

use super::{Facts, Verdict};
use crate::machine::inventory::{GpuFacts, Memlock, MemlockHolder, MemoryKind};
use crate::units::Bytes;

const ENOUGH_MEMLOCK: Bytes = Bytes(1 << 30);

pub fn gpudirect(facts: &Facts) -> Verdict {
    let machine = facts.machine;
    if machine.gpus.is_empty() || !facts.has_active_rdma() {
        return Verdict::not_applicable("it takes a GPU and an active RDMA port");
    }
    if machine.memory.kind == MemoryKind::Unified || facts.has_model(&["GeForce"]) {
        return Verdict::not_applicable("this GPU has no GPUDirect RDMA");
    }
    if facts.health.peermem {
        return Verdict::ok("through nvidia_peermem");
    }
    if machine.software.open_modules == Some(true) && !facts.kernel_is_before(5, 12) {
        return Verdict::ok("through DMA-BUF");
    }
    let remedy = "modprobe nvidia_peermem, or use the open modules on Linux 5.12 or later";
    Verdict::warn(
        "neither nvidia_peermem nor DMA-BUF, so NCCL copies through CPU memory",
        facts.hints.other(remedy),
    )
}

pub fn memlock(facts: &Facts) -> Verdict {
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
    if health.docker_config["default-ulimits"]["memlock"]["soft"] == -1 {
        return true;
    }
    health
        .memlock
        .iter()
        .any(|memlock| memlock.holder == MemlockHolder::Containerd && is_enough(memlock))
}

pub fn acs(facts: &Facts) -> Verdict {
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
