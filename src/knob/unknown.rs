//! A knob that a later version journaled. This one carries its record along and never touches it.

use super::Fault;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct UnknownKnob {
    pub kind: String,
    /// The whole record, as JSON.
    pub record: String,
}

impl UnknownKnob {
    pub(super) fn fault(&self) -> Fault {
        Fault::Failed(format!(
            "this dgx-tune cannot read the journal's `{}` record; a newer one can undo it",
            self.kind
        ))
    }
}
