//! Which GPUs CUDA shows a process, and in which order.

use std::fmt;

use super::Launcher;
use crate::host::nvml::{Call, Error};
use crate::machine::Machine;
use crate::machine::topology::Device;

/// Why only CUDA itself could tell.
#[derive(Debug)]
pub enum Uncounted {
    UnlikeGpus,
    UnknownOrder(String),
    Mig,
    UnknownUuids,
    MixedEntries,
    Driver(Error),
}

impl fmt::Display for Uncounted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnlikeGpus => f.write_str(
                "it puts the fastest of unlike GPUs first, unless CUDA_DEVICE_ORDER=PCI_BUS_ID",
            ),
            Self::UnknownOrder(order) => write!(f, "it knows no CUDA_DEVICE_ORDER={order}"),
            Self::Mig => f.write_str("it counts MIG instances"),
            Self::UnknownUuids => f.write_str("NVML does not give the GPUs' UUIDs"),
            Self::MixedEntries => f.write_str("CUDA_VISIBLE_DEVICES mixes indexes and UUIDs"),
            Self::Driver(error) => error.fmt(f),
        }
    }
}

/// An entry of CUDA_VISIBLE_DEVICES.
enum DeviceEntry<'a> {
    Index(usize),
    /// The start of a GPU's UUID.
    Uuid(&'a str),
    /// What follows `MIG-`.
    Mig(&'a str),
}

impl<'a> DeviceEntry<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let text = text.trim();
        if text.starts_with("GPU-") {
            return Some(Self::Uuid(text));
        }
        if let Some(instance) = text.strip_prefix("MIG-") {
            return Some(Self::Mig(instance));
        }
        // As with strtoul, what follows the number is ignored.
        let end = text.find(|c: char| !c.is_ascii_digit() && c != '+' && c != '-');
        let number: i64 = text[..end.unwrap_or(text.len())].parse().ok()?;
        Some(Self::Index(number.try_into().ok()?))
    }
}

pub(super) struct Numbering<'a> {
    /// In the order of the bus.
    gpus: Vec<&'a Device>,
    /// Those that MIG divides.
    divided: Vec<&'a Device>,
    launcher: &'a Launcher,
}

impl<'a> Numbering<'a> {
    pub fn new(
        machine: &Machine,
        gpus: &'a [Device],
        launcher: &'a Launcher,
    ) -> Result<Self, Uncounted> {
        let mut divided = vec![];
        for identity in machine.gpus().into_iter().flatten() {
            match machine.ask(identity, Call::MigEnabled) {
                Ok(true) => divided.extend(gpus.iter().find(|gpu| gpu.address == identity.address)),
                Ok(false) | Err(Error::Unsupported(_)) => {}
                Err(error @ (Error::Gone | Error::Failed(_))) => {
                    return Err(Uncounted::Driver(error));
                }
            }
        }
        let mut gpus: Vec<&Device> = gpus.iter().collect();
        gpus.sort_by_key(|gpu| &gpu.address);
        Ok(Self {
            gpus,
            divided,
            launcher,
        })
    }

    /// The list ends at the first entry that names no GPU, and one GPU named twice voids it.
    pub fn visible(&self) -> Result<Vec<&'a Device>, Uncounted> {
        let Some(list) = &self.launcher.visible_devices else {
            return Ok(self.by_index()?.to_vec());
        };
        let entries: Vec<DeviceEntry> = list.split(',').map_while(DeviceEntry::parse).collect();
        let is_alone = entries.len() == 1;
        let indexes = entries.iter().filter(|entry| is_index(entry)).count();
        if indexes > 0 && indexes < entries.len() {
            return Err(Uncounted::MixedEntries);
        }

        let mut visible: Vec<&Device> = vec![];
        for entry in entries {
            let found = match entry {
                DeviceEntry::Index(index) => self.at_index(index)?,
                DeviceEntry::Uuid(start) => self.by_uuid(start)?,
                DeviceEntry::Mig(instance) if is_alone => self.holder_of(instance)?,
                // How many instances one process gets depends on the driver.
                DeviceEntry::Mig(_) => return Err(Uncounted::Mig),
            };
            let Some(gpu) = found else { break };
            if !is_alone && self.divided.iter().any(|it| std::ptr::eq(*it, gpu)) {
                return Err(Uncounted::Mig);
            }
            if visible.iter().any(|it| std::ptr::eq(*it, gpu)) {
                return Ok(vec![]);
            }
            visible.push(gpu);
        }
        Ok(visible)
    }

    /// An index beyond the last names no GPU, whatever their order.
    fn at_index(&self, index: usize) -> Result<Option<&'a Device>, Uncounted> {
        if index >= self.gpus.len() && self.divided.is_empty() {
            return Ok(None);
        }
        Ok(self.by_index()?.get(index).copied())
    }

    /// CUDA does not say how it guesses which GPU is fastest. Like ones keep the bus's order.
    fn by_index(&self) -> Result<&[&'a Device], Uncounted> {
        if !self.divided.is_empty() {
            return Err(Uncounted::Mig);
        }
        let are_alike = self.gpus.iter().all(|gpu| gpu.name == self.gpus[0].name);
        match self.launcher.device_order.as_deref() {
            Some("PCI_BUS_ID") => Ok(&self.gpus),
            None | Some("FASTEST_FIRST") if are_alike => Ok(&self.gpus),
            None | Some("FASTEST_FIRST") => Err(Uncounted::UnlikeGpus),
            Some(other) => Err(Uncounted::UnknownOrder(other.to_owned())),
        }
    }

    /// A start that fits several GPUs names none.
    fn by_uuid(&self, start: &str) -> Result<Option<&'a Device>, Uncounted> {
        let mut fitting = vec![];
        for &gpu in &self.gpus {
            let uuid = gpu.uuid.as_ref().ok_or(Uncounted::UnknownUuids)?;
            if uuid.starts_with(start) {
                fitting.push(gpu);
            }
        }
        match fitting[..] {
            [only] => Ok(Some(only)),
            _ => Ok(None),
        }
    }

    /// The older form, `GPU-UUID/1/0`, names the GPU. The newer is a UUID of the instance's own.
    fn holder_of(&self, instance: &str) -> Result<Option<&'a Device>, Uncounted> {
        if let Some((uuid, _)) = instance.split_once('/') {
            return self.by_uuid(uuid);
        }
        match self.divided[..] {
            [only] => Ok(Some(only)),
            _ => Err(Uncounted::Mig),
        }
    }
}

fn is_index(entry: &DeviceEntry) -> bool {
    matches!(entry, DeviceEntry::Index(_))
}
