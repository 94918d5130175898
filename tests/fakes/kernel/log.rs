//! The log of steps. The library and the stand-in both write it, so its lines number their steps.

use std::fs::{self, File};
use std::io::Write;

use nix::sys::signal::Signal;

use crate::rules::Rules;

/// The signal that the test wants dgx-tune to get before the next step.
pub fn signal_due(rules: &Rules) -> Option<Signal> {
    let interrupt = rules.interrupt?;
    let log = fs::read_to_string(&rules.log).unwrap_or_default();
    if log.lines().count() != interrupt.step {
        return None;
    }
    Some(Signal::try_from(interrupt.signal).expect("the rules name a signal"))
}

pub fn append(rules: &Rules, step: &str) {
    let log = File::options().create(true).append(true).open(&rules.log);
    log.and_then(|mut log| log.write_all(format!("{step}\n").as_bytes()))
        .expect("the log is writable");
}
