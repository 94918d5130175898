//! The calls that tell of faults in a GPU's memory.

use std::ffi::c_uint;

use nvml_wrapper_sys::bindings::{
    nvmlDevice_t, nvmlEccCounterType_enum_NVML_VOLATILE_ECC as VOLATILE,
    nvmlMemoryErrorType_enum_NVML_MEMORY_ERROR_TYPE_CORRECTED as CORRECTED,
    nvmlPageRetirementCause_enum_NVML_PAGE_RETIREMENT_CAUSE_DOUBLE_BIT_ECC_ERROR as DOUBLE_BIT,
    nvmlReturn_t,
};

use crate::reply::{self, Out, getters};
use crate::session::{Error, code, get, require};

getters! {
    nvmlDeviceGetRetiredPagesPendingStatus -> c_uint = |gpu| Some(gpu.retired_pages?.pending.into());
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetEccMode(
    device: nvmlDevice_t,
    current: Out<c_uint>,
    pending: Out<c_uint>,
) -> nvmlReturn_t {
    let mode = get("nvmlDeviceGetEccMode", device, |gpu| {
        gpu.ecc.map(|_| c_uint::from(!gpu.ecc_off))
    });
    reply::pair(current, pending, mode.map(|mode| (mode, mode)))
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetTotalEccErrors(
    device: nvmlDevice_t,
    kind: c_uint,
    counter: c_uint,
    out: Out<u64>,
) -> nvmlReturn_t {
    let count = get("nvmlDeviceGetTotalEccErrors", device, |gpu| {
        let ecc = gpu.ecc.filter(|_| !gpu.ecc_off)?;
        let earlier = if counter == VOLATILE {
            0
        } else {
            ecc.before_this_boot
        };
        Some(
            earlier
                + if kind == CORRECTED {
                    ecc.corrected
                } else {
                    ecc.uncorrected
                },
        )
    });
    reply::value(out, require(kind <= 1 && counter <= 1).and(count))
}

/// Asked with too little room, it says how much is needed. The addresses stay as they were given.
#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetRetiredPages(
    device: nvmlDevice_t,
    cause: c_uint,
    count: &mut c_uint,
    _addresses: *mut u64,
) -> nvmlReturn_t {
    let pages = get("nvmlDeviceGetRetiredPages", device, |gpu| gpu.retired_pages);
    code(require(cause <= DOUBLE_BIT).and(pages).and_then(|pages| {
        let room = *count;
        *count = if cause == DOUBLE_BIT {
            pages.double_bit
        } else {
            pages.single_bit
        };
        if room < *count {
            Err(Error::InsufficientSize)
        } else {
            Ok(())
        }
    }))
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetRetiredPages_v2(
    device: nvmlDevice_t,
    cause: c_uint,
    count: &mut c_uint,
    addresses: *mut u64,
    _timestamps: *mut u64,
) -> nvmlReturn_t {
    nvmlDeviceGetRetiredPages(device, cause, count, addresses)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetRemappedRows(
    device: nvmlDevice_t,
    correctable: Out<c_uint>,
    uncorrectable: Out<c_uint>,
    pending: Out<c_uint>,
    failed: Out<c_uint>,
) -> nvmlReturn_t {
    let rows = get("nvmlDeviceGetRemappedRows", device, |gpu| {
        gpu.remapped_rows.filter(|_| gpu.mig != Some(true))
    });
    let counts = rows.map(|rows| (rows.correctable, rows.uncorrectable));
    let flags = rows.map(|rows| (rows.pending.into(), rows.failed.into()));
    reply::pair(correctable, uncorrectable, counts).max(reply::pair(pending, failed, flags))
}
