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
    /// Each names a key that was left out although the machine may have what it is about.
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
            match rule(field, &key, hardware.samples(read, &key)) {
                Ok(rule) => present.rules.extend(rule),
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

/// Empty if the machine, or one of its devices, has nothing of the kind.
fn measures(samples: Vec<Sample>) -> Result<Vec<Measure>, String> {
    let mut measures = vec![];
    for sample in samples {
        match sample.found {
            Found::Value(measure) => measures.push(measure),
            Found::Devices(census) => {
                if let Some((_, why)) = census.doubtful.into_iter().next() {
                    return Err(why);
                }
                if census.working > 0 {
                    measures.push(Measure::Number(census.working));
                }
            }
            Found::NeverOn(_) | Found::NoDevice(_) | Found::NotReported(_) => return Ok(vec![]),
            Found::Unreadable(why) => return Err(why),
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
