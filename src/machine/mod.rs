//! What this machine is. Facts are read when first asked for, so a command pays only for what it uses.

mod cpu;
mod cpufreq;
mod devices;
mod gaps;
mod gpu;
pub mod inventory;
mod memory;
mod owners;
mod pci;
mod platform;
pub mod topology;

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;

use crate::host::{Host, Reading, Unreadable};
use crate::knob::{Fault, Knob, Value};
use crate::units::Bytes;

pub use cpu::CoreType;
pub use cpufreq::Policy;
pub use devices::Module;
pub use gpu::Unreachable;
pub use owners::Claim;
pub use pci::{PciDevice, PciId};
pub use platform::MachineIdentity;

pub struct Machine<'h> {
    pub host: &'h Host,
    pci: OnceCell<Reading<Vec<PciDevice>>>,
    policies: OnceCell<Reading<Vec<Policy>>>,
    core_types: OnceCell<Reading<Vec<CoreType>>>,
    cpu_memory: OnceCell<Reading<Option<Bytes>>>,
    cpuinfo: OnceCell<Reading<String>>,
    gaps: RefCell<BTreeMap<String, Unreadable>>,
}

/// A fact that is read once. If that failed, every caller hears of it.
fn once<T>(cell: &OnceCell<Reading<T>>, read: impl FnOnce() -> Reading<T>) -> Reading<&T> {
    cell.get_or_init(read).as_ref().map_err(Unreadable::clone)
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
            gaps: RefCell::default(),
        }
    }

    pub fn is_same_file(&self, a: &str, b: &str) -> bool {
        self.host
            .resolve(a)
            .is_ok_and(|a| self.host.resolve(b).is_ok_and(|b| a == b))
    }

    pub fn read(&self, knob: &Knob) -> Result<Value, Fault> {
        knob.read(self.host)
    }

    /// `NVIDIA DGX Spark · 20 CPUs · 119.7 GiB unified · 1 × GB10`
    pub fn summary(&self) -> String {
        let cpus = self.or_gap(self.online_cpus()).len();
        let unified = if self.or_gap(self.has_unified_memory()) {
            " unified"
        } else {
            ""
        };
        let mut models: Vec<String> = self
            .or_gap(self.pci_gpus())
            .iter()
            .map(|gpu| gpu.id.model())
            .collect();
        models.sort();
        let gpus = models
            .chunk_by(|a, b| a == b)
            .map(|same| format!("{} × {}", same.len(), same[0]));
        let parts = [
            self.product(),
            (cpus > 0).then(|| format!("{cpus} CPU{}", if cpus == 1 { "" } else { "s" })),
            self.or_gap(self.cpu_memory())
                .map(|size| format!("{}{unified}", size.rounded())),
        ];
        parts
            .into_iter()
            .flatten()
            .chain(gpus)
            .collect::<Vec<_>>()
            .join(" · ")
    }
}
