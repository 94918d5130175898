//! How late a sleeping core wakes: what deep idle states cost a thread that feeds a GPU.

use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::bench::{Better, Measurement};

/// Long enough for the idle governor to choose a deep state.
const NAP: Duration = Duration::from_millis(3);
const FEWEST_NAPS: u128 = 100;

pub fn from_idle(duration: Duration) -> [Measurement; 2] {
    // By default the kernel may add 50 us to a timer, which is more than what is measured here.
    nix::sys::prctl::set_timerslack(1).ok();
    let naps = (duration.as_millis() / NAP.as_millis()).max(FEWEST_NAPS);
    let mut delays = Vec::with_capacity(naps as usize);
    for _ in 0..naps {
        let start = Instant::now();
        sleep(NAP);
        delays.push(start.elapsed().saturating_sub(NAP).as_secs_f64() * 1e6);
    }
    delays.sort_by(f64::total_cmp);
    [
        percentile("wakeup.median", &delays, 50),
        percentile("wakeup.p99", &delays, 99),
    ]
}

fn percentile(name: &str, sorted: &[f64], percent: usize) -> Measurement {
    let rank = (sorted.len() * percent).div_ceil(100);
    Measurement::new(name, sorted[rank - 1], "us", Better::Lower)
        .with_detail(format!("{} sleeps of 3 ms", sorted.len()))
}
