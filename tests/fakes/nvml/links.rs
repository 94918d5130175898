//! The calls that tell of NVLink and its fabric.

use std::ffi::{c_int, c_uint};
use std::slice;

use nvml_wrapper_sys::bindings::{
    field_id, nvmlDevice_t, nvmlFieldValue_t, nvmlGpuFabricInfo_t, nvmlGpuFabricInfo_v2_t,
    nvmlNvLinkErrorCounter_enum_NVML_NVLINK_ERROR_COUNT as COUNTERS,
    nvmlNvLinkErrorCounter_enum_NVML_NVLINK_ERROR_DL_CRC_FLIT as CRC_FLIT,
    nvmlNvLinkErrorCounter_enum_NVML_NVLINK_ERROR_DL_RECOVERY as RECOVERY, nvmlPciInfo_t,
    nvmlReturn_t, nvmlValue_t, nvmlValueType_enum_NVML_VALUE_TYPE_UNSIGNED_INT as NARROW,
    nvmlValueType_enum_NVML_VALUE_TYPE_UNSIGNED_LONG_LONG as WIDE,
};

use crate::identity::pci_info;
use crate::reply::{self, Out};
use crate::session::{Answer, Error, code, get, is_at_least, require};
use crate::state::{FarEnd, Gpu, NvLink};

/// What the driver gives for a switch that is not on this machine's bus.
const NO_ADDRESS: &str = "ffffffff:ff:ff.0";

fn link(gpu: &Gpu, index: c_uint) -> Answer<&NvLink> {
    let lack = if gpu.nvlinks.is_empty() {
        Error::NotSupported
    } else {
        Error::InvalidArgument
    };
    gpu.nvlinks.get(index as usize).ok_or(lack)
}

fn ask<T>(
    function: &str,
    device: nvmlDevice_t,
    index: c_uint,
    read: impl FnOnce(&Gpu, &NvLink) -> Option<T>,
) -> Answer<T> {
    let answer = get(function, device, |gpu| {
        Some(link(gpu, index).map(|link| read(gpu, link)))
    });
    answer??.ok_or(Error::NotSupported)
}

/// NVLink 5 replaced the error counters with fields.
fn has_nvlink_5(gpu: &Gpu) -> bool {
    gpu.compute_capability >= Some((10, 0))
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetNvLinkState(
    device: nvmlDevice_t,
    index: c_uint,
    out: Out<c_uint>,
) -> nvmlReturn_t {
    let up = |gpu: &Gpu, link: &NvLink| Some(link.far_end.is_some() && gpu.mig != Some(true));
    reply::value(
        out,
        ask("nvmlDeviceGetNvLinkState", device, index, up).map(c_uint::from),
    )
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetNvLinkRemoteDeviceType(
    device: nvmlDevice_t,
    index: c_uint,
    out: Out<c_uint>,
) -> nvmlReturn_t {
    let kind = ask(
        "nvmlDeviceGetNvLinkRemoteDeviceType",
        device,
        index,
        |_, link| {
            Some(match link.far_end.as_ref()? {
                FarEnd::Gpu(_) => 0,
                FarEnd::Switch(_) => 2,
                FarEnd::Unknown => 0xff,
            })
        },
    );
    reply::value(out, kind)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetNvLinkRemotePciInfo_v2(
    device: nvmlDevice_t,
    index: c_uint,
    out: Out<nvmlPciInfo_t>,
) -> nvmlReturn_t {
    let info = ask(
        "nvmlDeviceGetNvLinkRemotePciInfo",
        device,
        index,
        |gpu, link| match link.far_end.as_ref()? {
            FarEnd::Gpu(address) => pci_info(address, gpu.device_id),
            FarEnd::Switch(address) => pci_info(address.as_deref().unwrap_or(NO_ADDRESS), 0),
            FarEnd::Unknown => None,
        },
    );
    reply::value(out, info)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetNvLinkErrorCounter(
    device: nvmlDevice_t,
    index: c_uint,
    counter: c_uint,
    out: Out<u64>,
) -> nvmlReturn_t {
    let count = ask(
        "nvmlDeviceGetNvLinkErrorCounter",
        device,
        index,
        |gpu, link| match counter {
            _ if has_nvlink_5(gpu) => None,
            RECOVERY => Some(link.recoveries),
            CRC_FLIT => Some(link.errors),
            _ => Some(0),
        },
    );
    reply::value(out, require(counter < COUNTERS).and(count))
}

/// The call succeeds even if no field does: each carries its own status.
#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetFieldValues(
    device: nvmlDevice_t,
    count: c_int,
    fields: *mut nvmlFieldValue_t,
) -> nvmlReturn_t {
    code(require(count > 0 && !fields.is_null()).and_then(|()| {
        // SAFETY: NVML's contract is that `fields` holds `count` values.
        let fields = unsafe { slice::from_raw_parts_mut(fields, count as usize) };
        get("nvmlDeviceGetFieldValues", device, |gpu| {
            fields
                .iter_mut()
                .for_each(|field| field.nvmlReturn = code(fill(gpu, field)));
            Some(())
        })
    }))
}

/// Newer than the bindings.
const FI_DEV_MCLK_SWITCH_TYPE: u32 = 298;

fn fill(gpu: &Gpu, field: &mut nvmlFieldValue_t) -> Answer {
    let narrow = |value| (NARROW, nvmlValue_t { uiVal: value });
    if field.fieldId == field_id::NVML_FI_DEV_GET_GPU_RECOVERY_ACTION && is_at_least(565) {
        (field.valueType, field.value) = narrow(gpu.recovery_action);
        return Ok(());
    }
    if field.fieldId == FI_DEV_MCLK_SWITCH_TYPE {
        let switch_type = gpu.memory_clock.and_then(|clock| clock.switch_type);
        (field.valueType, field.value) = narrow(switch_type.ok_or(Error::InvalidArgument)?);
        return Ok(());
    }
    let link = link(gpu, field.scopeId)?;
    let wide = |value| (WIDE, nvmlValue_t { ullVal: value });
    (field.valueType, field.value) = match (field.fieldId, has_nvlink_5(gpu)) {
        (field_id::NVML_FI_DEV_NVLINK_LINK_COUNT, _) => narrow(gpu.nvlinks.len() as c_uint),
        (field_id::NVML_FI_DEV_NVLINK_SPEED_MBPS_COMMON, false) => narrow(gpu.nvlink_mb_per_s),
        (field_id::NVML_FI_DEV_NVLINK_GET_SPEED, true) => narrow(gpu.nvlink_mb_per_s),
        (field_id::NVML_FI_DEV_NVLINK_COUNT_RCV_ERRORS, true) => wide(link.errors),
        (field_id::NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS, true) => wide(link.recoveries),
        _ => return Err(Error::NotSupported),
    };
    Ok(())
}

/// Like a driver from before version 3 of the struct. Without a fabric, the state is 0.
#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetGpuFabricInfoV(
    device: nvmlDevice_t,
    out: &mut nvmlGpuFabricInfo_v2_t,
) -> nvmlReturn_t {
    if !is_at_least(550) {
        return code(Err(Error::FunctionNotFound));
    }
    let fabric = get("nvmlDeviceGetGpuFabricInfoV", device, |gpu| {
        Some(gpu.fabric)
    });
    code(
        reply::version::<nvmlGpuFabricInfo_v2_t>(out.version, 2)
            .and(fabric)
            .map(|fabric| {
                let fabric = fabric.unwrap_or_default();
                (out.state, out.status, out.cliqueId) =
                    (fabric.state, fabric.status, fabric.clique);
                out.clusterUuid = fabric.cluster.to_be_bytes();
                let bandwidth = if fabric.degraded { 1 } else { 2 };
                out.healthMask = fabric.health_mask.unwrap_or(bandwidth);
            }),
    )
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetGpuFabricInfo(
    device: nvmlDevice_t,
    out: Out<nvmlGpuFabricInfo_t>,
) -> nvmlReturn_t {
    let info = get("nvmlDeviceGetGpuFabricInfo", device, |gpu| {
        let fabric = gpu.fabric.unwrap_or_default();
        Some(nvmlGpuFabricInfo_t {
            clusterUuid: fabric.cluster.to_be_bytes(),
            status: fabric.status,
            cliqueId: fabric.clique,
            state: fabric.state,
        })
    });
    reply::value(out, info)
}
