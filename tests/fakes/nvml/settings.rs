//! The calls that read and change a GPU's settings.

use std::ffi::{c_int, c_uint};

use nvml_wrapper_sys::bindings::{
    nvmlClockType_enum_NVML_CLOCK_GRAPHICS as GRAPHICS,
    nvmlClockType_enum_NVML_CLOCK_MEM as MEMORY, nvmlClockType_enum_NVML_CLOCK_SM as SM,
    nvmlComputeMode_enum_NVML_COMPUTEMODE_COUNT as COMPUTE_MODES,
    nvmlComputeMode_enum_NVML_COMPUTEMODE_EXCLUSIVE_THREAD as EXCLUSIVE_THREAD, nvmlDevice_t,
    nvmlReturn_t,
    nvmlTemperatureThresholds_enum_NVML_TEMPERATURE_THRESHOLD_ACOUSTIC_CURR as ACOUSTIC_CURRENT,
    nvmlTemperatureThresholds_enum_NVML_TEMPERATURE_THRESHOLD_ACOUSTIC_MAX as ACOUSTIC_MAX,
    nvmlTemperatureThresholds_enum_NVML_TEMPERATURE_THRESHOLD_ACOUSTIC_MIN as ACOUSTIC_MIN,
    nvmlTemperatureThresholds_enum_NVML_TEMPERATURE_THRESHOLD_SLOWDOWN as SLOWDOWN,
};

use crate::reply::{self, Out};
use crate::session::{self, Answer, Error, code, get, require, set};
use crate::state::Gpu;

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetPersistenceMode(device: nvmlDevice_t, out: Out<c_uint>) -> nvmlReturn_t {
    let function = "nvmlDeviceGetPersistenceMode";
    let mode = get(function, device, |gpu| Some(gpu.persistence.into()));
    reply::value(out, mode)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceSetPersistenceMode(device: nvmlDevice_t, mode: c_uint) -> nvmlReturn_t {
    let memory_went_offline = set("nvmlDeviceSetPersistenceMode", device, &[mode], |gpu| {
        require(mode <= 1)?;
        gpu.persistence = mode == 1;
        Ok(!gpu.persistence && gpu.numa_node.is_some())
    });
    code(match memory_went_offline {
        Ok(true) => session::close(device),
        other => other.map(drop),
    })
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetPowerManagementLimit(
    device: nvmlDevice_t,
    out: Out<c_uint>,
) -> nvmlReturn_t {
    let power = get("nvmlDeviceGetPowerManagementLimit", device, |gpu| gpu.power);
    reply::value(out, power.map(|power| power.limit_mw))
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetPowerManagementDefaultLimit(
    device: nvmlDevice_t,
    out: Out<c_uint>,
) -> nvmlReturn_t {
    let function = "nvmlDeviceGetPowerManagementDefaultLimit";
    let power = get(function, device, |gpu| gpu.power);
    reply::value(out, power.map(|power| power.default_mw))
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetPowerManagementLimitConstraints(
    device: nvmlDevice_t,
    min: Out<c_uint>,
    max: Out<c_uint>,
) -> nvmlReturn_t {
    let function = "nvmlDeviceGetPowerManagementLimitConstraints";
    let power = get(function, device, |gpu| gpu.power);
    reply::pair(min, max, power.map(|power| (power.min_mw, power.max_mw)))
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetEnforcedPowerLimit(
    device: nvmlDevice_t,
    out: Out<c_uint>,
) -> nvmlReturn_t {
    let enforced = get("nvmlDeviceGetEnforcedPowerLimit", device, |gpu| {
        let power = gpu.power?;
        Some(power.limit_mw.min(power.out_of_band_mw.unwrap_or(u32::MAX)))
    });
    reply::value(out, enforced)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceSetPowerManagementLimit(device: nvmlDevice_t, mw: c_uint) -> nvmlReturn_t {
    let function = "nvmlDeviceSetPowerManagementLimit";
    code(set(function, device, &[mw], |gpu| {
        let power = gpu.power.as_mut().ok_or(Error::NotSupported)?;
        require((power.min_mw..=power.max_mw).contains(&mw))?;
        power.limit_mw = mw;
        Ok(())
    }))
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetComputeMode(device: nvmlDevice_t, out: Out<c_uint>) -> nvmlReturn_t {
    let function = "nvmlDeviceGetComputeMode";
    reply::value(out, get(function, device, |gpu| Some(gpu.compute_mode)))
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceSetComputeMode(device: nvmlDevice_t, mode: c_uint) -> nvmlReturn_t {
    code(set("nvmlDeviceSetComputeMode", device, &[mode], |gpu| {
        require(mode < COMPUTE_MODES)?;
        if gpu.mig == Some(true) || mode == EXCLUSIVE_THREAD {
            return Err(Error::NotSupported);
        }
        gpu.compute_mode = mode;
        Ok(())
    }))
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceSetGpuLockedClocks(
    device: nvmlDevice_t,
    min: c_uint,
    max: c_uint,
) -> nvmlReturn_t {
    let function = "nvmlDeviceSetGpuLockedClocks";
    code(set(function, device, &[min, max], |gpu| {
        require(min <= max)?;
        gpu.locked_clocks_mhz = Some((min, max));
        Ok(())
    }))
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceResetGpuLockedClocks(device: nvmlDevice_t) -> nvmlReturn_t {
    code(set("nvmlDeviceResetGpuLockedClocks", device, &[], |gpu| {
        gpu.locked_clocks_mhz = None;
        Ok(())
    }))
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceSetMemoryLockedClocks(
    device: nvmlDevice_t,
    min: c_uint,
    max: c_uint,
) -> nvmlReturn_t {
    let function = "nvmlDeviceSetMemoryLockedClocks";
    code(set(function, device, &[min, max], |gpu| {
        require(min <= max)?;
        lock_memory_clock(gpu, Some((min, max)))
    }))
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceResetMemoryLockedClocks(device: nvmlDevice_t) -> nvmlReturn_t {
    let function = "nvmlDeviceResetMemoryLockedClocks";
    code(set(function, device, &[], |gpu| {
        lock_memory_clock(gpu, None)
    }))
}

fn lock_memory_clock(gpu: &mut Gpu, range: Option<(u32, u32)>) -> Answer {
    let memory = gpu.memory_clock.as_mut().filter(|it| !it.refuses_lock);
    memory.ok_or(Error::NotSupported)?.locked_mhz = range;
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetClockInfo(
    device: nvmlDevice_t,
    clock: c_uint,
    out: Out<c_uint>,
) -> nvmlReturn_t {
    let mhz = get("nvmlDeviceGetClockInfo", device, |gpu| {
        if clock == MEMORY {
            let memory = gpu.memory_clock?;
            let cap = memory.locked_mhz.map_or(u32::MAX, |(_, max)| max);
            return Some(cap.clamp(memory.min_mhz, memory.max_mhz));
        }
        let lock = gpu.locked_clocks_mhz.filter(|_| !gpu.ignores_clock_lock);
        let mhz = lock.map_or(gpu.clock_mhz, |(min, max)| gpu.clock_mhz.clamp(min, max));
        matches!(clock, GRAPHICS | SM).then_some(mhz.min(gpu.max_clock_mhz))
    });
    reply::value(out, mhz)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetMaxClockInfo(
    device: nvmlDevice_t,
    clock: c_uint,
    out: Out<c_uint>,
) -> nvmlReturn_t {
    let mhz = get("nvmlDeviceGetMaxClockInfo", device, |gpu| {
        if clock == MEMORY {
            return Some(gpu.memory_clock?.max_mhz);
        }
        matches!(clock, GRAPHICS | SM).then_some(gpu.max_clock_mhz)
    });
    reply::value(out, mhz)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetTemperatureThreshold(
    device: nvmlDevice_t,
    threshold: c_uint,
    out: Out<c_uint>,
) -> nvmlReturn_t {
    let celsius = get(
        "nvmlDeviceGetTemperatureThreshold",
        device,
        |gpu| match threshold {
            SLOWDOWN => gpu.slowdown_celsius,
            ACOUSTIC_MIN => Some(gpu.target_temperature?.min),
            ACOUSTIC_CURRENT => Some(gpu.target_temperature?.celsius),
            ACOUSTIC_MAX => Some(gpu.target_temperature?.max),
            _ => None,
        },
    );
    reply::value(out, celsius)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceSetTemperatureThreshold(
    device: nvmlDevice_t,
    threshold: c_uint,
    celsius: &c_int,
) -> nvmlReturn_t {
    let function = "nvmlDeviceSetTemperatureThreshold";
    let celsius = celsius.cast_unsigned();
    code(set(function, device, &[celsius], |gpu| {
        let target = gpu.target_temperature.as_mut().ok_or(Error::NotSupported)?;
        require(threshold == ACOUSTIC_CURRENT && (target.min..=target.max).contains(&celsius))?;
        target.celsius = celsius;
        Ok(())
    }))
}
