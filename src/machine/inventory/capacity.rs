//! Memory, and how large a model fits in it.

use schemars::JsonSchema;
use serde::Serialize;

use super::Gpu;
use crate::machine::Machine;
use crate::units::Bytes;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MemoryKind {
    /// One memory for CPU and GPU.
    Unified,
    /// Two memories, each of which both can address.
    Coherent,
    Separate,
    CpuOnly,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Memory {
    pub kind: MemoryKind,
    /// Without GPU memory that shows as NUMA nodes.
    pub cpu_bytes: Option<Bytes>,
    pub cpu_available_bytes: Option<Bytes>,
    /// Available without reclaiming the page cache.
    pub cpu_free_bytes: Option<Bytes>,
    pub gpu_node_bytes: Bytes,
    pub gpu_bytes: Option<Bytes>,
    pub swap_bytes: Option<Bytes>,
    pub huge_pages: Vec<HugePages>,
    pub model_on_gpu: Option<Fits>,
    pub model_with_cpu: Option<Fits>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct HugePages {
    pub page_bytes: Bytes,
    pub count: u64,
}

/// The largest models whose weights fit in what is usable now, in billions of parameters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Fits {
    pub usable_bytes: Bytes,
    pub fp16: u64,
    pub fp8: u64,
    pub fp4: u64,
}

impl Fits {
    fn new(usable: Bytes) -> Self {
        let billions = |bits: u64| usable.0 / (bits * 125_000_000);
        Self {
            usable_bytes: usable,
            fp16: billions(16),
            fp8: billions(8),
            fp4: billions(4),
        }
    }
}

impl Machine<'_> {
    pub fn memory(&self, gpus: &[Gpu]) -> Memory {
        let gpu_node_bytes = self.or_gap(self.on_cpuless_nodes("MemTotal"));
        let kind = match gpus {
            _ if self.or_gap(self.has_unified_memory())
                || gpus.iter().any(|gpu| gpu.is_model(&["GB10"])) =>
            {
                MemoryKind::Unified
            }
            _ if gpus
                .iter()
                .any(|gpu| gpu.is_superchip() || gpu.memory_online == Some(true)) =>
            {
                MemoryKind::Coherent
            }
            // The driver's own files can show coherent GPUs that neither PCI nor NVML does.
            [] if gpu_node_bytes.0 > 0 && !self.names("/proc/driver/nvidia/gpus").is_empty() => {
                MemoryKind::Coherent
            }
            [] => MemoryKind::CpuOnly,
            _ => MemoryKind::Separate,
        };
        // Some stacks give a GB10 the machine's memory as its own.
        let of_gpus = |size: fn(&crate::host::nvml::Details) -> Option<Bytes>| {
            let total: Bytes = gpus
                .iter()
                .filter_map(|gpu| size(gpu.details.as_ref()?))
                .sum();
            Some(total).filter(|_| {
                kind != MemoryKind::Unified
                    && gpus
                        .iter()
                        .any(|gpu| gpu.details.as_ref().and_then(size).is_some())
            })
        };
        let available = self.or_gap(self.available_cpu_memory());
        let on_gpu = if kind == MemoryKind::Unified {
            available
        } else {
            of_gpus(|it| it.free_memory_bytes)
        };
        let with_cpu = if kind == MemoryKind::Unified {
            available
        } else {
            available.map(|cpu| [cpu].into_iter().chain(on_gpu).sum())
        };
        let pools = self.or_gap(self.pools());
        let by_size = pools.chunk_by(|a, b| a.page == b.page);
        Memory {
            kind,
            cpu_bytes: self.or_gap(self.cpu_memory()),
            cpu_available_bytes: available,
            cpu_free_bytes: self
                .or_gap(self.meminfo("MemFree"))
                .map(|free| free.minus(self.or_gap(self.on_cpuless_nodes("MemFree")))),
            // Elsewhere, a node without CPUs is CXL or the like.
            gpu_node_bytes: if kind == MemoryKind::Coherent {
                gpu_node_bytes
            } else {
                Bytes(0)
            },
            gpu_bytes: of_gpus(|it| it.memory_bytes),
            swap_bytes: self.or_gap(self.meminfo("SwapTotal")),
            huge_pages: by_size
                .map(|same| HugePages {
                    page_bytes: same[0].page,
                    count: same
                        .iter()
                        .map(|pool| self.or_gap(self.pages_in(*pool)))
                        .sum(),
                })
                .collect(),
            model_on_gpu: on_gpu.map(Fits::new),
            model_with_cpu: with_cpu.map(Fits::new),
        }
    }
}
