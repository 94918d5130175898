//! Which CPUs each rank of a job should get.

use std::collections::{BTreeMap, BTreeSet};

use super::Topology;
use crate::error::Invalid;
use crate::knob::CPU;
use crate::machine::Machine;
use crate::units::IdSet;

impl Machine<'_> {
    /// Disjoint sets, each near its rank's GPU. Rank `r` has GPU `r` modulo their number, as launchers do it.
    pub fn cpus_by_rank(&self, topology: &Topology, ranks: usize) -> Result<Vec<IdSet>, Invalid> {
        if topology.gpus.is_empty() {
            return Err(Invalid::new(
                "there is no NVIDIA GPU to bind ranks to",
                "run this on a compute node",
            ));
        }
        // A GPU with no known node is near every CPU, and its share would overlap the others'.
        let everywhere = topology.gpus.iter().find(|gpu| gpu.node.is_none());
        let mut sharing: BTreeMap<&IdSet, Vec<usize>> = BTreeMap::new();
        for (rank, gpu) in topology.gpus.iter().cycle().take(ranks).enumerate() {
            sharing
                .entry(&everywhere.unwrap_or(gpu).cpus)
                .or_default()
                .push(rank);
        }
        let mut sets = vec![IdSet::default(); ranks];
        for (cpus, ranks) in sharing {
            let shares = split(self.cores_of(cpus), ranks.len()).ok_or_else(|| {
                Invalid::new(
                    format!(
                        "{} ranks cannot each have one of the {} CPUs near their GPUs",
                        ranks.len(),
                        cpus.len()
                    ),
                    "ask for fewer ranks",
                )
            })?;
            ranks
                .into_iter()
                .zip(shares)
                .for_each(|(rank, share)| sets[rank] = share);
        }
        Ok(sets)
    }

    /// `cpus`, with SMT siblings together.
    fn cores_of(&self, cpus: &IdSet) -> Vec<IdSet> {
        let core = |cpu: &u32| {
            let siblings: IdSet = self
                .value(&format!("{CPU}/cpu{cpu}/topology/thread_siblings_list"))
                .unwrap_or_default();
            siblings.intersection(cpus).chain([cpu]).copied().collect()
        };
        cpus.iter()
            .map(core)
            .collect::<BTreeSet<IdSet>>()
            .into_iter()
            .collect()
    }
}

/// Whole cores if there are enough of them, else threads. The first shares take what does not divide.
fn split(mut cores: Vec<IdSet>, shares: usize) -> Option<Vec<IdSet>> {
    if cores.len() < shares {
        cores = cores
            .iter()
            .flat_map(|core| core.iter())
            .map(|cpu| IdSet::from_iter([*cpu]))
            .collect();
    }
    let (each, extra) = (cores.len() / shares, cores.len() % shares);
    let mut cores = cores.iter();
    let mut share = |index| {
        cores
            .by_ref()
            .take(each + usize::from(index < extra))
            .flat_map(|core| core.iter().copied())
            .collect()
    };
    (each > 0).then(|| (0..shares).map(&mut share).collect())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn shares_are_disjoint_and_keep_siblings_together(count in 1..150u32, shares in 1..20usize) {
            let cores = (0..count).map(|core| IdSet::from_iter([core, core + count])).collect();
            let Some(sets) = split(cores, shares) else {
                prop_assert!(shares > 2 * count as usize);
                return Ok(());
            };
            let all: Vec<u32> = sets.iter().flat_map(|set| set.iter().copied()).collect();
            prop_assert_eq!((all.len(), IdSet::from_iter(all).len()), (2 * count as usize, 2 * count as usize));
            let whole = |set: &IdSet| set.iter().all(|cpu| set.contains(&((cpu + count) % (2 * count))));
            prop_assert!(shares > count as usize || sets.iter().all(whole));
        }
    }
}
