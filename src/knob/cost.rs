//! What a change gives up.

use super::Value;
use crate::units::Bytes;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cost {
    /// So much more memory is set aside.
    Memory(Bytes),
    Other(&'static str),
}

impl Cost {
    pub const IDLE_POWER: Self = Self::Other("more idle power");
    pub const SPEED: Self = Self::Other("some speed under full load");

    /// For a limit on speed, power or heat, which is a number.
    pub fn of_cap(now: &Value, wanted: &Value) -> Option<Self> {
        (wanted.parse::<u64>()? < now.parse()?).then_some(Self::SPEED)
    }

    pub fn of_memory(now: Bytes, wanted: Bytes) -> Option<Self> {
        (wanted > now).then(|| Self::Memory(wanted.minus(now)))
    }
}
