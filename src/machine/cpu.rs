//! CPUs: which are online, their idle states and their prefetchers.

use super::Machine;
use crate::host::{Reading, if_present};
use crate::knob::kinds::{idle_state, prefetcher};
use crate::knob::{CPU, Knob, Name};
use crate::units::{IdSet, Microseconds};

pub struct CpuIdleState {
    cpu: u32,
    state: u32,
    pub exit_latency: Microseconds,
}

fn idle_file(cpu: u32, state: u32, name: &str) -> String {
    format!("{CPU}/cpu{cpu}/cpuidle/state{state}/{name}")
}

impl Machine<'_> {
    pub fn online_cpus(&self) -> Reading<IdSet> {
        match self.host.parsed(&format!("{CPU}/online"))? {
            Some(online) => Ok(online),
            None => Ok(self.host.numbered(CPU, "cpu")?.into_iter().collect()),
        }
    }

    /// A CPU's states are numbered without a gap, from 0 or 1, so no folder has to be listed.
    pub fn idle_states(&self) -> Reading<Vec<CpuIdleState>> {
        let mut states = vec![];
        for &cpu in self.online_cpus()?.iter() {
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

    pub fn idle_switch(
        &self,
        &CpuIdleState { cpu, state, .. }: &CpuIdleState,
    ) -> Reading<Option<Knob>> {
        let text = self.host.text(&idle_file(cpu, state, "name"))?;
        let own = text.and_then(|name| Name::new(&name));
        let name = own.or_else(|| Name::new(&format!("state{state}")));
        Ok(name.map(|name| idle_state::IdleState { cpu, state, name }.into()))
    }

    /// No mainline kernel has these. Patched ones give each cache a switch, or a folder of them.
    pub fn prefetchers(&self) -> Reading<Vec<Knob>> {
        let mut knobs = vec![];
        for &cpu in self.online_cpus()?.iter() {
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
