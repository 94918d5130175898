//! The calls that tell a GPU's firmware, its load and its PCIe link.

use std::ffi::{c_char, c_int, c_uint};

use nvml_wrapper_sys::bindings::{
    NVML_GSP_FIRMWARE_VERSION_BUF_SIZE as GSP_BUFFER, nvmlConfComputeSystemState_t, nvmlDevice_t,
    nvmlProcessInfo_t, nvmlReturn_t, nvmlSystemConfComputeSettings_v1_t, nvmlUtilization_t,
};

use crate::reply::{self, Out, getters};
use crate::session::{Error, code, get, is_at_least, require, system};

getters! {
    nvmlDeviceGetPowerUsage -> c_uint = |gpu| Some(gpu.load.draw_mw);
    nvmlDeviceGetTotalEnergyConsumption -> u64 = |gpu| gpu.energy_mj;
    nvmlDeviceGetPerformanceState -> c_uint = |gpu| Some(gpu.load.performance_state);
    nvmlDeviceGetCurrentClocksThrottleReasons -> u64 = |gpu| Some(gpu.load.throttle_reasons);
    nvmlDeviceGetUtilizationRates -> nvmlUtilization_t =
        |gpu| Some(nvmlUtilization_t { gpu: gpu.load.busy_percent, memory: 0 });
    nvmlDeviceGetCurrPcieLinkGeneration -> c_uint = |gpu| Some(gpu.pcie?.generation);
    nvmlDeviceGetMaxPcieLinkGeneration -> c_uint = |gpu| Some(gpu.pcie?.max_generation);
    nvmlDeviceGetCurrPcieLinkWidth -> c_uint = |gpu| Some(gpu.pcie?.width);
    nvmlDeviceGetMaxPcieLinkWidth -> c_uint = |gpu| Some(gpu.pcie?.max_width);
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetC2cModeInfoV(device: nvmlDevice_t, out: Out<c_uint>) -> nvmlReturn_t {
    if !is_at_least(550) {
        return code(Err(Error::FunctionNotFound));
    }
    let enabled = get("nvmlDeviceGetC2cModeInfoV", device, |gpu| gpu.c2c);
    reply::value(out, enabled.map(c_uint::from))
}

macro_rules! texts {
    ($($function:ident: $field:ident,)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $function(
            device: nvmlDevice_t,
            out: *mut c_char,
            size: c_uint,
        ) -> nvmlReturn_t {
            let text = get(stringify!($function), device, |gpu| gpu.$field.clone());
            // SAFETY: NVML's contract is that `out` holds `size` bytes.
            unsafe { reply::text(out, size, text) }
        }
    )*};
}

texts! {
    nvmlDeviceGetVbiosVersion: vbios,
    nvmlDeviceGetInforomImageVersion: inforom,
    nvmlDeviceGetSerial: serial,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetGspFirmwareVersion(
    device: nvmlDevice_t,
    out: *mut c_char,
) -> nvmlReturn_t {
    let version = get("nvmlDeviceGetGspFirmwareVersion", device, |gpu| {
        gpu.gsp_firmware.clone()
    });
    // SAFETY: NVML's contract is that `out` holds this many bytes.
    unsafe { reply::text(out, GSP_BUFFER, version) }
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetCudaComputeCapability(
    device: nvmlDevice_t,
    major: Out<c_int>,
    minor: Out<c_int>,
) -> nvmlReturn_t {
    let function = "nvmlDeviceGetCudaComputeCapability";
    reply::pair(
        major,
        minor,
        get(function, device, |gpu| gpu.compute_capability),
    )
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetTemperature(
    device: nvmlDevice_t,
    sensor: c_uint,
    out: Out<c_uint>,
) -> nvmlReturn_t {
    let celsius = get("nvmlDeviceGetTemperature", device, |gpu| {
        Some(gpu.load.celsius)
    });
    reply::value(out, require(sensor == 0).and(celsius))
}

#[unsafe(no_mangle)]
extern "C" fn nvmlSystemGetConfComputeSettings(
    out: &mut nvmlSystemConfComputeSettings_v1_t,
) -> nvmlReturn_t {
    if !is_at_least(550) {
        return code(Err(Error::FunctionNotFound));
    }
    code(system("nvmlSystemGetConfComputeSettings", |driver| {
        reply::version::<nvmlSystemConfComputeSettings_v1_t>(out.version, 1)?;
        out.ccFeature = driver.confidential_computing.into();
        Ok(())
    }))
}

#[unsafe(no_mangle)]
extern "C" fn nvmlSystemGetConfComputeState(
    out: &mut nvmlConfComputeSystemState_t,
) -> nvmlReturn_t {
    code(system("nvmlSystemGetConfComputeState", |driver| {
        out.ccFeature = driver.confidential_computing.into();
        Ok(())
    }))
}

/// Asked with too little room, it says how much is needed.
#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetComputeRunningProcesses_v3(
    device: nvmlDevice_t,
    count: &mut c_uint,
    out: *mut nvmlProcessInfo_t,
) -> nvmlReturn_t {
    let processes = get("nvmlDeviceGetComputeRunningProcesses", device, |gpu| {
        Some(gpu.processes.clone())
    });
    code(processes.and_then(|processes| {
        let room = *count;
        *count = processes.len() as c_uint;
        if room < *count {
            return Err(Error::InsufficientSize);
        }
        for (index, (pid, mib)) in processes.into_iter().enumerate() {
            require(!out.is_null())?;
            let info = nvmlProcessInfo_t {
                pid,
                usedGpuMemory: mib << 20,
                gpuInstanceId: c_uint::MAX,
                computeInstanceId: c_uint::MAX,
            };
            // SAFETY: NVML's contract is that `out` holds `room` values.
            unsafe { out.add(index).write(info) };
        }
        Ok(())
    }))
}
