//! Energy, and the mean power that it comes to over some time.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A reading of NVML's energy counter.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Millijoules(pub u64);

#[derive(Debug, Clone, Copy, PartialEq, PartialOrd, Serialize, JsonSchema)]
pub struct Joules(pub f64);

#[derive(Debug, Clone, Copy, PartialEq, PartialOrd, Serialize, JsonSchema)]
pub struct Watts(pub f64);

impl From<Millijoules> for Joules {
    fn from(energy: Millijoules) -> Self {
        Self(energy.0 as f64 / 1000.0)
    }
}

impl Joules {
    pub fn over(self, time: Duration) -> Watts {
        Watts(self.0 / time.as_secs_f64())
    }
}
