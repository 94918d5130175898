//! Memory and huge pages. On Grace, nodes without CPUs are GPU memory, and MemTotal counts them.

use super::{Machine, PciId};
use crate::knob::Pool;
use crate::units::{Bytes, IdSet};

const NODES: &str = "/sys/devices/system/node";

/// A field of /proc/meminfo, or of a node's, whose lines start with `Node 0`.
fn field(meminfo: &str, name: &str) -> Option<Bytes> {
    let mut words = meminfo.split_whitespace().skip_while(|word| word.strip_suffix(':') != Some(name));
    words.nth(1)?.parse().ok().map(Bytes::from_kib)
}

impl Machine<'_> {
    pub fn meminfo(&self, name: &str) -> Option<Bytes> {
        field(&self.host.text("/proc/meminfo")?, name)
    }

    pub fn node_meminfo(&self, node: u32, name: &str) -> Option<Bytes> {
        field(&self.host.text(&format!("{NODES}/node{node}/meminfo"))?, name)
    }

    pub fn nodes(&self) -> IdSet {
        self.host.numbered(NODES, "node").into_iter().collect()
    }

    pub fn node_cpus(&self, node: u32) -> IdSet {
        self.host.parsed(&format!("{NODES}/node{node}/cpulist")).unwrap_or_default()
    }

    pub fn cpu_nodes(&self) -> IdSet {
        let by_cpu_list = || self.nodes().iter().copied().filter(|node| !self.node_cpus(*node).is_empty()).collect();
        self.host.parsed(&format!("{NODES}/has_cpu")).unwrap_or_else(by_cpu_list)
    }

    /// The sum of a field over the nodes without CPUs.
    pub fn on_cpuless_nodes(&self, name: &str) -> Bytes {
        self.nodes().difference(&self.cpu_nodes()).filter_map(|node| self.node_meminfo(*node, name)).sum()
    }

    pub fn cpu_memory(&self) -> Option<Bytes> {
        *self.cpu_memory.get_or_init(|| {
            let nodes: Option<Bytes> = self.cpu_nodes().iter().map(|node| self.node_meminfo(*node, "MemTotal")).sum();
            let total = self.meminfo("MemTotal");
            // Some kernels leave part of what was freed at boot out of the nodes' totals.
            if self.nodes() == self.cpu_nodes() { total.or(nodes) } else { nodes.or(total) }.filter(|size| size.0 > 0)
        })
    }

    pub fn available_cpu_memory(&self) -> Option<Bytes> {
        Some(self.meminfo("MemAvailable")?.minus(self.on_cpuless_nodes("MemFree")))
    }

    /// The tightest limit on this process's cgroup and those above it.
    pub fn cgroup_memory_limit(&self) -> Option<Bytes> {
        let own = self.host.text("/proc/self/cgroup")?;
        let path = own.lines().find_map(|line| line.strip_prefix("0::"))?;
        std::path::Path::new(path)
            .ancestors()
            .filter_map(|group| self.host.parsed(&format!("/sys/fs/cgroup{}/memory.max", group.display())))
            .map(Bytes)
            .min()
    }

    /// Whether the GPU has no memory but the CPU's.
    pub fn has_unified_memory(&self) -> bool {
        self.pci_gpus().any(|gpu| gpu.id == PciId::GB10)
            || self
                .dmi("product_family")
                .is_some_and(|family| family.replace('_', " ").eq_ignore_ascii_case("DGX Spark"))
    }

    /// Every pool, of every size, on the nodes that have both CPUs and memory.
    pub fn pools(&self) -> Vec<Pool> {
        let on = |node| {
            let size = |name: &String| name.strip_prefix("hugepages-")?.parse().ok();
            self.host
                .list(&Pool::folder(node))
                .iter()
                .filter_map(size)
                .map(|page| Pool { page, node })
                .collect::<Vec<_>>()
        };
        let has_memory = |node: &u32| self.node_meminfo(*node, "MemTotal") != Some(Bytes(0));
        let mut pools: Vec<Pool> =
            self.cpu_nodes().iter().copied().filter(has_memory).flat_map(|node| on(Some(node))).collect();
        if pools.is_empty() && self.nodes().len() <= 1 {
            pools = on(None);
        }
        pools.sort();
        pools
    }

    pub fn pages_in(&self, pool: Pool) -> u64 {
        pool.read(self.host).unwrap_or(0)
    }
}
