//! A lock on one GPU's memory clock. The driver cannot show it.

use serde::{Deserialize, Serialize};

use super::gpu::{self, Gpu};
use crate::host::Host;
use crate::host::nvml::{self, Call};
use crate::knob::attribute::CLOCK_LAG;
use crate::knob::clock_lock::{self, Clock, UnitLock};
use crate::knob::fault::{ErrnoPolicy, Fault};
use crate::knob::kind::{Activation, Behaviour, Kind, Label, Lifetime};
use crate::knob::{Cost, Effect, Knob, Name, Value};

const HIDDEN_LOSS: &str = "the driver cannot show a lock on a GPU's memory clock, \
     and no service is known to set one; \
     if someone has set one by hand, this ends it, and nothing puts it back";

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MemoryLock {
    pub uuid: Name,
}

impl Kind for MemoryLock {
    fn label(&self) -> Label {
        Label::new(Self::KEY).on(&self.uuid)
    }

    fn behaviour(&self) -> Behaviour {
        Behaviour {
            lifetime: Lifetime::UntilReboot,
            read_back: clock_lock::READ_BACK,
            activation: Activation::Immediate,
            equality: Value::satisfies,
            errno: ErrnoPolicy::Strict,
        }
    }

    /// All that can be learnt is whether the GPU takes such a lock.
    fn read(&self, host: &Host) -> Result<Value, Fault> {
        let index = host.nvml.find(&self.uuid)?.index;
        host.nvml.ask::<u32>(index, Call::MemoryClock)?;
        if !host.nvml.ask::<bool>(index, Call::CanLockMemoryClock)? {
            let why = "this GPU cannot change its memory clock while the driver runs";
            return Err(Fault::Missing(why.to_owned()));
        }
        Ok(Value::Absent)
    }

    fn write(&self, host: &Host, value: &Value) -> Result<(), Fault> {
        let gpu = host.nvml.find(&self.uuid)?;
        let call = clock_lock::call_for(host, gpu, Clock::Memory, value);
        match host.nvml.ask::<()>(gpu.index, call) {
            // A driver that has no such lock holds none of ours, even after a killed apply.
            Err(nvml::Error::Unsupported(_)) if *value == Value::Absent => return Ok(()),
            result => result?,
        }
        host.wait_until(CLOCK_LAG, || {
            !matches!(self.effect(host, value), Ok(Some(Effect::Lapsed(_))))
        });
        Ok(())
    }

    fn alias(&self, host: &Host) -> Option<String> {
        Gpu::persistence(&self.uuid).alias(host)
    }

    fn words(&self, value: &Value) -> Option<&'static str> {
        clock_lock::words(value)
    }

    fn cost(&self, now: &Value, wanted: &Value) -> Option<Cost> {
        clock_lock::cost(now, wanted)
    }

    fn show(&self, value: &Value, _wanted: &Value) -> String {
        clock_lock::show(value)
    }

    fn effect(&self, host: &Host, value: &Value) -> Result<Option<Effect>, Fault> {
        let gpu = host.nvml.find(&self.uuid)?;
        let shortfall = clock_lock::effect(host, gpu, Clock::Memory, value);
        Ok(shortfall.or_else(|| gpu::without_persistence(host, gpu)))
    }

    fn ceiling(&self, host: &Host, value: &Value) -> Option<u64> {
        Some(clock_lock::ceiling(value, self.lock_of_unit(host)))
    }

    fn caveat(&self, host: &Host, _now: &Value) -> Option<String> {
        Some(clock_lock::caveat(self.lock_of_unit(host)))
    }

    fn hidden_loss(&self, host: &Host) -> Option<&'static str> {
        let may_be_locked = self.read(host).is_ok();
        (may_be_locked && self.lock_of_unit(host).is_none()).then_some(HIDDEN_LOSS)
    }

    fn left_after_undo(&self, host: &Host, value: &Value) -> Option<String> {
        if *value != Value::Absent {
            return None;
        }
        let UnitLock { range, unit } = self.lock_of_unit(host)?;
        Some(format!(
            "the memory clock is locked to {range}, as {unit} sets it"
        ))
    }

    fn wiped_by(&self) -> Option<(Knob, Value)> {
        Some((Gpu::persistence(&self.uuid).into(), Value::new(0)))
    }

    fn differs_from_default(&self, host: &Host, value: &Value) -> bool {
        *value != Value::Absent || self.lock_of_unit(host).is_some()
    }
}

impl MemoryLock {
    pub const KEY: &str = "gpu.memory_clocks";

    pub(super) fn lock_of_unit(&self, host: &Host) -> Option<UnitLock> {
        clock_lock::of_unit(host, host.nvml.find(&self.uuid).ok()?, Clock::Memory)
    }
}
