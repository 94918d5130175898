//! Memory bandwidth, by the triad that STREAM made the standard: `a = b + s·c`, counted as 24 bytes an element.

use std::hint::black_box;
use std::sync::Barrier;
use std::time::{Duration, Instant};

use super::pages::Pages;
use crate::bench::{Better, Measurement};
use crate::host::affinity;
use crate::units::{Bytes, IdSet};

const SAMPLES: u32 = 5;
/// Elements between two looks at the clock.
const BLOCK: usize = 1 << 16;

/// Threads run for the same time, not the same amount, so that slow cores do not hold back fast ones.
pub fn triad(
    name: &str,
    cpus: &IdSet,
    size: Bytes,
    duration: Duration,
) -> Result<Measurement, String> {
    let elements =
        (size.0 as usize / size_of::<f64>() / 3 / cpus.len().max(1)).next_multiple_of(BLOCK);
    let buffers = cpus
        .iter()
        .map(|_| Pages::Default.map(Bytes((3 * elements * size_of::<f64>()) as u64)))
        .collect::<Result<Vec<_>, _>>()?;
    let together = Barrier::new(cpus.len());
    let work = |cpu: u32, mut buffer: memmap2::MmapMut| {
        affinity::bind_cpus(&IdSet::from_iter([cpu])).ok();
        let numbers: &mut [f64] = bytemuck::cast_slice_mut(&mut buffer);
        numbers.fill(1.0);
        let (a, rest) = numbers.split_at_mut(elements);
        let (b, c) = rest.split_at(elements);
        let mut blocks = (0..elements).step_by(BLOCK).cycle();
        let mut sample = |_| {
            together.wait();
            let (start, mut done) = (Instant::now(), 0);
            for at in blocks.by_ref() {
                kernel(
                    black_box(&mut a[at..at + BLOCK]),
                    &b[at..at + BLOCK],
                    &c[at..at + BLOCK],
                );
                done += BLOCK;
                if start.elapsed() >= duration / SAMPLES {
                    break;
                }
            }
            (3 * done * size_of::<f64>()) as f64 / start.elapsed().as_secs_f64() / 1e9
        };
        (0..SAMPLES).map(&mut sample).collect::<Vec<f64>>()
    };
    let rates: Vec<Vec<f64>> = std::thread::scope(|scope| {
        let threads: Vec<_> = cpus
            .iter()
            .zip(buffers)
            .map(|(cpu, buffer)| scope.spawn(|| work(*cpu, buffer)))
            .collect();
        threads
            .into_iter()
            .filter_map(|thread| thread.join().ok())
            .collect()
    });
    let best = (0..SAMPLES as usize)
        .map(|sample| rates.iter().map(|thread| thread[sample]).sum())
        .fold(0.0, f64::max);
    Ok(Measurement::new(name, best, "GB/s", Better::Higher).on(format!("cpu{cpus}")))
}

/// Not inlined, so that its machine code can be checked for vector instructions.
#[inline(never)]
fn kernel(a: &mut [f64], b: &[f64], c: &[f64]) {
    for ((a, b), c) in a.iter_mut().zip(b).zip(c) {
        *a = b + 3.0 * c;
    }
}
