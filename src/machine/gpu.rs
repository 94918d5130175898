//! GPUs: those that the driver serves, and those on the bus that it does not.

use serde::de::DeserializeOwned;

use super::Machine;
use crate::host::nvml::{Call, Error, GpuIdentity};

/// Why a GPU, or any GPU, cannot be tuned from here.
#[derive(Debug, Clone)]
pub enum Unreachable {
    /// There is none, or none that is ours.
    Absent(String),
    Broken(String),
}

impl Machine<'_> {
    /// Sandboxes and WSL show a GPU's device file but no PCI bus.
    pub(super) fn may_have_gpus(&self) -> bool {
        self.host.nvml.is_named()
            || !self.pci_gpus().is_ok_and(|gpus| gpus.is_empty())
            || self.has("/dev/nvidiactl")
            || self.has("/dev/dxg")
    }

    /// Never empty. Starts NVML, unless there is no sign of a GPU.
    pub fn gpus(&self) -> Vec<Result<&GpuIdentity, Unreachable>> {
        let absent = || vec![Err(Unreachable::Absent("no NVIDIA GPU".to_owned()))];
        let mut on_bus = match self.pci_gpus() {
            Ok(gpus) => gpus,
            Err(unreadable) => return vec![Err(Unreachable::Broken(unreadable.to_string()))],
        };
        on_bus.retain(|gpu| self.driver_of(gpu).as_deref() != Some("vfio-pci"));
        let expected = !on_bus.is_empty() || self.has("/dev/nvidiactl");
        if !self.may_have_gpus() {
            return absent();
        }
        let listed = match self.host.nvml.gpus() {
            Ok(listed) => listed,
            Err(error) if expected => {
                return vec![Err(Unreachable::Broken(format!(
                    "a GPU is there, but NVML does not work: {error}"
                )))];
            }
            Err(_) => return absent(),
        };
        let broken = |index, error| Unreachable::Broken(format!("GPU {index}: {error}"));
        let mut gpus: Vec<_> = listed
            .iter()
            .enumerate()
            .map(|(index, gpu)| gpu.as_ref().map_err(|error| broken(index, error)))
            .collect();
        if let Some(unlisted) = on_bus
            .len()
            .checked_sub(listed.len())
            .filter(|count| *count > 0)
        {
            let count = format!("{unlisted} of the {} GPUs on PCI", on_bus.len());
            gpus.push(Err(match self.host.looks_like_container() {
                true => Unreachable::Absent(format!("this container does not see {count}")),
                false => Unreachable::Broken(format!("NVML does not list {count}")),
            }));
        }
        if gpus.is_empty() { absent() } else { gpus }
    }

    pub fn ask<T: DeserializeOwned>(&self, gpu: &GpuIdentity, call: Call) -> Result<T, Error> {
        self.host.nvml.ask(gpu.index, call)
    }
}
