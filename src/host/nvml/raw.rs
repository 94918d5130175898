//! The NVML calls that nvml-wrapper lacks or gets wrong.

#![allow(unsafe_code)]

use std::mem::zeroed;

use nvml_wrapper::Device;
use nvml_wrapper::error::{NvmlError, nvml_sym, nvml_try};
use nvml_wrapper_sys::bindings as sys;

use super::details::{FarEnd, RemappedRows};
use super::error::describe;
use super::fabric::{FabricFault, FabricRegistration, FabricState};

type Answer<T> = Result<T, NvmlError>;

pub fn c2c_enabled(gpu: &Device) -> Answer<bool> {
    let call = nvml_sym(gpu.nvml().lib().nvmlDeviceGetC2cModeInfoV.as_ref())?;
    let mut info = sys::nvmlC2cModeInfo_v1_t { isC2cEnabled: 0 };
    // SAFETY: the handle lives as long as `gpu`, and `info` is the struct that this call fills.
    nvml_try(unsafe { call(gpu.handle(), &raw mut info) })?;
    Ok(info.isC2cEnabled != 0)
}

/// Driver 535 lacks the call that the wrapper makes, and has only an older one.
pub fn confidential_computing(gpu: &Device) -> Answer<bool> {
    match gpu.is_cc_enabled() {
        Err(NvmlError::FailedToLoadSymbol(_) | NvmlError::FunctionNotFound) => {}
        answer => return answer,
    }
    let call = nvml_sym(gpu.nvml().lib().nvmlSystemGetConfComputeState.as_ref())?;
    // SAFETY: the struct holds only numbers, for which all zeroes is a value.
    let mut state: sys::nvmlConfComputeSystemState_t = unsafe { zeroed() };
    // SAFETY: `state` is the struct that this call fills.
    nvml_try(unsafe { call(&raw mut state) })?;
    Ok(state.ccFeature == sys::NVML_CC_SYSTEM_FEATURE_ENABLED)
}

pub fn remapped_rows(gpu: &Device) -> Answer<RemappedRows> {
    let call = nvml_sym(gpu.nvml().lib().nvmlDeviceGetRemappedRows.as_ref())?;
    let mut correctable = 0;
    let mut uncorrectable = 0;
    let mut pending = 0;
    let mut failed = 0;
    // SAFETY: the handle lives as long as `gpu`, and each pointer is to a local of its type.
    nvml_try(unsafe {
        call(
            gpu.handle(),
            &raw mut correctable,
            &raw mut uncorrectable,
            &raw mut pending,
            &raw mut failed,
        )
    })?;
    Ok(RemappedRows {
        correctable,
        uncorrectable,
        pending: pending != 0,
        failed: failed != 0,
    })
}

/// The wrapper's own method always answers "unknown".
pub fn far_end(gpu: &Device, link: u32) -> Answer<FarEnd> {
    let library = gpu.nvml().lib();
    let call = nvml_sym(library.nvmlDeviceGetNvLinkRemoteDeviceType.as_ref())?;
    let mut kind = sys::nvmlIntNvLinkDeviceType_enum_NVML_NVLINK_DEVICE_TYPE_UNKNOWN;
    // SAFETY: the handle lives as long as `gpu`, and `kind` is a local of the right type.
    nvml_try(unsafe { call(gpu.handle(), link, &raw mut kind) })?;
    Ok(match kind {
        sys::nvmlIntNvLinkDeviceType_enum_NVML_NVLINK_DEVICE_TYPE_GPU => FarEnd::Gpu,
        sys::nvmlIntNvLinkDeviceType_enum_NVML_NVLINK_DEVICE_TYPE_IBMNPU => FarEnd::Cpu,
        sys::nvmlIntNvLinkDeviceType_enum_NVML_NVLINK_DEVICE_TYPE_SWITCH => FarEnd::Switch,
        _ => FarEnd::Unknown,
    })
}

/// One unsigned field of one link, or of the GPU for link 0. The wrapper always asks about link 0.
/// Not for ids 251-273, which moved.
pub fn field(gpu: &Device, id: u32, link: u32) -> Answer<u64> {
    let call = nvml_sym(gpu.nvml().lib().nvmlDeviceGetFieldValues.as_ref())?;
    // SAFETY: the struct holds only numbers, for which all zeroes is a value.
    let mut field = sys::nvmlFieldValue_t {
        fieldId: id,
        scopeId: link,
        ..unsafe { zeroed() }
    };
    // SAFETY: the handle lives as long as `gpu`, and `field` is the one value asked for.
    nvml_try(unsafe { call(gpu.handle(), 1, &raw mut field) })?;
    nvml_try(field.nvmlReturn)?;
    // SAFETY: the union was zeroed whole, and all of its members are plain numbers.
    let (narrow, wide) = unsafe { (field.value.uiVal, field.value.ullVal) };
    match field.valueType {
        sys::nvmlValueType_enum_NVML_VALUE_TYPE_UNSIGNED_INT => Ok(narrow.into()),
        sys::nvmlValueType_enum_NVML_VALUE_TYPE_UNSIGNED_LONG
        | sys::nvmlValueType_enum_NVML_VALUE_TYPE_UNSIGNED_LONG_LONG => Ok(wide),
        _ => Err(NvmlError::NotSupported),
    }
}

/// Asks for version 2 of the struct, which more drivers know than the newest.
pub fn fabric(gpu: &Device) -> Answer<FabricRegistration> {
    const VERSION: u32 = size_of::<sys::nvmlGpuFabricInfo_v2_t>() as u32 | (2 << 24);
    let call = nvml_sym(gpu.nvml().lib().nvmlDeviceGetGpuFabricInfoV.as_ref())?;
    // SAFETY: the struct holds only numbers, for which all zeroes is a value.
    let mut info = sys::nvmlGpuFabricInfoV_t {
        version: VERSION,
        ..unsafe { zeroed() }
    };
    // SAFETY: the handle lives as long as `gpu`, and `info` starts with version 2's fields.
    nvml_try(unsafe { call(gpu.handle(), &raw mut info) })?;
    let common = sys::nvmlGpuFabricInfo_t {
        clusterUuid: info.clusterUuid,
        status: info.status,
        cliqueId: info.cliqueId,
        state: info.state,
    };
    registration(&common, FabricFault::all_in(info.healthMask))
}

/// The only such call of driver 535.
pub fn fabric_without_health(gpu: &Device) -> Answer<FabricRegistration> {
    let call = nvml_sym(gpu.nvml().lib().nvmlDeviceGetGpuFabricInfo.as_ref())?;
    // SAFETY: the struct holds only numbers, for which all zeroes is a value.
    let mut info: sys::nvmlGpuFabricInfo_t = unsafe { zeroed() };
    // SAFETY: the handle lives as long as `gpu`, and `info` is the struct that this call fills.
    nvml_try(unsafe { call(gpu.handle(), &raw mut info) })?;
    registration(&info, vec![])
}

fn registration(
    info: &sys::nvmlGpuFabricInfo_t,
    faults: Vec<FabricFault>,
) -> Answer<FabricRegistration> {
    let status = nvml_try(info.status);
    if matches!(status, Err(NvmlError::NotSupported)) {
        return Err(NvmlError::NotSupported);
    }
    let state = match info.state {
        0 => return Err(NvmlError::NotSupported),
        1 => FabricState::NotStarted,
        2 => FabricState::InProgress,
        _ => FabricState::Completed,
    };
    let cluster = u128::from_be_bytes(info.clusterUuid);
    Ok(FabricRegistration {
        state,
        error: status.err().map(|error| describe(&error)),
        clique: info.cliqueId,
        cluster_uuid: (cluster != 0).then(|| format!("{cluster:032x}")),
        degraded: faults.contains(&FabricFault::DegradedBandwidth),
        faults,
    })
}
