//! What this machine is. Facts are read when first asked for, so a command pays only for what it uses.

mod cpu;
mod cpufreq;
mod devices;
mod gpu;
pub mod inventory;
mod limits;
mod memory;
mod owners;
mod pci;
mod platform;
mod systemd;
pub mod topology;

use std::cell::OnceCell;

use crate::host::Host;
use crate::knob::{Knob, Value};
use crate::units::Bytes;

pub use cpu::CoreType;
pub use cpufreq::Policy;
pub use devices::Module;
pub use gpu::Unreachable;
pub use owners::Claim;
pub use pci::{PciDevice, PciId};
pub use platform::Identity;

pub struct Machine<'h> {
    host: &'h Host,
    pci: OnceCell<Vec<PciDevice>>,
    policies: OnceCell<Vec<Policy>>,
    core_types: OnceCell<Vec<CoreType>>,
    cpu_memory: OnceCell<Option<Bytes>>,
    cpuinfo: OnceCell<String>,
}

impl<'h> Machine<'h> {
    pub fn new(host: &'h Host) -> Self {
        Self {
            host,
            pci: OnceCell::new(),
            policies: OnceCell::new(),
            core_types: OnceCell::new(),
            cpu_memory: OnceCell::new(),
            cpuinfo: OnceCell::new(),
        }
    }

    pub fn has(&self, path: &str) -> bool {
        self.host.exists(path)
    }

    pub fn is_same_file(&self, a: &str, b: &str) -> bool {
        self.host.resolve(a).is_ok_and(|a| self.host.resolve(b).is_ok_and(|b| a == b))
    }

    pub fn read(&self, knob: &Knob) -> Option<Value> {
        knob.read(self.host).ok()
    }

    /// Whether there is a running kernel to mount things in and load modules into.
    pub fn is_live(&self) -> bool {
        self.host.is_live()
    }

    /// `NVIDIA DGX Spark · 20 CPUs · 119.7 GiB unified · 1 × GB10`
    pub fn summary(&self) -> String {
        let cpus = self.online_cpus().len();
        let unified = if self.has_unified_memory() { " unified" } else { "" };
        let mut models: Vec<String> = self.pci_gpus().map(|gpu| gpu.id.model()).collect();
        models.sort();
        let gpus = models.chunk_by(|a, b| a == b).map(|same| format!("{} × {}", same.len(), same[0]));
        let parts = [
            self.product(),
            (cpus > 0).then(|| format!("{cpus} CPU{}", if cpus == 1 { "" } else { "s" })),
            self.cpu_memory().map(|size| format!("{}{unified}", size.rounded())),
        ];
        parts.into_iter().flatten().chain(gpus).collect::<Vec<_>>().join(" · ")
    }
}
