//! One rule of `[expect]`, as it applies to this machine or to one of its devices.

use super::Key;

#[derive(Debug, Clone)]
pub struct Expectation {
    pub key: Key,
    /// None for a fact of the whole machine.
    pub device: Option<DeviceName>,
    /// For a count that is not met, the devices that are there and do not count.
    pub left_out: Vec<String>,
    pub wanted: String,
    pub actual: Option<String>,
    pub detail: Option<String>,
    pub fulfilment: Fulfilment,
}

#[derive(Debug, Clone)]
pub struct DeviceName {
    /// For programs: a GPU's UUID.
    pub id: String,
    /// For people: `gpu2`.
    pub alias: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fulfilment {
    Met,
    Missed,
    Unknown,
}
