//! What traffic between GPUs and NICs needs from the machine.

use super::{Check, Facts, Verdict, rdma_errors, rdma_ports};
use crate::machine::inventory::MemoryKind;

pub const CHECKS: &[Check] = &[
    ("rdma.ports", rdma_ports::ports),
    ("rdma.rate", rdma_ports::rate),
    ("rdma.errors", rdma_errors::errors),
    ("rdma.gpudirect", gpudirect),
];

fn gpudirect(facts: &Facts) -> Verdict {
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
