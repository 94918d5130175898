//! In the worker: asks a GPU every question, and lets no one failure hide the other answers.

use std::cell::RefCell;
use std::collections::BTreeSet;

use nvml_wrapper::Device;
use nvml_wrapper::enum_wrappers::device::{
    Clock, EccCounter, MemoryError, RetirementCause, TemperatureSensor, TemperatureThreshold,
};
use nvml_wrapper::enum_wrappers::nv_link::ErrorCounter;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper_sys::bindings::field_id as fields;

use super::details::{Details, Ecc, FarEnd, Load, NvLink, Pcie, RetiredPages};
use super::protocol::Error;
use super::raw;
use super::worker::{Parent, address};
use crate::units::{Bytes, Celsius, Megahertz, Milliwatts};

const MOST_LINKS: u32 = 18;
const NOT_ON_THE_BUS: (u32, u32) = (0xff, 0xff);

pub struct Survey<'a> {
    parent: &'a Parent,
    gpu: &'a Device<'a>,
    errors: RefCell<BTreeSet<String>>,
}

impl<'a> Survey<'a> {
    pub fn new(parent: &'a Parent, gpu: &'a Device<'a>) -> Self {
        Self {
            parent,
            gpu,
            errors: RefCell::default(),
        }
    }

    fn get<T>(&self, name: &str, call: impl FnOnce(&Device) -> Result<T, NvmlError>) -> Option<T> {
        // Here, an invalid argument is a link or a sensor that this GPU does not have.
        let lenient = || {
            call(self.gpu).map_err(|error| {
                if matches!(error, NvmlError::InvalidArg) {
                    NvmlError::NotSupported
                } else {
                    error
                }
            })
        };
        match self.parent.device(name, lenient) {
            Err(Error::Failed(why)) => {
                self.errors.borrow_mut().insert(why);
                None
            }
            other => other.ok(),
        }
    }

    pub fn load(&self) -> Load {
        Load {
            clock_mhz: self
                .get("GetClockInfo", |gpu| gpu.clock_info(Clock::Graphics))
                .map(Megahertz),
            celsius: self
                .get("GetTemperature", |gpu| {
                    gpu.temperature(TemperatureSensor::Gpu)
                })
                .map(Celsius),
            power_mw: self
                .get("GetPowerUsage", |gpu| gpu.power_usage())
                .map(Milliwatts),
            utilization_percent: self.get("GetUtilizationRates", |gpu| {
                Ok(gpu.utilization_rates()?.gpu)
            }),
            performance_state: self.get("GetPerformanceState", |gpu| {
                Ok(gpu.performance_state()?.as_c())
            }),
            throttle_reasons: self.get("GetCurrentClocksThrottleReasons", |gpu| {
                Ok(gpu.current_throttle_reasons()?.bits())
            }),
        }
    }

    pub fn details(self) -> Details {
        let memory = self.get("GetMemoryInfo", |gpu| gpu.memory_info());
        let capability = self.get("GetCudaComputeCapability", |gpu| {
            gpu.cuda_compute_capability()
        });
        let nvlinks: Vec<NvLink> = (0..MOST_LINKS)
            .filter_map(|index| self.link(index))
            .collect();
        Details {
            compute_capability: capability
                .map(|it| (it.major.unsigned_abs(), it.minor.unsigned_abs())),
            memory_bytes: memory.as_ref().map(|memory| Bytes(memory.total)),
            free_memory_bytes: memory.map(|memory| Bytes(memory.free)),
            vbios: self.get("GetVbiosVersion", |gpu| gpu.vbios_version()),
            inforom: self.get("GetInforomImageVersion", |gpu| gpu.info_rom_image_version()),
            gsp_firmware: self.get("GetGspFirmwareVersion", |gpu| gpu.gsp_firmware_version()),
            serial: self.get("GetSerial", |gpu| gpu.serial()),
            persistence: self.get("GetPersistenceMode", |gpu| gpu.is_in_persistent_mode()),
            power_limit_mw: self
                .get("GetPowerManagementLimit", |gpu| {
                    gpu.power_management_limit()
                })
                .map(Milliwatts),
            enforced_power_limit_mw: self
                .get("GetEnforcedPowerLimit", |gpu| gpu.enforced_power_limit())
                .map(Milliwatts),
            slowdown_celsius: self
                .get("GetTemperatureThreshold", |gpu| {
                    gpu.temperature_threshold(TemperatureThreshold::Slowdown)
                })
                .map(Celsius),
            load: self.load(),
            pcie: self.pcie(),
            c2c: self.get("GetC2cModeInfoV", raw::c2c_enabled),
            mig: self.get("GetMigMode", |gpu| Ok(gpu.mig_mode()?.current != 0)),
            confidential_computing: self.get("GetConfComputeSettings", |gpu| gpu.is_cc_enabled()),
            fabric: self.get("GetGpuFabricInfoV", raw::fabric),
            nvlink_mb_per_s: nvlinks.iter().find(|link| link.active).and_then(|link| {
                let speed = |id| self.field(id, link.index).filter(|speed| *speed > 0);
                speed(fields::NVML_FI_DEV_NVLINK_GET_SPEED)
                    .or_else(|| speed(fields::NVML_FI_DEV_NVLINK_SPEED_MBPS_COMMON))
            }),
            nvlinks,
            ecc: self.ecc(),
            retired_pages: self.retired_pages(),
            remapped_rows: self.get("GetRemappedRows", raw::remapped_rows),
            errors: self.errors.take(),
        }
    }

    fn field(&self, id: u32, link: u32) -> Option<u64> {
        self.get("GetFieldValues", |gpu| raw::field(gpu, id, link))
    }

    fn pcie(&self) -> Option<Pcie> {
        Some(Pcie {
            generation: self.get("GetCurrPcieLinkGeneration", |gpu| {
                gpu.current_pcie_link_gen()
            })?,
            max_generation: self.get("GetMaxPcieLinkGeneration", |gpu| gpu.max_pcie_link_gen())?,
            width: self.get("GetCurrPcieLinkWidth", |gpu| gpu.current_pcie_link_width())?,
            max_width: self.get("GetMaxPcieLinkWidth", |gpu| gpu.max_pcie_link_width())?,
        })
    }

    fn ecc(&self) -> Option<Ecc> {
        let count = |kind| {
            self.get("GetTotalEccErrors", |gpu| {
                gpu.total_ecc_errors(kind, EccCounter::Volatile)
            })
        };
        Some(Ecc {
            corrected: count(MemoryError::Corrected)?,
            uncorrected: count(MemoryError::Uncorrected)?,
        })
    }

    fn retired_pages(&self) -> Option<RetiredPages> {
        let count = |cause| self.get("GetRetiredPages", |gpu| Ok(gpu.retired_pages(cause)?.len()));
        Some(RetiredPages {
            count: count(RetirementCause::MultipleSingleBitEccErrors)?
                + count(RetirementCause::DoubleBitEccError)?,
            pending: self.get("GetRetiredPagesPendingStatus", |gpu| {
                gpu.are_pages_pending_retired()
            })?,
        })
    }

    fn link(&self, index: u32) -> Option<NvLink> {
        let active = self.get("GetNvLinkState", |gpu| {
            gpu.link_wrapper_for(index).is_active()
        })?;
        let mut link = NvLink {
            index,
            active,
            far_end: FarEnd::Unknown,
            far_address: None,
            errors: None,
            recoveries: None,
        };
        if active {
            let counter = |kind| {
                self.get("GetNvLinkErrorCounter", |gpu| {
                    gpu.link_wrapper_for(index).error_counter(kind)
                })
            };
            link.far_end = self
                .get("GetNvLinkRemoteDeviceType", |gpu| raw::far_end(gpu, index))
                .unwrap_or(FarEnd::Unknown);
            link.far_address = self
                .get("GetNvLinkRemotePciInfo", |gpu| {
                    gpu.link_wrapper_for(index).remote_pci_info()
                })
                .filter(|pci| (pci.bus, pci.device) != NOT_ON_THE_BUS)
                .map(|pci| address(&pci));
            // NVLink 5 has only the newer counters.
            let older = [
                ErrorCounter::DlReplay,
                ErrorCounter::DlCrcFlit,
                ErrorCounter::DlCrcData,
            ]
            .into_iter()
            .filter_map(counter);
            let errors = older
                .reduce(u64::saturating_add)
                .or_else(|| self.field(fields::NVML_FI_DEV_NVLINK_COUNT_RCV_ERRORS, index));
            let recoveries = counter(ErrorCounter::DlRecovery).or_else(|| {
                self.field(fields::NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS, index)
            });
            (link.errors, link.recoveries) = (errors, recoveries);
        }
        Some(link)
    }
}
