//! The machine around the GPUs.

use super::Grade::{Fail, NotApplicable, NotChecked, Ok, Warn};
use super::{Check, Facts, Verdict};
use crate::machine::inventory::{MemoryKind, Version, Zone};
use crate::units::Bytes;

const MUCH_STEAL_PERCENT: f64 = 5.0;
const ENOUGH_MEMLOCK: Bytes = Bytes(1 << 30);

pub const CHECKS: &[Check] = &[
    ("thermal.zones", zones),
    ("rdma.gpudirect", gpudirect),
    ("rdma.memlock", memlock),
    ("pci.acs", acs),
    ("cpu.steal", steal),
    ("grace.memory", grace_memory),
    ("boot.parameters", boot_parameters),
];

/// Sparks run normally at 91 C, have cut out at 96 C, and have their critical point at 104 C.
fn zones(facts: &Facts) -> Verdict {
    let hottest = facts
        .health
        .zones
        .iter()
        .map(|zone| zone.now)
        .max()
        .unwrap_or_default();
    let judge = |Zone {
                     name,
                     now,
                     critical,
                 }: &Zone| {
        let Some(critical) = critical
            .map(|limit| limit.0)
            .filter(|limit| (60..150).contains(limit))
        else {
            return Ok.because(format!("at most {hottest}"));
        };
        let hot = format!("{name} is at {now}, and the machine shuts down near {critical} C");
        let next = &format!(
            "improve the airflow; `{}` caps the GPU",
            facts.hints.own("apply -p cool")
        );
        match critical.saturating_sub(now.0) {
            ..=2 => Fail.because(hot).then(next),
            3..=9 => Warn.because(hot).then(next),
            _ => Ok.because(format!("at most {hottest}")),
        }
    };
    Verdict::worst(facts.health.zones.iter().map(judge))
        .unwrap_or_else(|| NotApplicable.because("no thermal zones"))
}

fn gpudirect(facts: &Facts) -> Verdict {
    let software = &facts.machine.software;
    let dma_buf = software.open_modules == Some(true)
        && !software
            .kernel
            .clone()
            .map(Version)
            .is_some_and(|kernel| kernel.is_before(&[5, 12]));
    if facts.machine.gpus.is_empty() || !facts.has_live_rdma() {
        NotApplicable.because("it takes a GPU and an active RDMA port")
    } else if facts.machine.memory.kind == MemoryKind::Unified || facts.has_model(&["GeForce"]) {
        NotApplicable.because("this GPU has no GPUDirect RDMA")
    } else if facts.health.peermem {
        Ok.because("through nvidia_peermem")
    } else if dma_buf {
        Ok.because("through DMA-BUF")
    } else {
        Warn.because("neither nvidia_peermem nor DMA-BUF, so NCCL copies through CPU memory")
            .then(
                facts.hints.other(
                    "modprobe nvidia_peermem, or use the open modules on Linux 5.12 or later",
                ),
            )
    }
}

fn memlock(facts: &Facts) -> Verdict {
    if !facts.has_live_rdma() {
        return NotApplicable.because("no active RDMA port");
    }
    let limits = &facts.health.memlock;
    let enough = |limit: &Option<Bytes>| limit.is_none_or(|limit| limit >= ENOUGH_MEMLOCK);
    // Containers get their limit from Docker's default, or inherit containerd's.
    let for_containers = facts.health.docker_config["default-ulimits"]["memlock"]["soft"] == -1
        || limits
            .iter()
            .any(|(who, limit)| *who == "containerd.service" && enough(limit));
    let judge = |(who, limit): &(&str, Option<Bytes>)| {
        let low = || {
            Warn.because(format!(
                "{who} can lock only {}",
                limit.unwrap_or_default().rounded()
            ))
        };
        match *who {
            _ if enough(limit) => Ok.because("high enough"),
            "logins" => low().then(format!(
                "`{}` lifts it for logins",
                facts.hints.own("apply -p multi-node")
            )),
            "containerd.service" => NotApplicable.because("judged with Docker"),
            "docker.service" if for_containers => Ok.because("high enough"),
            "docker.service" => low().then(
                "run containers with --ulimit memlock=-1, or set default-ulimits in daemon.json",
            ),
            _ => low().then(format!("add LimitMEMLOCK=infinity to {who}")),
        }
    };
    Verdict::worst(limits.iter().map(judge))
        .unwrap_or_else(|| NotChecked.because("no limit could be read"))
}

fn acs(facts: &Facts) -> Verdict {
    let ports = &facts.health.acs;
    let on: Vec<&str> = ports
        .iter()
        .filter(|(_, on)| *on == Some(true))
        .map(|(address, _)| address.as_str())
        .collect();
    if facts.is_virtual() {
        NotApplicable.because("a VM needs it on")
    } else if ports.is_empty() || (facts.machine.gpus.len() < 2 && !facts.has_live_rdma()) {
        NotApplicable.because("no GPU shares a PCIe switch with a peer")
    } else if facts.machine.memory.kind == MemoryKind::Coherent
        || facts.machine.gpus.iter().any(|gpu| gpu.is_passed_through())
    {
        NotApplicable.because("Grace, and hosts of VMs, have their own ACS settings")
    } else if let [first, ..] = on[..] {
        Warn.because(format!(
            "ACS is on at {} switch ports, such as {first}, so peer traffic goes through the CPU",
            on.len()
        ))
        .then("turn it off in the BIOS, or with pci=disable_acs_redir")
    } else if ports.iter().any(|(_, on)| on.is_none()) {
        NotChecked
            .because("only root can read PCI capabilities")
            .then("run it with sudo")
    } else {
        Ok.because("off at the switch ports above the GPUs")
    }
}

fn steal(facts: &Facts) -> Verdict {
    match facts.machine.provenance.steal_percent {
        Some(steal) if steal >= MUCH_STEAL_PERCENT => Warn
            .because(format!(
                "the hypervisor has taken {steal}% of CPU time since boot"
            ))
            .then("ask for dedicated cores, or another host"),
        _ if !facts.is_virtual() => NotApplicable.because("bare metal"),
        Some(steal) => Ok.because(format!("{steal}% since boot")),
        None => NotChecked.because("cannot read /proc/stat"),
    }
}

fn grace_memory(facts: &Facts) -> Verdict {
    let (machine, health) = (facts.machine, facts.health);
    if !facts.has_model(&["GH200", "GB200", "GB300"]) {
        return NotApplicable.because("not a Grace server");
    }
    let by_default = machine
        .software
        .driver
        .as_ref()
        .is_some_and(|driver| !driver.is_before(&[615]));
    if health
        .coherent_mode
        .as_deref()
        .map_or(by_default, |mode| mode == "driver")
    {
        return NotApplicable.because("in CDMM mode the driver keeps GPU memory to itself");
    }
    let offline: Vec<String> = machine
        .gpus
        .iter()
        .filter(|gpu| gpu.memory_online == Some(false))
        .map(|gpu| gpu.label())
        .collect();
    let next = match health.auto_online.as_deref() {
        Some("online_movable") => "start nvidia-persistenced, which brings it online",
        _ => "boot with memhp_default_state=online_movable, and start nvidia-persistenced",
    };
    match (&offline[..], machine.memory.gpu_node_bytes) {
        ([], Bytes(0)) if facts.answering().next().is_none() => facts.without_gpu(),
        ([], Bytes(0)) => Fail
            .because("no GPU memory is online as a NUMA node")
            .then(next),
        ([], online) => Ok.because(format!("{} of GPU memory is online", online.rounded())),
        _ => Fail
            .because(format!(
                "the memory of {} is not online",
                offline.join(", ")
            ))
            .then(next),
    }
}

/// Advice only: dgx-tune never edits the boot loader.
fn boot_parameters(facts: &Facts) -> Verdict {
    let machine = facts.machine;
    let superchip = matches!(
        machine.memory.kind,
        MemoryKind::Unified | MemoryKind::Coherent
    );
    if facts.is_virtual() || !(superchip || machine.gpus.len() > 1) {
        return NotApplicable.because("the advice is for NVIDIA's bare-metal platforms");
    }
    let old_gb300 = facts.has_model(&["GB300"])
        && machine
            .software
            .kernel
            .clone()
            .map(Version)
            .is_some_and(|kernel| kernel.is_before(&[6, 11]));
    let iommu = match machine.memory.kind {
        _ if machine.provenance.iommu != Some("translated") || old_gb300 => None,
        MemoryKind::Unified => None,
        MemoryKind::Coherent => Some("iommu.passthrough=1"),
        _ => Some("iommu=pt"),
    };
    let given = |parameter: &&str| {
        machine
            .software
            .boot_parameters
            .iter()
            .any(|word| word == parameter)
    };
    match ["init_on_alloc=0"]
        .into_iter()
        .chain(iommu)
        .filter(|parameter| !given(parameter))
        .collect::<Vec<_>>()
        .join(" ")
    {
        missing if missing.is_empty() => Ok.because("as NVIDIA advises"),
        missing => Warn
            .because(format!("NVIDIA advises {missing}"))
            .then("add that to the kernel command line, if you accept the loss of some hardening"),
    }
}
