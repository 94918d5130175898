//! A knob that a later version journaled. This one carries its record along and never touches it.

use crate::host::Host;
use crate::knob::Value;
use crate::knob::fault::{ErrnoPolicy, Fault};
use crate::knob::kind::{Activation, Behaviour, Kind, Label, Lifetime, ReadBack};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Unknown {
    pub kind: String,
    /// The whole record, as JSON.
    pub record: String,
}

impl Unknown {
    fn fault(&self) -> Fault {
        Fault::Failed(format!(
            "this dgx-tune cannot read the journal's `{}` record; a newer one can undo it",
            self.kind
        ))
    }
}

impl Kind for Unknown {
    fn label(&self) -> Label {
        Label::new(&self.kind)
    }

    fn behaviour(&self) -> Behaviour {
        Behaviour {
            lifetime: Lifetime::Unknown,
            read_back: ReadBack::Exact,
            activation: Activation::Immediate,
            equality: Value::satisfies,
            errno: ErrnoPolicy::Strict,
        }
    }

    fn read(&self, _host: &Host) -> Result<Value, Fault> {
        Err(self.fault())
    }

    fn write(&self, _host: &Host, _value: &Value) -> Result<(), Fault> {
        Err(self.fault())
    }

    fn show(&self, _value: &Value, _wanted: &Value) -> String {
        String::new()
    }
}
