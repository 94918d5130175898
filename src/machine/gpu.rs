//! The one list of GPUs: those that NVML lists, and those on the bus that it does not.

use serde::de::DeserializeOwned;

use super::{Machine, PciDevice};
use crate::host::nvml::{Call, Error, ErrorCause, GpuIdentity};
use crate::host::passes_through;

#[derive(Default)]
pub(super) struct GpuList<'a> {
    /// In NVML's order, which is the bus's, less the GPUs that a cgroup hides.
    pub listed: Vec<ListedGpu<'a>>,
    /// Those that only the bus shows.
    pub unlisted: Vec<&'a PciDevice>,
    /// All that the bus shows, listed or not.
    pub on_bus: Vec<&'a PciDevice>,
    /// Why NVML lists nothing. It may be that there is no GPU, and so no driver.
    pub nvml_error: Option<&'a Error>,
}

pub(super) struct ListedGpu<'a> {
    pub index: u32,
    pub identity: Result<&'a GpuIdentity, &'a Error>,
    pub device: Option<&'a PciDevice>,
}

/// Why a GPU, or any GPU, cannot be tuned from here.
#[derive(Debug, Clone)]
pub enum Unreachable {
    /// There is none, or none that is ours.
    Absent(String),
    /// It is the machine's, but not this job's.
    Hidden(String),
    Broken(String),
}

impl Unreachable {
    pub fn reason(&self) -> &str {
        match self {
            Self::Absent(why) | Self::Hidden(why) | Self::Broken(why) => why,
        }
    }
}

impl<'a> GpuList<'a> {
    fn new(on_bus: Vec<&'a PciDevice>, answers: &'a [Result<GpuIdentity, Error>]) -> Self {
        let identified: Vec<&GpuIdentity> = answers.iter().flatten().collect();
        let mut unclaimed = on_bus.clone();
        unclaimed.retain(|device| !identified.iter().any(|gpu| is_at(gpu, device)));
        // A GPU that gives no address is one of these, though nothing says which.
        let without_address = identified.iter().filter(|gpu| gpu.address.is_empty());
        let mut unclaimed = unclaimed.into_iter().skip(without_address.count());

        let mut listed = vec![];
        for (index, answer) in (0..).zip(answers) {
            let device = match answer {
                Ok(gpu) => on_bus.iter().copied().find(|device| is_at(gpu, device)),
                // NVML's order is the bus's, so the next one is the best guess.
                Err(_) => unclaimed.next(),
            };
            listed.push(ListedGpu {
                index,
                identity: answer.as_ref(),
                device,
            });
        }
        Self {
            listed,
            unlisted: unclaimed.collect(),
            on_bus,
            nvml_error: None,
        }
    }

    /// None unless NVML lists some GPU, and all that it lists answer.
    pub fn identities(&self) -> Option<Vec<&'a GpuIdentity>> {
        if self.listed.is_empty() {
            return None;
        }
        self.listed.iter().map(|gpu| gpu.identity.ok()).collect()
    }
}

fn is_at(gpu: &GpuIdentity, device: &PciDevice) -> bool {
    gpu.address == *device.address
}

impl Machine<'_> {
    /// Starts NVML, unless there is no sign of a GPU.
    pub(super) fn gpu_list(&self) -> GpuList<'_> {
        if !self.may_have_gpus() {
            return GpuList::default();
        }
        let on_bus = self.or_gap(self.pci_gpus());
        match self.host.nvml.gpus() {
            Ok(answers) => GpuList::new(on_bus, answers),
            Err(error) => GpuList {
                nvml_error: Some(error),
                ..GpuList::new(on_bus, &[])
            },
        }
    }

    /// Sandboxes and WSL show a GPU's device file but no PCI bus.
    fn may_have_gpus(&self) -> bool {
        let bus_shows_none = self.pci_gpus().is_ok_and(|gpus| gpus.is_empty());
        self.host.nvml.is_named()
            || !bus_shows_none
            || self.has_driver_device()
            || self.has("/dev/dxg")
    }

    pub(super) fn has_driver_device(&self) -> bool {
        self.has("/dev/nvidiactl")
    }

    /// The GPUs as tuners see them. Never empty.
    pub fn gpus(&self) -> Vec<Result<&GpuIdentity, Unreachable>> {
        if let Err(unreadable) = self.pci_gpus() {
            return vec![Err(Unreachable::Broken(unreadable.to_string()))];
        }
        let list = self.gpu_list();
        let ours_on_bus = list
            .on_bus
            .iter()
            .filter(|gpu| !self.is_passed_through(gpu));
        let expected = ours_on_bus.count();
        if let Some(error) = list.nvml_error
            && (expected > 0 || self.has_driver_device())
        {
            let why = format!("a GPU is there, but NVML does not work: {error}");
            return vec![Err(Unreachable::Broken(why))];
        }

        let mut gpus = vec![];
        for gpu in &list.listed {
            gpus.push(match gpu.identity {
                Ok(identity) => Ok(identity),
                Err(error)
                    if error.cause() == ErrorCause::NoPermission && self.job_hides_gpus() =>
                {
                    Err(Unreachable::Hidden(format!(
                        "GPU {} is not this job's",
                        gpu.index
                    )))
                }
                Err(error) => Err(Unreachable::Broken(format!("GPU {}: {error}", gpu.index))),
            });
        }
        if expected > list.listed.len() {
            gpus.push(Err(
                self.why_unlisted(expected - list.listed.len(), expected)
            ));
        }
        if gpus.is_empty() {
            gpus.push(Err(Unreachable::Absent("no NVIDIA GPU".to_owned())));
        }
        gpus
    }

    /// Whether the bus has a GPU that is this machine's to drive.
    pub fn needs_gpu_driver(&self) -> bool {
        let on_bus = self.or_gap(self.pci_gpus());
        on_bus.iter().any(|gpu| !self.is_passed_through(gpu))
    }

    pub(super) fn is_passed_through(&self, device: &PciDevice) -> bool {
        self.driver_of(device)
            .as_deref()
            .is_some_and(passes_through)
    }

    fn why_unlisted(&self, unlisted: usize, expected: usize) -> Unreachable {
        let count = format!("{unlisted} of the {expected} GPUs on PCI");
        if self.host.has_host_mounts() {
            Unreachable::Broken(format!(
                "this container cannot check {count}; add --skip gpu"
            ))
        } else if self.host.looks_like_container() {
            Unreachable::Absent(format!("this container does not see {count}"))
        } else if self.job_hides_gpus() {
            Unreachable::Hidden(format!("this Slurm job does not see {count}"))
        } else {
            Unreachable::Broken(format!("NVML does not list {count}"))
        }
    }

    /// Whether a Slurm job explains every GPU that NVML does not show. It does not if the job
    /// lacks one that it was given, or if the driver has not taken one.
    pub fn job_hides_gpus(&self) -> bool {
        let Some(job) = self.host.slurm_job() else {
            return false;
        };
        let list = self.gpu_list();
        for gpu in &list.unlisted {
            if self.driver_of(gpu).as_deref() != Some("nvidia") && !self.is_passed_through(gpu) {
                return false;
            }
        }
        let mut shown = 0;
        for gpu in list.listed.iter().filter_map(|gpu| gpu.identity.ok()) {
            // Slurm then counts instances.
            if self.ask(gpu, Call::MigEnabled) == Ok(true) {
                return true;
            }
            shown += 1;
        }
        job.gpus.is_none_or(|given| shown >= given)
    }

    pub fn ask<T: DeserializeOwned>(&self, gpu: &GpuIdentity, call: Call) -> Result<T, Error> {
        self.host.nvml.ask(gpu.index, call)
    }
}
