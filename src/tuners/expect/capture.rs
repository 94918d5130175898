//! The rules of `[expect]` that this machine meets, and that a lesser sibling would not.

use std::cmp::Ordering;

use super::FIELDS;
use super::measure::{MEMORY_TOLERANCE, Measure};
use super::rdma::LINK_LAYERS;
use super::sample::{Found, Hardware, Reader, Sample};
use crate::machine::Machine;
use crate::target::{About, Bound, Key, Rule, Tuner};
use crate::tuners::field::{Expand, Field};
use crate::units::Bytes;

#[derive(Default)]
pub struct PresentHardware {
    pub rules: Vec<Rule>,
    /// Each names a key that was left out, or a count that passes over devices that are there.
    pub warnings: Vec<String>,
}

pub fn present_hardware(machine: &Machine) -> PresentHardware {
    let hardware = Hardware::new(machine);
    let mut present = PresentHardware::default();
    for field in FIELDS {
        let Expand::Read(read) = field.settings else {
            continue;
        };
        for key in keys(field, read, &hardware) {
            let samples = hardware.samples(read, &key);
            let uncounted = uncounted(&samples);
            match rule(field, &key, samples) {
                Ok(Some(rule)) => {
                    if let Some(devices) = uncounted {
                        let warning = format!("{key} = {} does not count {devices}", rule.value);
                        present.warnings.push(warning);
                    }
                    present.rules.push(rule);
                }
                Ok(None) => {}
                Err(why) => present.warnings.push(format!("{key} is left out: {why}")),
            }
        }
    }
    present
}

/// One key for each link layer where both are in use, since their rates seldom agree.
fn keys(field: &Field, read: Reader, hardware: &Hardware) -> Vec<Key> {
    let whole = Key::new(format!("{}.{}", Tuner::Expect.name(), field.name));
    if !field.has_parts() {
        return vec![whole];
    }
    let mut parts = vec![];
    for layer in LINK_LAYERS {
        let key = Key::new(format!("{whole}.{layer}"));
        if measures(hardware.samples(read, &key)).is_ok_and(|found| !found.is_empty()) {
            parts.push(key);
        }
    }
    if parts.len() > 1 { parts } else { vec![whole] }
}

/// The devices that are there and do not work, each with the reason.
fn uncounted(samples: &[Sample]) -> Option<String> {
    for sample in samples {
        if let Found::Devices(census) = &sample.found
            && !census.not_working.is_empty()
        {
            return Some(census.left_out().join("; "));
        }
    }
    None
}

/// Empty if the machine, or one of its devices, has nothing of the kind.
fn measures(samples: Vec<Sample>) -> Result<Vec<Measure>, String> {
    let mut measures = vec![];
    for sample in samples {
        match sample.found {
            Found::Value(measure) => measures.push(measure),
            Found::Devices(census) => {
                let none_works = census.working == 0 && !census.not_working.is_empty();
                if none_works || !census.doubtful.is_empty() {
                    return Err(census.left_out().join("; "));
                }
                if census.working > 0 {
                    measures.push(Measure::Number(census.working));
                }
            }
            Found::NeverOn(_) | Found::NoDevice(_) | Found::NotReported(_) => return Ok(vec![]),
            Found::Unreadable(why) => match sample.device {
                Some(device) => return Err(format!("{}: {why}", device.alias)),
                None => return Err(why),
            },
        }
    }
    Ok(measures)
}

fn rule(field: &Field, key: &Key, samples: Vec<Sample>) -> Result<Option<Rule>, String> {
    let measures = measures(samples)?;
    let Some(mut least) = measures.first() else {
        return Ok(None);
    };
    let mut rule = Rule::new(key.clone(), About::default());
    if let Measure::Memory(size) = least {
        rule.bound = Bound::AtLeast;
        rule.value = memory_floor(*size).to_string();
        return Ok(Some(rule));
    }
    for measure in &measures {
        let order = measure.compare(&least.to_string());
        let order = order.map_err(|invalid| invalid.message)?;
        if order != Ordering::Equal {
            rule.bound = Bound::AtLeast;
        }
        if order == Ordering::Less {
            least = measure;
        }
    }
    if rule.bound == Bound::AtLeast && !field.ordered {
        return Err("it differs within this machine".to_owned());
    }
    rule.value = (field.parse)(&least.to_string()).map_err(|invalid| invalid.message)?;
    Ok(Some(rule))
}

/// In whole GiB where that gives away less than the tolerance does, else in whole MiB.
fn memory_floor(size: Bytes) -> Bytes {
    let tolerance = size.share(MEMORY_TOLERANCE);
    let step = if tolerance > Bytes::GIB {
        Bytes::GIB
    } else {
        Bytes::MIB
    };
    size.minus(tolerance).floor_to(step)
}
