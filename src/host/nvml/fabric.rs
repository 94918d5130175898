//! A GPU's place in a switched NVLink fabric, and the faults that NVML reports of it.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Fabric")]
pub struct FabricRegistration {
    pub state: FabricState,
    /// What registration ended with, if not success.
    pub error: Option<String>,
    pub clique: u32,
    /// None where the fabric ends at this machine.
    pub cluster_uuid: Option<String>,
    pub degraded: bool,
    /// All that the health mask reports. Driver 535 has no such mask.
    pub faults: Vec<FabricFault>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FabricState {
    NotStarted,
    InProgress,
    Completed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FabricFault {
    DegradedBandwidth,
    RouteRecovery,
    RouteUnhealthy,
    AccessTimeout,
    WrongSystemGuid,
    WrongChassisSerial,
    NoPartition,
    TooFewLinks,
    /// A wrong configuration of a kind that is newer than this program.
    WrongConfiguration,
}

impl FabricFault {
    /// Reads `healthMask` as nvml.h lays it out.
    pub(super) fn all_in(mask: u32) -> Vec<Self> {
        // Each has two bits: 0 is "not supported", 1 is true and 2 is false.
        const FLAGS: [(u32, FabricFault); 4] = [
            (0, FabricFault::DegradedBandwidth),
            (2, FabricFault::RouteRecovery),
            (4, FabricFault::RouteUnhealthy),
            (6, FabricFault::AccessTimeout),
        ];
        let mut faults = vec![];
        for (shift, fault) in FLAGS {
            if (mask >> shift) & 0b11 == 1 {
                faults.push(fault);
            }
        }
        match (mask >> 8) & 0b1111 {
            0 | 1 => {}
            2 => faults.push(Self::WrongSystemGuid),
            3 => faults.push(Self::WrongChassisSerial),
            4 => faults.push(Self::NoPartition),
            5 => faults.push(Self::TooFewLinks),
            6.. => faults.push(Self::WrongConfiguration),
        }
        faults
    }
}

impl fmt::Display for FabricFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::DegradedBandwidth => "its bandwidth is degraded",
            Self::RouteRecovery => "a route is being recovered",
            Self::RouteUnhealthy => "a route is unhealthy",
            Self::AccessTimeout => "it is recovering from an access timeout",
            Self::WrongSystemGuid => "it is configured with the wrong system GUID",
            Self::WrongChassisSerial => "it is configured with the wrong chassis serial number",
            Self::NoPartition => "it is configured in no partition",
            Self::TooFewLinks => "it is configured with too few NVLinks",
            Self::WrongConfiguration => "it is configured wrongly",
        })
    }
}
