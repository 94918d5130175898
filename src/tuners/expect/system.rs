//! What `[expect]` reads of the disks, the memory and the kernel.

use super::measure::Measure;
use super::sample::{Census, Found, Hardware, Sample};
use crate::error::Invalid;
use crate::host::Unreadable;
use crate::target::Key;
use crate::units::{Bytes, Release};

pub fn parse_memory(text: &str) -> Result<String, Invalid> {
    Ok(Bytes::parse_rounded(text)?.to_string())
}

pub fn nvme_disks(hardware: &Hardware, _: &Key) -> Result<Vec<Sample>, Found> {
    let census = Census {
        working: hardware.machine.nvme_disks()?.len() as u64,
        ..Census::default()
    };
    Ok(vec![Sample::of_machine(Found::Devices(census))])
}

pub fn memory(hardware: &Hardware, _: &Key) -> Result<Vec<Sample>, Found> {
    let Some(size) = hardware.machine.cpu_memory()? else {
        let cause = "it does not say how much memory there is";
        return Err(Unreadable::because("/proc/meminfo", cause).into());
    };
    let found = Found::Value(Measure::Memory(size));
    Ok(vec![Sample::of_machine(found)])
}

pub fn kernel(hardware: &Hardware, _: &Key) -> Result<Vec<Sample>, Found> {
    let text = hardware.machine.sysctl("kernel/osrelease")?;
    let Some(release) = text.filter(|release| !release.is_empty()) else {
        let cause = "it is missing or empty";
        return Err(Unreadable::because("/proc/sys/kernel/osrelease", cause).into());
    };
    let found = Found::Value(Measure::Release(Release(release)));
    Ok(vec![Sample::of_machine(found)])
}
