//! CPUs: which are online, their idle states and their prefetchers.

use std::collections::BTreeMap;

use super::Machine;
use crate::host::{Reading, Unreadable, if_present};
use crate::knob::kinds::{idle_state, prefetcher};
use crate::knob::{CPU, Knob, Name};
use crate::units::{IdSet, Microseconds};

#[derive(Clone, Copy)]
pub struct CpuIdleState {
    cpu: u32,
    state: u32,
    pub exit_latency: Microseconds,
}

fn idle_file(cpu: u32, state: u32, name: &str) -> String {
    format!("{CPU}/cpu{cpu}/cpuidle/state{state}/{name}")
}

impl Machine<'_> {
    /// Never empty, since something runs this program.
    pub fn online_cpus(&self) -> Reading<IdSet> {
        let path = format!("{CPU}/online");
        let online = match self.host.parsed(&path)? {
            Some(online) => online,
            None => self.cpus_switched_on()?,
        };
        if online.is_empty() {
            return Err(Unreadable::because(&path, "it is missing, or lists no CPU"));
        }
        Ok(online)
    }

    /// A CPU that cannot go offline has no switch.
    fn cpus_switched_on(&self) -> Reading<IdSet> {
        let mut cpus = vec![];
        for cpu in self.host.numbered(CPU, "cpu")? {
            if self.host.parsed(&format!("{CPU}/cpu{cpu}/online"))? != Some(0) {
                cpus.push(cpu);
            }
        }
        Ok(cpus.into_iter().collect())
    }

    /// Those that are known to be there and switched off. The kernel's `offline` also has CPUs
    /// that could only be plugged in, so it counts only where `present` is missing.
    pub fn offline_cpus(&self) -> Reading<IdSet> {
        let Some(present) = self.host.parsed::<IdSet>(&format!("{CPU}/present"))? else {
            let offline = self.host.parsed(&format!("{CPU}/offline"))?;
            return Ok(offline.unwrap_or_default());
        };
        Ok(present.without(&self.online_cpus()?))
    }

    /// Without their folder, the CPUs have no knobs, however many there are.
    fn tunable_cpus(&self) -> Reading<IdSet> {
        if !self.host.exists(CPU)? {
            return Ok(IdSet::default());
        }
        self.online_cpus()
    }

    /// A CPU's states are numbered without a gap, from 0 or 1, so no folder has to be listed.
    pub fn idle_states(&self) -> Reading<Vec<CpuIdleState>> {
        let mut states = vec![];
        for &cpu in self.tunable_cpus()?.iter() {
            for state in 0.. {
                match self.host.parsed(&idle_file(cpu, state, "latency"))? {
                    Some(exit_latency) => states.push(CpuIdleState {
                        cpu,
                        state,
                        exit_latency,
                    }),
                    None if state == 0 => {}
                    None => break,
                }
            }
        }
        Ok(states)
    }

    /// One for each state. ACPI names a state `LPI-` and its number, so such a name is read once.
    /// Latencies cannot be shared in that way, since each CPU may have a table of its own.
    pub fn idle_switches(&self, states: &[CpuIdleState]) -> Reading<Vec<Knob>> {
        let mut from_acpi = BTreeMap::new();
        let mut switches = vec![];
        for &CpuIdleState { cpu, state, .. } in states {
            let mut name = from_acpi.get(&state).cloned();
            if name.is_none() {
                let text = self.host.text(&idle_file(cpu, state, "name"))?;
                name = text.and_then(|text| Name::new(&text));
            }
            let Some(name) = name.or_else(|| Name::new(&format!("state{state}"))) else {
                continue;
            };
            if *name == format!("LPI-{state}") {
                from_acpi.insert(state, name.clone());
            }
            switches.push(idle_state::IdleState { cpu, state, name }.into());
        }
        Ok(switches)
    }

    /// No mainline kernel has these. Patched ones give each cache a switch, or a folder of them.
    pub fn prefetchers(&self) -> Reading<Vec<Knob>> {
        let mut knobs = vec![];
        for &cpu in self.tunable_cpus()?.iter() {
            let caches = format!("{CPU}/cpu{cpu}/cache");
            for cache in self.host.numbered(&caches, "index")? {
                let control = format!("{caches}/index{cache}/prefetch_control");
                for name in self.prefetch_switches(&control)? {
                    knobs.push(prefetcher::Prefetcher { cpu, cache, name }.into());
                }
            }
        }
        Ok(knobs)
    }

    /// The names of the switches in `control`. If it is itself the switch, that has no name.
    fn prefetch_switches(&self, control: &str) -> Reading<Vec<Option<Name>>> {
        let Some(found) = if_present(control, self.host.metadata(control))? else {
            return Ok(vec![]);
        };
        if found.is_file() {
            return Ok(vec![None]);
        }
        let mut names = self.host.list(control)?;
        names.retain(|name| name.ends_with("_enable"));
        Ok(names.iter().map(|name| Name::new(name)).collect())
    }
}
