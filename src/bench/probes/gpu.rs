//! The GPU probe, as its parent sees it.
//!
//! CUDA runs in a child process: it can hang, and cudarc panics at a missing symbol.

use std::process::Command;
use std::time::Instant;

use super::cuda::{Answer, STARTED};
use crate::bench::Measurements;
use crate::host::child::{self, Tail};
use crate::host::nvml::Deadlines;
use crate::host::{OWN_PROGRAM, cause};
use crate::machine::Machine;

pub fn measure(machine: &Machine, found: &mut Measurements, go_on: &dyn Fn() -> bool) {
    let mut answer = match ask_child(&machine.host.nvml.deadlines, go_on) {
        Ok(answer) => answer,
        Err(why) => return found.record("gpu", Err(why)),
    };
    if !answer.host_copies.is_empty()
        && let Some(peak) = link_peak(machine, &answer.address)
    {
        for copy in &mut answer.host_copies {
            if let Some(detail) = &mut copy.detail {
                *detail += &format!("; {peak}");
            }
        }
    }
    found.metrics.extend(answer.host_copies);
    found.metrics.extend(answer.rest.metrics);
    found.skipped.extend(answer.rest.skipped);
}

fn ask_child(deadlines: &Deadlines, go_on: &dyn Fn() -> bool) -> Result<Answer, String> {
    let mut watchdog = Watchdog::new(deadlines);
    let mut overdue = None;
    let mut command = Command::new(OWN_PROGRAM);
    command.arg("cuda-worker");
    let run = child::run(&mut command, &mut |output| {
        overdue = watchdog.overdue(output);
        overdue.is_none() && go_on()
    });
    let finished = run.map_err(|error| overdue.unwrap_or_else(|| cause(&error)))?;
    for line in finished.output.lines() {
        if let Ok(answer) = serde_json::from_str(line) {
            return Ok(answer);
        }
    }
    Err("CUDA crashed".to_owned())
}

/// The child has one deadline for starting CUDA, and another for measuring.
struct Watchdog<'a> {
    deadlines: &'a Deadlines,
    launched: Instant,
    started: Option<Instant>,
    has_reported_slow_start: bool,
}

impl<'a> Watchdog<'a> {
    fn new(deadlines: &'a Deadlines) -> Self {
        Self {
            deadlines,
            launched: Instant::now(),
            started: None,
            has_reported_slow_start: false,
        }
    }

    /// Says which deadline has passed, if one has.
    fn overdue(&mut self, output: &Tail) -> Option<String> {
        if self.started.is_none() && output.so_far().contains(STARTED) {
            self.started = Some(Instant::now());
        }
        if let Some(started) = self.started {
            let deadline = 2 * self.deadlines.call;
            if started.elapsed() > deadline {
                return Some(Deadlines::ran_out("CUDA", deadline));
            }
            return None;
        }
        let waited = self.launched.elapsed();
        if waited > self.deadlines.start {
            return Some(Deadlines::ran_out("cuInit", self.deadlines.start));
        }
        if waited > Deadlines::NOTICEABLE && !self.has_reported_slow_start {
            self.has_reported_slow_start = true;
            (self.deadlines.on_slow_start)();
        }
        None
    }
}

/// The most that the link between the CPU and this GPU can carry, in words.
fn link_peak(machine: &Machine, address: &str) -> Option<String> {
    let (gpus, _) = machine.gpu_inventory();
    let gpu = gpus.into_iter().find(|gpu| gpu.address == address)?;
    if gpu.is_model(&["GB10"]) {
        return Some("CPU and GPU share one memory".to_owned());
    }
    if gpu.is_superchip() {
        return Some("NVLink-C2C peaks at 900 GB/s in all".to_owned());
    }
    let link = gpu.details?.pcie?;
    // A lane carries 1 GB/s in Gen3, and twice as much in each generation after.
    let peak = f64::from(link.max_width) * (f64::from(link.max_generation) - 3.0).exp2();
    Some(format!(
        "PCIe Gen{} x{} peaks at {peak} GB/s a direction",
        link.max_generation, link.max_width
    ))
}
