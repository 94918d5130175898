//! The GPU: whether a context is current, and what is allocated.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Mutex;

use cudarc::driver::sys::{CUdeviceptr, CUresult};

const FIRST_ADDRESS: CUdeviceptr = 1 << 40;

static ALLOCATED: Mutex<Vec<Range<CUdeviceptr>>> = Mutex::new(vec![]);

thread_local!(pub static IS_CURRENT: Cell<bool> = const { Cell::new(false) });

pub type Answer = Result<(), CUresult>;

pub fn require(condition: bool, otherwise: CUresult) -> Answer {
    condition.then_some(()).ok_or(otherwise)
}

pub fn in_context(work: impl FnOnce() -> Answer) -> Answer {
    require(IS_CURRENT.get(), CUresult::CUDA_ERROR_INVALID_CONTEXT).and_then(|()| work())
}

pub fn capacity() -> Option<u64> {
    Some(
        std::env::var("FAKE_CUDA_FREE_MIB")
            .ok()?
            .parse::<u64>()
            .ok()?
            << 20,
    )
}

pub fn free() -> u64 {
    let used: u64 = ALLOCATED
        .lock()
        .unwrap()
        .iter()
        .map(|block| block.end - block.start)
        .sum();
    capacity().unwrap_or(0) - used
}

pub fn allocate(bytes: u64) -> Result<CUdeviceptr, CUresult> {
    require(bytes > 0, CUresult::CUDA_ERROR_INVALID_VALUE)?;
    require(bytes <= free(), CUresult::CUDA_ERROR_OUT_OF_MEMORY)?;
    let mut allocated = ALLOCATED.lock().unwrap();
    let start = allocated.last().map_or(FIRST_ADDRESS, |block| block.end);
    allocated.push(start..start + bytes);
    Ok(start)
}

/// Passes if all the bytes lie in one allocation.
pub fn reach(start: CUdeviceptr, bytes: usize) -> Answer {
    let holds = |block: &Range<_>| block.contains(&start) && start + bytes as u64 <= block.end;
    let held = ALLOCATED.lock().unwrap().iter().any(holds);
    in_context(|| require(held, CUresult::CUDA_ERROR_INVALID_VALUE))
}
