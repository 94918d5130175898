//! What `[expect]` reads of the NVMe disks.

use super::sample::{Census, Found, Hardware, Sample};
use crate::host::{Host, Reading};
use crate::target::Key;

enum State {
    Working,
    Dead(String),
    /// Its controller is starting or resetting, and may or may not come back.
    Doubtful(String),
}

pub fn count(hardware: &Hardware, _: &Key) -> Result<Vec<Sample>, Found> {
    let mut census = Census::default();
    for disk in hardware.machine.nvme_disks()? {
        let name = disk.to_string();
        match state(hardware.machine.host, &name) {
            Ok(State::Working) => census.working += 1,
            Ok(State::Dead(why)) => census.not_working.push((name, why)),
            Ok(State::Doubtful(why)) => census.doubtful.push((name, why)),
            Err(unreadable) => census.doubtful.push((name, unreadable.to_string())),
        }
    }
    Ok(vec![Sample::of_machine(Found::Devices(census))])
}

/// A disk that the kernel has given up on can stay in /sys/block.
fn state(host: &Host, disk: &str) -> Reading<State> {
    if host.parsed::<u64>(&format!("/sys/block/{disk}/size"))? == Some(0) {
        return Ok(State::Dead("its size is 0".to_owned()));
    }
    let states = controller_states(host, disk)?;
    if states.is_empty() || states.iter().any(|state| state == "live") {
        return Ok(State::Working);
    }
    let why = format!("its controller is {}", states.join(", "));
    if states
        .iter()
        .all(|state| state == "dead" || state.starts_with("deleting"))
    {
        return Ok(State::Dead(why));
    }
    Ok(State::Doubtful(why))
}

/// `device` is the controller, or with native multipath a subsystem that links to each of them.
fn controller_states(host: &Host, disk: &str) -> Reading<Vec<String>> {
    let device = format!("/sys/block/{disk}/device");
    let mut states = vec![];
    states.extend(host.text(&format!("{device}/state"))?);
    for number in host.numbered(&device, "nvme")? {
        states.extend(host.text(&format!("{device}/nvme{number}/state"))?);
    }
    Ok(states)
}
