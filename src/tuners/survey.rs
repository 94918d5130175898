//! The machine's present values, under the keys that a profile would use for them.

use std::collections::BTreeMap;

use crate::knob::kinds::twins::Pair;
use crate::knob::{GpuKnob, Knob, Name, SysctlKey, Value};
use crate::machine::Machine;
use crate::target::Key;

/// Those that built-in profiles set, and others that often differ between machines.
const SYSCTLS: [&str; 26] = [
    "fs.file-max",
    "fs.inotify.max_user_instances",
    "fs.inotify.max_user_watches",
    "kernel.numa_balancing",
    "kernel.sched_rt_runtime_us",
    "kernel.shmall",
    "kernel.shmmax",
    "net.core.default_qdisc",
    "net.core.netdev_max_backlog",
    "net.core.rmem_max",
    "net.core.somaxconn",
    "net.core.wmem_max",
    "net.ipv4.conf.all.arp_announce",
    "net.ipv4.conf.all.arp_ignore",
    "net.ipv4.tcp_congestion_control",
    "net.ipv4.tcp_max_syn_backlog",
    "net.ipv4.tcp_rmem",
    "net.ipv4.tcp_wmem",
    "vm.compaction_proactiveness",
    "vm.max_map_count",
    "vm.min_free_kbytes",
    "vm.overcommit_memory",
    "vm.swappiness",
    "vm.vfs_cache_pressure",
    "vm.watermark_boost_factor",
    "vm.zone_reclaim_mode",
];

/// A key has several values where its CPUs, GPUs or devices disagree.
pub fn survey(machine: &Machine) -> BTreeMap<Key, Vec<String>> {
    let mut found: BTreeMap<Key, Vec<String>> = BTreeMap::new();
    let mut add = |key: String, value: String| {
        let values = found.entry(Key::new(key)).or_default();
        if !values.contains(&value) {
            values.push(value);
        }
    };
    for knob in knobs(machine) {
        if let Ok(value) = machine.read(&knob) {
            add(knob.name(&value), knob.show(&value, &value));
        }
    }
    for same in machine
        .or_gap(machine.pools())
        .chunk_by(|a, b| a.page == b.page)
    {
        add(
            format!("hugepages.pools.{}", same[0].page),
            same.iter()
                .map(|pool| machine.or_gap(machine.pages_in(*pool)))
                .sum::<u64>()
                .to_string(),
        );
    }
    let states = machine.or_gap(machine.idle_states());
    let enabled = states.iter().filter(|state| {
        machine
            .or_gap(machine.idle_switch(state))
            .and_then(|knob| machine.read(&knob).ok())
            == Some(Value::new(0))
    });
    if let Some(slowest) = enabled.map(|state| state.exit_latency).max() {
        add("cpu.max_idle_latency_us".to_owned(), slowest.to_string());
    }
    found
}

fn knobs(machine: &Machine) -> Vec<Knob> {
    let mut knobs = vec![
        Knob::from(crate::knob::kinds::thp_mode::ThpMode {}),
        Knob::from(crate::knob::kinds::thp_defrag::ThpDefrag {}),
    ];
    knobs.extend(
        machine
            .or_gap(machine.policy_ids())
            .into_iter()
            .flat_map(|policy| {
                [
                    Knob::from(crate::knob::kinds::governor::Governor { policy }),
                    Knob::from(crate::knob::kinds::energy_preference::EnergyPreference { policy }),
                ]
            }),
    );
    knobs.extend(machine.or_gap(machine.boost_switches()));
    knobs.extend(SYSCTLS.map(|key| {
        Knob::from(crate::knob::kinds::sysctl::Sysctl {
            key: SysctlKey::builtin(key),
            ifindex: None,
        })
    }));
    knobs.extend(Pair::ALL.map(|pair| Knob::from(crate::knob::kinds::twins::Twins { pair })));
    for uuid in machine
        .gpus()
        .into_iter()
        .flatten()
        .filter_map(|gpu| Name::new(&gpu.uuid))
    {
        knobs.extend(
            GpuKnob::ALL
                .map(|what| {
                    Knob::from(crate::knob::kinds::gpu::Gpu {
                        uuid: uuid.clone(),
                        what,
                    })
                })
                .into_iter()
                .filter(|knob| !knob.is_write_only()),
        );
    }
    knobs.extend(
        machine
            .or_gap(machine.nvme_disks())
            .into_iter()
            .map(|disk| Knob::from(crate::knob::kinds::read_ahead::ReadAhead { disk })),
    );
    knobs.extend(
        machine
            .or_gap(machine.rdma_interfaces())
            .into_iter()
            .map(|interface| {
                Knob::from(crate::knob::kinds::mtu::Mtu {
                    interface,
                    ifindex: None,
                })
            }),
    );
    knobs
}
