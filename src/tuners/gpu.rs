//! Persistence, power, clocks, compute mode and temperature, for every GPU or for one.

use std::fmt;
use std::str::FromStr;

use super::field::{Field, Switch, canonical, one_of};
use crate::error::Invalid;
use crate::host::nvml::{Call, Error, GpuIdentity, PowerRange};
use crate::knob::kinds::gpu::COMPUTE_MODES;
use crate::knob::{ClockRange, GpuKnob, Knob, Name, Value};
use crate::machine::{Machine, PciId, Unreachable};
use crate::target::{Bound, Request, Rule, Setting, Target, Tuner};
use crate::units::{Celsius, Megahertz, Milliwatts, Percent};

/// Exempts one GPU from a setting for all.
const KEEP: &str = "keep";

pub const FIELDS: &[Field] = &[
    Field::new("persistence", |text| keep_or(text, canonical::<Switch>)).or_for_each(which_gpu),
    Field::new("power_limit", |text| keep_or(text, canonical::<PowerLimit>))
        .ordered()
        .or_for_each(which_gpu),
    Field::new("locked_clocks", |text| {
        keep_or(text, canonical::<ClockRange>)
    })
    .or_for_each(which_gpu),
    Field::new("compute_mode", |text| keep_or(text, compute_mode)).or_for_each(which_gpu),
    Field::new("target_temperature", |text| {
        keep_or(text, canonical::<Celsius>)
    })
    .or_for_each(which_gpu),
];

fn keep_or(text: &str, read: fn(&str) -> Result<String, Invalid>) -> Result<String, Invalid> {
    if text.eq_ignore_ascii_case(KEEP) {
        Ok(KEEP.to_owned())
    } else {
        read(text)
    }
}

fn compute_mode(text: &str) -> Result<String, Invalid> {
    one_of("a compute mode", text, &COMPUTE_MODES.map(|(name, _)| name))
}

fn which_gpu(text: &str) -> Result<String, Invalid> {
    let lower = text.to_lowercase();
    let uuid = lower
        .strip_prefix("gpu-")
        .filter(|id| id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'));
    let named = text
        .parse::<u32>()
        .map(|index| index.to_string())
        .ok()
        .or(uuid.map(|id| format!("GPU-{id}")));
    let is_model = text.chars().all(|c| c.is_ascii_alphanumeric())
        && (text.contains(|c: char| c.is_ascii_digit()) || text.ends_with('S'))
        && !lower.starts_with("gpu");
    named
        .or(is_model.then(|| text.to_uppercase()))
        .or(canonical::<PciId>(text).ok())
        .ok_or_else(|| {
            Invalid::new(
                format!("`{text}` names no GPU"),
                "use an index like [gpu.0], a UUID like [gpu.GPU-8f6c…] or a model like [gpu.H100]",
            )
        })
}

enum PowerLimit {
    Max,
    Default,
    Watts(Milliwatts),
    /// Of the GPU's maximum.
    Share(Percent),
}

impl FromStr for PowerLimit {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.to_lowercase().as_str() {
            "max" => Ok(Self::Max),
            "default" => Ok(Self::Default),
            _ if text.ends_with('%') => super::hugepages::share(text).map(Self::Share),
            _ => text.parse().map(Self::Watts).map_err(|_| {
                Invalid::new(
                    format!("`{text}` is not a power limit with a unit"),
                    "write \"450W\", \"80%\", \"max\" or \"default\"",
                )
            }),
        }
    }
}

impl fmt::Display for PowerLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Max => f.write_str("max"),
            Self::Default => f.write_str("default"),
            Self::Watts(limit) => limit.fmt(f),
            Self::Share(share) => share.fmt(f),
        }
    }
}

impl From<Error> for Request {
    fn from(error: Error) -> Self {
        match error {
            Error::Unsupported(why) => Self::Unsupported(why),
            other => Self::Unknown(other.to_string()),
        }
    }
}

pub fn settings(target: &Target, machine: &Machine) -> Vec<Setting> {
    let gpus = machine.gpus();
    let mut settings = vec![];
    for rule in target.of(Tuner::Gpu).filter(|rule| rule.value != KEEP) {
        let Some(what) = GpuKnob::ALL
            .into_iter()
            .find(|what| rule.key.starts_with(what.key()))
        else {
            continue;
        };
        let aims = gpus.iter().filter_map(|gpu| match gpu {
            Ok(gpu) => (rule_for(gpu, what, target)?.key == rule.key)
                .then(|| aim(gpu, what, rule, machine).unwrap_or_else(|aim| aim)),
            Err(Unreachable::Absent(why)) => Some(Request::Unsupported(why.clone())),
            Err(Unreachable::Broken(why)) => Some(Request::Unknown(why.clone())),
        });
        // A rule for all GPUs, or for a model, may rightly be left with none.
        match rule
            .key
            .below(what.key())
            .filter(|which| which.starts_with("GPU-") || which.parse::<u32>().is_ok())
        {
            Some(which) => settings.extend(super::each(
                rule,
                aims,
                &format!("there is no GPU {which}, or a closer rule names it"),
            )),
            None => settings.extend(aims.map(|aim| Setting::new(rule, aim))),
        }
    }
    settings
}

fn rule_for<'a>(gpu: &GpuIdentity, what: GpuKnob, target: &'a Target) -> Option<&'a Rule> {
    let mut names = vec![
        which_gpu(&gpu.uuid).unwrap_or_default(),
        gpu.index.to_string(),
        gpu.pci_id.clone(),
    ];
    let words: Vec<String> = gpu.name.split([' ', '-']).map(str::to_uppercase).collect();
    // `[gpu.4090]` would be an index, so that model is written `[gpu.RTX4090]`.
    names.extend(words.windows(2).map(<[String]>::concat));
    names.extend(words);
    target.rule_for(what.key(), names)
}

fn aim(
    gpu: &GpuIdentity,
    what: GpuKnob,
    rule: &Rule,
    machine: &Machine,
) -> Result<Request, Request> {
    let refuse = |accepts: String, asked: &dyn fmt::Display, hint: String| {
        let message = format!(
            "GPU {} ({}) accepts {accepts}, but the profile asks for {asked}",
            gpu.index, gpu.name
        );
        Err(Request::Refused(Invalid::new(message, hint)))
    };
    let value = match what {
        GpuKnob::Persistence => Value::new(u8::from(
            rule.value.parse::<Switch>().map_err(Request::Refused)?.0,
        )),
        GpuKnob::PowerLimit => {
            let PowerRange { min, default, max } = machine.ask(gpu, Call::PowerRange)?;
            let limit = match rule.value.parse().map_err(Request::Refused)? {
                PowerLimit::Max => max,
                PowerLimit::Default => default,
                PowerLimit::Watts(limit) => limit,
                // A share is written for many models, so it stops at each one's own floor.
                PowerLimit::Share(share) if rule.bound == Bound::AtMost => {
                    max.share(share).max(min)
                }
                PowerLimit::Share(share) => max.share(share),
            };
            if !(min..=max).contains(&limit) {
                let nearest = if limit > max {
                    "max".to_owned()
                } else {
                    min.to_string()
                };
                return refuse(
                    format!("{min} to {max}"),
                    &limit,
                    format!("use power_limit = \"{nearest}\""),
                );
            }
            Value::new(limit.0)
        }
        GpuKnob::LockedClocks => {
            let range: ClockRange = rule.value.parse().map_err(Request::Refused)?;
            if let Some(top) = machine
                .ask::<Megahertz>(gpu, Call::MaxClock)
                .ok()
                .filter(|top| *top < range.max)
            {
                return refuse(
                    format!("clocks up to {top}"),
                    &range,
                    format!("use locked_clocks = \"{top}\" or less"),
                );
            }
            Value::new(range)
        }
        GpuKnob::ComputeMode if machine.ask(gpu, Call::MigEnabled) == Ok(true) => {
            return Err(Request::Unsupported(
                "the compute mode is fixed while MIG is on".to_owned(),
            ));
        }
        GpuKnob::ComputeMode => {
            let name = compute_mode(&rule.value).map_err(Request::Refused)?;
            Value::from_numbers(
                COMPUTE_MODES
                    .iter()
                    .filter(|mode| mode.0 == name)
                    .map(|mode| mode.1.into()),
            )
        }
        GpuKnob::TargetTemperature => {
            let (min, max): (Celsius, Celsius) = machine.ask(gpu, Call::TargetTemperatureRange)?;
            let target: Celsius = rule.value.parse().map_err(Request::Refused)?;
            if !(min..=max).contains(&target) {
                return refuse(
                    format!("{min} to {max}"),
                    &target,
                    format!(
                        "use target_temperature = {}",
                        target.clamp(min, max.max(min)).0
                    ),
                );
            }
            Value::new(target.0)
        }
    };
    let uuid = Name::new(&gpu.uuid)
        .ok_or_else(|| Request::Unknown(format!("GPU {} has no UUID", gpu.index)))?;
    Ok(Request::Set(
        Knob::from(crate::knob::kinds::gpu::Gpu { uuid, what }),
        value,
    ))
}

pub fn warnings(target: &Target) -> Vec<String> {
    let persists = target
        .of(Tuner::Gpu)
        .any(|rule| rule.key.starts_with("gpu.persistence") && rule.value == "true");
    let volatile = target
        .of(Tuner::Gpu)
        .find(|rule| !rule.key.starts_with("gpu.persistence") && rule.value != KEEP);
    let warning = |rule: &Rule| {
        format!(
            "without persistence mode, a GPU forgets {} when its last program exits; add gpu.persistence = true",
            rule.key
        )
    };
    volatile
        .filter(|_| !persists)
        .map(warning)
        .into_iter()
        .collect()
}
