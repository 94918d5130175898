//! Memory and huge pages. On Grace, nodes without CPUs are GPU memory, and MemTotal counts them.

use super::{Machine, PciId, once};
use crate::host::{Reading, Unreadable};
use crate::knob::Pool;
use crate::units::{Bytes, IdSet, Percent};

const NODES: &str = "/sys/devices/system/node";
const LEAST_LEFT_AVAILABLE: Percent = Percent(5);

/// A field of /proc/meminfo, or of a node's, whose lines start with `Node 0`.
fn field(meminfo: &str, name: &str) -> Option<Bytes> {
    let mut words = meminfo
        .split_whitespace()
        .skip_while(|word| word.strip_suffix(':') != Some(name));
    words.nth(1)?.parse().ok().map(Bytes::from_kib)
}

impl Machine<'_> {
    pub fn meminfo(&self, name: &str) -> Reading<Option<Bytes>> {
        Ok(self
            .host
            .text("/proc/meminfo")?
            .and_then(|text| field(&text, name)))
    }

    pub fn node_meminfo(&self, node: u32, name: &str) -> Reading<Option<Bytes>> {
        Ok(self
            .host
            .text(&format!("{NODES}/node{node}/meminfo"))?
            .and_then(|text| field(&text, name)))
    }

    pub fn nodes(&self) -> Reading<IdSet> {
        Ok(self.host.numbered(NODES, "node")?.into_iter().collect())
    }

    pub fn node_cpus(&self, node: u32) -> Reading<IdSet> {
        Ok(self
            .host
            .parsed(&format!("{NODES}/node{node}/cpulist"))?
            .unwrap_or_default())
    }

    pub fn cpu_nodes(&self) -> Reading<IdSet> {
        if let Some(nodes) = self.host.parsed(&format!("{NODES}/has_cpu"))? {
            return Ok(nodes);
        }
        let mut nodes = vec![];
        for &node in self.nodes()?.iter() {
            if !self.node_cpus(node)?.is_empty() {
                nodes.push(node);
            }
        }
        Ok(nodes.into_iter().collect())
    }

    /// The sum of a field over the nodes without CPUs.
    pub fn on_cpuless_nodes(&self, name: &str) -> Reading<Bytes> {
        let mut sizes = vec![];
        for &node in self.nodes()?.difference(&*self.cpu_nodes()?) {
            sizes.extend(self.node_meminfo(node, name)?);
        }
        Ok(sizes.into_iter().sum())
    }

    pub fn cpu_memory(&self) -> Reading<Option<Bytes>> {
        once(&self.cpu_memory, || self.read_cpu_memory()).copied()
    }

    fn read_cpu_memory(&self) -> Reading<Option<Bytes>> {
        let cpu_nodes = self.cpu_nodes()?;
        let on_nodes = cpu_nodes
            .iter()
            .map(|node| self.node_meminfo(*node, "MemTotal"));
        let on_nodes: Option<Bytes> = on_nodes.collect::<Reading<Vec<_>>>()?.into_iter().sum();
        let total = self.meminfo("MemTotal")?;
        // Some kernels leave part of what was freed at boot out of the nodes' totals.
        let memory = if self.nodes()? == cpu_nodes {
            total.or(on_nodes)
        } else {
            on_nodes.or(total)
        };
        Ok(memory.filter(|size| size.0 > 0))
    }

    pub fn available_cpu_memory(&self) -> Reading<Option<Bytes>> {
        let on_gpus = self.on_cpuless_nodes("MemFree")?;
        Ok(self
            .meminfo("MemAvailable")?
            .map(|available| available.minus(on_gpus)))
    }

    /// The tightest limit on this process's cgroup and those above it.
    pub fn cgroup_memory_limit(&self) -> Option<Bytes> {
        let own = self.text("/proc/self/cgroup");
        let path = own.lines().find_map(|line| line.strip_prefix("0::"))?;
        std::path::Path::new(path)
            .ancestors()
            .filter_map(|group| {
                self.value(&format!("/sys/fs/cgroup{}/memory.max", group.display()))
            })
            .map(Bytes)
            .min()
    }

    /// Whether the GPU has no memory but the CPU's.
    pub fn has_unified_memory(&self) -> Reading<bool> {
        if self.pci_gpus()?.iter().any(|gpu| gpu.id == PciId::GB10) {
            return Ok(true);
        }
        let family = self.dmi("product_family")?.unwrap_or_default();
        Ok(family.replace('_', " ").eq_ignore_ascii_case("DGX Spark"))
    }

    /// Every pool, of every size, on the nodes that have both CPUs and memory.
    pub fn pools(&self) -> Reading<Vec<Pool>> {
        let mut pools = vec![];
        for &node in self.cpu_nodes()?.iter() {
            if self.node_meminfo(node, "MemTotal")? != Some(Bytes(0)) {
                pools.extend(self.pools_on(Some(node))?);
            }
        }
        if pools.is_empty() && self.nodes()?.len() <= 1 {
            pools = self.pools_on(None)?;
        }
        pools.sort();
        Ok(pools)
    }

    fn pools_on(&self, node: Option<u32>) -> Reading<Vec<Pool>> {
        let folders = self.host.list(&Pool::folder(node))?;
        let sizes = folders
            .iter()
            .filter_map(|name| name.strip_prefix("hugepages-")?.parse().ok());
        Ok(sizes.map(|page| Pool { page, node }).collect())
    }

    pub fn pages_in(&self, pool: Pool) -> Reading<u64> {
        Ok(pool.pages(self.host)?.unwrap_or(0))
    }

    /// Why pools cannot take `growth` more memory now. It holds for an undo as it does for an apply.
    pub fn pool_shortage(&self, growth: Bytes) -> Reading<Option<String>> {
        let (Some(memory), Some(available)) = (self.cpu_memory()?, self.available_cpu_memory()?)
        else {
            return Err(Unreadable::because(
                "/proc/meminfo",
                "it does not say how much memory is available",
            ));
        };
        let spare = available.minus(memory.share(LEAST_LEFT_AVAILABLE));
        Ok((growth > spare)
            .then(|| format!("only {} of memory is available now", available.rounded())))
    }
}
