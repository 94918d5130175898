//! The child process that loads NVML. Its standard input is a socket to the parent.

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::path::Path;

use nvml_wrapper::enum_wrappers::device::{Clock, ComputeMode, TemperatureThreshold};
use nvml_wrapper::enums::device::GpuLockedClocksSetting;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::struct_wrappers::device::PciInfo;
use nvml_wrapper::{Device, Nvml};
use serde::Serialize;
use serde_json::{Value, json};

use super::details::Versions;
use super::library;
use super::protocol::{Call, Error, GpuIdentity, Message, PowerRange, Request};
use super::survey::Survey;
use crate::units::Milliwatts;

pub fn serve(library: &Path) -> io::Result<()> {
    // A worker that outlived a killed parent could still change a GPU after the rollback.
    nix::sys::prctl::set_pdeathsig(nix::sys::signal::SIGKILL)?;
    let parent = Parent(io::stdin().as_fd().try_clone_to_owned()?.into());
    let nvml = parent.start(library);
    parent.send(&Message::Started)?;
    for line in BufReader::new(&parent.0).lines() {
        let request = serde_json::from_str(&line?)?;
        let answer = nvml
            .as_ref()
            .map_err(Error::clone)
            .and_then(|nvml| parent.answer(nvml, &request));
        parent.send(&Message::Done(answer))?;
    }
    Ok(())
}

pub(super) struct Parent(UnixStream);

impl Parent {
    fn start(&self, name: &Path) -> Result<Nvml, Error> {
        // A named file is loaded through the descriptor that was checked, so that nobody can swap it.
        let checked = (name.components().count() > 1)
            .then(|| library::open(name))
            .transpose();
        let checked = checked.map_err(|failure| Error::Failed(failure.message))?;
        let path = match &checked {
            Some(file) => format!("/proc/self/fd/{}", file.as_raw_fd()).into(),
            None => name.as_os_str().to_owned(),
        };
        self.call("nvmlInit", || Nvml::builder().lib_path(&path).init())
    }

    fn send(&self, message: &Message) -> io::Result<()> {
        (&self.0).write_all(format!("{}\n", json!(message)).as_bytes())
    }

    fn call<T>(&self, name: &str, call: impl FnOnce() -> Result<T, NvmlError>) -> Result<T, Error> {
        self.send(&Message::Calling(name.to_owned()))
            .map_err(|error| Error::Failed(error.to_string()))?;
        call().map_err(|error| classify(name, &error))
    }

    pub fn device<T>(
        &self,
        name: &str,
        call: impl FnOnce() -> Result<T, NvmlError>,
    ) -> Result<T, Error> {
        self.call(&format!("nvmlDevice{name}"), call)
    }

    fn json<T: Serialize>(
        &self,
        name: &str,
        call: impl FnOnce() -> Result<T, NvmlError>,
    ) -> Result<Value, Error> {
        self.device(name, call).map(|value| json!(value))
    }

    fn answer(&self, nvml: &Nvml, request: &Request) -> Result<Value, Error> {
        match *request {
            Request::Count => self.json("GetCount", || nvml.device_count()),
            Request::Versions => {
                let driver = self
                    .call("nvmlSystemGetDriverVersion", || nvml.sys_driver_version())
                    .ok();
                let cuda = self
                    .call("nvmlSystemGetCudaDriverVersion", || {
                        nvml.sys_cuda_driver_version()
                    })
                    .ok();
                Ok(json!(Versions {
                    driver,
                    cuda: cuda.map(|number| format!("{}.{}", number / 1000, number % 1000 / 10))
                }))
            }
            Request::Gpu(index, call) => {
                // A fresh handle each time: turning persistence off can invalidate the last one.
                let gpu = self.device("GetHandleByIndex", || nvml.device_by_index(index))?;
                self.on_gpu(gpu, index, call)
            }
        }
    }

    fn on_gpu(&self, mut gpu: Device, index: u32, call: Call) -> Result<Value, Error> {
        use TemperatureThreshold::{AcousticCurr, AcousticMax, AcousticMin};
        let threshold = |which| {
            self.json("GetTemperatureThreshold", || {
                gpu.temperature_threshold(which)
            })
        };
        match call {
            Call::Identity => self.identity(&gpu, index).map(|identity| json!(identity)),
            Call::Details => Ok(json!(Survey::new(self, &gpu).details())),
            Call::Load => Ok(json!(Survey::new(self, &gpu).load())),
            Call::Persistence => self.json("GetPersistenceMode", || gpu.is_in_persistent_mode()),
            Call::SetPersistence(on) => self.json("SetPersistenceMode", || gpu.set_persistent(on)),
            Call::PowerRange => self.power_range(&gpu).map(|range| json!(range)),
            Call::PowerLimit => {
                self.json("GetPowerManagementLimit", || gpu.power_management_limit())
            }
            Call::EnforcedPowerLimit => {
                self.json("GetEnforcedPowerLimit", || gpu.enforced_power_limit())
            }
            Call::SetPowerLimit(limit) => self.json("SetPowerManagementLimit", || {
                gpu.set_power_management_limit(limit.0)
            }),
            Call::Clock => self.json("GetClockInfo", || gpu.clock_info(Clock::Graphics)),
            Call::MaxClock => self.json("GetMaxClockInfo", || gpu.max_clock_info(Clock::Graphics)),
            Call::LockClocks(min, max) => {
                let range = GpuLockedClocksSetting::Numeric {
                    min_clock_mhz: min.0,
                    max_clock_mhz: max.0,
                };
                self.json("SetGpuLockedClocks", || gpu.set_gpu_locked_clocks(range))
            }
            Call::UnlockClocks => {
                self.json("ResetGpuLockedClocks", || gpu.reset_gpu_locked_clocks())
            }
            Call::ComputeMode => self.json("GetComputeMode", || Ok(gpu.compute_mode()?.as_c())),
            Call::SetComputeMode(mode) => self.json("SetComputeMode", || {
                gpu.set_compute_mode(ComputeMode::try_from(mode)?)
            }),
            Call::MigEnabled => self.json("GetMigMode", || Ok(gpu.mig_mode()?.current != 0)),
            Call::TargetTemperature => threshold(AcousticCurr),
            Call::TargetTemperatureRange => {
                Ok(json!([threshold(AcousticMin)?, threshold(AcousticMax)?]))
            }
            Call::SetTargetTemperature(target) => self.json("SetTemperatureThreshold", || {
                gpu.set_temperature_threshold(
                    AcousticCurr,
                    target.0.try_into().map_err(|_| NvmlError::InvalidArg)?,
                )
            }),
        }
    }

    fn identity(&self, gpu: &Device, index: u32) -> Result<GpuIdentity, Error> {
        // Sandboxes hide the bus, which is no reason to leave the GPU untuned.
        let pci = self.device("GetPciInfo", || gpu.pci_info()).ok();
        let address = pci.as_ref().map(address);
        let id = pci.map(|pci| {
            format!(
                "{:04x}:{:04x}",
                pci.pci_device_id & 0xffff,
                pci.pci_device_id >> 16
            )
        });
        Ok(GpuIdentity {
            index,
            uuid: self.device("GetUUID", || gpu.uuid())?,
            name: self.device("GetName", || gpu.name())?,
            address: address.unwrap_or_default(),
            pci_id: id.unwrap_or_default(),
        })
    }

    fn power_range(&self, gpu: &Device) -> Result<PowerRange, Error> {
        let limits = self.device("GetPowerManagementLimitConstraints", || {
            gpu.power_management_limit_constraints()
        })?;
        let default = self.device("GetPowerManagementDefaultLimit", || {
            gpu.power_management_limit_default()
        })?;
        Ok(PowerRange {
            min: Milliwatts(limits.min_limit),
            default: Milliwatts(default),
            max: Milliwatts(limits.max_limit),
        })
    }
}

pub(super) fn address(pci: &PciInfo) -> String {
    format!("{:04x}:{:02x}:{:02x}.0", pci.domain, pci.bus, pci.device)
}

fn classify(call: &str, error: &NvmlError) -> Error {
    const STRUCT_VERSION: u32 = 25;
    const DEPRECATED: u32 = 26;
    let cause = match error {
        NvmlError::NotSupported => {
            return Error::Unsupported("not supported by this GPU".to_owned());
        }
        NvmlError::FunctionNotFound
        | NvmlError::FailedToLoadSymbol(_)
        | NvmlError::UnexpectedVariant(STRUCT_VERSION | DEPRECATED) => {
            return Error::Unsupported(format!("this driver has no {call}"));
        }
        NvmlError::LibloadingError(error) => {
            format!("the driver's library does not load ({error})")
        }
        NvmlError::DriverNotLoaded => "the NVIDIA driver is not loaded".to_owned(),
        NvmlError::LibRmVersionMismatch => {
            "driver and library version mismatch; reboot to load the new driver".to_owned()
        }
        NvmlError::GpuLost => "the GPU is lost: it has fallen off the bus".to_owned(),
        NvmlError::NoPermission => "no permission".to_owned(),
        other => other.to_string(),
    };
    Error::Failed(format!("{call}: {cause}"))
}
