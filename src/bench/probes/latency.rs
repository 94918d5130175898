//! What one access to memory costs: a load that misses every cache, and the first touch of a page.

use std::hint::black_box;
use std::time::{Duration, Instant};

use super::pages::{Pages, backing};
use crate::bench::{Better, Measurement};
use crate::units::Bytes;

/// A cache line, whose first word is the number of the next one.
type Line = [usize; 8];

const LOADS_A_SAMPLE: u32 = 50_000;

pub fn chase(
    name: &str,
    pages: Pages,
    size: Bytes,
    duration: Duration,
) -> Result<Measurement, String> {
    let mut buffer = pages.map(size)?;
    let lines: &mut [Line] = bytemuck::cast_slice_mut(&mut buffer[..size.0 as usize]);
    link_in_one_cycle(lines);
    let start = Instant::now();
    let mut at = 0;
    let mut samples = vec![];
    while samples.is_empty() || start.elapsed() < duration {
        let began = Instant::now();
        for _ in 0..LOADS_A_SAMPLE {
            at = lines[at][0];
        }
        at = black_box(at);
        samples.push(began.elapsed().as_secs_f64() * 1e9 / f64::from(LOADS_A_SAMPLE));
    }
    samples.sort_by(f64::total_cmp);
    let median = samples[samples.len() / 2];
    Ok(Measurement::new(name, median, "ns", Better::Lower).with_detail(backing(&buffer)))
}

/// Sattolo's shuffle: a random order that passes every line before it repeats, so that no
/// prefetcher can follow it.
fn link_in_one_cycle(lines: &mut [Line]) {
    let mut random = fastrand::Rng::with_seed(1);
    for new in 1..lines.len() {
        let earlier = random.usize(..new);
        lines[new][0] = lines[earlier][0];
        lines[earlier][0] = new;
    }
}

pub fn faults(name: &str, size: Bytes) -> Result<Measurement, String> {
    let page = procfs::page_size() as usize;
    let mut buffer = Pages::Base.map(size)?;
    let start = Instant::now();
    for byte in buffer.iter_mut().step_by(page) {
        *byte = 1;
    }
    let nanoseconds = start.elapsed().as_secs_f64() * 1e9;
    let pages = black_box(&buffer).len() / page;
    let each = nanoseconds / pages as f64;
    Ok(Measurement::new(name, each, "ns", Better::Lower).with_detail(backing(&buffer)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_chase_passes_every_line() {
        let mut lines = vec![Line::default(); 1000];
        link_in_one_cycle(&mut lines);
        let path = std::iter::successors(Some(lines[0][0]), |at| Some(lines[*at][0]));
        assert_eq!(path.take(5000).position(|at| at == 0), Some(999));
    }
}
