//! CPUs: their kinds of core, idle states and prefetchers.

use std::collections::BTreeMap;

use super::{Machine, once};
use crate::host::{Reading, if_present};
use crate::knob::kinds::{idle_state, prefetcher};
use crate::knob::{CPU, Knob, Name};
use crate::units::{IdSet, Megahertz, Microseconds};

/// Arm's part numbers, fastest core first.
const ARM_PARTS: [(&str, &str); 6] = [
    ("0xd85", "X925"),
    ("0xd4f", "Neoverse-V2"),
    ("0xd40", "Neoverse-V1"),
    ("0xd49", "Neoverse-N2"),
    ("0xd0c", "Neoverse-N1"),
    ("0xd87", "A725"),
];

/// Favoured cores of one design boost a few percent above their siblings.
const SAME_DESIGN_PERCENT: u32 = 90;

#[derive(Debug, Clone)]
pub struct CoreType {
    pub part: Option<String>,
    pub name: Option<&'static str>,
    pub cpus: IdSet,
    pub top: Option<Megahertz>,
}

pub struct IdleState {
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

    /// Fastest first. Told apart by part number, and by top frequency where those are alike.
    pub fn core_types(&self) -> Reading<&[CoreType]> {
        once(&self.core_types, || {
            let parts = self.cpu_parts()?;
            let tops: BTreeMap<u32, Option<Megahertz>> = self
                .policies()?
                .iter()
                .flat_map(|policy| policy.cpus.iter().map(|cpu| (*cpu, policy.top)))
                .collect();
            let rank = |part: Option<&String>| {
                ARM_PARTS
                    .iter()
                    .position(|(id, _)| Some(*id) == part.map(String::as_str))
            };
            let mixed = parts
                .values()
                .any(|part| Some(part) != parts.values().next());
            let mut cpus: Vec<_> = self
                .online_cpus()?
                .iter()
                .map(|cpu| (*cpu, parts.get(cpu), tops.get(cpu).copied().flatten()))
                .collect();
            cpus.sort_by_key(|(_, part, top)| {
                (
                    rank(*part).unwrap_or(usize::MAX),
                    *part,
                    std::cmp::Reverse(*top),
                )
            });
            let close = |a: Option<Megahertz>, b: Option<Megahertz>| {
                a.zip(b)
                    .is_none_or(|(a, b)| b.0 >= a.0 / 100 * SAME_DESIGN_PERCENT)
            };
            let mut types: Vec<CoreType> = cpus
                .chunk_by(|a, b| a.1 == b.1 && (mixed || close(a.2, b.2)))
                .map(|same| CoreType {
                    part: same[0].1.cloned(),
                    name: rank(same[0].1).map(|known| ARM_PARTS[known].1),
                    cpus: same.iter().map(|(cpu, ..)| *cpu).collect(),
                    top: same[0].2,
                })
                .collect();
            if types.iter().any(|kind| kind.name.is_none()) {
                types.sort_by_key(|kind| std::cmp::Reverse(kind.top));
            }
            Ok(types)
        })
        .map(Vec::as_slice)
    }

    pub(super) fn cpuinfo(&self) -> Reading<&str> {
        once(&self.cpuinfo, || {
            Ok(self.host.text("/proc/cpuinfo")?.unwrap_or_default())
        })
        .map(String::as_str)
    }

    pub fn cpu_parts(&self) -> Reading<BTreeMap<u32, String>> {
        let (mut parts, mut cpu) = (BTreeMap::new(), 0);
        for line in self.cpuinfo()?.lines() {
            match line
                .split_once(':')
                .map(|(field, value)| (field.trim(), value.trim()))
            {
                Some(("processor", number)) => cpu = number.parse().unwrap_or(cpu),
                Some(("CPU part", part)) => _ = parts.insert(cpu, part.to_owned()),
                _ => {}
            }
        }
        Ok(parts)
    }

    /// Each CPU's states are numbered without a gap, from 0 or 1, so no folder has to be listed.
    pub fn idle_states(&self) -> Reading<Vec<IdleState>> {
        let mut states = vec![];
        for &cpu in self.online_cpus()?.iter() {
            for state in 0.. {
                match self.host.parsed(&idle_file(cpu, state, "latency"))? {
                    Some(exit_latency) => states.push(IdleState {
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

    pub fn idle_switch(&self, &IdleState { cpu, state, .. }: &IdleState) -> Reading<Option<Knob>> {
        let own = self
            .host
            .text(&idle_file(cpu, state, "name"))?
            .and_then(|name| Name::new(&name));
        let name = own.or_else(|| Name::new(&format!("state{state}")));
        Ok(name.map(|name| idle_state::IdleState { cpu, state, name }.into()))
    }

    /// No mainline kernel has these. Patched ones give each cache a switch, or a folder of switches.
    pub fn prefetchers(&self) -> Reading<Vec<Knob>> {
        let mut knobs = vec![];
        for &cpu in self.online_cpus()?.iter() {
            for cache in self
                .host
                .numbered(&format!("{CPU}/cpu{cpu}/cache"), "index")?
            {
                let control = format!("{CPU}/cpu{cpu}/cache/index{cache}/prefetch_control");
                let Some(found) = if_present(&control, self.host.metadata(&control))? else {
                    continue;
                };
                let switches = self
                    .host
                    .list(&control)?
                    .into_iter()
                    .filter(|name| name.ends_with("_enable"));
                let names = switches
                    .map(|name| Name::new(&name))
                    .chain(found.is_file().then_some(None));
                knobs.extend(names.map(|name| prefetcher::Prefetcher { cpu, cache, name }.into()));
            }
        }
        Ok(knobs)
    }
}
