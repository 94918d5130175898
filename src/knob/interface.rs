//! A network interface is known by its index, since its name can pass to another.

use super::{Fault, Knob, Value};
use crate::host::{Host, Namespace};

/// The interface that a knob belongs to.
pub struct Interface {
    pub name: String,
    /// Journal format 1 has only the name.
    pub index: Option<u32>,
    /// Whether the knob keeps its value while the interface is in another network namespace.
    /// The interface may then come back under a new index.
    pub value_moves_along: bool,
}

impl Interface {
    /// `found` is the index of the interface that has this name now.
    pub(super) fn require_index(&self, found: Option<u32>) -> Result<(), Fault> {
        match self.index {
            Some(index) if found != self.index => Err(Fault::Unavailable(format!(
                "the interface that was {}, with index {index}, is not here",
                self.name
            ))),
            _ => Ok(()),
        }
    }
}

/// What has become of a knob since it was journaled.
pub enum Lookup {
    At(Knob),
    /// An interface of the same name has our value: ours may have come back under a new index.
    PerhapsAt(Knob),
    /// Its interface or device no longer exists, and neither does our value.
    Gone,
}

impl Knob {
    /// `ours` is what we left in it, if that is known. A knob that cannot be traced stays as it is.
    pub fn look_up(&self, host: &Host, ours: Option<&Value>) -> Lookup {
        self.trace(host, ours)
            .unwrap_or_else(|| Lookup::At(self.clone()))
    }

    pub fn is_gone(&self, host: &Host) -> bool {
        matches!(self.trace(host, None), Some(Lookup::Gone))
    }

    fn trace(&self, host: &Host, ours: Option<&Value>) -> Option<Lookup> {
        if self.has_vanished(host) {
            return Some(Lookup::Gone);
        }
        let interface = self.interface()?;
        if !host.shares(Namespace::Network) {
            return None;
        }
        let Some(index) = interface.index else {
            return Some(Lookup::At(self.namesake(host, &interface)?));
        };
        if let Some(name) = host.interface_name(index).ok()? {
            return Some(Lookup::At(self.on_interface(&name, Some(index))?));
        }
        if !interface.value_moves_along {
            return Some(Lookup::Gone);
        }
        let namesake = self.namesake(host, &interface)?;
        let now = namesake.read(host).ok()?;
        if ours.is_some_and(|ours| *ours != now) {
            return Some(Lookup::Gone);
        }
        Some(Lookup::PerhapsAt(namesake))
    }

    /// The same knob on whichever interface has that name now.
    fn namesake(&self, host: &Host, interface: &Interface) -> Option<Self> {
        let index = host
            .interface_index(&interface.name)
            .unwrap_or(interface.index);
        self.on_interface(&interface.name, index)
    }
}
