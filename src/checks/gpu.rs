//! Each GPU by itself: is its memory sound, and is it held back?

use super::{Check, ClockCap, Facts, Verdict};
use crate::host::nvml::{Details, Query};
use crate::machine::inventory::GpuFacts;
use crate::units::Celsius;

pub(super) const RESET: &str = "drain its jobs and reset the GPU (nvidia-smi -r), or reboot";
const REPLACE: &str = "run nvidia-bug-report.sh and ask the vendor for a replacement";

const MANY_CORRECTED_ERRORS: u64 = 1000;
/// The table has room for 64.
const MANY_RETIRED_PAGES: usize = 60;

/// The bits of NVML's throttle reasons.
pub mod throttle {
    pub const IDLE: u64 = 0x01;
    pub const CLOCK_SETTING: u64 = 0x02;
    pub const HARDWARE_SLOWDOWN: u64 = 0x08;
    pub const SOFTWARE_THERMAL: u64 = 0x20;
    pub const HARDWARE_THERMAL: u64 = 0x40;
    pub const POWER_BRAKE: u64 = 0x80;
}

pub const CHECKS: &[Check] = &[
    ("gpu.ecc", ecc),
    ("gpu.retired_pages", retired_pages),
    ("gpu.row_remapping", row_remapping),
    ("gpu.throttle", throttling),
    ("gpu.clock_cap", clock_cap),
    ("gpu.temperature", temperature),
    ("gpu.pcie", pcie),
    ("gpu.c2c", c2c),
];

fn ecc(facts: &Facts) -> Verdict {
    facts.each_gpu(&[Query::TotalEccErrors], |_, details| ecc_of(details))
}

fn ecc_of(details: &Details) -> Option<Verdict> {
    let ecc = details.ecc?;
    if ecc.uncorrected > 0 {
        let count = ecc.uncorrected;
        let evidence = format!("{count} uncorrected errors since the driver loaded");
        return Some(Verdict::fail(evidence, RESET));
    }
    if ecc.corrected >= MANY_CORRECTED_ERRORS {
        let evidence = format!("{} corrected errors since the driver loaded", ecc.corrected);
        return Some(Verdict::warn(evidence, "run dcgmi diag -r 3"));
    }
    Some(Verdict::ok("no uncorrected errors since the driver loaded"))
}

fn retired_pages(facts: &Facts) -> Verdict {
    facts.each_gpu(Query::RETIRED_PAGES, |_, details| retired_pages_of(details))
}

fn retired_pages_of(details: &Details) -> Option<Verdict> {
    let pages = details.retired_pages?;
    let verdict = if pages.count >= MANY_RETIRED_PAGES {
        Verdict::fail(format!("{} pages are retired", pages.count), REPLACE)
    } else if pages.pending {
        Verdict::fail("a bad page is still in use, waiting to be retired", RESET)
    } else {
        Verdict::ok("none waiting")
    };
    Some(verdict)
}

fn row_remapping(facts: &Facts) -> Verdict {
    facts.each_gpu(&[Query::RemappedRows], |_, details| rows_of(details))
}

fn rows_of(details: &Details) -> Option<Verdict> {
    let rows = details.remapped_rows?;
    let verdict = if rows.failed {
        Verdict::fail("a bad row could not be remapped", REPLACE)
    } else if rows.pending {
        Verdict::fail("a bad row is waiting to be remapped", RESET)
    } else {
        Verdict::ok("none waiting or failed")
    };
    Some(verdict)
}

fn cooling(facts: &Facts) -> String {
    let cool = facts.hints.own("apply -p cool");
    format!("check fans, airflow and inlet temperature; `{cool}` caps the GPU")
}

fn throttling(facts: &Facts) -> Verdict {
    facts.each_gpu(&[Query::CurrentClocksThrottleReasons], |_, details| {
        Some(judge_throttle_reasons(
            facts,
            details.load.throttle_reasons?,
        ))
    })
}

/// Idleness, a power cap and a clock setting are how a GPU is meant to work.
fn judge_throttle_reasons(facts: &Facts, reasons: u64) -> Verdict {
    if reasons & throttle::POWER_BRAKE != 0 {
        Verdict::fail(
            "the power brake is on",
            "check the power supplies and their cables",
        )
    } else if reasons & throttle::HARDWARE_THERMAL != 0 {
        Verdict::fail("hardware thermal slowdown", cooling(facts))
    } else if reasons & throttle::HARDWARE_SLOWDOWN != 0 {
        Verdict::fail("hardware slowdown", "check cooling and the power supplies")
    } else if reasons & throttle::SOFTWARE_THERMAL != 0 {
        Verdict::warn("software thermal slowdown", cooling(facts))
    } else {
        Verdict::ok("no slowdown for heat or power")
    }
}

/// A cap is someone's choice and no fault, but one that was forgotten costs speed for good.
fn clock_cap(facts: &Facts) -> Verdict {
    let mut caps = vec![];
    for cap in facts.clock_caps {
        let owner = cap.unit.as_deref().unwrap_or("dgx-tune");
        let evidence = match cap.max {
            Some(max) => format!("capped at {max} by {owner}"),
            None => format!("capped by {owner}"),
        };
        caps.push(Verdict::ok(evidence).with_next_step(how_to_lift(facts, cap)));
    }
    if let Some(mut known) = Verdict::worst(caps) {
        let steps = known.next_step.take().unwrap_or_default();
        return known.with_next_step(format!("a cap costs speed; if it is not wanted, {steps}"));
    }
    let by_hand = facts.gpu_details().flat_map(|gpu| cap_by_hand(facts, gpu));
    Verdict::worst(by_hand).unwrap_or_else(|| Verdict::not_applicable("no cap is known"))
}

fn how_to_lift(facts: &Facts, cap: &ClockCap) -> String {
    if let Some(unit) = &cap.unit {
        return format!("disable {unit}, and {}", reset_clock(facts));
    }
    let rollback = facts.hints.own("rollback --only gpu.locked_clocks");
    format!("take its overlay off with `apply --without NAME`, or run `{rollback}`")
}

fn reset_clock(facts: &Facts) -> String {
    format!("reset the clock: {}", facts.hints.other("nvidia-smi -rgc"))
}

fn cap_by_hand(facts: &Facts, details: &Details) -> Option<Verdict> {
    let load = &details.load;
    if !load.is_busy() || load.throttle_reasons? & throttle::CLOCK_SETTING == 0 {
        return None;
    }
    let verdict = Verdict::ok(format!("a clock setting holds it at {}", load.clock_mhz?));
    Some(verdict.with_next_step(format!(
        "if someone has capped it by hand, {}",
        reset_clock(facts)
    )))
}

fn temperature(facts: &Facts) -> Verdict {
    let temperatures = facts.gpu_details().filter_map(|gpu| gpu.load.celsius);
    let hottest = temperatures.max().unwrap_or_default();
    facts.each_gpu(&[Query::Temperature], |_, details| {
        temperature_of(facts, details, hottest)
    })
}

fn temperature_of(facts: &Facts, details: &Details, hottest: Celsius) -> Option<Verdict> {
    let now = details.load.celsius?;
    let mut warn_from = Celsius(90);
    // Newer GPUs give a small margin in place of a threshold.
    if let Some(limit) = details.slowdown_celsius
        && (60..150).contains(&limit.0)
    {
        if now >= limit {
            let evidence = format!("{now}, and it slows down at {limit}");
            return Some(Verdict::fail(evidence, cooling(facts)));
        }
        warn_from = Celsius(limit.0 - 3);
    }
    if now >= warn_from {
        return Some(Verdict::warn(now.to_string(), cooling(facts)));
    }
    Some(Verdict::ok(format!("at most {hottest}")))
}

fn pcie(facts: &Facts) -> Verdict {
    facts.each_gpu(Query::PCIE_LINK, |gpu, details| {
        pcie_of(facts, gpu, details)
    })
}

fn pcie_of(facts: &Facts, gpu: &GpuFacts, details: &Details) -> Option<Verdict> {
    let link = details.pcie?;
    if gpu.is_superchip() {
        return Some(Verdict::not_applicable("its data goes over NVLink-C2C"));
    }
    let mut full_width = match gpu.slot_width {
        None | Some(0) => link.max_width,
        Some(lanes) => link.max_width.min(lanes),
    };
    let mut best_generation = link.max_generation;
    // All the GPUs of a board are wired alike, whatever their ports have been set to.
    if facts.owns_switches() && gpu.is_soldered() {
        for twin in facts.gpu_details().filter_map(|twin| twin.pcie) {
            full_width = full_width.max(twin.width);
            best_generation = best_generation.max(twin.max_generation);
        }
    }
    if link.width >= full_width {
        if link.max_generation < best_generation {
            let evidence = format!(
                "the link allows Gen{}, where another GPU's allows Gen{best_generation}",
                link.max_generation
            );
            return Some(Verdict::warn(
                evidence,
                "see the port's setting in the BIOS",
            ));
        }
        // An idle GPU lowers its speed to save power.
        if details.load.is_busy() && link.generation < link.max_generation {
            let evidence = format!(
                "the link is Gen{} of Gen{} under load",
                link.generation, link.max_generation
            );
            return Some(Verdict::warn(evidence, "reseat the GPU or its riser"));
        }
        return Some(Verdict::ok(format!("full width, x{}", link.width)));
    }
    let evidence = format!("the link is x{} of x{full_width}", link.width);
    if facts.is_virtual() {
        let next_step = "ask the provider whether this size is wired that way";
        return Some(Verdict::warn(evidence, next_step));
    }
    let next_step = "reseat the GPU or its riser, and check the slot's bifurcation";
    Some(Verdict::fail(evidence, next_step))
}

fn c2c(facts: &Facts) -> Verdict {
    facts.each_gpu(&[Query::C2cModeInfoV], c2c_of)
}

fn c2c_of(gpu: &GpuFacts, details: &Details) -> Option<Verdict> {
    let is_enabled = details.c2c?;
    let verdict = if is_enabled {
        Verdict::ok("enabled")
    } else if gpu.is_superchip() {
        Verdict::fail(
            "C2C is off, so the CPU is reached over PCIe",
            "update the firmware, and use the open driver modules",
        )
    } else {
        Verdict::not_applicable("no Grace CPU")
    };
    Some(verdict)
}
