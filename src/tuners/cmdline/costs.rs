//! What a boot parameter gives up.

use crate::config::cmdline::CommandLine;
use crate::config::patterns::matches;
use crate::machine::Machine;

/// Patterns of whole parameters, and what each of them does.
const COSTS: [(&str, &str); 10] = [
    (
        "init_on_alloc=0 init_on_alloc=n* init_on_alloc=off init_on_free=0 init_on_free=n* \
         init_on_free=off",
        "gives up hardening: the kernel no longer clears its memory between uses",
    ),
    (
        "mitigations=off nospectre* nospec_* spectre_*=off spec_*=off nopti pti=off kpti=0 \
         kpti=off mds=off l1tf=off retbleed=off tsx_async_abort=off mmio_stale_data=off srbds=off \
         gather_data_sampling=off ssbd=force-off",
        "gives up hardening: programs can read each other's memory through the CPU's flaws",
    ),
    (
        "nokaslr norandmaps apparmor=0 audit=0 hardened_usercopy=off noexec=off nosmap nosmep \
         randomize_kstack_offset=off randomize_kstack_offset=0 rodata=off",
        "gives up hardening against attacks on this machine",
    ),
    (
        "iommu=pt iommu=off iommu.passthrough=1 iommu.passthrough=y* iommu.passthrough=on \
         intel_iommu=off amd_iommu=off",
        "gives up hardening: any device can read and write all of memory",
    ),
    (
        "pci=*disable_acs_redir* pci=*config_acs*",
        "can give up hardening: devices behind one switch then reach each other unchecked, \
         so none can go to a VM alone",
    ),
    (
        "isolcpus=*",
        "gives up cores: only programs that are pinned to those CPUs run there",
    ),
    (
        "nosmt nosmt=* mitigations=*nosmt*",
        "gives up the second thread of each core",
    ),
    (
        "nohz_full=*",
        "makes system calls slower on those CPUs, and moves their housekeeping to the others",
    ),
    (
        "idle=poll *.max_cstate=0 *.max_cstate=1 cpuidle.off=1 nohz=off",
        "makes idle CPUs draw more power",
    ),
    (
        "mce=off mce=ignore_ce mce=dont_log_ce",
        "hides reports of hardware errors",
    ),
];

/// A line for each cost.
pub fn of(parameters: &CommandLine, machine: &Machine) -> Vec<String> {
    let mut lines = vec![];
    for parameter in &parameters.0 {
        for (patterns, cost) in COSTS {
            if matches(patterns, &parameter.to_string()) {
                lines.push(format!("{parameter} {cost}"));
            }
        }
    }
    for (size, count) in parameters.huge_pages().counts {
        let size = size.or(machine.meminfo("Hugepagesize").unwrap_or_default());
        let memory = match (size, count.parse()) {
            (Some(size), Ok(pages)) => size.times(pages).rounded().to_string(),
            (None, _) | (_, Err(_)) => "that memory".to_owned(),
        };
        let from = machine.who_loses_memory();
        lines.push(format!("hugepages={count} takes {memory} from {from}"));
    }
    if let Some(console) = parameters.named("console").last() {
        lines.push(format!(
            "{console} becomes the only place of a rescue prompt"
        ));
    }
    lines
}
