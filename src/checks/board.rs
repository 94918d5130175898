//! Whether a board or a tray has all of its GPUs. One that never came up on the bus is missing from
//! PCI and NVML alike, so only the design of the machine gives it away.

use super::{Check, Facts, Verdict};
use crate::machine::inventory::MemoryKind;

pub const CHECKS: &[Check] = &[("gpu.count", count)];

const MISSING: &str = "look for PCI errors in dmesg and the BMC's log, then cut the power and \
    start again; if it stays away, ask the vendor";

/// The PCI device ids of soldered GPUs, and the numbers of them that machines are built with.
/// A V100 or an A100 also sits on an adapter card.
const DESIGNS: [(&[u16], &[usize]); 9] = [
    // V100: SXM2, DGX Station, SXM3.
    (&[0x1db1, 0x1db5], &[1, 2, 4, 6, 8]),
    (&[0x1db2, 0x1db7], &[4]),
    (&[0x1db8], &[1, 2, 8, 16]),
    // A100 and A800.
    (&[0x20b0, 0x20b2, 0x20bd, 0x20f3], &[1, 2, 4, 8, 16]),
    // H100, H200, H800 and H20.
    (&[0x2330, 0x2335, 0x2324, 0x2329], &[1, 4, 8]),
    // B200 and B300.
    (&[0x2901, 0x3182], &[8]),
    // GB200 and GB300.
    (&[0x2941, 0x31c2], &[1, 2, 4]),
    // GH200.
    (&[0x2342, 0x2348], &[1, 2, 4]),
    // GB10.
    (&[0x2e12], &[1]),
];

/// What a VM is given of a switched board.
const SLICES: &[usize] = &[1, 2, 4, 8, 16];

/// A part of a DMI product name, without its blanks, and that product's GPUs. The first one counts.
const PRODUCTS: [(&str, usize); 13] = [
    ("DGX-1", 8),
    ("DGX-2", 16),
    ("DGXA100", 8),
    ("DGXH100", 8),
    ("DGXH200", 8),
    ("DGXB200", 8),
    ("DGXB300", 8),
    ("DGXGB200", 4),
    ("DGXGB300", 4),
    ("DGXSTATIONA100", 4),
    ("GB200NVL2", 2),
    ("GB200NVL", 4),
    ("GB300NVL", 4),
];

fn count(facts: &Facts) -> Verdict {
    if facts.machine.pci.is_empty() {
        return Verdict::not_applicable("the PCI bus is not visible");
    }
    let (found, sizes) = soldered_gpus(facts);
    let (least, sizes) = if facts.is_virtual() {
        (0, SLICES)
    } else {
        (fewest_by_design(facts), sizes)
    };
    if found == 0 && least == 0 {
        return Verdict::not_applicable("no board of a known size");
    }
    let next_size = sizes.iter().copied().find(|&size| size >= found);
    let expected = next_size.unwrap_or(found).max(least);
    if found >= expected {
        return Verdict::ok(format!("all {found} on PCI"));
    }
    let share = format!("{found} of {expected} GPUs");
    let evidence = format!("only {share} are on PCI");
    // A provider may cut a slice of its own, but hardly one that is one short of a whole.
    if facts.is_virtual() && found + 1 < expected {
        let next_step = "ask the provider whether this size has that many";
        return Verdict::warn(evidence, next_step).naming(&share);
    }
    Verdict::fail(evidence, MISSING).naming(&share)
}

/// How many the bus shows, and the sizes of their kind of board. A display card is not one.
fn soldered_gpus(facts: &Facts) -> (usize, &'static [usize]) {
    for (ids, sizes) in DESIGNS {
        let devices = facts.machine.pci.iter().map(|device| device.id);
        let found = devices.filter(|id| id.is_nvidia() && ids.contains(&id.device));
        let found = found.count();
        if found > 0 {
            return (found, sizes);
        }
    }
    (0, &[])
}

/// What the rest of the machine tells, however many GPUs are gone.
fn fewest_by_design(facts: &Facts) -> usize {
    let machine = facts.machine;
    let (found, _) = soldered_gpus(facts);
    if found == 0 && !machine.gpus.is_empty() {
        // They are of a model that is newer than this program.
        return 0;
    }
    let product = machine.provenance.product.as_deref().unwrap_or_default();
    let product = product.to_uppercase().replace([' ', '_'], "");
    for (name, gpus) in PRODUCTS {
        if product.contains(name) {
            return gpus;
        }
    }
    if facts.has_nvswitch_on_pci() {
        return 8;
    }
    if machine.memory.kind == MemoryKind::Unified {
        return 1;
    }
    if facts.has_model(&["GH200"]) {
        let nodes = machine.cpu.nodes.iter().flat_map(|node| &node.cpus);
        return nodes.filter(|cpus| !cpus.is_empty()).count();
    }
    0
}
