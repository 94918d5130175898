//! How knobs and their values are named to people.

use super::{COMPUTE_MODES, GpuKnob, Knob, Pool, Twins, Value};
use crate::host::Host;
use crate::units::{Bytes, Celsius, Megahertz, Milliwatts};

impl Knob {
    /// A pair of twins goes by the one that `wanted` puts in force.
    pub fn name(&self, wanted: &Value) -> String {
        match self {
            Self::Governor { .. } => "cpu.governor".into(),
            Self::GovernorTunable { governor, name, .. } => format!("cpu.{governor}.{name}"),
            Self::EnergyPreference { .. } => "cpu.energy_preference".into(),
            Self::MaxFrequency { .. } => "cpu.max_frequency".into(),
            Self::Boost { .. } | Self::NoTurbo => "cpu.boost".into(),
            Self::IdleState { name, .. } => format!("cpu.idle.{name}"),
            Self::Prefetcher {
                cache, name: None, ..
            } => format!("cpu.prefetch.index{cache}"),
            Self::Prefetcher {
                cache,
                name: Some(name),
                ..
            } => {
                format!("cpu.prefetch.index{cache}.{name}")
            }
            Self::ThpMode => "hugepages.transparent".into(),
            Self::ThpDefrag => "hugepages.defrag".into(),
            Self::Pool(pool) => format!("hugepages.pools.{}", pool.page),
            Self::Sysctl { key, .. } => key.name().into(),
            Self::Twins { pair } => pair.names()[Twins::in_force(wanted)].into(),
            Self::Gpu { what, .. } => what.key().into(),
            Self::PciPower { .. } => "devices.pci_runtime_pm".into(),
            Self::ReadAhead { .. } => "devices.nvme_read_ahead".into(),
            Self::Mtu { .. } => "devices.rdma_mtu".into(),
            Self::Module { name } => format!("devices.modules.{name}"),
            Self::Hugetlbfs { .. } => "devices.hugetlbfs".into(),
            Self::File { .. } | Self::NcclBlock | Self::Folder { .. } => {
                self.path().unwrap_or_default()
            }
            Self::Unknown(unknown) => unknown.kind.clone(),
        }
    }

    /// Which of the knobs with that name it is.
    pub fn instance(&self) -> Option<String> {
        match self {
            Self::Governor { policy }
            | Self::EnergyPreference { policy }
            | Self::MaxFrequency { policy } => Some(format!("policy{policy}")),
            Self::GovernorTunable { policy, .. } | Self::Boost { policy } => {
                policy.map(|policy| format!("policy{policy}"))
            }
            Self::IdleState { cpu, .. } | Self::Prefetcher { cpu, .. } => Some(format!("cpu{cpu}")),
            Self::Pool(Pool { node, .. }) => node.map(|node| format!("node{node}")),
            Self::Gpu { uuid: name, .. }
            | Self::PciPower { address: name }
            | Self::ReadAhead { disk: name }
            | Self::Mtu {
                interface: name, ..
            } => Some(name.to_string()),
            Self::Hugetlbfs { .. } => self.path(),
            _ => None,
        }
    }

    /// The instance as text reports give it: a GPU by its index of the day.
    pub fn place(&self, host: &Host) -> Option<String> {
        match self {
            Self::Gpu { uuid, .. } => host
                .nvml
                .find(uuid)
                .map(|gpu| format!("gpu{}", gpu.index))
                .ok(),
            _ => None,
        }
        .or_else(|| self.instance())
    }

    /// `value`, in the terms of the setting that wants `wanted`.
    pub fn show(&self, value: &Value, wanted: &Value) -> String {
        match value {
            _ if matches!(self, Self::Unknown(_)) => String::new(),
            Value::Absent if self.is_blind() => "no lock of ours".into(),
            _ if *self == Self::NcclBlock && self.holds(value, &Value::Absent) => {
                "no block of ours".into()
            }
            Value::Absent => "absent".into(),
            Value::File(content) => match content.access.filter(|access| access.mode != 0o644) {
                Some(access) => format!("text {:.8}, mode {:o}", &*content.sha256, access.mode),
                None => format!("text {:.8}", &*content.sha256),
            },
            Value::Link { .. } => "link".into(),
            _ => self
                .show_number(value, wanted)
                .or(value.text().map(str::to_owned))
                .unwrap_or_default(),
        }
    }

    fn show_number(&self, value: &Value, wanted: &Value) -> Option<String> {
        let on_if = |on: &str| {
            Some(
                if value.text() == Some(on) {
                    "on"
                } else {
                    "off"
                }
                .to_owned(),
            )
        };
        match self {
            Self::IdleState { .. } | Self::NoTurbo => on_if("0"),
            Self::Boost { .. }
            | Self::Prefetcher { .. }
            | Self::Gpu {
                what: GpuKnob::Persistence,
                ..
            } => on_if("1"),
            Self::PciPower { .. } => on_if("auto"),
            Self::MaxFrequency { .. } => Some(Megahertz::from_khz(value.parse()?).to_string()),
            Self::ReadAhead { .. } => Some(Bytes::from_kib(value.parse()?).to_string()),
            Self::Gpu {
                what: GpuKnob::PowerLimit,
                ..
            } => Some(Milliwatts(value.parse()?).to_string()),
            Self::Gpu {
                what: GpuKnob::TargetTemperature,
                ..
            } => Some(Celsius(value.parse()?).to_string()),
            Self::Gpu {
                what: GpuKnob::ComputeMode,
                ..
            } => COMPUTE_MODES
                .iter()
                .find(|(_, number)| Some(*number) == value.parse())
                .map(|(name, _)| (*name).to_owned()),
            Self::Twins { pair } => {
                let (numbers, side) = (value.numbers()?, Twins::in_force(wanted));
                let (shown, other) = (numbers.get(side)?, numbers.get(1 - side)?);
                Some(if *other == 0 {
                    shown.to_string()
                } else {
                    format!("{shown} ({} {other})", pair.names()[1 - side])
                })
            }
            _ => None,
        }
    }
}
