//! A value that was read from the machine, and how it compares to a profile's.

use std::cmp::Ordering;
use std::fmt;

use crate::error::Invalid;
use crate::target::Bound;
use crate::tuners::spelling::Count;
use crate::units::{Bytes, MegabitsPerSecond, Milliwatts, Percent, Release, Switch};

/// Firmware and the kernel keep some memory for themselves, and not the same at each boot.
pub const MEMORY_TOLERANCE: Percent = Percent(2);

#[derive(Debug, Clone)]
pub enum Measure {
    Number(u64),
    Switch(bool),
    Release(Release),
    Memory(Bytes),
    Power(Milliwatts),
    Rate(MegabitsPerSecond),
}

impl Measure {
    /// `wanted` is a value as a profile has it.
    pub fn compare(&self, wanted: &str) -> Result<Ordering, Invalid> {
        Ok(match self {
            Self::Number(number) => number.cmp(&wanted.parse::<Count>()?.0),
            Self::Switch(on) => on.cmp(&wanted.parse::<Switch>()?.0),
            Self::Release(release) => release.compare_to_prefix(&wanted.parse()?),
            Self::Memory(size) => size.cmp(&wanted.parse()?),
            Self::Power(power) => power.cmp(&wanted.parse()?),
            Self::Rate(rate) => rate.cmp(&wanted.parse()?),
        })
    }

    pub fn meets(&self, bound: Bound, wanted: &str) -> Result<bool, Invalid> {
        if let Self::Memory(size) = self
            && bound == Bound::Exactly
        {
            let wanted: Bytes = wanted.parse()?;
            let difference = Bytes(size.0.abs_diff(wanted.0));
            return Ok(difference <= wanted.share(MEMORY_TOLERANCE));
        }
        let order = self.compare(wanted)?;
        Ok(match bound {
            Bound::Exactly => order.is_eq(),
            Bound::AtLeast => order.is_ge(),
            Bound::AtMost => order.is_le(),
        })
    }
}

impl fmt::Display for Measure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Switch(on) => on.fmt(f),
            Self::Release(release) => release.fmt(f),
            Self::Memory(size) => f.write_str(&size.in_gib()),
            Self::Power(power) => power.fmt(f),
            Self::Rate(rate) => rate.fmt(f),
        }
    }
}
