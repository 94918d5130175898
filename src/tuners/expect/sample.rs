//! What is read for one key of `[expect]`, before any rule is held against it.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use super::measure::Measure;
use crate::host::{Unreadable, nvml};
use crate::machine::Machine;
use crate::machine::inventory::GpuFacts;
use crate::target::{DeviceName, Key};

/// Gives a sample for each device that the key is about, and never none. An error stands for all.
pub type Reader = fn(&Hardware, &Key) -> Result<Vec<Sample>, Found>;

/// The machine, whose GPUs are asked once for all keys.
pub struct Hardware<'a> {
    pub machine: &'a Machine<'a>,
    gpus: OnceCell<(Vec<GpuFacts>, Option<nvml::Error>)>,
}

impl<'a> Hardware<'a> {
    pub fn new(machine: &'a Machine<'a>) -> Self {
        Self {
            machine,
            gpus: OnceCell::new(),
        }
    }

    pub fn samples(&self, read: Reader, key: &Key) -> Vec<Sample> {
        read(self, key).unwrap_or_else(|all| vec![Sample::of_machine(all)])
    }

    /// The GPUs, and why NVML fails, if so.
    pub fn gpu_inventory(&self) -> &(Vec<GpuFacts>, Option<nvml::Error>) {
        self.gpus.get_or_init(|| self.machine.gpu_inventory())
    }
}

pub struct Sample {
    pub device: Option<DeviceName>,
    /// The name by which a narrower rule can take this device over.
    pub part: Option<String>,
    pub found: Found,
}

/// The sentences say why there is no value.
pub enum Found {
    Value(Measure),
    Devices(Census),
    /// The device has no such switch, which is as good as off.
    NeverOn(String),
    /// The machine has no device of this kind.
    NoDevice(String),
    /// The device never gives this value.
    NotReported(String),
    Unreadable(String),
}

/// A count of devices, with the name of each one that is left out of it, and the reason.
#[derive(Default)]
pub struct Census {
    pub working: u64,
    pub not_working: Vec<(String, String)>,
    /// These may work, but that cannot be told from here.
    pub doubtful: Vec<(String, String)>,
}

impl Census {
    /// One line for each reason, with the devices that share it.
    pub fn left_out(&self) -> Vec<String> {
        let mut by_reason: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for (name, why) in self.not_working.iter().chain(&self.doubtful) {
            by_reason.entry(why).or_default().push(name);
        }
        let mut lines = vec![];
        for (why, names) in by_reason {
            lines.push(format!("{}: {why}", names.join(", ")));
        }
        lines
    }
}

impl Sample {
    pub fn of_machine(found: Found) -> Self {
        Self {
            device: None,
            part: None,
            found,
        }
    }
}

impl From<Unreadable> for Found {
    fn from(unreadable: Unreadable) -> Self {
        Self::Unreadable(unreadable.to_string())
    }
}
