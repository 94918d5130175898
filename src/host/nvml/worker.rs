//! The child process that loads NVML. Its standard input is a socket to the parent.

use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::path::Path;

use nvml_wrapper::enum_wrappers::device::{Clock, ComputeMode, TemperatureThreshold};
use nvml_wrapper::enums::device::{GpuLockedClocksSetting, UsedGpuMemory};
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::struct_wrappers::device::PciInfo;
use nvml_wrapper::{Device, Nvml};
use serde::Serialize;
use serde_json::{Value, json};

use super::details::Versions;
use super::error::Error;
use super::protocol::{Call, GpuIdentity, GpuProcess, Message, PowerRange, Question};
use super::survey::Survey;
use super::{raw, workload};
use crate::host::trust::open_library;
use crate::units::{Bytes, Milliwatts};

pub fn serve(library: &Path) -> io::Result<()> {
    // A worker that outlived a killed parent could still change a GPU after the rollback.
    nix::sys::prctl::set_pdeathsig(nix::sys::signal::SIGKILL)?;
    let parent = Parent(io::stdin().as_fd().try_clone_to_owned()?.into());
    let nvml = parent.start(library);
    parent.send(&Message::Started)?;
    for line in BufReader::new(&parent.0).lines() {
        let question = serde_json::from_str(&line?)?;
        let answer = match &nvml {
            Ok(nvml) => parent.answer(nvml, &question),
            Err(error) => Err(error.clone()),
        };
        parent.send(&Message::Done(answer))?;
    }
    Ok(())
}

pub(super) struct Parent(UnixStream);

impl Parent {
    fn start(&self, name: &Path) -> Result<Nvml, Error> {
        let is_name_to_search_for = name.components().count() == 1;
        if is_name_to_search_for {
            return self.init(name.as_os_str());
        }
        // A file is loaded through the descriptor that was checked, so nobody can swap it.
        let checked = open_library(name).map_err(Error::other)?;
        self.init(format!("/proc/self/fd/{}", checked.as_raw_fd()).as_ref())
    }

    fn init(&self, library: &OsStr) -> Result<Nvml, Error> {
        self.call("nvmlInit", || Nvml::builder().lib_path(library).init())
    }

    fn send(&self, message: &Message) -> io::Result<()> {
        (&self.0).write_all(format!("{}\n", json!(message)).as_bytes())
    }

    /// Tells the parent the function's name first, so that it can name a hang or a crash.
    pub fn call<T>(
        &self,
        function: &str,
        call: impl FnOnce() -> Result<T, NvmlError>,
    ) -> Result<T, Error> {
        let calling = Message::Calling(function.to_owned());
        self.send(&calling).map_err(Error::other)?;
        call().map_err(|error| Error::from_library(function, &error))
    }

    fn device<T>(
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

    fn answer(&self, nvml: &Nvml, question: &Question) -> Result<Value, Error> {
        match *question {
            Question::Count => self.json("GetCount", || nvml.device_count()),
            Question::Versions => Ok(json!(self.versions(nvml))),
            Question::Gpu(index, call) => {
                // A fresh handle each time: turning persistence off can invalidate the last one.
                let gpu = self.device("GetHandleByIndex", || nvml.device_by_index(index))?;
                self.on_gpu(gpu, index, call)
            }
        }
    }

    fn versions(&self, nvml: &Nvml) -> Versions {
        let driver = self.call("nvmlSystemGetDriverVersion", || nvml.sys_driver_version());
        let cuda = self.call("nvmlSystemGetCudaDriverVersion", || {
            nvml.sys_cuda_driver_version()
        });
        Versions {
            driver: driver.ok(),
            cuda: cuda.ok().map(cuda_version),
        }
    }

    fn on_gpu(&self, mut gpu: Device, index: u32, call: Call) -> Result<Value, Error> {
        use TemperatureThreshold::{AcousticCurr, AcousticMax, AcousticMin};
        match call {
            Call::Identity => self.identity(&gpu, index).map(|identity| json!(identity)),
            Call::Details => Ok(json!(Survey::new(self, &gpu).everything())),
            Call::Load => Ok(json!(Survey::new(self, &gpu).load())),
            Call::Energy => self.json("GetTotalEnergyConsumption", || {
                gpu.total_energy_consumption()
            }),
            Call::Processes => self.processes(&gpu).map(|processes| json!(processes)),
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
            Call::MemoryClock => self.json("GetClockInfo", || gpu.clock_info(Clock::Memory)),
            Call::MaxMemoryClock => {
                self.json("GetMaxClockInfo", || gpu.max_clock_info(Clock::Memory))
            }
            Call::CanLockMemoryClock => self.can_lock_memory_clock(&gpu).map(|can| json!(can)),
            Call::LockMemoryClock(min, max) => self.json("SetMemoryLockedClocks", || {
                gpu.set_mem_locked_clocks(min.0, max.0)
            }),
            Call::UnlockMemoryClock => {
                self.json("ResetMemoryLockedClocks", || gpu.reset_mem_locked_clocks())
            }
            Call::CurrentProfiles => self.json("WorkloadPowerProfileGetCurrentProfiles", || {
                workload::current(&gpu)
            }),
            Call::ProfileConflicts => self.json("WorkloadPowerProfileGetProfilesInfo", || {
                workload::conflicts(&gpu)
            }),
            Call::RequestProfiles(mask) => self
                .json("WorkloadPowerProfileSetRequestedProfiles", || {
                    workload::request(&gpu, mask)
                }),
            Call::ClearProfiles(mask) => self
                .json("WorkloadPowerProfileClearRequestedProfiles", || {
                    workload::clear(&gpu, mask)
                }),
            Call::ComputeMode => self.json("GetComputeMode", || Ok(gpu.compute_mode()?.as_c())),
            Call::SetComputeMode(mode) => self.json("SetComputeMode", || {
                gpu.set_compute_mode(ComputeMode::try_from(mode)?)
            }),
            Call::MigEnabled => self.json("GetMigMode", || Ok(gpu.mig_mode()?.current != 0)),
            Call::TargetTemperature => self.threshold(&gpu, AcousticCurr),
            Call::TargetTemperatureRange => {
                let min = self.threshold(&gpu, AcousticMin)?;
                let max = self.threshold(&gpu, AcousticMax)?;
                Ok(json!([min, max]))
            }
            Call::SetTargetTemperature(target) => self.json("SetTemperatureThreshold", || {
                let degrees = target.0.try_into().map_err(|_| NvmlError::InvalidArg)?;
                gpu.set_temperature_threshold(AcousticCurr, degrees)
            }),
        }
    }

    /// Only the newest drivers say so. The lock came with Ampere, and Hopper has only a deferred
    /// one, which needs a reset of the GPU.
    fn can_lock_memory_clock(&self, gpu: &Device) -> Result<bool, Error> {
        const FIELD_MCLK_SWITCH_TYPE: u32 = 298;
        const SWITCHES_AT_RUN_TIME: u64 = 2;
        const AMPERE: i32 = 8;
        const HOPPER: i32 = 9;
        let switch = self.device("GetFieldValues", || {
            raw::field(gpu, FIELD_MCLK_SWITCH_TYPE, 0)
        });
        if let Ok(switch) = switch {
            return Ok(switch == SWITCHES_AT_RUN_TIME);
        }
        let chip = self.device("GetCudaComputeCapability", || gpu.cuda_compute_capability())?;
        Ok(chip.major >= AMPERE && chip.major != HOPPER)
    }

    fn threshold(&self, gpu: &Device, which: TemperatureThreshold) -> Result<Value, Error> {
        self.json("GetTemperatureThreshold", || {
            gpu.temperature_threshold(which)
        })
    }

    fn identity(&self, gpu: &Device, index: u32) -> Result<GpuIdentity, Error> {
        // Sandboxes hide the bus, which is no reason to leave the GPU untuned.
        let pci = self.device("GetPciInfo", || gpu.pci_info()).ok();
        Ok(GpuIdentity {
            index,
            uuid: self.device("GetUUID", || gpu.uuid())?,
            name: self.device("GetName", || gpu.name())?,
            address: pci.as_ref().map(address).unwrap_or_default(),
            pci_id: pci.as_ref().map(pci_id).unwrap_or_default(),
        })
    }

    /// Those that compute, and whose memory the driver tells.
    fn processes(&self, gpu: &Device) -> Result<Vec<GpuProcess>, Error> {
        let listed = self.device("GetComputeRunningProcesses", || {
            gpu.running_compute_processes()
        })?;
        let mut processes = vec![];
        for process in listed {
            if let UsedGpuMemory::Used(bytes) = process.used_gpu_memory {
                processes.push(GpuProcess {
                    pid: process.pid,
                    memory: Bytes(bytes),
                });
            }
        }
        Ok(processes)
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

fn pci_id(pci: &PciInfo) -> String {
    let vendor = pci.pci_device_id & 0xffff;
    let device = pci.pci_device_id >> 16;
    format!("{vendor:04x}:{device:04x}")
}

/// 12080 is CUDA 12.8.
fn cuda_version(number: i32) -> String {
    format!("{}.{}", number / 1000, number % 1000 / 10)
}
