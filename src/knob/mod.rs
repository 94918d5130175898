//! One restorable thing: its name, its value, and how to read, write and compare it.

mod access;
mod clock_lock;
mod coupling;
mod effect;
mod file;
mod gpu;
mod interface;
mod label;
mod mount;
mod namespace;
mod nccl_block;
mod nccl_conf;
mod pool;
mod receipt;
mod sysctl;
mod unknown;
mod value;

use serde::{Deserialize, Serialize};

pub use access::{CPU, Fault, THP};
pub use clock_lock::ClockRange;
pub use coupling::Stage;
pub use effect::Effect;
pub use file::{Folder, ManagedFile};
pub use gpu::{COMPUTE_MODES, GpuKnob};
pub use interface::Lookup;
pub use nccl_block::recover_receipt;
pub use nccl_conf::NcclConf;
pub use pool::Pool;
pub use receipt::{BACKUPS, Receipt};
pub use sysctl::{Syntax, SysctlKey, Twins};
pub use unknown::UnknownKnob;
pub use value::{Content, Name, Value};

use crate::units::Bytes;

/// The journal stores these, so no variant can name an arbitrary path.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Knob {
    Governor {
        policy: u32,
    },
    /// Shared by all policies, unless the driver keeps a set for each.
    GovernorTunable {
        policy: Option<u32>,
        governor: Name,
        name: Name,
    },
    EnergyPreference {
        policy: u32,
    },
    MaxFrequency {
        policy: u32,
    },
    Boost {
        policy: Option<u32>,
    },
    /// intel_pstate's inverse of boost.
    NoTurbo,
    IdleState {
        cpu: u32,
        state: u32,
        name: Name,
    },
    Prefetcher {
        cpu: u32,
        cache: u32,
        name: Option<Name>,
    },
    ThpMode,
    ThpDefrag,
    Pool(Pool),
    Sysctl {
        key: SysctlKey,
        /// Of the network interface that the key names, if it names one.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        ifindex: Option<u32>,
    },
    Twins {
        pair: Twins,
    },
    Gpu {
        uuid: Name,
        what: GpuKnob,
    },
    PciPower {
        address: Name,
    },
    ReadAhead {
        disk: Name,
    },
    Mtu {
        interface: Name,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        ifindex: Option<u32>,
    },
    Module {
        name: Name,
    },
    Hugetlbfs {
        page: Bytes,
    },
    File {
        file: ManagedFile,
    },
    NcclBlock,
    Folder {
        path: Folder,
    },
    #[serde(skip)]
    Unknown(UnknownKnob),
}

impl Knob {
    /// Every file that can be ours in whole or in part, with the setting that writes it.
    pub fn files() -> impl Iterator<Item = (Self, &'static str)> {
        let whole = ManagedFile::ALL
            .into_iter()
            .map(|file| (Self::File { file }, file.key()));
        whole.chain([(Self::NcclBlock, "env")])
    }

    /// Whether its value is still there after a reboot.
    pub fn is_on_disk(&self) -> bool {
        matches!(
            self,
            Self::File { .. } | Self::NcclBlock | Self::Folder { .. }
        )
    }

    /// Whether its record is still needed after a reboot. That of an unknown kind may be.
    pub fn may_outlast_reboot(&self) -> bool {
        self.is_on_disk() || matches!(self, Self::Unknown(_))
    }

    /// The oldest journal format that can hold it.
    pub fn format(&self) -> u32 {
        match self {
            Self::File {
                file: ManagedFile::Limits,
            }
            | Self::Unknown(_) => 2,
            Self::Sysctl {
                ifindex: Some(_), ..
            }
            | Self::Mtu {
                ifindex: Some(_), ..
            } => 2,
            _ => 1,
        }
    }

    /// Whether the hardware cannot show it, which leaves only the journal's word.
    pub fn is_blind(&self) -> bool {
        matches!(
            self,
            Self::Gpu {
                what: GpuKnob::LockedClocks,
                ..
            }
        )
    }

    /// Whether `value` has our header or markers, however it came to be there.
    pub fn bears_our_mark(&self, value: &Value) -> bool {
        let Value::File(Content {
            bytes: Some(bytes), ..
        }) = value
        else {
            return false;
        };
        match self {
            Self::NcclBlock => NcclConf::new(bytes).has_ours(),
            _ => file::has_header(bytes),
        }
    }

    /// Whether `actual` is as good as `wanted`.
    pub fn holds(&self, actual: &Value, wanted: &Value) -> bool {
        match (actual, wanted) {
            (Value::File(actual), Value::File(wanted)) => actual.satisfies(wanted),
            // No block is no block, with or without a file around it.
            (Value::File(block), Value::Absent) | (Value::Absent, Value::File(block)) => {
                *self == Self::NcclBlock && block.is_empty()
            }
            (Value::Text(actual), Value::Text(wanted)) => match self {
                Self::Sysctl { key, .. } => key.syntax().same(actual, wanted),
                _ => actual == wanted,
            },
            _ => actual == wanted,
        }
    }
}
