//! Each GPU by itself: is it there, is its memory sound, is it held back?

use super::Grade::{Fail, NotApplicable, NotChecked, Ok, Unknown, Warn};
use super::{Check, Facts, Verdict};
use crate::host::nvml::{Cause, Ecc, Pcie, Query, RemappedRows, RetiredPages};
use crate::machine::inventory::Gpu;
use crate::units::Celsius;

const RESET: &str = "drain its jobs and reset the GPU (nvidia-smi -r), or reboot";
const REPLACE: &str = "run nvidia-bug-report.sh and ask the vendor for a replacement";
const COOLING: &str = "check fans, airflow and inlet temperature";

pub const CHECKS: &[Check] = &[
    ("gpu.visible", visible),
    ("gpu.ecc", ecc),
    ("gpu.retired_pages", retired_pages),
    ("gpu.row_remapping", row_remapping),
    ("gpu.throttle", throttle),
    ("gpu.temperature", temperature),
    ("gpu.pcie", pcie),
    ("gpu.c2c", c2c),
    ("log.xid", xid),
    ("log.no_memory", no_memory),
];

fn visible(facts: &Facts) -> Verdict {
    if let Some(error) = facts.machine.nvml_error.as_ref().filter(|_| {
        facts.machine.gpus.is_empty() || !facts.machine.gpus.iter().all(Gpu::is_passed_through)
    }) {
        return Unknown
            .because(format!("NVML does not work: {error}"))
            .then("install or load the NVIDIA driver; after an upgrade, reboot");
    }
    let judge = |gpu: &Gpu| match (gpu.lost(), &gpu.error) {
        (Some(lost), _) => Fail
            .because(format!("{}: {lost}", gpu.label()))
            .then("reboot; if it happens again, check its power and seating"),
        (_, Some(error)) if error.cause() == Cause::NoPermission => {
            NotChecked.because(format!("{} is not this job's", gpu.label()))
        }
        (_, Some(error)) => Unknown
            .because(format!("{}: {error}", gpu.label()))
            .then(RESET),
        _ if gpu.index.is_some() => Ok.because(format!("NVML sees {}", facts.answering().count())),
        _ if gpu.is_passed_through() => NotApplicable.because("passed through to a VM"),
        _ if facts.health.in_scheduler_job && gpu.driver.as_deref() == Some("nvidia") => {
            NotChecked.because("a scheduler hides the GPUs that are not this job's")
        }
        _ if facts.machine.provenance.container => {
            NotApplicable.because("not given to this container")
        }
        _ => Fail
            .because(format!(
                "{} is on PCI, but NVML does not list it",
                gpu.label()
            ))
            .then("look for NVRM lines in dmesg"),
    };
    Verdict::worst(facts.machine.gpus.iter().map(judge)).unwrap_or_else(|| facts.without_gpu())
}

fn ecc(facts: &Facts) -> Verdict {
    facts.each_gpu(&[Query::TotalEccErrors], |_, gpu| {
        Some(match gpu.ecc? {
            Ecc {
                uncorrected: count @ 1..,
                ..
            } => Fail
                .because(format!(
                    "{count} uncorrected errors since the driver loaded"
                ))
                .then(RESET),
            Ecc {
                corrected: count @ 1000..,
                ..
            } => Warn
                .because(format!("{count} corrected errors since the driver loaded"))
                .then("run dcgmi diag -r 3"),
            _ => Ok.because("no uncorrected errors since the driver loaded"),
        })
    })
}

fn retired_pages(facts: &Facts) -> Verdict {
    facts.each_gpu(Query::RETIRED_PAGES, |_, gpu| {
        Some(match gpu.retired_pages? {
            // The table has room for 64.
            RetiredPages {
                count: count @ 60..,
                ..
            } => Fail
                .because(format!("{count} pages are retired"))
                .then(REPLACE),
            RetiredPages { pending: true, .. } => Fail
                .because("a bad page is still in use, waiting to be retired")
                .then(RESET),
            _ => Ok.because("none waiting"),
        })
    })
}

fn row_remapping(facts: &Facts) -> Verdict {
    facts.each_gpu(&[Query::RemappedRows], |_, gpu| {
        Some(match gpu.remapped_rows? {
            RemappedRows { failed: true, .. } => Fail
                .because("a bad row could not be remapped")
                .then(REPLACE),
            RemappedRows { pending: true, .. } => Fail
                .because("a bad row is waiting to be remapped")
                .then(RESET),
            _ => Ok.because("none waiting or failed"),
        })
    })
}

/// Idleness, a power cap and a clock setting are how a GPU is meant to work.
fn throttle(facts: &Facts) -> Verdict {
    facts.each_gpu(&[Query::CurrentClocksThrottleReasons], |_, gpu| {
        let reasons = gpu.load.throttle_reasons?;
        let harmful = [
            (
                0x80,
                Fail,
                "the power brake is on",
                "check the power supplies and their cables",
            ),
            (0x40, Fail, "hardware thermal slowdown", COOLING),
            (
                0x08,
                Fail,
                "hardware slowdown",
                "check cooling and the power supplies",
            ),
            (0x20, Warn, "software thermal slowdown", COOLING),
        ];
        let found = harmful.into_iter().find(|(bit, ..)| reasons & bit != 0);
        Some(found.map_or_else(
            || Ok.because("no slowdown for heat or power"),
            |(_, grade, what, next)| grade.because(what).then(next),
        ))
    })
}

fn temperature(facts: &Facts) -> Verdict {
    let hottest = facts
        .answering()
        .filter_map(|(_, gpu)| gpu.load.celsius)
        .max()
        .unwrap_or_default();
    facts.each_gpu(&[Query::Temperature], |_, gpu| {
        // Newer GPUs give a small margin in place of a threshold.
        let (now, slowdown) = (
            gpu.load.celsius?,
            gpu.slowdown_celsius
                .filter(|limit| (60..150).contains(&limit.0)),
        );
        Some(match slowdown {
            Some(limit) if now >= limit => Fail
                .because(format!("{now}, and it slows down at {limit}"))
                .then(COOLING),
            _ if now >= slowdown.map_or(Celsius(90), |limit| Celsius(limit.0 - 3)) => {
                Warn.because(now.to_string()).then(COOLING)
            }
            _ => Ok.because(format!("at most {hottest}")),
        })
    })
}

/// Only the width: an idle GPU lowers its speed to save power.
fn pcie(facts: &Facts) -> Verdict {
    facts.each_gpu(Query::PCIE_LINK, |gpu, details| {
        let Pcie {
            width, max_width, ..
        } = details.pcie?;
        let max_width = max_width.min(
            gpu.slot_width
                .filter(|lanes| *lanes > 0)
                .unwrap_or(max_width),
        );
        Some(match width < max_width {
            _ if gpu.is_superchip() => NotApplicable.because("its data goes over NVLink-C2C"),
            true if facts.is_virtual() => Warn
                .because(format!("the link is x{width} of x{max_width}"))
                .then("ask the provider whether this size is wired that way"),
            true => Fail
                .because(format!("the link is x{width} of x{max_width}"))
                .then("reseat the GPU or its riser, and check the slot's bifurcation"),
            false => Ok.because(format!("full width, x{width}")),
        })
    })
}

fn c2c(facts: &Facts) -> Verdict {
    facts.each_gpu(&[Query::C2cModeInfoV], |gpu, details| {
        Some(match details.c2c? {
            true => Ok.because("enabled"),
            false if gpu.is_superchip() => Fail
                .because("C2C is off, so the CPU is reached over PCIe")
                .then("update the firmware, and use the open driver modules"),
            false => NotApplicable.because("no Grace CPU"),
        })
    })
}

fn in_log(facts: &Facts, judge: impl Fn(&[String]) -> Verdict) -> Verdict {
    match &facts.health.kernel_log {
        Result::Ok(lines) if !lines.is_empty() || !facts.machine.gpus.is_empty() => judge(lines),
        Err(why) if !facts.machine.gpus.is_empty() => NotChecked
            .because(why)
            .then("run it with sudo, on the host"),
        _ => NotApplicable.because("no NVIDIA GPU"),
    }
}

fn xid(facts: &Facts) -> Verdict {
    const HARDWARE: [u32; 12] = [48, 62, 64, 74, 79, 95, 119, 120, 140, 143, 149, 154];
    // NVRM: Xid (PCI:0000:3b:00): 79, pid=..
    let judge = |line: &String| {
        let fatal = |seen: String| {
            Fail.because(seen)
                .then("drain its jobs and reboot, which also clears this log; if it returns, run nvidia-bug-report.sh")
        };
        if line.contains("fallen off the bus") && !line.contains("Xid") {
            return Some(fatal("a GPU has fallen off the bus".to_owned()));
        }
        let (device, rest) = line.split_once("Xid (")?.1.split_once("): ")?;
        let code: u32 = rest.split([',', ' ']).next()?.parse().ok()?;
        let of_switch = line.contains("SXid");
        let seen = format!(
            "{}Xid {code} on {}",
            if of_switch { "S" } else { "" },
            device.trim_start_matches("PCI:")
        );
        Some(match if of_switch { rest.contains(" Fatal") } else { HARDWARE.contains(&code) } {
            true => fatal(seen),
            false => Warn
                .because(seen)
                .then("look it up in NVIDIA's Xid catalogue; 13, 31, 43 and 45 are mostly a program's own fault"),
        })
    };
    in_log(facts, |lines| {
        Verdict::worst(lines.iter().filter_map(judge))
            .unwrap_or_else(|| Ok.because("none in the kernel log"))
    })
}

fn no_memory(facts: &Facts) -> Verdict {
    in_log(facts, |lines| {
        match lines
            .iter()
            .filter(|line| line.contains("NV_ERR_NO_MEMORY"))
            .count()
        {
            0 => Ok.because("none in the kernel log"),
            count => Warn
                .because(format!(
                    "NV_ERR_NO_MEMORY is in the kernel log ({count} lines)"
                ))
                .then(format!(
                    "leave more memory free, and run `{}` before loading a model",
                    facts.hints.own("reclaim")
                )),
        }
    })
}
