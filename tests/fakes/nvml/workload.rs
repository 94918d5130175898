//! Workload power profiles, as nvml.h describes them. No real GPU has confirmed this.

use std::ffi::c_uint;

use nvml_wrapper_sys::bindings::{
    nvmlDevice_t, nvmlMask255_t, nvmlReturn_t,
    nvmlWorkloadPowerProfileCurrentProfiles_v1_t as Current,
    nvmlWorkloadPowerProfileProfilesInfo_v1_t as Info,
    nvmlWorkloadPowerProfileRequestedProfiles_v1_t as Requested,
};

use crate::reply;
use crate::session::{Answer, Error, code, get, is_at_least, require, set};
use crate::state::WorkloadProfiles;

fn mask(ids: impl IntoIterator<Item = u32>) -> nvmlMask255_t {
    let mut mask = [0; 8];
    for id in ids {
        mask[id as usize / 32] |= 1 << (id % 32);
    }
    nvmlMask255_t { mask }
}

fn ids(mask: nvmlMask255_t) -> Vec<u32> {
    let ids = (0..256).filter(|id| mask.mask[*id as usize / 32] & (1 << (id % 32)) != 0);
    ids.collect()
}

/// These calls came with driver 570.
fn accept<T>(version: c_uint) -> Answer {
    if !is_at_least(570) {
        return Err(Error::FunctionNotFound);
    }
    reply::version::<T>(version, 1)
}

impl WorkloadProfiles {
    fn conflict(&self, a: u32, b: u32) -> bool {
        self.conflicts.contains(&(a, b)) || self.conflicts.contains(&(b, a))
    }

    /// Of two that conflict, the lower id wins.
    fn enforced(&self) -> Vec<u32> {
        let mut enforced: Vec<u32> = vec![];
        for &id in self.requested.union(&self.out_of_band) {
            if !enforced.iter().any(|&winner| self.conflict(winner, id)) {
                enforced.push(id);
            }
        }
        enforced
    }
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceWorkloadPowerProfileGetCurrentProfiles(
    device: nvmlDevice_t,
    out: &mut Current,
) -> nvmlReturn_t {
    let function = "nvmlDeviceWorkloadPowerProfileGetCurrentProfiles";
    code(accept::<Current>(out.version).and_then(|()| {
        let profiles = get(function, device, |gpu| gpu.workload_profiles.clone())?;
        out.enforcedProfilesMask = mask(profiles.enforced());
        out.perfProfilesMask = mask(profiles.offered);
        out.requestedProfilesMask = mask(profiles.requested);
        Ok(())
    }))
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceWorkloadPowerProfileGetProfilesInfo(
    device: nvmlDevice_t,
    out: &mut Info,
) -> nvmlReturn_t {
    let function = "nvmlDeviceWorkloadPowerProfileGetProfilesInfo";
    code(accept::<Info>(out.version).and_then(|()| {
        let profiles = get(function, device, |gpu| gpu.workload_profiles.clone())?;
        for (entry, &id) in out.perfProfile.iter_mut().zip(&profiles.offered) {
            entry.profileId = id;
            entry.priority = id;
            entry.conflictingMask = mask((0..255).filter(|&other| profiles.conflict(id, other)));
        }
        out.perfProfilesMask = mask(profiles.offered);
        Ok(())
    }))
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceWorkloadPowerProfileSetRequestedProfiles(
    device: nvmlDevice_t,
    given: &Requested,
) -> nvmlReturn_t {
    let function = "nvmlDeviceWorkloadPowerProfileSetRequestedProfiles";
    code(update(function, device, given, true))
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceWorkloadPowerProfileClearRequestedProfiles(
    device: nvmlDevice_t,
    given: &Requested,
) -> nvmlReturn_t {
    let function = "nvmlDeviceWorkloadPowerProfileClearRequestedProfiles";
    code(update(function, device, given, false))
}

/// Both calls leave the requests that `given` does not name.
fn update(function: &str, device: nvmlDevice_t, given: &Requested, adds: bool) -> Answer {
    accept::<Requested>(given.version)?;
    let ids = ids(given.requestedProfilesMask);
    set(function, device, &ids, |gpu| {
        let profiles = gpu.workload_profiles.as_mut().ok_or(Error::NotSupported)?;
        require(ids.iter().all(|id| profiles.offered.contains(id)))?;
        if adds {
            profiles.requested.extend(&ids);
        } else {
            profiles.requested.retain(|id| !ids.contains(id));
        }
        Ok(())
    })
}
