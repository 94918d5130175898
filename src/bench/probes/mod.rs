//! The built-in probes. They need no root and change nothing.

mod bandwidth;
mod gpu;
mod latency;
mod pages;
mod wakeup;

use std::time::Duration;

use super::{Measurement, Measurements, Progress};
use crate::error::{Failure, FailureKind};
use crate::host::affinity;
use crate::machine::Machine;
use crate::units::{Bytes, IdSet};

pub use gpu::serve as serve_gpu;
use pages::Pages;

const SMALLEST_BUFFER: Bytes = Bytes(512 << 20);
const LARGEST_BUFFER: Bytes = Bytes(2 << 30);
/// All bandwidth probes share this, so that a machine with eight nodes takes no longer.
const BANDWIDTH_BUDGET: Duration = Duration::from_secs(6);

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Probe {
    Latency,
    Bandwidth,
    Faults,
    Wakeup,
    Gpu,
}

pub struct Probes<'a> {
    machine: &'a Machine<'a>,
    /// Empty means all.
    chosen: &'a [Probe],
    pub buffer: Bytes,
    /// How long one measurement runs.
    duration: Duration,
    cpus: IdSet,
}

type Single = Box<dyn Fn(&str) -> Result<Measurement, String> + Sync>;
type Task<'a> = (String, Box<dyn Fn(&str, &mut Measurements) + 'a>);

impl<'a> Probes<'a> {
    /// The buffer is fixed here, so that every round of an A/B has the same.
    pub fn new(
        machine: &'a Machine<'a>,
        chosen: &'a [Probe],
        buffer: Option<Bytes>,
        duration: Duration,
    ) -> Result<Self, Failure> {
        let caches: Bytes = machine
            .caches()
            .iter()
            .map(|cache| cache.bytes.times(cache.count as u64))
            .sum();
        let room = machine
            .or_gap(machine.available_cpu_memory())
            .into_iter()
            .chain(machine.cgroup_memory_limit())
            .min()
            .unwrap_or(LARGEST_BUFFER);
        let buffer = buffer.unwrap_or_else(|| {
            caches
                .times(4)
                .clamp(SMALLEST_BUFFER, LARGEST_BUFFER)
                .min(Bytes(room.0 / 4))
        });
        if buffer > room {
            let message = format!(
                "a buffer of {} does not fit in the {} of memory that is available",
                buffer.rounded(),
                room.rounded()
            );
            return Err(Failure::new(
                FailureKind::Usage,
                message,
                "give a smaller --buffer, or none",
            ));
        }
        let cpus =
            affinity::allowed_cpus().unwrap_or_else(|| machine.or_gap(machine.online_cpus()));
        Ok(Self {
            machine,
            chosen,
            buffer: Bytes((buffer.0 >> 21).max(1) << 21),
            duration,
            cpus,
        })
    }

    /// Stops early, with what it has, once `go_on` says no.
    pub fn measure(&self, progress: Progress, go_on: &dyn Fn() -> bool) -> Measurements {
        let (tasks, mut found) = (self.tasks(go_on), Measurements::default());
        for (step, (name, task)) in tasks.iter().enumerate().take_while(|_| go_on()) {
            progress(name, step, tasks.len());
            task(name, &mut found);
        }
        found
    }

    fn tasks<'t>(&'t self, go_on: &'t dyn Fn() -> bool) -> Vec<Task<'t>> {
        let wants = |probe| self.chosen.is_empty() || self.chosen.contains(&probe);
        let mut tasks: Vec<Task> = vec![];
        let (buffer, duration, cpu) = (self.buffer, self.duration, self.fastest_of(&self.cpus));
        let mut on_one_core = |name: String, probe: Single| {
            tasks.push((
                name,
                Box::new(move |name, found| found.record(name, pinned(cpu, || probe(name)))),
            ));
        };
        for (pages, size) in self
            .page_kinds()
            .into_iter()
            .filter(|_| wants(Probe::Latency))
        {
            on_one_core(
                format!("latency.{pages}"),
                Box::new(move |name| latency::chase(name, pages, size.min(buffer), duration)),
            );
        }
        if wants(Probe::Faults) {
            on_one_core(
                "page_fault".to_owned(),
                Box::new(move |name| latency::faults(name, buffer)),
            );
        }
        let groups = self.groups();
        let duration = duration.min(BANDWIDTH_BUDGET / groups.len().max(1) as u32);
        for (name, cpus) in groups.into_iter().filter(|_| wants(Probe::Bandwidth)) {
            tasks.push((
                name,
                Box::new(move |name, found| {
                    found.record(name, bandwidth::triad(name, &cpus, buffer, duration))
                }),
            ));
        }
        if wants(Probe::Wakeup) {
            let duration = self.duration * 3;
            tasks.push((
                "wakeup".to_owned(),
                Box::new(move |_, found| {
                    found
                        .metrics
                        .extend(pinned(cpu, || wakeup::from_idle(duration)))
                }),
            ));
        }
        if wants(Probe::Gpu) {
            tasks.push((
                "gpu".to_owned(),
                Box::new(|_, found| gpu::measure(self.machine, found, go_on)),
            ));
        }
        tasks
    }

    /// Each kind of page, and how much of it there is.
    fn page_kinds(&self) -> Vec<(Pages, Bytes)> {
        let pools = self.machine.or_gap(self.machine.pools());
        let reserved = pools.chunk_by(|a, b| a.page == b.page).map(|same| {
            (
                Pages::Pool(same[0].page),
                same[0].page.times(
                    same.iter()
                        .map(|pool| self.machine.or_gap(self.machine.pages_in(*pool)))
                        .sum(),
                ),
            )
        });
        [Pages::Default, Pages::Base, Pages::Transparent]
            .map(|pages| (pages, self.buffer))
            .into_iter()
            .chain(reserved.filter(|(_, size)| size.0 > 0))
            .collect()
    }

    /// The last of the fastest cores: the first CPU takes most interrupts.
    fn fastest_of(&self, cpus: &IdSet) -> u32 {
        self.machine
            .or_gap(self.machine.core_types())
            .iter()
            .find_map(|kind| kind.cpus.intersection(cpus).last())
            .or(cpus.last())
            .copied()
            .unwrap_or(0)
    }

    /// One thread and all threads: of each node, of each kind of core, and of the whole machine.
    fn groups(&self) -> Vec<(String, IdSet)> {
        let (nodes, kinds) = (
            self.machine.or_gap(self.machine.cpu_nodes()),
            self.machine.or_gap(self.machine.core_types()),
        );
        let by_node = nodes.iter().map(|node| {
            (
                format!("node{node}"),
                self.machine.or_gap(self.machine.node_cpus(*node)),
            )
        });
        let by_kind = kinds
            .iter()
            .enumerate()
            .filter(|_| kinds.len() > 1)
            .map(|(rank, kind)| {
                (
                    kind.name
                        .filter(|name| {
                            kinds
                                .iter()
                                .filter(|other| other.name == Some(name))
                                .count()
                                == 1
                        })
                        .map_or_else(|| format!("cores{rank}"), str::to_owned),
                    kind.cpus.clone(),
                )
            });
        let mut groups = vec![];
        for (name, cpus) in by_node.chain(by_kind).chain(
            nodes
                .is_empty()
                .then(|| ("machine".to_owned(), self.cpus.clone())),
        ) {
            let cpus: IdSet = cpus.intersection(&self.cpus).copied().collect();
            if !cpus.is_empty() {
                groups.push((
                    format!("bandwidth.{name}.one_thread"),
                    IdSet::from_iter([self.fastest_of(&cpus)]),
                ));
                groups.push((format!("bandwidth.{name}.all_threads"), cpus));
            }
        }
        groups.extend((nodes.len() > 1).then(|| {
            (
                "bandwidth.machine.all_threads".to_owned(),
                self.cpus.clone(),
            )
        }));
        groups
    }
}

/// Runs on a thread of its own, so that the binding goes with it. Memory that it touches first is then local.
fn pinned<T: Send>(cpu: u32, work: impl FnOnce() -> T + Send) -> T {
    let bound = || {
        affinity::bind_cpus(&IdSet::from_iter([cpu])).ok();
        work()
    };
    std::thread::scope(|scope| scope.spawn(bound).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
