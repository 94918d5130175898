//! The questions that make up a GPU's details, so that a failure can say which one it was.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::error::CallError;

/// Each is named exactly as NVML's function is, after `nvmlDeviceGet` or `nvmlSystemGet`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Query {
    C2cModeInfoV,
    ClockInfo,
    ConfComputeSettings,
    CudaComputeCapability,
    CurrPcieLinkGeneration,
    CurrPcieLinkWidth,
    CurrentClocksThrottleReasons,
    EccMode,
    EnforcedPowerLimit,
    FieldValues,
    GpuFabricInfo,
    GpuFabricInfoV,
    GspFirmwareVersion,
    InforomImageVersion,
    MaxPcieLinkGeneration,
    MaxPcieLinkWidth,
    MemoryInfo,
    MigMode,
    NvLinkErrorCounter,
    NvLinkRemoteDeviceType,
    NvLinkRemotePciInfo,
    NvLinkState,
    PerformanceState,
    PersistenceMode,
    PowerManagementLimit,
    PowerUsage,
    RemappedRows,
    RetiredPages,
    RetiredPagesPendingStatus,
    Serial,
    Temperature,
    TemperatureThreshold,
    TotalEccErrors,
    UtilizationRates,
    VbiosVersion,
}

impl Query {
    pub const PCIE_LINK: &[Self] = &[
        Self::CurrPcieLinkGeneration,
        Self::CurrPcieLinkWidth,
        Self::MaxPcieLinkGeneration,
        Self::MaxPcieLinkWidth,
    ];
    pub const FABRIC: &[Self] = &[Self::GpuFabricInfo, Self::GpuFabricInfoV];
    pub const RETIRED_PAGES: &[Self] = &[Self::RetiredPages, Self::RetiredPagesPendingStatus];

    pub(super) fn function(self) -> String {
        if self == Self::ConfComputeSettings {
            return format!("nvmlSystemGet{self:?}");
        }
        format!("nvmlDeviceGet{self:?}")
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FailedQuery {
    pub error: CallError,
    pub query: Query,
}

impl fmt::Display for FailedQuery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}
