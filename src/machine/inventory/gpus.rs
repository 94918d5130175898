//! Each GPU, as the bus and the driver together show it.

use std::thread::sleep;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use crate::host::nvml::{Call, Cause, Details, Error, GpuIdentity, Load};
use crate::machine::{Machine, PciDevice, PciId};
use crate::units::Megahertz;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Gpu {
    /// None for a GPU that NVML does not list.
    pub index: Option<u32>,
    pub name: String,
    pub address: String,
    pub pci_id: Option<PciId>,
    pub uuid: Option<String>,
    pub driver: Option<String>,
    /// Whether the driver has handed its memory to the kernel as a NUMA node.
    pub memory_online: Option<bool>,
    /// The most lanes that the slot above it has.
    pub slot_width: Option<u32>,
    #[serde(flatten)]
    pub details: Option<Details>,
    /// Why NVML lists it but tells nothing.
    #[serde(serialize_with = "as_message")]
    #[schemars(with = "Option<String>")]
    pub error: Option<Error>,
}

fn as_message<S: Serializer>(error: &Option<Error>, to: S) -> Result<S::Ok, S::Error> {
    error.as_ref().map(Error::to_string).serialize(to)
}

impl Gpu {
    pub fn label(&self) -> String {
        self.index.map_or_else(
            || format!("GPU at {}", self.address),
            |index| format!("GPU {index}"),
        )
    }

    /// The message of the first call that found it to have fallen off the bus.
    pub fn lost(&self) -> Option<String> {
        if let Some(error) = &self.error
            && error.cause() == Cause::GpuLost
        {
            return Some(error.to_string());
        }
        let mut failures = self.details.as_ref()?.errors.iter();
        let lost = failures.find(|failure| failure.error.cause == Cause::GpuLost)?;
        Some(lost.to_string())
    }

    pub fn is_passed_through(&self) -> bool {
        self.driver.as_deref() == Some("vfio-pci")
    }

    pub fn is_model(&self, models: &[&str]) -> bool {
        let by_id = self.pci_id.map(PciId::model);
        self.name
            .split([' ', '-'])
            .chain(by_id.as_deref())
            .any(|word| models.contains(&word))
    }

    /// Whether it sits beside a Grace CPU, on NVLink-C2C.
    pub fn is_superchip(&self) -> bool {
        self.is_model(&["GB10", "GH200", "GB200", "GB300"])
            || self.details.as_ref().is_some_and(|it| it.c2c == Some(true))
    }

    pub fn is_blackwell(&self) -> bool {
        let capability = self.details.as_ref().and_then(|it| it.compute_capability);
        capability.map_or_else(
            || self.is_model(&["GB10", "B200", "GB200", "B300", "GB300"]),
            |(major, _)| major >= 10,
        )
    }
}

impl Load {
    pub const CRAWL: Megahertz = Megahertz(1400);

    pub fn is_busy(&self) -> bool {
        self.utilization_percent.is_some_and(|busy| busy >= 80)
            && self.performance_state.is_none_or(|state| state == 0)
    }

    pub fn is_crawling(&self) -> bool {
        self.is_busy() && self.clock_mhz.is_some_and(|clock| clock < Self::CRAWL)
    }
}

impl Machine<'_> {
    /// NVML's GPUs in its order, then those that only the bus shows; and why NVML fails, if it does.
    pub fn gpu_inventory(&self) -> (Vec<Gpu>, Option<String>) {
        let listing = self.may_have_gpus().then(|| self.host.nvml.gpus().as_ref());
        let listed = listing.and_then(Result::ok).into_iter().flatten();
        let mut gpus: Vec<Gpu> = listed
            .clone()
            .flatten()
            .map(|identity| self.listed_gpu(identity))
            .collect();
        let unseen: Vec<&PciDevice> = self
            .or_gap(self.pci_gpus())
            .into_iter()
            .filter(|device| gpus.iter().all(|gpu| gpu.address != *device.address))
            .collect();
        let mut unseen = unseen
            .into_iter()
            .skip(gpus.iter().filter(|gpu| gpu.address.is_empty()).count());
        for (silent, index) in listed
            .zip(0..)
            .filter_map(|(gpu, index)| Some((gpu.as_ref().err()?, index)))
        {
            gpus.push(Gpu {
                index: Some(index),
                error: Some(silent.clone()),
                ..self.bus_gpu(unseen.next())
            });
        }
        gpus.sort_by_key(|gpu| gpu.index);
        gpus.extend(unseen.map(|device| self.bus_gpu(Some(device))));
        let error = listing
            .and_then(Result::err)
            .filter(|_| !gpus.is_empty() || self.has("/dev/nvidiactl"));
        (gpus, error.map(ToString::to_string))
    }

    fn bus_gpu(&self, device: Option<&PciDevice>) -> Gpu {
        let status = device.and_then(|device| {
            self.word(&format!(
                "/proc/driver/nvidia/gpus/{}/numa_status",
                device.address
            ))
        });
        Gpu {
            index: None,
            name: device.map_or_else(|| "GPU".to_owned(), |device| device.id.model()),
            address: device
                .map(|device| device.address.to_string())
                .unwrap_or_default(),
            pci_id: device.map(|device| device.id),
            uuid: None,
            driver: device.and_then(|device| self.driver_of(device)),
            memory_online: status
                .filter(|status| !status.contains("disabled"))
                .map(|status| status.split_whitespace().any(|word| word == "online")),
            slot_width: device
                .and_then(|device| self.bridges_above(device).pop())
                .and_then(|port| {
                    self.value(&format!("/sys/bus/pci/devices/{port}/max_link_width"))
                }),
            details: None,
            error: None,
        }
    }

    fn listed_gpu(&self, identity: &GpuIdentity) -> Gpu {
        let mut details = self.host.nvml.details(identity.index);
        // A GPU that has just been given work is still on its way up.
        for _ in 0..3 {
            let Some(details) = details
                .as_mut()
                .ok()
                .filter(|it| it.load.is_crawling() && identity.name.contains("GB10"))
            else {
                break;
            };
            sleep(Duration::from_millis(150));
            details.load = self.ask(identity, Call::Load).unwrap_or_default();
        }
        Gpu {
            index: Some(identity.index),
            name: identity.name.clone(),
            address: identity.address.clone(),
            pci_id: identity.pci_id.parse().ok(),
            uuid: Some(identity.uuid.clone()),
            error: details.as_ref().err().cloned(),
            details: details.ok(),
            ..self.bus_gpu(
                self.or_gap(self.pci_gpus())
                    .into_iter()
                    .find(|device| *device.address == identity.address),
            )
        }
    }
}
