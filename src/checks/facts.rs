//! What the checks are given, and the questions that several of them ask of it.

use super::Verdict;
use super::topology::Subject;
use crate::host::Hints;
use crate::host::nvml::{Details, FabricRegistration, Query};
use crate::machine::inventory::{GpuFacts, Health, Inventory, Version};
use crate::units::Megahertz;

pub(super) const NVLINK_5_BOARDS: &[&str] = &["B200", "B300"];
pub(super) const NVL72_TRAYS: &[&str] = &["GB200", "GB300"];
/// How many GPUs a switched board has.
pub(super) const WHOLE_BOARD: usize = 8;

pub struct Facts<'a> {
    pub machine: &'a Inventory,
    pub health: &'a Health,
    pub clock_caps: &'a [ClockCap],
    /// How many GPUs the journal has settings of, all made since this boot.
    pub tuned_gpus: usize,
    pub topology: Option<&'a Subject>,
    pub hints: &'a Hints,
}

/// A cap that we, or a unit, have set on one GPU's clock.
pub struct ClockCap {
    pub uuid: String,
    /// None if a script works it out as it runs.
    pub max: Option<Megahertz>,
    /// None for one that is in the journal.
    pub unit: Option<String>,
}

impl Facts<'_> {
    /// Those of each GPU for which NVML answered.
    pub(super) fn gpu_details(&self) -> impl Iterator<Item = &Details> {
        let gpus = &self.machine.gpus;
        gpus.iter().filter_map(|gpu| gpu.details.as_ref())
    }

    /// Those of each GPU of this model, itself included.
    pub(super) fn details_of_model(&self, gpu: &GpuFacts) -> impl Iterator<Item = &Details> {
        let twins = self.machine.gpus.iter().filter(|it| it.name == gpu.name);
        twins.filter_map(|twin| twin.details.as_ref())
    }

    pub(super) fn any_gpu_answers(&self) -> bool {
        self.gpu_details().next().is_some()
    }

    /// The worst verdict on any GPU that answers. `judge` gives none where NVML gave no value:
    /// then either one of `queries` failed, or the GPU lacks the feature.
    pub(super) fn each_gpu(
        &self,
        queries: &[Query],
        judge: impl Fn(&GpuFacts, &Details) -> Option<Verdict>,
    ) -> Verdict {
        let mut verdicts = vec![];
        for gpu in &self.machine.gpus {
            let Some(details) = &gpu.details else {
                continue;
            };
            let mut verdict = judge(gpu, details).unwrap_or_else(|| no_value(details, queries));
            if verdict.is_problem() {
                verdict = verdict.about(&gpu.label());
            }
            verdicts.push(verdict);
        }
        Verdict::worst(verdicts).unwrap_or_else(|| self.without_gpu())
    }

    /// What can be said when no GPU answers. That fault is reported once, by gpu.visible.
    pub(super) fn without_gpu(&self) -> Verdict {
        if self.machine.gpus.is_empty() && self.machine.nvml_error.is_none() {
            Verdict::not_applicable("no NVIDIA GPU")
        } else if self.health.job_hides_gpus && self.machine.nvml_error.is_none() {
            Verdict::not_applicable("this Slurm job has no GPU")
        } else {
            Verdict::not_checked("no GPU answers")
        }
    }

    pub(super) fn has_model(&self, models: &[&str]) -> bool {
        self.machine.gpus.iter().any(|gpu| gpu.is_model(models))
    }

    pub(super) fn gives_all_gpus_to_vms(&self) -> bool {
        let gpus = &self.machine.gpus;
        !gpus.is_empty() && gpus.iter().all(GpuFacts::is_passed_through)
    }

    pub(super) fn fabrics(&self) -> impl Iterator<Item = &FabricRegistration> {
        self.gpu_details().filter_map(|gpu| gpu.fabric.as_ref())
    }

    pub(super) fn has_nvlink_to_other_nodes(&self) -> bool {
        self.fabrics().any(|fabric| fabric.cluster_uuid.is_some())
    }

    pub(super) fn nvswitches_on_pci(&self) -> usize {
        const OTHER_BRIDGE: &str = "0680";
        let devices = self.machine.pci.iter();
        let switches = devices.filter(|it| it.id.is_nvidia() && it.class == OTHER_BRIDGE);
        switches.count()
    }

    /// Whether a VM shows what only a whole board of eight GPUs comes with.
    pub(super) fn is_vm_of_a_whole_board(&self) -> bool {
        // No whole board has fewer switches on PCI, and no slice has as many.
        if self.nvswitches_on_pci() >= 4 {
            return self.is_virtual();
        }
        // Azure shows no switch, and gives eight rails only to a whole board.
        let rails = self.machine.rdma.iter().filter(|it| it.is_infiniband());
        self.machine.provenance.hypervisor.as_deref() == Some("Hyper-V")
            && rails.count() >= WHOLE_BOARD
    }

    /// `address` may leave out the function, as the driver's log does.
    pub(super) fn can_drive_a_display(&self, address: &str) -> bool {
        const VGA: &str = "0300";
        let mut devices = self.machine.pci.iter();
        devices.any(|device| device.address.starts_with(address) && device.class == VGA)
    }

    /// Whether its GPUs are on a board with NVSwitches that are this machine's to manage.
    pub(super) fn owns_switches(&self) -> bool {
        let gpus = &self.machine.gpus;
        if gpus.iter().all(GpuFacts::is_passed_through) {
            return false;
        }
        if self.nvswitches_on_pci() > 0 {
            return true;
        }
        // From NVLink 5 on, the switches are not on PCI. A slice of a board has them on its host.
        let fewest_gpus = if self.is_virtual() { WHOLE_BOARD } else { 2 };
        self.has_model(NVLINK_5_BOARDS) && gpus.len() >= fewest_gpus
    }

    /// `name` is without its `NVreg_`.
    pub(super) fn driver_parameter(&self, name: &str) -> Option<&str> {
        let parameters = self.machine.software.driver_parameters.as_ref()?;
        parameters.get(name).map(String::as_str)
    }

    pub(super) fn is_installed(&self, component: &str) -> bool {
        self.machine.software.components.contains_key(component)
    }

    /// False if the kernel's version is unknown.
    pub(super) fn kernel_is_before(&self, major: u32, minor: u32) -> bool {
        let Some(release) = &self.machine.software.kernel else {
            return false;
        };
        Version(release.clone()).is_before(&[major, minor])
    }

    pub(super) fn is_virtual(&self) -> bool {
        self.machine.provenance.hypervisor.is_some()
    }

    pub(super) fn has_active_rdma(&self) -> bool {
        self.machine
            .rdma
            .iter()
            .any(|port| port.active && port.is_for_jobs())
    }
}

fn no_value(details: &Details, queries: &[Query]) -> Verdict {
    for error in &details.errors {
        if queries.contains(&error.query) {
            return Verdict::unknown(error.to_string(), "see gpu.visible");
        }
    }
    Verdict::not_applicable("these GPUs do not have it")
}
