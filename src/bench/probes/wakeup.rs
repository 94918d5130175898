//! How late a sleeping core wakes: what deep idle states cost a thread that feeds a GPU.

use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::bench::{Better, Measurement};

/// Long enough for the idle governor to choose a deep state.
const NAP: Duration = Duration::from_millis(3);

pub fn from_idle(duration: Duration) -> [Measurement; 2] {
    // By default the kernel may add 50 us to a timer, which is more than what is measured here.
    nix::sys::prctl::set_timerslack(1).ok();
    let nap = |_| {
        let start = Instant::now();
        sleep(NAP);
        start.elapsed().saturating_sub(NAP).as_secs_f64() * 1e6
    };
    let mut late: Vec<f64> = (0..(duration.as_millis() / NAP.as_millis()).max(100))
        .map(nap)
        .collect();
    late.sort_by(f64::total_cmp);
    [("median", 50), ("p99", 99)].map(|(name, percent)| {
        Measurement::new(
            format!("wakeup.{name}"),
            late[(late.len() * percent).div_ceil(100) - 1],
            "us",
            Better::Lower,
        )
        .on(format!("{} sleeps of 3 ms", late.len()))
    })
}
