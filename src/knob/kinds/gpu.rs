//! One setting of one GPU, reached through NVML.

use serde::{Deserialize, Serialize};

use super::memory_lock::MemoryLock;
use super::workload_profiles::WorkloadProfiles;
use crate::config::numa_status::NumaStatus;
use crate::host::nvml::{self, Call, GpuIdentity, PowerRange};
use crate::host::{Host, Reading};
use crate::knob::attribute::CLOCK_LAG;
use crate::knob::clock_lock::{self, Clock};
use crate::knob::fault::{ErrnoPolicy, Fault};
use crate::knob::kind::{Activation, Behaviour, Kind, Label, Lifetime, ReadBack};
use crate::knob::{Cost, Effect, Knob, Name, Stage, Value};
use crate::units::{Celsius, Milliwatts};

/// NVML's numbers. Its 1, one thread for each GPU, is long gone.
pub const COMPUTE_MODES: [(&str, u32); 3] =
    [("default", 0), ("prohibited", 2), ("exclusive_process", 3)];

/// Without persistence, the driver forgets these when the GPU's last program exits.
const NEED_PERSISTENCE: [GpuKnob; 3] = [
    GpuKnob::PowerLimit,
    GpuKnob::LockedClocks,
    GpuKnob::ComputeMode,
];

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Gpu {
    pub uuid: Name,
    pub what: GpuKnob,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GpuKnob {
    Persistence,
    PowerLimit,
    LockedClocks,
    ComputeMode,
    TargetTemperature,
}

impl GpuKnob {
    pub const ALL: [Self; 5] = [
        Self::Persistence,
        Self::PowerLimit,
        Self::LockedClocks,
        Self::ComputeMode,
        Self::TargetTemperature,
    ];

    pub fn key(self) -> &'static str {
        match self {
            Self::Persistence => "gpu.persistence",
            Self::PowerLimit => "gpu.power_limit",
            Self::LockedClocks => "gpu.locked_clocks",
            Self::ComputeMode => "gpu.compute_mode",
            Self::TargetTemperature => "gpu.target_temperature",
        }
    }
}

impl From<nvml::Error> for Fault {
    fn from(error: nvml::Error) -> Self {
        match error {
            nvml::Error::Unsupported(text) => Self::Missing(text),
            nvml::Error::Gone => Self::Unavailable(error.to_string()),
            nvml::Error::Failed(error) => Self::Failed(error.to_string()),
        }
    }
}

impl Kind for Gpu {
    fn label(&self) -> Label {
        Label::new(self.what.key()).on(&self.uuid)
    }

    fn behaviour(&self) -> Behaviour {
        Behaviour {
            lifetime: Lifetime::UntilReboot,
            read_back: self.read_back(),
            activation: Activation::Immediate,
            equality: Value::satisfies,
            errno: ErrnoPolicy::Strict,
        }
    }

    fn read(&self, host: &Host) -> Result<Value, Fault> {
        let index = host.nvml.find(&self.uuid)?.index;
        let number: u32 = match self.what {
            GpuKnob::Persistence => host.nvml.ask::<bool>(index, Call::Persistence)?.into(),
            GpuKnob::PowerLimit => host.nvml.ask(index, Call::PowerLimit)?,
            GpuKnob::ComputeMode => host.nvml.ask(index, Call::ComputeMode)?,
            GpuKnob::TargetTemperature => host.nvml.ask(index, Call::TargetTemperature)?,
            GpuKnob::LockedClocks => {
                // NVML has no getter. All that can be learnt is that the GPU answers.
                host.nvml.ask::<u32>(index, Call::Clock)?;
                return Ok(Value::Absent);
            }
        };
        Ok(Value::new(number))
    }

    fn write(&self, host: &Host, value: &Value) -> Result<(), Fault> {
        let gpu = host.nvml.find(&self.uuid)?;
        let number = value.parse::<u32>().ok_or_else(Fault::wrong_type);
        let call = match self.what {
            GpuKnob::Persistence => Call::SetPersistence(number? != 0),
            GpuKnob::PowerLimit => Call::SetPowerLimit(Milliwatts(number?)),
            GpuKnob::ComputeMode => Call::SetComputeMode(number?),
            GpuKnob::TargetTemperature => Call::SetTargetTemperature(Celsius(number?)),
            GpuKnob::LockedClocks => clock_lock::call_for(host, gpu, Clock::Graphics, value),
        };
        host.nvml.ask::<()>(gpu.index, call)?;
        if self.is_lock() {
            host.wait_until(CLOCK_LAG, || {
                !matches!(self.effect(host, value), Ok(Some(Effect::Lapsed(_))))
            });
        }
        Ok(())
    }

    /// By the GPU's present index.
    fn alias(&self, host: &Host) -> Option<String> {
        Some(format!("gpu{}", self.find(host)?.index))
    }

    fn show(&self, value: &Value, _wanted: &Value) -> String {
        match self.what {
            GpuKnob::Persistence => value.show_as_on_if("1"),
            GpuKnob::PowerLimit => value.show_as(Milliwatts),
            GpuKnob::TargetTemperature => value.show_as(Celsius),
            GpuKnob::ComputeMode => show_compute_mode(value),
            GpuKnob::LockedClocks => clock_lock::show(value),
        }
    }

    fn words(&self, value: &Value) -> Option<&'static str> {
        if !self.is_lock() {
            return None;
        }
        clock_lock::words(value)
    }

    fn cost(&self, now: &Value, wanted: &Value) -> Option<Cost> {
        match self.what {
            GpuKnob::LockedClocks => clock_lock::cost(now, wanted),
            GpuKnob::PowerLimit | GpuKnob::TargetTemperature => Cost::of_cap(now, wanted),
            GpuKnob::Persistence | GpuKnob::ComputeMode => None,
        }
    }

    fn objection(&self, host: &Host, now: &Value, wanted: &Value) -> Option<String> {
        if now == wanted || !self.is_persistence_off(wanted) {
            return None;
        }
        let theirs = self
            .lock_of_unit(host)
            .or_else(|| self.memory_lock().lock_of_unit(host))?;
        Some(format!(
            "without persistence, the GPU would lose the clock cap that {} sets",
            theirs.unit
        ))
    }

    fn effect(&self, host: &Host, value: &Value) -> Result<Option<Effect>, Fault> {
        let Some(gpu) = self.find(host) else {
            return Ok(None);
        };
        let shortfall = match self.what {
            GpuKnob::Persistence => return Ok(None),
            GpuKnob::PowerLimit => lower_enforced_limit(host, gpu, value),
            GpuKnob::LockedClocks => clock_lock::effect(host, gpu, Clock::Graphics, value),
            GpuKnob::ComputeMode | GpuKnob::TargetTemperature => None,
        };
        Ok(shortfall.or_else(|| without_persistence(host, gpu)))
    }

    fn ceiling(&self, host: &Host, value: &Value) -> Option<u64> {
        match self.what {
            GpuKnob::PowerLimit | GpuKnob::TargetTemperature => value.parse(),
            GpuKnob::LockedClocks => Some(clock_lock::ceiling(value, self.lock_of_unit(host))),
            GpuKnob::Persistence | GpuKnob::ComputeMode => None,
        }
    }

    fn caveat(&self, host: &Host, now: &Value) -> Option<String> {
        if self.is_lock() {
            return Some(clock_lock::caveat(self.lock_of_unit(host)));
        }
        if self.is_persistence_on(now) {
            let caveat = "the GPU then forgets its power limit and compute mode, \
                          until a rollback puts them back";
            return Some(caveat.to_owned());
        }
        Some(format!("on rollback, {}", self.reason_to_keep(host, now)?))
    }

    fn hidden_loss(&self, host: &Host) -> Option<&'static str> {
        if self.is_lock() && self.lock_of_unit(host).is_none() {
            return Some(clock_lock::HIDDEN_LOSS);
        }
        None
    }

    fn reason_to_keep(&self, host: &Host, baseline: &Value) -> Option<&'static str> {
        if self.is_persistence_off(baseline) && has_numa_memory(host, self.find(host)?) {
            return Some(
                "persistence stays on: turning it off would take the GPU's memory offline",
            );
        }
        None
    }

    fn left_after_undo(&self, host: &Host, value: &Value) -> Option<String> {
        if !self.is_lock() || *value != Value::Absent {
            return None;
        }
        let clock_lock::UnitLock { range, unit } = self.lock_of_unit(host)?;
        Some(format!("the clock is locked to {range}, as {unit} sets it"))
    }

    /// The other settings need persistence, so it goes on first and off last.
    fn stage(&self, value: &Value) -> Stage {
        if self.what != GpuKnob::Persistence {
            Stage::Main
        } else if self.is_persistence_on(value) {
            Stage::Prepare
        } else {
            Stage::Finish
        }
    }

    /// The later kinds take a journal to format 2, so they are recorded only if there is a value to
    /// save. A memory lock has none that can be read.
    fn companions(&self, host: &Host, _now: &Value) -> Reading<Vec<Knob>> {
        if self.what != GpuKnob::Persistence {
            return Ok(vec![]);
        }
        let mut knobs = Vec::from(NEED_PERSISTENCE.map(|what| self.sibling(what)));
        if self.workload_profiles().has_requests(host) {
            knobs.push(self.workload_profiles().into());
        }
        Ok(knobs)
    }

    fn wipes(&self, value: &Value) -> Vec<Knob> {
        if !self.is_persistence_off(value) {
            return vec![];
        }
        let mut knobs = Vec::from(NEED_PERSISTENCE.map(|what| self.sibling(what)));
        knobs.push(self.memory_lock().into());
        knobs.push(self.workload_profiles().into());
        knobs
    }

    fn wiped_by(&self) -> Option<(Knob, Value)> {
        if !NEED_PERSISTENCE.contains(&self.what) {
            return None;
        }
        Some((self.sibling(GpuKnob::Persistence), Value::new(0)))
    }

    fn differs_from_default(&self, host: &Host, value: &Value) -> bool {
        let Some(gpu) = self.find(host) else {
            return false;
        };
        match self.what {
            GpuKnob::PowerLimit => {
                let range = host.nvml.ask::<PowerRange>(gpu.index, Call::PowerRange);
                range.is_ok_and(|range| *value != Value::new(range.default.0))
            }
            GpuKnob::ComputeMode => *value != Value::new(0),
            GpuKnob::LockedClocks => *value != Value::Absent || self.lock_of_unit(host).is_some(),
            GpuKnob::Persistence | GpuKnob::TargetTemperature => false,
        }
    }
}

impl Gpu {
    pub(super) fn persistence(uuid: &Name) -> Self {
        Self {
            uuid: uuid.clone(),
            what: GpuKnob::Persistence,
        }
    }

    fn memory_lock(&self) -> MemoryLock {
        let uuid = self.uuid.clone();
        MemoryLock { uuid }
    }

    fn workload_profiles(&self) -> WorkloadProfiles {
        let uuid = self.uuid.clone();
        WorkloadProfiles { uuid }
    }

    fn read_back(&self) -> ReadBack {
        if self.is_lock() {
            clock_lock::READ_BACK
        } else {
            ReadBack::Exact
        }
    }

    fn find<'h>(&self, host: &'h Host) -> Option<&'h GpuIdentity> {
        host.nvml.find(&self.uuid).ok()
    }

    fn sibling(&self, what: GpuKnob) -> Knob {
        let uuid = self.uuid.clone();
        Self { uuid, what }.into()
    }

    fn is_lock(&self) -> bool {
        self.what == GpuKnob::LockedClocks
    }

    fn lock_of_unit(&self, host: &Host) -> Option<clock_lock::UnitLock> {
        clock_lock::of_unit(host, self.find(host)?, Clock::Graphics)
    }

    fn is_persistence_on(&self, value: &Value) -> bool {
        self.what == GpuKnob::Persistence && value.text() == Some("1")
    }

    fn is_persistence_off(&self, value: &Value) -> bool {
        self.what == GpuKnob::Persistence && value.text() == Some("0")
    }
}

pub(super) fn without_persistence(host: &Host, gpu: &GpuIdentity) -> Option<Effect> {
    if host.nvml.ask(gpu.index, Call::Persistence) != Ok(false) {
        return None;
    }
    let why = "persistence is off, so it lasts only until the GPU's last program exits";
    Some(Effect::Limited(why.to_owned()))
}

fn show_compute_mode(value: &Value) -> String {
    for (name, number) in COMPUTE_MODES {
        if value.parse() == Some(number) {
            return name.to_owned();
        }
    }
    value.to_string()
}

fn lower_enforced_limit(host: &Host, gpu: &GpuIdentity, ours: &Value) -> Option<Effect> {
    let enforced: Milliwatts = host.nvml.ask(gpu.index, Call::EnforcedPowerLimit).ok()?;
    if enforced >= Milliwatts(ours.parse()?) {
        return None;
    }
    Some(Effect::Limited(format!(
        "only {enforced} is enforced, by the BMC or the VBIOS"
    )))
}

fn has_numa_memory(host: &Host, gpu: &GpuIdentity) -> bool {
    match NumaStatus::read(host, &gpu.address) {
        Ok(status) => status == NumaStatus::Online,
        // Under MIG the file is there but cannot be read.
        Err(_) => true,
    }
}
