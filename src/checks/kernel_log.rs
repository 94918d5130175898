//! What the NVIDIA driver has written to the kernel log since boot.

use super::{Check, Facts, Verdict};

const HARDWARE_XIDS: [u32; 12] = [48, 62, 64, 74, 79, 95, 119, 120, 140, 143, 149, 154];
const REBOOT: &str = "drain its jobs and reboot, which also clears this log; \
    if it returns, run nvidia-bug-report.sh";
const LOOK_UP: &str = "look it up in NVIDIA's Xid catalogue; \
    13, 31, 43 and 45 are mostly a program's own fault";

pub const CHECKS: &[Check] = &[
    ("log.xid", |facts| with_log(facts, xid)),
    ("log.no_memory", |facts| with_log(facts, no_memory)),
];

fn with_log(facts: &Facts, check: fn(&Facts, &[String]) -> Verdict) -> Verdict {
    let log = &facts.health.kernel_log;
    let driver_has_logged = log.as_ref().is_ok_and(|lines| !lines.is_empty());
    if facts.machine.gpus.is_empty() && !driver_has_logged {
        return Verdict::not_applicable("no NVIDIA GPU");
    }
    match log {
        Ok(lines) => check(facts, lines),
        Err(why) => Verdict::not_checked(why).with_next_step("run it with sudo, on the host"),
    }
}

fn xid(_: &Facts, lines: &[String]) -> Verdict {
    let verdicts = lines.iter().filter_map(|line| xid_in(line));
    Verdict::worst(verdicts).unwrap_or_else(|| Verdict::ok("none in the kernel log"))
}

/// Reads a line such as `NVRM: Xid (PCI:0000:3b:00): 79, pid=..`. An NVSwitch's says `SXid`.
fn xid_in(line: &str) -> Option<Verdict> {
    if line.contains("fallen off the bus") && !line.contains("Xid") {
        return Some(Verdict::fail("a GPU has fallen off the bus", REBOOT));
    }
    let (_, report) = line.split_once("Xid (")?;
    let (device, message) = report.split_once("): ")?;
    let device = device.trim_start_matches("PCI:");
    let code: u32 = message.split([',', ' ']).next()?.parse().ok()?;

    let is_from_switch = line.contains("SXid");
    let kind = if is_from_switch { "SXid" } else { "Xid" };
    let evidence = format!("{kind} {code} on {device}");
    let is_fatal = if is_from_switch {
        message.contains(" Fatal")
    } else {
        HARDWARE_XIDS.contains(&code)
    };
    if is_fatal {
        Some(Verdict::fail(evidence, REBOOT))
    } else {
        Some(Verdict::warn(evidence, LOOK_UP))
    }
}

fn no_memory(facts: &Facts, lines: &[String]) -> Verdict {
    let count = lines
        .iter()
        .filter(|line| line.contains("NV_ERR_NO_MEMORY"))
        .count();
    if count == 0 {
        return Verdict::ok("none in the kernel log");
    }
    let reclaim = facts.hints.own("reclaim");
    Verdict::warn(
        format!("NV_ERR_NO_MEMORY is in the kernel log ({count} lines)"),
        format!("leave more memory free, and run `{reclaim}` before loading a model"),
    )
}
