//! What the kernel and the NVIDIA driver have written to the kernel log since boot.

use std::time::Duration;

use regex_lite::Regex;

use super::spark_memory::with_no_freeze;
use super::{Check, Facts, Verdict, xid};
use crate::machine::inventory::{KernelLog, LogLine};

/// One healthy start of vLLM on a Spark logs 23 such lines.
const FLOOD_LINES: usize = 100;
const FLOOD_TIME: Duration = Duration::from_secs(60);

pub const CHECKS: &[Check] = &[
    ("log.xid", |facts| with_gpu(facts, xid::judge)),
    ("log.no_memory", |facts| with_gpu(facts, no_memory)),
    ("log.aer", |facts| with_log(facts, fatal_pci_errors)),
    ("log.oom", |facts| with_log(facts, oom_kills)),
    ("log.lockup", |facts| with_log(facts, lockups)),
];

/// It gives no verdict if the log has nothing of its kind.
type Search = fn(&Facts, &[LogLine]) -> Option<Verdict>;

fn with_gpu(facts: &Facts, search: Search) -> Verdict {
    let log = facts.health.kernel_log.as_ref();
    let driver_has_logged = log.is_ok_and(|log| log.lines.iter().any(is_from_the_driver));
    if facts.machine.gpus.is_empty() && !driver_has_logged {
        return Verdict::not_applicable("no NVIDIA GPU");
    }
    with_log(facts, search)
}

fn is_from_the_driver(line: &LogLine) -> bool {
    line.message.contains("NVRM") || line.message.contains("SXid")
}

fn with_log(facts: &Facts, search: Search) -> Verdict {
    let log = match &facts.health.kernel_log {
        Ok(log) => log,
        Err(why) => {
            return Verdict::not_checked(why).with_next_step("run it with sudo, on the host");
        }
    };
    let Some(mut verdict) = search(facts, &log.lines) else {
        return nothing_in(log);
    };
    if let Some(next_step) = &mut verdict.next_step {
        next_step.push_str("; once that is dealt with, --since TIME leaves out the older lines");
    }
    verdict
}

fn nothing_in(log: &KernelLog) -> Verdict {
    match log.since {
        Some(time) => Verdict::ok(format!("none in the kernel log since {time:.0}")),
        None => Verdict::ok("none in the kernel log"),
    }
}

/// The driver logs this each time that it has to try a smaller block, so only a flood is a sign.
fn no_memory(facts: &Facts, lines: &[LogLine]) -> Option<Verdict> {
    let mut times = vec![];
    for line in lines {
        if line.message.contains("NV_ERR_NO_MEMORY") {
            times.push(line.time.unwrap_or_default());
        }
    }
    if times.is_empty() {
        return None;
    }
    let evidence = format!(
        "NV_ERR_NO_MEMORY is in the kernel log {} times",
        times.len()
    );
    let mut runs = times.windows(FLOOD_LINES);
    if !runs.any(|run| run[FLOOD_LINES - 1].saturating_sub(run[0]) <= FLOOD_TIME) {
        return Some(Verdict::ok(format!("{evidence}, as in normal use")));
    }
    let reclaim = facts.hints.own("reclaim");
    let next_step = format!("leave more memory free, and run `{reclaim}` before loading a model");
    Some(Verdict::warn(
        format!("{evidence}, {FLOOD_LINES} of them within a minute"),
        with_no_freeze(facts, &next_step),
    ))
}

fn fatal_pci_errors(_: &Facts, lines: &[LogLine]) -> Option<Verdict> {
    // Linux 6.8 changed the first word.
    const SIGNS: [&str; 3] = ["Uncorrected (Fatal)", "Uncorrectable (Fatal)", "ERR_FATAL"];
    let address = Regex::new(r"[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]").ok()?;
    let mut errors = vec![];
    for LogLine { message, .. } in lines {
        if !SIGNS.iter().any(|sign| message.contains(sign)) {
            continue;
        }
        // A root port names itself first, and then the device that sent the error.
        let device = address.find_iter(message).last();
        let device = device.map_or("a device", |found| found.as_str());
        let next_step = "drain its jobs and reboot; if it returns, reseat or replace the device";
        let verdict = Verdict::fail(format!("a fatal PCIe error on {device}"), next_step);
        errors.push(verdict.naming(device));
    }
    Verdict::worst(errors)
}

/// A kill at a cgroup's limit starts with `Memory cgroup`, and says nothing of the machine.
fn oom_kills(facts: &Facts, lines: &[LogLine]) -> Option<Verdict> {
    let mut victims = vec![];
    for LogLine { message, .. } in lines {
        if message.starts_with("Out of memory")
            && let Some((_, victim)) = message.split_once(" process ")
        {
            victims.push(victim.split_inclusive(')').next().unwrap_or(victim));
        }
    }
    let last = victims.last()?;
    let evidence = match victims.len() {
        1 => format!("memory ran out, and the kernel killed process {last}"),
        kills => format!("memory ran out {kills} times; the kernel last killed process {last}"),
    };
    Some(Verdict::warn(
        evidence,
        with_no_freeze(facts, "give the jobs less memory, or a limit"),
    ))
}

fn lockups(_: &Facts, lines: &[LogLine]) -> Option<Verdict> {
    const NEXT_STEP: &str = "read the trace in dmesg, which names the driver or program";
    let mut found = vec![];
    for LogLine { message, .. } in lines {
        if message.contains("detected hard LOCKUP") {
            found.push(Verdict::fail("a CPU had a hard lockup", NEXT_STEP));
        } else if message.contains("BUG: soft lockup") {
            found.push(Verdict::warn("a CPU had a soft lockup", NEXT_STEP));
        } else if message.contains("INFO: rcu") && message.contains("detected stall") {
            found.push(Verdict::warn("a CPU stalled RCU", NEXT_STEP));
        } else if message.contains("INFO: task ") && message.contains(" for more than ") {
            found.push(Verdict::warn("a task hung in the kernel", NEXT_STEP));
        }
    }
    Verdict::worst(found)
}
