//! Memory and huge pages. On Grace, nodes without CPUs are GPU memory, and MemTotal counts them.

use std::path::Path;

use procfs::{FromRead, ProcessCGroups};

use super::{Machine, PciId, once};
use crate::config::earlyoom::{self, EarlyoomArguments};
use crate::host::{Reading, Unreadable};
use crate::knob::Pool;
use crate::units::{Bytes, IdSet, Percent};

const NODES: &str = "/sys/devices/system/node";
const LEAST_LEFT_AVAILABLE: Percent = Percent(5);

/// A field of /proc/meminfo, or of a node's, whose lines start with `Node 0`.
/// procfs reads no node's, and refuses a file that lacks any of 17 fields, as a sandbox's may.
fn field(meminfo: &str, name: &str) -> Option<Bytes> {
    let mut words = meminfo
        .split_whitespace()
        .skip_while(|word| word.strip_suffix(':') != Some(name));
    words.nth(1)?.parse().ok().map(Bytes::from_kib)
}

impl Machine<'_> {
    pub fn meminfo(&self, name: &str) -> Reading<Option<Bytes>> {
        let text = self.host.text("/proc/meminfo")?;
        Ok(text.and_then(|text| field(&text, name)))
    }

    pub fn node_meminfo(&self, node: u32, name: &str) -> Reading<Option<Bytes>> {
        let text = self.host.text(&format!("{NODES}/node{node}/meminfo"))?;
        Ok(text.and_then(|text| field(&text, name)))
    }

    pub fn nodes(&self) -> Reading<IdSet> {
        Ok(self.host.numbered(NODES, "node")?.into_iter().collect())
    }

    /// A node without CPUs has an empty list, so a missing one says nothing.
    pub fn node_cpus(&self, node: u32) -> Reading<IdSet> {
        let list = format!("{NODES}/node{node}/cpulist");
        if let Some(cpus) = self.host.parsed(&list)? {
            return Ok(cpus);
        }
        let mask = self.host.text(&format!("{NODES}/node{node}/cpumap"))?;
        mask.and_then(|mask| IdSet::from_mask(&mask))
            .ok_or_else(|| Unreadable::because(&list, "it is missing"))
    }

    pub fn cpu_nodes(&self) -> Reading<IdSet> {
        if let Some(nodes) = self.host.parsed::<IdSet>(&format!("{NODES}/has_cpu"))?
            && !nodes.is_empty()
        {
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
        let mut sizes = vec![];
        for &node in cpu_nodes.iter() {
            sizes.push(self.node_meminfo(node, "MemTotal")?);
        }
        // None if any node does not say.
        let on_nodes: Option<Bytes> = sizes.into_iter().sum();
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
        let available = self.meminfo("MemAvailable")?;
        Ok(available.map(|available| available.minus(on_gpus)))
    }

    /// The tightest limit on this process's cgroup and those above it.
    pub fn cgroup_memory_limit(&self) -> Option<Bytes> {
        let text = self.text("/proc/self/cgroup");
        let groups = ProcessCGroups::from_read(text.as_bytes()).ok()?;
        // Hierarchy 0 is cgroup v2.
        let own = groups.into_iter().find(|group| group.hierarchy == 0)?;
        let mut limits = vec![];
        for group in Path::new(&own.pathname).ancestors() {
            let path = format!("/sys/fs/cgroup{}/memory.max", group.display());
            limits.extend(self.value(&path).map(Bytes));
        }
        limits.into_iter().min()
    }

    /// Whether the GPU has no memory but the CPU's.
    pub fn has_unified_memory(&self) -> Reading<bool> {
        if self.pci_gpus()?.iter().any(|gpu| gpu.id == PciId::GB10) {
            return Ok(true);
        }
        let family = self.dmi("product_family")?.unwrap_or_default();
        Ok(family.replace('_', " ").eq_ignore_ascii_case("DGX Spark"))
    }

    /// Who has to do without memory that is set aside, in the words of a plan.
    pub fn who_loses_memory(&self) -> &'static str {
        match self.has_unified_memory() {
            Ok(true) => "the GPU",
            Ok(false) | Err(_) => "ordinary programs",
        }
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

    /// Why `swapped` pages cannot come back into memory now, with the margin that pools leave,
    /// while the pools take `growth` more.
    pub fn swap_shortage(
        &self,
        swapped: Bytes,
        growth: Bytes,
        next_floor: Option<Bytes>,
    ) -> Reading<Option<String>> {
        let total = [swapped, growth].into_iter().sum();
        let Some(mut shortage) = self.pool_shortage(total, next_floor)? else {
            return Ok(None);
        };
        if growth > Bytes(0) {
            shortage += &format!(", and the pools take {} more", growth.rounded());
        }
        let swapped = swapped.rounded();
        Ok(Some(format!(
            "{swapped} is swapped out and would not fit with a margin: {shortage}"
        )))
    }

    /// Why pools cannot take `growth` more memory now, whether for an apply or for an undo.
    /// `next_floor` is the one that earlyoom is to have from its next start.
    pub fn pool_shortage(
        &self,
        growth: Bytes,
        next_floor: Option<Bytes>,
    ) -> Reading<Option<String>> {
        let memory = self.cpu_memory()?;
        let available = self.available_cpu_memory()?;
        let Some((memory, available)) = memory.zip(available) else {
            let cause = "it does not say how much memory is available";
            return Err(Unreadable::because("/proc/meminfo", cause));
        };
        let spare = available.minus(memory.share(LEAST_LEFT_AVAILABLE));
        if growth <= spare {
            return self.floor_in_the_way(growth, next_floor);
        }
        let available = available.rounded();
        Ok(Some(format!("only {available} of memory is available now")))
    }

    /// The highest floor of any earlyoom that is seen to run.
    pub(super) fn running_floor(&self) -> Option<Bytes> {
        let running = earlyoom::running(self.host).unwrap_or_default();
        running.iter().filter_map(EarlyoomArguments::floor).max()
    }

    /// earlyoom's floor can lie above our own margin, and it counts a GPU's memory too.
    fn floor_in_the_way(
        &self,
        growth: Bytes,
        next_floor: Option<Bytes>,
    ) -> Reading<Option<String>> {
        let available = self.meminfo("MemAvailable")?.unwrap_or(Bytes(0));
        // A container that cannot see the host's processes still has the margin.
        if let Some(floor) = next_floor.max(self.running_floor())
            && growth > available.minus(floor)
        {
            return Ok(Some(format!(
                "only {} of memory is available now, and earlyoom ends a process at {floor}",
                available.rounded()
            )));
        }
        Ok(None)
    }
}
