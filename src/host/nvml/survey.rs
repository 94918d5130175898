//! In the worker: asks a GPU every question, and lets no one failure hide the other answers.

use std::collections::BTreeSet;

use nvml_wrapper::Device;
use nvml_wrapper::enum_wrappers::device::{
    Clock, EccCounter, MemoryError, RetirementCause, TemperatureSensor, TemperatureThreshold,
};
use nvml_wrapper::enum_wrappers::nv_link::ErrorCounter;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper_sys::bindings::field_id as fields;

use super::details::{Details, Ecc, FarEnd, Load, NvLink, Pcie, RecoveryAction, RetiredPages};
use super::error::Error;
use super::fabric::FabricRegistration;
use super::protocol::Surveyed;
use super::query::{FailedQuery, Query};
use super::raw;
use super::worker::{Parent, address};
use crate::units::{Bytes, Celsius, Megahertz, Milliwatts};

const MOST_LINKS: u32 = 36;
/// A bus and a device number.
const NOT_ON_THE_BUS: (u32, u32) = (0xff, 0xff);
const LINK_ERRORS: [ErrorCounter; 3] = [
    ErrorCounter::DlReplay,
    ErrorCounter::DlCrcFlit,
    ErrorCounter::DlCrcData,
];

pub struct Survey<'a> {
    parent: &'a Parent,
    gpu: &'a Device<'a>,
    failures: BTreeSet<FailedQuery>,
}

impl<'a> Survey<'a> {
    pub fn new(parent: &'a Parent, gpu: &'a Device<'a>) -> Self {
        Self {
            parent,
            gpu,
            failures: BTreeSet::new(),
        }
    }

    /// None if the GPU does not support the query, or if it failed, which is recorded.
    fn get<T>(
        &mut self,
        query: Query,
        call: impl FnOnce(&Device) -> Result<T, NvmlError>,
    ) -> Option<T> {
        let answer = self
            .parent
            .call(&query.function(), || match call(self.gpu) {
                // Here, an invalid argument is a link or a sensor that this GPU does not have.
                Err(NvmlError::InvalidArg) => Err(NvmlError::NotSupported),
                answer => answer,
            });
        match answer {
            Ok(value) => Some(value),
            Err(Error::Unsupported(_) | Error::Gone) => None,
            Err(Error::Failed(error)) => {
                self.failures.insert(FailedQuery { error, query });
                None
            }
        }
    }

    pub fn load(&mut self) -> Load {
        Load {
            clock_mhz: self.get(Query::ClockInfo, |gpu| {
                gpu.clock_info(Clock::Graphics).map(Megahertz)
            }),
            celsius: self.get(Query::Temperature, |gpu| {
                gpu.temperature(TemperatureSensor::Gpu).map(Celsius)
            }),
            power_mw: self.get(Query::PowerUsage, |gpu| gpu.power_usage().map(Milliwatts)),
            utilization_percent: self.get(Query::UtilizationRates, |gpu| {
                Ok(gpu.utilization_rates()?.gpu)
            }),
            performance_state: self.get(Query::PerformanceState, |gpu| {
                Ok(gpu.performance_state()?.as_c())
            }),
            throttle_reasons: self.get(Query::CurrentClocksThrottleReasons, |gpu| {
                Ok(gpu.current_throttle_reasons()?.bits())
            }),
        }
    }

    pub fn everything(mut self) -> Surveyed {
        Surveyed {
            details: self.details(),
            failures: self.failures,
        }
    }

    fn details(&mut self) -> Details {
        let memory = self.get(Query::MemoryInfo, |gpu| gpu.memory_info());
        let compute_capability = self.get(Query::CudaComputeCapability, |gpu| {
            let found = gpu.cuda_compute_capability()?;
            Ok((found.major.unsigned_abs(), found.minor.unsigned_abs()))
        });
        let mut nvlinks = vec![];
        for index in 0..MOST_LINKS {
            nvlinks.extend(self.link(index));
        }
        Details {
            compute_capability,
            memory_bytes: memory.as_ref().map(|memory| Bytes(memory.total)),
            free_memory_bytes: memory.map(|memory| Bytes(memory.free)),
            vbios: self.get(Query::VbiosVersion, |gpu| gpu.vbios_version()),
            inforom: self.get(Query::InforomImageVersion, |gpu| {
                gpu.info_rom_image_version()
            }),
            gsp_firmware: self.get(Query::GspFirmwareVersion, |gpu| gpu.gsp_firmware_version()),
            serial: self.get(Query::Serial, |gpu| gpu.serial()),
            persistence: self.get(Query::PersistenceMode, |gpu| gpu.is_in_persistent_mode()),
            power_limit_mw: self.get(Query::PowerManagementLimit, |gpu| {
                gpu.power_management_limit().map(Milliwatts)
            }),
            enforced_power_limit_mw: self.get(Query::EnforcedPowerLimit, |gpu| {
                gpu.enforced_power_limit().map(Milliwatts)
            }),
            slowdown_celsius: self.get(Query::TemperatureThreshold, |gpu| {
                let threshold = gpu.temperature_threshold(TemperatureThreshold::Slowdown)?;
                Ok(Celsius(threshold))
            }),
            load: self.load(),
            pcie: self.pcie(),
            c2c: self.get(Query::C2cModeInfoV, raw::c2c_enabled),
            mig: self.get(Query::MigMode, |gpu| Ok(gpu.mig_mode()?.current != 0)),
            confidential_computing: self
                .get(Query::ConfComputeSettings, raw::confidential_computing),
            fabric: self.fabric(),
            nvlink_mb_per_s: self.link_speed(&nvlinks),
            nvlinks,
            ecc_enabled: self.get(Query::EccMode, |gpu| {
                Ok(gpu.is_ecc_enabled()?.currently_enabled)
            }),
            ecc: self.ecc(),
            retired_pages: self.retired_pages(),
            remapped_rows: self.get(Query::RemappedRows, raw::remapped_rows),
            recovery_action: self
                .field(fields::NVML_FI_DEV_GET_GPU_RECOVERY_ACTION, 0)
                .map(RecoveryAction::numbered),
            errors: BTreeSet::new(),
        }
    }

    fn fabric(&mut self) -> Option<FabricRegistration> {
        let failures_before = self.failures.len();
        let fabric = self.get(Query::GpuFabricInfoV, raw::fabric);
        // The older call has no health mask, so it must not cover up a failure of the newer one.
        if fabric.is_some() || self.failures.len() > failures_before {
            return fabric;
        }
        self.get(Query::GpuFabricInfo, raw::fabric_without_health)
    }

    fn field(&mut self, id: u32, link: u32) -> Option<u64> {
        self.get(Query::FieldValues, |gpu| raw::field(gpu, id, link))
    }

    fn pcie(&mut self) -> Option<Pcie> {
        Some(Pcie {
            generation: self.get(Query::CurrPcieLinkGeneration, |gpu| {
                gpu.current_pcie_link_gen()
            })?,
            max_generation: self
                .get(Query::MaxPcieLinkGeneration, |gpu| gpu.max_pcie_link_gen())?,
            width: self.get(Query::CurrPcieLinkWidth, |gpu| {
                gpu.current_pcie_link_width()
            })?,
            max_width: self.get(Query::MaxPcieLinkWidth, |gpu| gpu.max_pcie_link_width())?,
        })
    }

    fn ecc(&mut self) -> Option<Ecc> {
        Some(Ecc {
            corrected: self.ecc_count(MemoryError::Corrected)?,
            uncorrected: self.ecc_count(MemoryError::Uncorrected)?,
        })
    }

    fn ecc_count(&mut self, kind: MemoryError) -> Option<u64> {
        self.get(Query::TotalEccErrors, |gpu| {
            gpu.total_ecc_errors(kind, EccCounter::Volatile)
        })
    }

    fn retired_pages(&mut self) -> Option<RetiredPages> {
        let single_bit = self.retired_count(RetirementCause::MultipleSingleBitEccErrors)?;
        let double_bit = self.retired_count(RetirementCause::DoubleBitEccError)?;
        let pending = self.get(Query::RetiredPagesPendingStatus, |gpu| {
            gpu.are_pages_pending_retired()
        })?;
        Some(RetiredPages {
            count: single_bit + double_bit,
            pending,
        })
    }

    fn retired_count(&mut self, cause: RetirementCause) -> Option<usize> {
        let pages = self.get(Query::RetiredPages, |gpu| gpu.retired_pages(cause))?;
        Some(pages.len())
    }

    fn link(&mut self, index: u32) -> Option<NvLink> {
        let active = self.get(Query::NvLinkState, |gpu| {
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
            let far_end = self.get(Query::NvLinkRemoteDeviceType, |gpu| {
                raw::far_end(gpu, index)
            });
            link.far_end = far_end.unwrap_or(FarEnd::Unknown);
            link.far_address = self.far_address(index);
            link.errors = self.link_errors(index);
            link.recoveries = self.link_recoveries(index);
        }
        Some(link)
    }

    fn far_address(&mut self, link: u32) -> Option<String> {
        let pci = self.get(Query::NvLinkRemotePciInfo, |gpu| {
            gpu.link_wrapper_for(link).remote_pci_info()
        })?;
        if (pci.bus, pci.device) == NOT_ON_THE_BUS {
            return None;
        }
        Some(address(&pci))
    }

    fn link_errors(&mut self, link: u32) -> Option<u64> {
        let mut counts = vec![];
        for kind in LINK_ERRORS {
            counts.extend(self.link_counter(link, kind));
        }
        if counts.is_empty() {
            // NVLink 5 has only the newer counters, which are fields.
            return self.field(fields::NVML_FI_DEV_NVLINK_COUNT_RCV_ERRORS, link);
        }
        counts.into_iter().reduce(u64::saturating_add)
    }

    fn link_recoveries(&mut self, link: u32) -> Option<u64> {
        self.link_counter(link, ErrorCounter::DlRecovery)
            .or_else(|| self.field(fields::NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS, link))
    }

    fn link_counter(&mut self, link: u32, kind: ErrorCounter) -> Option<u64> {
        self.get(Query::NvLinkErrorCounter, |gpu| {
            gpu.link_wrapper_for(link).error_counter(kind)
        })
    }

    fn link_speed(&mut self, links: &[NvLink]) -> Option<u64> {
        let link = links.iter().find(|link| link.active)?;
        for id in [
            fields::NVML_FI_DEV_NVLINK_GET_SPEED,
            fields::NVML_FI_DEV_NVLINK_SPEED_MBPS_COMMON,
        ] {
            if let Some(speed @ 1..) = self.field(id, link.index) {
                return Some(speed);
            }
        }
        None
    }
}
