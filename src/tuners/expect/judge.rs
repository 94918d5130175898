//! Holding the rules of `[expect]` against what was read.

use super::FIELDS;
use super::measure::Measure;
use super::sample::{Census, Found, Hardware, Sample};
use crate::error::Invalid;
use crate::machine::Machine;
use crate::target::{Bound, Expectation, Fulfilment, Rule, Target, Tuner};
use crate::tuners::field::{self, Expand};

/// A fact that no rule asks for is not read.
pub fn expectations(target: &Target, machine: &Machine) -> Vec<Expectation> {
    let hardware = Hardware::new(machine);
    let mut expectations = vec![];
    for rule in target.of(Tuner::Expect) {
        if let Some(field) = field::find(FIELDS, &rule.key)
            && let Expand::Read(read) = field.settings
        {
            for sample in hardware.samples(read, &rule.key) {
                if sample.part.is_none() || target.is_rule_for(rule, &sample.part) {
                    expectations.push(judge(rule, sample));
                }
            }
        }
    }
    expectations
}

fn judge(rule: &Rule, sample: Sample) -> Expectation {
    let mut actual = None;
    let mut detail = None;
    let mut left_out = vec![];
    let fulfilment = match sample.found {
        Found::Value(measure) => {
            actual = Some(measure.to_string());
            of_value(rule, &measure)
        }
        Found::Devices(census) => {
            let fulfilment = of_census(rule, &census);
            if census.doubtful.is_empty() {
                actual = Some(census.working.to_string());
            }
            if fulfilment != Ok(Fulfilment::Met) {
                let lines = census.left_out();
                if !lines.is_empty() {
                    detail = Some(lines.join("\n"));
                }
                let devices = census.not_working.into_iter().chain(census.doubtful);
                left_out.extend(devices.map(|(name, _)| name));
            }
            fulfilment
        }
        Found::NeverOn(why) => {
            let off = Measure::Switch(false);
            actual = Some(off.to_string());
            let fulfilment = of_value(rule, &off);
            if fulfilment != Ok(Fulfilment::Met) {
                detail = Some(why);
            }
            fulfilment
        }
        Found::NoDevice(why) => {
            actual = Some("none".to_owned());
            detail = Some(why);
            Ok(Fulfilment::Missed)
        }
        Found::NotReported(why) | Found::Unreadable(why) => {
            detail = Some(why);
            Ok(Fulfilment::Unknown)
        }
    };
    if let Err(invalid) = &fulfilment {
        detail = Some(invalid.to_string());
    }
    Expectation {
        key: rule.key.clone(),
        device: sample.device,
        left_out,
        wanted: wanted(rule),
        actual,
        detail,
        fulfilment: fulfilment.unwrap_or(Fulfilment::Unknown),
    }
}

fn of_value(rule: &Rule, measure: &Measure) -> Result<Fulfilment, Invalid> {
    if measure.meets(rule.bound, &rule.value)? {
        Ok(Fulfilment::Met)
    } else {
        Ok(Fulfilment::Missed)
    }
}

/// The answer is known if it is the same however many of the doubtful devices work.
fn of_census(rule: &Rule, census: &Census) -> Result<Fulfilment, Invalid> {
    let fulfilment = of_value(rule, &Measure::Number(census.working))?;
    for more in 1..=census.doubtful.len() as u64 {
        if of_value(rule, &Measure::Number(census.working + more))? != fulfilment {
            return Ok(Fulfilment::Unknown);
        }
    }
    Ok(fulfilment)
}

fn wanted(rule: &Rule) -> String {
    match rule.bound {
        Bound::Exactly => rule.value.clone(),
        Bound::AtLeast => format!("at least {}", rule.value),
        Bound::AtMost => format!("at most {}", rule.value),
    }
}
