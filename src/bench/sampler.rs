//! Each GPU's clock, temperature and power, sampled while a job runs.

use std::time::{Duration, Instant};

use crate::host::nvml::{Call, GpuIdentity, Load};
use crate::machine::Machine;
use crate::units::Celsius;

/// The gap between samples grows with the run, so a short job is seen and a long one left alone.
const SHORTEST_GAP: Duration = Duration::from_millis(100);
const LONGEST_GAP: Duration = Duration::from_secs(1);
/// Even a light load takes a GPU off its idle clock.
const BUSY_PERCENT: u32 = 10;

/// What the samples of one run showed of one GPU.
#[derive(Debug, Clone)]
pub struct GpuLoads {
    pub index: u32,
    /// Late in the run, or just after a short one.
    pub last: Load,
    /// The busy sample with the highest clock. None if the GPU was never seen busy.
    pub fastest_busy: Option<Load>,
    pub peak_temperature: Option<Celsius>,
}

impl GpuLoads {
    fn add(&mut self, load: Load) {
        self.peak_temperature = self.peak_temperature.max(load.celsius);
        let fastest = self.fastest_busy.as_ref().and_then(|busy| busy.clock_mhz);
        let is_busy = load.utilization_percent >= Some(BUSY_PERCENT);
        if is_busy && load.clock_mhz > fastest {
            self.fastest_busy = Some(load.clone());
        }
        self.last = load;
    }
}

pub(super) struct GpuSampler<'a> {
    machine: &'a Machine<'a>,
    gpus: Vec<(&'a GpuIdentity, GpuLoads)>,
    started: Instant,
    sampled: Option<Instant>,
}

impl<'a> GpuSampler<'a> {
    pub fn new(machine: &'a Machine<'a>) -> Self {
        let mut gpus = vec![];
        for gpu in machine.gpus().into_iter().flatten() {
            let loads = GpuLoads {
                index: gpu.index,
                last: Load::default(),
                fastest_busy: None,
                peak_temperature: None,
            };
            gpus.push((gpu, loads));
        }
        Self {
            machine,
            gpus,
            started: Instant::now(),
            sampled: None,
        }
    }

    pub fn sample_if_due(&mut self) {
        let gap = (self.started.elapsed() / 4).clamp(SHORTEST_GAP, LONGEST_GAP);
        if self.sampled.unwrap_or(self.started).elapsed() < gap {
            return;
        }
        for (gpu, loads) in &mut self.gpus {
            loads.add(read(self.machine, gpu));
        }
        self.sampled = Some(Instant::now());
    }

    /// Takes one more sample. A GPU is hottest at the end, but its clock is no longer the job's,
    /// so the rest of that sample counts only where the run was too short for any other.
    pub fn finish(self) -> Vec<GpuLoads> {
        let mut all = vec![];
        for (gpu, mut loads) in self.gpus {
            let load = read(self.machine, gpu);
            if self.sampled.is_some() {
                loads.peak_temperature = loads.peak_temperature.max(load.celsius);
            } else {
                loads.add(load);
            }
            all.push(loads);
        }
        all
    }
}

fn read(machine: &Machine, gpu: &GpuIdentity) -> Load {
    machine.ask(gpu, Call::Load).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::Megahertz;

    #[test]
    fn an_idle_clock_is_never_the_fastest_busy_one() {
        let mut loads = GpuLoads {
            index: 0,
            last: Load::default(),
            fastest_busy: None,
            peak_temperature: None,
        };
        for (busy, clock, celsius) in [(0, 2500, 40), (99, 2200, 60), (99, 2100, 71), (5, 2400, 65)]
        {
            loads.add(Load {
                utilization_percent: Some(busy),
                clock_mhz: Some(Megahertz(clock)),
                celsius: Some(Celsius(celsius)),
                ..Load::default()
            });
        }
        assert_eq!(loads.fastest_busy.unwrap().celsius, Some(Celsius(60)));
        assert_eq!(loads.peak_temperature, Some(Celsius(71)));
        assert_eq!(loads.last.clock_mhz, Some(Megahertz(2400)));
    }
}
