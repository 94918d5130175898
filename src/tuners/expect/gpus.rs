//! What `[expect]` reads of the GPUs and their driver.

use super::measure::Measure;
use super::sample::{Census, Found, Hardware, Sample};
use crate::error::Invalid;
use crate::host::nvml::{self, Details, ErrorCause, Query, RecoveryAction};
use crate::machine::Unreachable;
use crate::machine::inventory::GpuFacts;
use crate::target::{DeviceName, Key};
use crate::units::Release;

/// One GPU, as far as the driver can reach it.
enum State<'a> {
    Working(&'a Details),
    Lost(String),
    /// The driver holds it, and a Slurm job answers only for its own.
    Hidden,
    /// It may work for others, or later.
    Doubtful(String),
}

/// `5`, `5.0` and `Gen5` are the same.
pub fn parse_generation(text: &str) -> Result<String, Invalid> {
    let lower = text.to_lowercase();
    let number = lower.trim_start_matches("gen").trim_end_matches(".0");
    match number.trim().parse::<u8>() {
        Ok(generation @ 1..=9) => Ok(generation.to_string()),
        _ => Err(Invalid::new(
            format!("`{text}` is not a PCIe generation"),
            "write its number, like 5",
        )),
    }
}

pub fn count(hardware: &Hardware, _: &Key) -> Result<Vec<Sample>, Found> {
    let mut census = Census::default();
    for gpu in own_gpus(hardware)? {
        match state(hardware, gpu) {
            State::Working(_) | State::Hidden => census.working += 1,
            State::Lost(why) => census.not_working.push((name(gpu).alias, why)),
            State::Doubtful(why) => census.doubtful.push((name(gpu).alias, why)),
        }
    }
    Ok(vec![Sample::of_machine(Found::Devices(census))])
}

pub fn pcie_generation(hardware: &Hardware, _: &Key) -> Result<Vec<Sample>, Found> {
    of_each(hardware, Query::PCIE_LINK, |details| match details.pcie {
        Some(pcie) => Found::Value(Measure::Number(pcie.max_generation.into())),
        None => not_reported("PCIe generation"),
    })
}

pub fn ecc(hardware: &Hardware, _: &Key) -> Result<Vec<Sample>, Found> {
    of_each(hardware, &[Query::EccMode], |details| {
        switch("ECC", details.ecc_enabled)
    })
}

pub fn mig(hardware: &Hardware, _: &Key) -> Result<Vec<Sample>, Found> {
    of_each(hardware, &[Query::MigMode], |details| {
        switch("MIG", details.mig)
    })
}

pub fn vbios(hardware: &Hardware, _: &Key) -> Result<Vec<Sample>, Found> {
    let queries = [Query::VbiosVersion];
    of_each(hardware, &queries, |details| match &details.vbios {
        Some(version) => Found::Value(Measure::Release(Release(version.clone()))),
        None => not_reported("VBIOS version"),
    })
}

pub fn enforced_power_limit(hardware: &Hardware, _: &Key) -> Result<Vec<Sample>, Found> {
    let queries = [Query::EnforcedPowerLimit];
    of_each(hardware, &queries, |details| {
        match details.enforced_power_limit_mw {
            Some(limit) => Found::Value(Measure::Power(limit)),
            None => not_reported("power limit"),
        }
    })
}

/// As NVML gives it: a module that does not match its library has a version too, and is of no use.
pub fn driver(hardware: &Hardware, _: &Key) -> Result<Vec<Sample>, Found> {
    some_gpus(hardware)?;
    let Some(version) = hardware.machine.host.nvml.versions().driver else {
        let why = "NVML does not give the driver's version";
        return Err(Found::Unreadable(why.to_owned()));
    };
    let found = Found::Value(Measure::Release(Release(version)));
    Ok(vec![Sample::of_machine(found)])
}

fn switch(feature: &str, on: Option<bool>) -> Found {
    match on {
        Some(on) => Found::Value(Measure::Switch(on)),
        None => Found::NeverOn(format!("this GPU has no {feature}")),
    }
}

fn not_reported(what: &str) -> Found {
    Found::NotReported(format!("this GPU does not report its {what}"))
}

/// `read` is not called for a GPU on which one of `queries` has failed.
fn of_each(
    hardware: &Hardware,
    queries: &[Query],
    read: fn(&Details) -> Found,
) -> Result<Vec<Sample>, Found> {
    let mut samples = vec![];
    for gpu in some_gpus(hardware)? {
        let found = match state(hardware, gpu) {
            State::Working(details) => {
                let mut failures = details.errors.iter();
                match failures.find(|failure| queries.contains(&failure.query)) {
                    Some(failure) => Found::Unreadable(failure.to_string()),
                    None => read(details),
                }
            }
            State::Hidden => continue,
            State::Lost(why) | State::Doubtful(why) => Found::Unreadable(why),
        };
        samples.push(Sample {
            device: Some(name(gpu)),
            part: None,
            found,
        });
    }
    if samples.is_empty() {
        return Err(Found::Unreadable("this Slurm job has no GPU".to_owned()));
    }
    Ok(samples)
}

fn name(gpu: &GpuFacts) -> DeviceName {
    let alias = match gpu.index {
        Some(index) => format!("gpu{index}"),
        None => gpu.address.clone(),
    };
    DeviceName {
        id: gpu.uuid.clone().unwrap_or_else(|| alias.clone()),
        alias,
    }
}

/// All but those that are given to virtual machines.
fn own_gpus<'a>(hardware: &'a Hardware) -> Result<Vec<&'a GpuFacts>, Found> {
    // The inventory goes past a bus that it cannot read.
    hardware.machine.pci_gpus()?;
    let (gpus, nvml_error) = hardware.gpu_inventory();
    if let Some(error) = nvml_error
        && gpus.is_empty()
    {
        return Err(Found::Unreadable(nvml_fails(error)));
    }
    Ok(gpus.iter().filter(|gpu| !gpu.is_passed_through()).collect())
}

/// The same, but at least one, and with a driver that works.
fn some_gpus<'a>(hardware: &'a Hardware) -> Result<Vec<&'a GpuFacts>, Found> {
    let gpus = own_gpus(hardware)?;
    if gpus.is_empty() {
        return Err(Found::NoDevice("there is no NVIDIA GPU".to_owned()));
    }
    if let (_, Some(error)) = hardware.gpu_inventory() {
        return Err(Found::Unreadable(nvml_fails(error)));
    }
    Ok(gpus)
}

fn nvml_fails(error: &nvml::Error) -> String {
    format!("NVML does not work: {error}")
}

fn state<'a>(hardware: &Hardware, gpu: &'a GpuFacts) -> State<'a> {
    if let (_, Some(error)) = hardware.gpu_inventory() {
        // A container that was not given the driver's devices sees no driver on a healthy host.
        let lacks_driver =
            error.cause() == ErrorCause::NoDriver && !hardware.machine.host.looks_like_container();
        if lacks_driver || error.cause() == ErrorCause::VersionMismatch {
            return State::Lost(nvml_fails(error));
        }
        return State::Doubtful(nvml_fails(error));
    }
    for cause in [ErrorCause::GpuLost, ErrorCause::NeedsReset] {
        if let Some(why) = gpu.failure(cause) {
            return State::Lost(why);
        }
    }
    if let Some(error) = &gpu.error {
        if error.cause() == ErrorCause::NoPermission && hardware.machine.job_hides_gpus() {
            return State::Hidden;
        }
        return State::Doubtful(error.to_string());
    }
    if let Some(details) = &gpu.details {
        if details
            .recovery_action
            .is_some_and(|action| action != RecoveryAction::None)
        {
            return State::Lost("the driver asks for a reset or another recovery".to_owned());
        }
        return State::Working(details);
    }
    for answer in hardware.machine.gpus() {
        match answer {
            Err(Unreachable::Absent(why)) => return State::Doubtful(why),
            Err(Unreachable::Hidden(_)) => return State::Hidden,
            Ok(_) | Err(Unreachable::Broken(_)) => {}
        }
    }
    State::Lost("it is on PCI, but NVML does not list it".to_owned())
}
