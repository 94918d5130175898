//! NVIDIA's workload power profiles, which data-centre GPUs have from Blackwell on.

use super::gpu::{out_of_range, uuid_of};
use crate::host::nvml::{Call, CurrentProfiles, GpuIdentity, ProfileConflicts, ProfileMask};
use crate::knob::Value;
use crate::knob::kinds::workload_profiles::{ProfileNames, WorkloadProfiles};
use crate::machine::Machine;
use crate::target::{Obstacle, Rule, Setting};

pub fn profiles(rule: &Rule, gpu: &GpuIdentity, machine: &Machine) -> Result<Setting, Obstacle> {
    let ProfileNames(wanted) = rule.value.parse()?;
    let CurrentProfiles { offered, .. } = machine.ask(gpu, Call::CurrentProfiles)?;
    if offered.is_empty() {
        return Err(Obstacle::unsupported(
            "this GPU has no workload power profiles",
        ));
    }
    let lacking = wanted.without(offered);
    if !lacking.is_empty() {
        let accepts = format!("the workload profiles {}", ProfileNames(offered));
        let hint = "choose among those";
        return Err(out_of_range(gpu, &accepts, ProfileNames(lacking), hint));
    }
    if wanted.ids().count() > 1 {
        require_compatible(gpu, wanted, &machine.ask(gpu, Call::ProfileConflicts)?)?;
    }
    let knob = WorkloadProfiles {
        uuid: uuid_of(gpu)?,
    };
    Ok(rule.set(knob, Value::new(ProfileNames(wanted))))
}

/// The driver would take both of two that conflict, and enforce only one.
fn require_compatible(
    gpu: &GpuIdentity,
    wanted: ProfileMask,
    conflicts: &ProfileConflicts,
) -> Result<(), Obstacle> {
    for id in wanted.ids() {
        for &other in conflicts.get(&id).into_iter().flatten() {
            if other != id && wanted.contains(other) {
                let message = format!(
                    "GPU {} ({}) cannot have the workload profiles {} and {} at once",
                    gpu.index,
                    gpu.name,
                    ProfileNames::name(id),
                    ProfileNames::name(other)
                );
                return Err(Obstacle::refused(message, "keep one of the two"));
            }
        }
    }
    Ok(())
}
