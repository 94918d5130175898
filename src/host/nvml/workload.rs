//! The calls for workload power profiles, which nvml-wrapper lacks.

#![allow(unsafe_code)]

use std::collections::{BTreeMap, BTreeSet};
use std::mem::zeroed;

use nvml_wrapper::Device;
use nvml_wrapper::error::{NvmlError, nvml_sym, nvml_try};
use nvml_wrapper_sys::bindings as sys;
use serde::{Deserialize, Serialize};

/// NVML's mask of 255 bits, in which bit n stands for the profile with id n.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProfileMask([u32; 8]);

impl ProfileMask {
    pub fn insert(&mut self, id: u8) {
        self.0[usize::from(id / 32)] |= 1 << (id % 32);
    }

    pub fn contains(self, id: u8) -> bool {
        self.0[usize::from(id / 32)] & (1 << (id % 32)) != 0
    }

    pub fn ids(self) -> impl Iterator<Item = u8> {
        (0..=u8::MAX).filter(move |&id| self.contains(id))
    }

    pub fn without(self, others: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] & !others.0[word]))
    }

    pub fn is_empty(self) -> bool {
        self == Self::default()
    }
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct CurrentProfiles {
    pub offered: ProfileMask,
    pub requested: ProfileMask,
    /// What the GPU has made of all requests, its BMC's too.
    pub enforced: ProfileMask,
}

/// For a profile's id, those that cannot be in force beside it.
pub type ProfileConflicts = BTreeMap<u8, BTreeSet<u8>>;

/// A versioned struct begins with its own size and number.
fn version_1<T>() -> u32 {
    size_of::<T>() as u32 | (1 << 24)
}

pub fn current(gpu: &Device) -> Result<CurrentProfiles, NvmlError> {
    type Current = sys::nvmlWorkloadPowerProfileCurrentProfiles_v1_t;
    let library = gpu.nvml().lib();
    let call = nvml_sym(
        library
            .nvmlDeviceWorkloadPowerProfileGetCurrentProfiles
            .as_ref(),
    )?;
    // SAFETY: the struct holds only numbers, for which all zeroes is a value.
    let mut current: Current = unsafe { zeroed() };
    current.version = version_1::<Current>();
    // SAFETY: the handle lives as long as `gpu`, and `current` is the struct that this call fills.
    nvml_try(unsafe { call(gpu.handle(), &raw mut current) })?;
    Ok(CurrentProfiles {
        offered: ProfileMask(current.perfProfilesMask.mask),
        requested: ProfileMask(current.requestedProfilesMask.mask),
        enforced: ProfileMask(current.enforcedProfilesMask.mask),
    })
}

pub fn conflicts(gpu: &Device) -> Result<ProfileConflicts, NvmlError> {
    type Info = sys::nvmlWorkloadPowerProfileProfilesInfo_v1_t;
    let library = gpu.nvml().lib();
    let call = nvml_sym(
        library
            .nvmlDeviceWorkloadPowerProfileGetProfilesInfo
            .as_ref(),
    )?;
    // SAFETY: the struct holds only numbers, for which all zeroes is a value.
    let mut info: Info = unsafe { zeroed() };
    info.version = version_1::<Info>();
    for profile in &mut info.perfProfile {
        profile.version = version_1::<sys::nvmlWorkloadPowerProfileInfo_v1_t>();
    }
    // SAFETY: the handle lives as long as `gpu`, and `info` is the struct that this call fills.
    nvml_try(unsafe { call(gpu.handle(), &raw mut info) })?;

    // nvml.h does not say where in the array a profile stands. An unused entry adds nothing.
    let mut conflicts = ProfileConflicts::new();
    for profile in &info.perfProfile {
        if let Ok(id) = u8::try_from(profile.profileId) {
            let others = ProfileMask(profile.conflictingMask.mask).ids();
            conflicts.entry(id).or_default().extend(others);
        }
    }
    Ok(conflicts)
}

/// Adds to the requested profiles, and leaves the others among them.
pub fn request(gpu: &Device, profiles: ProfileMask) -> Result<(), NvmlError> {
    let library = gpu.nvml().lib();
    let call = nvml_sym(
        library
            .nvmlDeviceWorkloadPowerProfileSetRequestedProfiles
            .as_ref(),
    )?;
    let mut argument = requested(profiles);
    // SAFETY: the handle lives as long as `gpu`, and `argument` is the struct that this call takes.
    nvml_try(unsafe { call(gpu.handle(), &raw mut argument) })
}

pub fn clear(gpu: &Device, profiles: ProfileMask) -> Result<(), NvmlError> {
    let library = gpu.nvml().lib();
    let call = nvml_sym(
        library
            .nvmlDeviceWorkloadPowerProfileClearRequestedProfiles
            .as_ref(),
    )?;
    let mut argument = requested(profiles);
    // SAFETY: the handle lives as long as `gpu`, and `argument` is the struct that this call takes.
    nvml_try(unsafe { call(gpu.handle(), &raw mut argument) })
}

fn requested(ProfileMask(mask): ProfileMask) -> sys::nvmlWorkloadPowerProfileRequestedProfiles_t {
    sys::nvmlWorkloadPowerProfileRequestedProfiles_v1_t {
        version: version_1::<sys::nvmlWorkloadPowerProfileRequestedProfiles_v1_t>(),
        requestedProfilesMask: sys::nvmlMask255_t { mask },
    }
}
