//! Knobs that disturb each other, and the order of writes that follows from it.

use super::access::cpufreq_folder;
use super::{Folder, GpuKnob, Knob, ManagedFile, Name, SysctlKey, Value};
use crate::host::{Host, Reading};
use crate::units::Bytes;

/// Writes go in this order, on apply and on undo alike.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// What others need: modules, persistence on, the units' links off.
    Prepare,
    /// IPv6's `conf.all`, which overwrites `conf.default` too.
    Overwrite,
    /// What moves others: the THP mode recomputes min_free_kbytes, `conf.default` reaches interfaces.
    Lead,
    Follow,
    /// Pools take long and fail most often, so all that is quick comes first.
    Pools,
    Files,
    /// The units' links on, and persistence off, which makes a GPU forget its other settings.
    Finish,
    /// Deepest first.
    Folders(std::cmp::Reverse<usize>),
}

impl Knob {
    pub fn stage(&self, value: &Value) -> Stage {
        let first_if = |early: bool| if early { Stage::Prepare } else { Stage::Finish };
        match self {
            Self::Module { .. } | Self::Boost { policy: None } | Self::NoTurbo => Stage::Prepare,
            Self::Gpu {
                what: GpuKnob::Persistence,
                ..
            } => first_if(value.text() == Some("1")),
            Self::File {
                file: ManagedFile::UnitLink | ManagedFile::LateUnitLink,
            } => first_if(*value == Value::Absent),
            Self::Boost { .. } | Self::Governor { .. } | Self::ThpMode | Self::Mtu { .. } => {
                Stage::Lead
            }
            Self::Sysctl { key, .. } if key.is_default() => Stage::Lead,
            Self::Sysctl { key, .. } if key.reaches_interfaces() => Stage::Overwrite,
            Self::Pool(_) => Stage::Pools,
            Self::File { .. } | Self::NcclBlock => Stage::Files,
            Self::Folder { path } => Stage::Folders(std::cmp::Reverse(path.depth())),
            _ => Stage::Follow,
        }
    }

    /// What a write to this knob, which now holds `now`, may move as well. Some may not exist.
    pub fn companions(&self, host: &Host, now: &Value) -> Reading<Vec<Self>> {
        Ok(match self {
            Self::Governor { policy } => {
                let mut companions = tunables(host, *policy, now)?;
                companions.push(Self::EnergyPreference { policy: *policy });
                companions
            }
            Self::Boost {
                policy: Some(policy),
            } => vec![Self::MaxFrequency { policy: *policy }],
            Self::Boost { policy: None } | Self::NoTurbo => host
                .numbered(&cpufreq_folder(None), "policy")?
                .into_iter()
                .flat_map(|policy| {
                    [
                        Self::Boost {
                            policy: Some(policy),
                        },
                        Self::MaxFrequency { policy },
                    ]
                })
                .collect(),
            Self::ThpMode => vec![Self::for_sysctl(
                host,
                SysctlKey::builtin("vm.min_free_kbytes"),
            )?],
            Self::Sysctl { key, .. } => key.on_every_interface(host)?,
            Self::Mtu { interface, ifindex } => {
                SysctlKey::for_interface("net.ipv6.conf", interface, "mtu")
                    .map(|key| Self::Sysctl {
                        key,
                        ifindex: *ifindex,
                    })
                    .into_iter()
                    .collect()
            }
            Self::Gpu { .. } => self.wipes(&Value::new(0)),
            Self::File { .. } | Self::NcclBlock => Folder::above(&self.path().unwrap_or_default())
                .map(|path| Self::Folder { path })
                .collect(),
            _ => vec![],
        })
    }

    /// Whether a companion that we never moved, and that holds `theirs`, keeps it while this knob goes `from`, `to`.
    pub fn holds_on_undo(&self, [from, to]: [&Value; 2], companion: &Self, theirs: &Value) -> bool {
        match self {
            // An interface that follows the default should go on following it.
            Self::Sysctl { key, .. } => !key.is_default(),
            // IPv6's MTU is the link's unless someone has lowered it, and can never be above it.
            Self::Mtu { .. } => theirs != from && theirs.parse::<u32>() <= to.parse(),
            _ => !companion.is_on_disk(),
        }
    }

    /// The knobs that the machine forgets once this one holds `value`.
    pub fn wipes(&self, value: &Value) -> Vec<Self> {
        match self {
            Self::Gpu {
                uuid,
                what: GpuKnob::Persistence,
            } if value.text() == Some("0") => GpuKnob::NEED_PERSISTENCE
                .map(|what| Self::Gpu {
                    uuid: uuid.clone(),
                    what,
                })
                .into(),
            _ => vec![],
        }
    }

    /// Whether a wipe would lose something while this knob holds `value`.
    pub fn has_something_to_lose(&self, host: &Host, value: &Value) -> bool {
        let Self::Gpu { uuid, what } = self else {
            return false;
        };
        what.differs_from_default(host, uuid, value)
    }

    /// Whether it holds `now` because it was wiped, and not because anyone set it.
    pub fn was_wiped(&self, host: &Host, now: &Value) -> bool {
        let Some(persistence @ Self::Gpu { .. }) = self.governed_by() else {
            return false;
        };
        persistence.read(host) == Ok(Value::new(0)) && !self.has_something_to_lose(host, now)
    }

    /// The knob whose undo has to know what this one held before we came, even if we never moved it.
    pub fn governed_by(&self) -> Option<Self> {
        match self {
            Self::Gpu { uuid, what } if GpuKnob::NEED_PERSISTENCE.contains(what) => {
                Some(Self::Gpu {
                    uuid: uuid.clone(),
                    what: GpuKnob::Persistence,
                })
            }
            _ => self.inherits_from(),
        }
    }

    /// Whether what it reads can change with nobody writing it.
    pub fn moves_by_itself(&self) -> bool {
        matches!(self, Self::MaxFrequency { .. })
    }

    /// The memory that it sets aside while it holds `value`.
    pub fn memory(&self, value: &Value) -> Bytes {
        match self {
            Self::Pool(pool) => pool.page.times(value.parse().unwrap_or(0)),
            _ => Bytes(0),
        }
    }

    /// A knob and the value of it under which this one cannot take `value`.
    pub fn pinned_by(&self, value: &Value) -> Option<(Self, Value)> {
        let performance = Value::new("performance");
        match self {
            Self::EnergyPreference { policy } if *value != performance => {
                Some((Self::Governor { policy: *policy }, performance))
            }
            _ => None,
        }
    }
}

/// A governor's tunables are freed when the last policy leaves it.
fn tunables(host: &Host, policy: u32, governor: &Value) -> Reading<Vec<Knob>> {
    let Some(governor) = governor.text().and_then(Name::new) else {
        return Ok(vec![]);
    };
    let mut knobs = vec![];
    for policy in [None, Some(policy)] {
        let names = host.list(&format!("{}/{governor}", cpufreq_folder(policy)))?;
        for name in names.iter().filter_map(|name| Name::new(name)) {
            knobs.push(Knob::GovernorTunable {
                policy,
                governor: governor.clone(),
                name,
            });
        }
    }
    Ok(knobs)
}
