//! Which CPUs each rank of a job should get.

use std::collections::{BTreeMap, BTreeSet};

use super::Topology;
use crate::error::{Failure, FailureKind};
use crate::host::Reading;
use crate::knob::CPU;
use crate::machine::Machine;
use crate::units::IdSet;

impl Machine<'_> {
    /// Disjoint sets, each near its rank's GPU. As launchers do it, rank `r` has GPU `r` modulo
    /// the number of GPUs.
    pub fn cpus_by_rank(&self, topology: &Topology, ranks: usize) -> Result<Vec<IdSet>, Failure> {
        let gpus = &topology.gpus;
        if gpus.is_empty() {
            return Err(Failure::new(
                FailureKind::Usage,
                "there is no NVIDIA GPU to bind ranks to",
                "run this on a compute node",
            ));
        }
        // A GPU with no known node is near every CPU, and its share would overlap the others'.
        // So then all ranks divide that GPU's CPUs.
        let without_node = gpus.iter().find(|gpu| gpu.node.is_none());
        let mut ranks_by_cpus: BTreeMap<&IdSet, Vec<usize>> = BTreeMap::new();
        for rank in 0..ranks {
            let gpu = without_node.unwrap_or(&gpus[rank % gpus.len()]);
            ranks_by_cpus.entry(&gpu.cpus).or_default().push(rank);
        }

        let mut sets = vec![IdSet::default(); ranks];
        for (cpus, sharing) in ranks_by_cpus {
            let Some(shares) = split(self.cores_of(cpus)?, sharing.len()) else {
                let problem = format!(
                    "{} ranks cannot each have one of the {} CPUs near their GPUs",
                    sharing.len(),
                    cpus.len()
                );
                return Err(Failure::new(
                    FailureKind::Usage,
                    problem,
                    "ask for fewer ranks",
                ));
            };
            for (rank, share) in sharing.into_iter().zip(shares) {
                sets[rank] = share;
            }
        }
        Ok(sets)
    }

    /// `cpus`, with SMT siblings together. A sandbox may show none.
    fn cores_of(&self, cpus: &IdSet) -> Reading<Vec<IdSet>> {
        let mut cores = BTreeSet::new();
        for cpu in cpus.iter() {
            let path = format!("{CPU}/cpu{cpu}/topology/thread_siblings_list");
            let siblings: IdSet = self.host.parsed(&path)?.unwrap_or_default();
            let core: IdSet = siblings.intersection(cpus).chain([cpu]).copied().collect();
            cores.insert(core);
        }
        Ok(cores.into_iter().collect())
    }
}

/// Deals out whole cores if there are enough of them, else single threads. The first shares take
/// the remainder.
fn split(cores: Vec<IdSet>, shares: usize) -> Option<Vec<IdSet>> {
    let pieces = if cores.len() >= shares {
        cores
    } else {
        single_threads(&cores)
    };
    if pieces.len() < shares {
        return None;
    }
    let each = pieces.len() / shares;
    let remainder = pieces.len() % shares;

    let mut sets = vec![];
    let mut start = 0;
    for index in 0..shares {
        let count = if index < remainder { each + 1 } else { each };
        sets.push(IdSet::union_of(&pieces[start..start + count]));
        start += count;
    }
    Some(sets)
}

fn single_threads(cores: &[IdSet]) -> Vec<IdSet> {
    let mut threads = vec![];
    for core in cores {
        threads.extend(core.iter().map(|cpu| IdSet::from_iter([*cpu])));
    }
    threads
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn shares_are_disjoint_and_keep_siblings_together(
            count in 1..150u32,
            shares in 1..20usize,
        ) {
            let threads = 2 * count as usize;
            let cores = (0..count).map(|core| IdSet::from_iter([core, core + count])).collect();
            let Some(sets) = split(cores, shares) else {
                prop_assert!(shares > threads);
                return Ok(());
            };
            prop_assert_eq!(sets.iter().map(|set| set.len()).sum::<usize>(), threads);
            prop_assert_eq!(IdSet::union_of(&sets).len(), threads);
            if shares <= count as usize {
                for set in &sets {
                    for cpu in set.iter() {
                        let sibling = (cpu + count) % (2 * count);
                        prop_assert!(set.contains(&sibling));
                    }
                }
            }
        }
    }
}
