//! The energy that the GPUs use during one run, from the driver's counters.

use std::time::Duration;

use crate::error::{Failure, FailureKind};
use crate::host::nvml::{self, Call, GpuIdentity};
use crate::machine::Machine;
use crate::units::{Joules, Millijoules};

/// Roughly how often the driver adds to its counter.
const COUNTER_PERIOD: Duration = Duration::from_millis(100);
/// From here on, one period is at most 2% of a run.
const LONG_ENOUGH: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EnergySource {
    /// NVML's counters.
    Gpus,
    /// `--energy-metric`.
    Output,
}

impl EnergySource {
    /// What a report has to say beside its joules, given its shortest run.
    pub fn notes(self, shortest: Duration) -> Vec<String> {
        if self == Self::Output {
            let note = "Energy is from the command's output, and mean power is that over its \
                        wall time.";
            return vec![note.to_owned()];
        }
        let scope = "NVML's energy is the GPUs' and not the wall's, and it includes whatever \
                     else ran on them.";
        let mut notes = vec![scope.to_owned()];
        if shortest < LONG_ENOUGH {
            let share = COUNTER_PERIOD.div_duration_f64(shortest).min(1.0);
            notes.push(format!(
                "The driver counts energy about every {} ms, which is {:.0}% of the shortest \
                 run. A job of {} s or more gives steadier figures.",
                COUNTER_PERIOD.as_millis(),
                100.0 * share,
                LONG_ENOUGH.as_secs()
            ));
        }
        notes
    }
}

/// Why a run has no joules. The numbers are the GPUs' indexes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum NoEnergy {
    NoGpu,
    NoCounter(u32),
    Unreadable(u32, nvml::Error),
    StoodStill(u32),
    /// The counter starts again when the driver is loaded.
    WentBackwards(u32),
}

impl NoEnergy {
    /// Whether the machine never had a counter to offer.
    pub fn is_unsupported(&self) -> bool {
        matches!(self, Self::NoGpu | Self::NoCounter(_))
    }

    pub fn reason(&self) -> String {
        match self {
            Self::NoGpu => "no GPU can be reached".to_owned(),
            Self::NoCounter(gpu) => format!("GPU {gpu} has no energy counter"),
            Self::Unreadable(gpu, error) => {
                format!("the energy counter of GPU {gpu} cannot be read ({error})")
            }
            Self::StoodStill(gpu) => format!("the energy counter of GPU {gpu} did not move"),
            Self::WentBackwards(gpu) => format!("the energy counter of GPU {gpu} went backwards"),
        }
    }

    pub(super) fn failure(&self) -> Failure {
        let hint = match self {
            Self::NoGpu | Self::NoCounter(_) => {
                "have the command print its joules, and pick them with --energy-metric"
            }
            Self::StoodStill(_) => "use a job that runs for some seconds, or --energy-metric",
            Self::Unreadable(..) | Self::WentBackwards(_) => "check the GPUs with dgx-tune doctor",
        };
        let message = format!("energy cannot be measured: {}", self.reason());
        Failure::new(FailureKind::Command, message, hint)
    }
}

/// Every reachable GPU's counter, as it stood at the start of a run.
pub(super) struct EnergyMeter<'a> {
    machine: &'a Machine<'a>,
    start: Vec<(&'a GpuIdentity, Millijoules)>,
}

impl<'a> EnergyMeter<'a> {
    pub fn start(machine: &'a Machine<'a>) -> Result<Self, NoEnergy> {
        let mut start = vec![];
        for gpu in machine.gpus().into_iter().flatten() {
            start.push((gpu, read(machine, gpu)?));
        }
        if start.is_empty() {
            return Err(NoEnergy::NoGpu);
        }
        Ok(Self { machine, start })
    }

    /// Even an idle GPU uses energy, so a sum without one of them would look like a saving.
    pub fn finish(self) -> Result<Joules, NoEnergy> {
        let mut total = Joules(0.0);
        for (gpu, before) in self.start {
            let after = read(self.machine, gpu)?;
            if after == before {
                return Err(NoEnergy::StoodStill(gpu.index));
            }
            if after < before {
                return Err(NoEnergy::WentBackwards(gpu.index));
            }
            total.0 += Joules::from(Millijoules(after.0 - before.0)).0;
        }
        Ok(total)
    }
}

fn read(machine: &Machine, gpu: &GpuIdentity) -> Result<Millijoules, NoEnergy> {
    match machine.ask(gpu, Call::Energy) {
        Ok(count) => Ok(count),
        Err(nvml::Error::Unsupported(_)) => Err(NoEnergy::NoCounter(gpu.index)),
        Err(error) => Err(NoEnergy::Unreadable(gpu.index, error)),
    }
}
