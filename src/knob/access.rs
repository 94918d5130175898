//! Where each knob lives, and how it is read and written.

use std::fmt;
use std::io;
use std::time::Duration;

use nix::errno::Errno;

use super::{Knob, NcclConf, SysctlKey, Twins, Value, mount, namespace, nccl_block};
use crate::host::{Host, Namespace, Unreadable, cause, is_missing};

pub const CPU: &str = "/sys/devices/system/cpu";
pub const THP: &str = "/sys/kernel/mm/transparent_hugepage";

/// Clocks follow a write after a while: cpufreq's limits were stale for up to 57 ms.
const CLOCK_LAG: Duration = Duration::from_millis(200);

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Fault {
    /// The machine does not have it, or no longer.
    Missing(String),
    /// It is there but out of reach for now, like an offline CPU.
    Away(String),
    Failed(String),
}

impl Fault {
    /// The one errno policy.
    pub(super) fn io(path: &str, error: &io::Error) -> Self {
        match error.raw_os_error().map(Errno::from_raw) {
            _ if is_missing(error) => Self::Missing(format!("there is no {path}")),
            Some(Errno::EBUSY) if path.starts_with(CPU) => {
                Self::Away("the CPU is offline or busy".to_owned())
            }
            Some(Errno::EBUSY) => Self::Away(format!("{path} is in use")),
            Some(Errno::EINVAL | Errno::ERANGE) => {
                Self::Failed("the kernel refused the value".to_owned())
            }
            _ => Self::Failed(format!("{path}: {}", cause(error))),
        }
    }

    pub(super) fn unfit() -> Self {
        Self::Failed("the journal's value does not fit this knob".to_owned())
    }
}

impl From<Unreadable> for Fault {
    fn from(unreadable: Unreadable) -> Self {
        Self::Failed(unreadable.to_string())
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Missing(text) | Self::Away(text) | Self::Failed(text)) = self;
        f.write_str(text)
    }
}

pub(super) fn read_attribute(host: &Host, path: &str) -> Result<Value, Fault> {
    let bytes = host
        .read_bytes(path)
        .map_err(|error| Fault::io(path, &error))?;
    let text =
        String::from_utf8(bytes).map_err(|_| Fault::Failed(format!("{path} is not text")))?;
    Ok(Value::new(text.trim_end_matches('\n')))
}

pub(super) fn write_attribute(host: &Host, path: &str, value: &Value) -> Result<(), Fault> {
    let text = value.text().ok_or_else(Fault::unfit)?;
    let text = if value.numbers().is_some() {
        text.replace(' ', "\t")
    } else {
        text.to_owned()
    };
    host.write_attribute(path, &text)
        .map_err(|error| match Fault::io(path, &error) {
            // Some sysctls, such as tcp_congestion_control, answer an unknown name with ENOENT.
            Fault::Missing(_) if host.exists(path) == Ok(true) => {
                Fault::Failed(format!("the kernel does not know `{text}`"))
            }
            fault => fault,
        })
}

pub(super) fn cpufreq_folder(policy: Option<u32>) -> String {
    policy.map_or_else(
        || format!("{CPU}/cpufreq"),
        |policy| format!("{CPU}/cpufreq/policy{policy}"),
    )
}

impl Knob {
    /// None for what is reached through NVML.
    pub fn path(&self) -> Option<String> {
        let policy_file =
            |policy: &u32, name: &str| format!("{}/{name}", cpufreq_folder(Some(*policy)));
        Some(match self {
            Self::Governor { policy } => policy_file(policy, "scaling_governor"),
            Self::GovernorTunable {
                policy,
                governor,
                name,
            } => {
                format!("{}/{governor}/{name}", cpufreq_folder(*policy))
            }
            Self::EnergyPreference { policy } => {
                policy_file(policy, "energy_performance_preference")
            }
            Self::MaxFrequency { policy } => policy_file(policy, "scaling_max_freq"),
            Self::Boost { policy } => format!("{}/boost", cpufreq_folder(*policy)),
            Self::NoTurbo => format!("{CPU}/intel_pstate/no_turbo"),
            Self::IdleState { cpu, state, .. } => {
                format!("{CPU}/cpu{cpu}/cpuidle/state{state}/disable")
            }
            Self::Prefetcher { cpu, cache, name } => {
                let control = format!("{CPU}/cpu{cpu}/cache/index{cache}/prefetch_control");
                name.as_ref()
                    .map_or(control.clone(), |name| format!("{control}/{name}"))
            }
            Self::ThpMode => format!("{THP}/enabled"),
            Self::ThpDefrag => format!("{THP}/defrag"),
            Self::Pool(pool) => pool.file("nr_hugepages"),
            Self::Sysctl { key, .. } => key.path(),
            Self::Twins { pair } => SysctlKey::builtin(pair.names()[0]).path(),
            Self::Gpu { .. } | Self::Unknown(_) => return None,
            Self::PciPower { address } => format!("/sys/bus/pci/devices/{address}/power/control"),
            Self::ReadAhead { disk } => format!("/sys/block/{disk}/queue/read_ahead_kb"),
            Self::Mtu { interface, .. } => format!("/sys/class/net/{interface}/mtu"),
            Self::Module { name } => format!("/sys/module/{name}"),
            Self::Hugetlbfs { page } => format!("/dev/hugepages-{page}"),
            Self::File { file } => file.path().to_owned(),
            Self::NcclBlock => NcclConf::PATH.to_owned(),
            Self::Folder { path } => path.to_string(),
        })
    }

    pub fn read(&self, host: &Host) -> Result<Value, Fault> {
        let path = self.path().unwrap_or_default();
        match self {
            Self::ThpMode | Self::ThpDefrag => read_attribute(host, &path).map(chosen),
            Self::GovernorTunable {
                policy: Some(policy),
                ..
            } => {
                Self::Governor { policy: *policy }.read(host)?;
                read_attribute(host, &path)
            }
            Self::Sysctl { key, .. } => {
                key.require_hosts(host)?;
                self.require_its_interface(host)?;
                read_attribute(host, &path)
            }
            Self::Mtu { .. } => {
                namespace::require(host, Namespace::Network)?;
                self.require_its_interface(host)?;
                read_attribute(host, &path)
            }
            Self::Pool(pool) => pool.read(host).map(Value::new),
            Self::Twins { pair } => read_twins(host, *pair),
            Self::Gpu { uuid, what } => what.read(host, uuid),
            Self::Module { .. } => Ok(if host.exists(&path)? {
                Value::new("loaded")
            } else {
                Value::Absent
            }),
            Self::Hugetlbfs { .. } => mount::read(host, &path),
            Self::File { file } => file.read(host),
            Self::NcclBlock => nccl_block::read(host),
            Self::Folder { path } => path.read(host),
            Self::Unknown(unknown) => Err(unknown.fault()),
            _ => read_attribute(host, &path),
        }
    }

    pub fn write(&self, host: &Host, value: &Value) -> Result<(), Fault> {
        let path = self.path().unwrap_or_default();
        match self {
            Self::ThpMode | Self::ThpDefrag => write_choice(host, &path, value),
            Self::MaxFrequency { .. } => {
                write_attribute(host, &path, value)?;
                host.wait_until(CLOCK_LAG, || self.read(host).as_ref() == Ok(value));
                Ok(())
            }
            Self::Boost { .. } | Self::NoTurbo => {
                write_attribute(host, &path, value)?;
                // Boost moves every frequency limit, to values that cannot be known beforehand.
                host.wait_until(CLOCK_LAG, || false);
                Ok(())
            }
            Self::Pool(pool) => pool.write(host, value.parse().ok_or_else(Fault::unfit)?),
            Self::Twins { pair } => write_twins(host, *pair, value),
            Self::Gpu { uuid, what } => {
                what.write(host, uuid, value)?;
                host.wait_until(CLOCK_LAG, || {
                    !self.is_blind()
                        || !matches!(self.effect(host, value), Ok(Some(super::Effect::Lapsed(_))))
                });
                Ok(())
            }
            Self::Module { name } => host
                .load_module(name)
                .map_err(|error| Fault::Failed(cause(&error))),
            Self::Hugetlbfs { page } => mount::write(host, &path, *page, value),
            Self::File { file } => file.write(host, value),
            Self::NcclBlock => nccl_block::write(host, value),
            Self::Folder { path } => path.write(host, value),
            Self::Unknown(unknown) => Err(unknown.fault()),
            _ => write_attribute(host, &path, value),
        }
    }
}

/// The `madvise` of `always [madvise] never`.
fn chosen(line: Value) -> Value {
    let bracketed = line
        .text()
        .and_then(|text| text.split_once('[')?.1.split_once(']'));
    bracketed
        .map(|(choice, _)| Value::new(choice))
        .unwrap_or(line)
}

fn write_choice(host: &Host, path: &str, value: &Value) -> Result<(), Fault> {
    let choice = value.text().ok_or_else(Fault::unfit)?;
    match host.text_for_choice(path, choice)? {
        Some(text) => write_attribute(host, path, &Value::new(text)),
        None => Err(Fault::Failed(format!("{path} does not offer `{choice}`"))),
    }
}

fn read_twins(host: &Host, pair: Twins) -> Result<Value, Fault> {
    let [ratio, amount] = pair.names().map(|name| SysctlKey::builtin(name).path());
    let ratio = host
        .parsed(&ratio)?
        .ok_or_else(|| Fault::Missing(format!("there is no {ratio}")))?;
    Ok(Value::from_numbers([
        ratio,
        host.parsed(&amount)?.unwrap_or(0),
    ]))
}

fn write_twins(host: &Host, pair: Twins, value: &Value) -> Result<(), Fault> {
    let wanted: [i128; 2] = value
        .numbers()
        .and_then(|n| n.try_into().ok())
        .ok_or_else(Fault::unfit)?;
    let paths = pair.names().map(|name| SysctlKey::builtin(name).path());
    let set = |side: usize, number: i128| write_attribute(host, &paths[side], &Value::new(number));
    // dirty_ratio clears its twin only when it changes, and it already reads 0.
    if pair == Twins::Dirty && wanted == [0, 0] {
        set(0, 1)?;
    }
    let side = Twins::in_force(value);
    set(side, wanted[side])?;
    let other = &paths[1 - side];
    host.imitate_side_effect(other, &wanted[1 - side].to_string())
        .map_err(|error| Fault::io(other, &error))
}
