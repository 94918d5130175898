//! The highest frequency that one policy may use, in kHz.

use serde::{Deserialize, Serialize};

use crate::host::Host;
use crate::knob::attribute::{Attribute, CLOCK_LAG, cpufreq_folder};
use crate::knob::fault::{ErrnoPolicy, Fault};
use crate::knob::kind::{Activation, Behaviour, Kind, Label, Lifetime, ReadBack};
use crate::knob::{Cost, Value};
use crate::units::Megahertz;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MaxFrequency {
    pub policy: u32,
}

impl MaxFrequency {
    fn attribute(&self) -> Attribute {
        let folder = cpufreq_folder(Some(self.policy));
        Attribute::new(self, format!("{folder}/scaling_max_freq"))
    }
}

impl Kind for MaxFrequency {
    fn label(&self) -> Label {
        Label::new("cpu.max_frequency").on(format!("policy{}", self.policy))
    }

    /// It reads as the lowest of all limits, and heat or the firmware can set one too.
    fn behaviour(&self) -> Behaviour {
        Behaviour {
            lifetime: Lifetime::UntilReboot,
            read_back: ReadBack::Drifting,
            activation: Activation::Immediate,
            equality: Value::satisfies,
            errno: ErrnoPolicy::Cpu,
        }
    }

    fn read(&self, host: &Host) -> Result<Value, Fault> {
        self.attribute().read(host)
    }

    fn write(&self, host: &Host, value: &Value) -> Result<(), Fault> {
        self.attribute().write(host, value)?;
        host.wait_until(CLOCK_LAG, || self.read(host).as_ref() == Ok(value));
        Ok(())
    }

    fn show(&self, value: &Value, _wanted: &Value) -> String {
        value.show_as(Megahertz::from_khz)
    }

    fn cost(&self, now: &Value, wanted: &Value) -> Option<Cost> {
        Cost::of_cap(now, wanted)
    }

    fn ceiling(&self, _host: &Host, value: &Value) -> Option<u64> {
        value.parse()
    }

    fn caveat(&self, _host: &Host, _now: &Value) -> Option<String> {
        Some("undo writes back the limit seen now, which heat may have lowered".to_owned())
    }
}
