//! The machine around the GPUs.

use super::{Check, Facts, Verdict};
use crate::machine::inventory::{GpuFacts, Iommu, MemoryKind, Zone};
use crate::units::{Bytes, Celsius};

const HIGH_STEAL_PERCENT: f64 = 5.0;
const FIRST_DRIVER_WITH_CDMM_BY_DEFAULT: u32 = 615;

pub const CHECKS: &[Check] = &[
    ("thermal.zones", zones),
    ("cpu.steal", steal),
    ("grace.memory", grace_memory),
    ("boot.parameters", boot_parameters),
];

fn zones(facts: &Facts) -> Verdict {
    let zones = &facts.health.zones;
    let Some(hottest) = zones.iter().max_by_key(|zone| zone.now) else {
        return Verdict::not_applicable("no thermal zones");
    };
    let problems = zones.iter().filter_map(|zone| overheating(facts, zone));
    let fine = format!("at most {}, in {}", hottest.now, hottest.name);
    Verdict::worst(problems).unwrap_or_else(|| Verdict::ok(fine))
}

/// Sparks run normally at 91 C, have cut out at 96 C, and have their critical point at 104 C.
fn overheating(facts: &Facts, zone: &Zone) -> Option<Verdict> {
    let critical = zone.critical?;
    let is_plausible = (Celsius(60)..Celsius(150)).contains(&critical);
    if !is_plausible {
        return None;
    }
    let evidence = format!(
        "{} is at {}, and the machine shuts down near {critical}",
        zone.name, zone.now
    );
    let cool = facts.hints.own("apply -p cool");
    let next_step = format!("improve the airflow; `{cool}` caps the GPU");
    let margin = critical.0.saturating_sub(zone.now.0);
    match margin {
        0..=2 => Some(Verdict::fail(evidence, next_step).naming(&zone.name)),
        3..=9 => Some(Verdict::warn(evidence, next_step).naming(&zone.name)),
        10.. => None,
    }
}

fn steal(facts: &Facts) -> Verdict {
    let steal = facts.machine.provenance.steal_percent;
    if let Some(percent) = steal
        && percent >= HIGH_STEAL_PERCENT
    {
        return Verdict::warn(
            format!("the hypervisor has taken {percent}% of CPU time since boot"),
            "ask for dedicated cores, or another host",
        );
    }
    if !facts.is_virtual() {
        return Verdict::not_applicable("bare metal");
    }
    match steal {
        Some(percent) => Verdict::ok(format!("{percent}% since boot")),
        None => Verdict::not_checked("cannot read /proc/stat"),
    }
}

fn grace_memory(facts: &Facts) -> Verdict {
    if !facts.has_model(&["GH200", "GB200", "GB300"]) {
        return Verdict::not_applicable("not a Grace server");
    }
    if is_in_cdmm_mode(facts) {
        return Verdict::not_applicable("in CDMM mode the driver keeps GPU memory to itself");
    }
    let next_step = if facts.health.auto_online.as_deref() == Some("online_movable") {
        "start nvidia-persistenced, which brings it online"
    } else {
        "boot with memhp_default_state=online_movable, and start nvidia-persistenced"
    };
    let offline: Vec<String> = facts
        .machine
        .gpus
        .iter()
        .filter(|gpu| gpu.memory_online == Some(false))
        .map(GpuFacts::label)
        .collect();
    if !offline.is_empty() {
        let evidence = format!("the memory of {} is not online", offline.join(", "));
        return Verdict::fail(evidence, next_step).naming(&offline.join(", "));
    }
    let online = facts.machine.memory.gpu_node_bytes;
    if online > Bytes(0) {
        return Verdict::ok(format!("{} of GPU memory is online", online.rounded()));
    }
    if !facts.any_gpu_answers() {
        return facts.without_gpu();
    }
    Verdict::fail("no GPU memory is online as a NUMA node", next_step)
}

fn is_in_cdmm_mode(facts: &Facts) -> bool {
    if let Some(mode) = facts.driver_parameter("CoherentGPUMemoryMode")
        && !mode.is_empty()
    {
        return mode == "driver";
    }
    // The older spelling. Its 1 is the default, and so says nothing.
    if facts.driver_parameter("EnableUserNUMAManagement") == Some("0") {
        return true;
    }
    let Some(driver) = &facts.machine.software.driver else {
        return false;
    };
    !driver.is_before(&[FIRST_DRIVER_WITH_CDMM_BY_DEFAULT])
}

fn boot_parameters(facts: &Facts) -> Verdict {
    let machine = facts.machine;
    let is_nvidia_platform = match machine.memory.kind {
        MemoryKind::Unified | MemoryKind::Coherent => true,
        MemoryKind::Separate | MemoryKind::CpuOnly => machine.gpus.len() > 1,
    };
    if facts.is_virtual() || !is_nvidia_platform {
        return Verdict::not_applicable("the advice is for NVIDIA's bare-metal platforms");
    }
    let mut missing = vec!["init_on_alloc=0"];
    missing.extend(advised_iommu_parameter(facts));
    let given = &machine.software.boot_parameters;
    missing.retain(|parameter| !given.iter().any(|word| word == parameter));
    if missing.is_empty() {
        return Verdict::ok("as NVIDIA advises");
    }
    // Each overlay also sets the IOMMU, so it is only for a machine that may have that changed.
    let mut overlay = match machine.memory.kind {
        MemoryKind::Unified => None,
        MemoryKind::Coherent => Some("apply -p grace-boot"),
        MemoryKind::Separate | MemoryKind::CpuOnly => Some("apply -p hgx-boot"),
    };
    if needs_translation(facts) {
        overlay = None;
    }
    let apply = facts
        .hints
        .own(overlay.unwrap_or("apply --set cmdline.init_on_alloc=0"));
    let mut advice = format!("if you accept the loss of some hardening, run `{apply}` and reboot");
    if overlay.is_some() {
        advice += "; `plan` shows what else the overlay sets";
    }
    Verdict::warn(format!("NVIDIA advises {}", missing.join(" ")), advice)
}

/// CUDA does not start on these with the IOMMU in passthrough.
fn needs_translation(facts: &Facts) -> bool {
    facts.has_model(&["GB300"]) && facts.kernel_is_before(6, 11)
}

fn advised_iommu_parameter(facts: &Facts) -> Option<&'static str> {
    if facts.machine.provenance.iommu != Some(Iommu::Translated) {
        return None;
    }
    if needs_translation(facts) {
        return None;
    }
    match facts.machine.memory.kind {
        // DGX OS keeps the Spark's IOMMU on.
        MemoryKind::Unified => None,
        MemoryKind::Coherent => Some("iommu.passthrough=1"),
        MemoryKind::Separate | MemoryKind::CpuOnly => Some("iommu=pt"),
    }
}
