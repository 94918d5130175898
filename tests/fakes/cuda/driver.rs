//! The calls of the CUDA driver.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};

use cudarc::driver::sys::{CUcontext, CUdevice, CUdeviceptr, CUresult};

use crate::device::{self, Answer, IS_CURRENT, in_context, reach, require};

const CONTEXT: CUcontext = ptr::dangling_mut();

static STARTED: AtomicBool = AtomicBool::new(false);

/// Exports each call, which is refused before `cuInit`.
macro_rules! calls {
    ($($name:ident($($parameter:tt: $type:ty),*) = $body:expr;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($parameter: $type),*) -> CUresult {
            let started = STARTED.load(Ordering::Relaxed);
            code(require(started, CUresult::CUDA_ERROR_NOT_INITIALIZED).and_then(|()| $body))
        }
    )*};
}

fn code(answer: Answer) -> CUresult {
    answer.err().unwrap_or(CUresult::CUDA_SUCCESS)
}

fn give<T>(place: *mut T, value: T) -> Answer {
    require(!place.is_null(), CUresult::CUDA_ERROR_INVALID_VALUE)?;
    // SAFETY: the caller has promised room for one.
    unsafe { place.write(value) };
    Ok(())
}

fn exists(device: CUdevice) -> Answer {
    require(device == 0, CUresult::CUDA_ERROR_INVALID_DEVICE)
}

#[unsafe(no_mangle)]
extern "C" fn cuInit(_flags: c_uint) -> CUresult {
    // Like nvmlInit, it starts every GPU that is not persistent.
    let cold_start =
        std::env::var("FAKE_CUDA_COLD_START_MS").map_or(0, |ms| ms.parse().expect("a number"));
    std::thread::sleep(std::time::Duration::from_millis(cold_start));
    STARTED.store(device::capacity().is_some(), Ordering::Relaxed);
    code(require(
        STARTED.load(Ordering::Relaxed),
        CUresult::CUDA_ERROR_NO_DEVICE,
    ))
}

calls! {
    cuDeviceGet(device: *mut CUdevice, ordinal: c_int) = exists(ordinal).and(give(device, 0));
    cuDeviceGetAttribute(value: *mut c_int, _: c_uint, device: CUdevice) =
        exists(device).and(give(value, 0));
    cuDeviceGetName(name: *mut c_char, _: c_int, device: CUdevice) =
        exists(device).and(give(name.cast(), *b"Fake GPU\0"));
    cuDevicePrimaryCtxRetain(context: *mut CUcontext, device: CUdevice) =
        exists(device).and(give(context, CONTEXT));
    cuDevicePrimaryCtxRelease_v2(device: CUdevice) = exists(device);
    cuCtxGetCurrent(context: *mut CUcontext) =
        give(context, if IS_CURRENT.get() { CONTEXT } else { ptr::null_mut() });
    cuCtxSetCurrent(context: CUcontext) = {
        IS_CURRENT.set(context == CONTEXT);
        Ok(())
    };
    cuCtxSynchronize() = in_context(|| Ok(()));
    cuMemGetInfo_v2(free: *mut u64, total: *mut u64) =
        in_context(|| give(free, device::free()).and(give(total, device::capacity().unwrap())));
    cuMemAlloc_v2(start: *mut CUdeviceptr, bytes: u64) =
        in_context(|| give(start, device::allocate(bytes)?));
    cuMemHostAlloc(start: *mut *mut u8, bytes: usize, _: c_uint) = in_context(|| {
        require(std::env::var_os("FAKE_CUDA_CANNOT_PIN").is_none(), CUresult::CUDA_ERROR_OUT_OF_MEMORY)?;
        give(start, vec![0; bytes].leak().as_mut_ptr())
    });
    cuMemcpyHtoD_v2(to: CUdeviceptr, _: *const c_void, bytes: usize) = reach(to, bytes);
    cuMemcpyDtoH_v2(_: *mut c_void, from: CUdeviceptr, bytes: usize) = reach(from, bytes);
    cuMemcpyDtoD_v2(to: CUdeviceptr, from: CUdeviceptr, bytes: usize) =
        reach(to, bytes).and(reach(from, bytes));
}
