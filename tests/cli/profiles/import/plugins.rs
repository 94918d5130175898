//! What each of TuneD's plugins becomes.

use super::Import;
use crate::harness::{Machine, THP, workstation};

/// With one more setting, so that there is always something to carry.
#[track_caller]
fn import(lines: &str) -> Import {
    let mut import = Import::from_text(format!("{lines}\n[other]\ntype=sysctl\nvm.panic_on_oom=0"));
    import.settings.retain(|it| it != "vm.panic_on_oom = 0");
    import
}

#[test]
fn each_option_that_we_have_is_carried_whole() {
    for (section, line, expected) in [
        ("cpu", "governor=performance", "cpu.governor = performance"),
        (
            "cpu",
            "energy_performance_preference=power",
            "cpu.energy_preference = power",
        ),
        ("cpu", "boost=Y", "cpu.boost = true"),
        ("cpu", "no_turbo=1", "cpu.boost = false"),
        ("cpu", "force_latency=99", "cpu.max_idle_latency_us = 99"),
        (
            "cpu",
            "pm_qos_resume_latency_us=n/a",
            "cpu.max_idle_latency_us = 0",
        ),
        (
            "vm",
            "transparent_hugepages=never",
            "hugepages.transparent = never",
        ),
        (
            "vm",
            "transparent_hugepage=always",
            "hugepages.transparent = always",
        ),
        (
            "vm",
            "transparent_hugepage.defrag=defer",
            "hugepages.defrag = defer",
        ),
        ("vm", "dirty_bytes=40%", "vm.dirty_ratio = 40"),
        (
            "vm",
            "dirty_background_bytes=65536",
            "vm.dirty_background_bytes = 65536",
        ),
        ("sysctl", "kernel.numa_balancing=0", "numa.balancing = 0"),
        (
            "sysctl",
            "net.core.somaxconn=>2048",
            "net.core.somaxconn >= 2048",
        ),
        ("sysctl", "vm.swappiness = <10", "vm.swappiness <= 10"),
        (
            "sysctl",
            "net.ipv4.tcp_rmem=\"1\t2 3\"",
            "net.ipv4.tcp_rmem = 1 2 3",
        ),
        (
            "sysctl",
            "net.ipv4.tcp_rmem=1\n  2\n  3",
            "net.ipv4.tcp_rmem = 1 2 3",
        ),
        (
            "net",
            "nf_conntrack_hashsize=4096",
            "net.netfilter.nf_conntrack_buckets = 4096",
        ),
        (
            "disk",
            "devices=nvme*\nreadahead=>4096",
            "devices.nvme_read_ahead >= 4MiB",
        ),
        (
            "disk",
            "devices=nvme*\nreadahead=4096 s",
            "devices.nvme_read_ahead = 2MiB",
        ),
        ("modules", "ib_umad=+r", "devices.modules.ib_umad = true"),
    ] {
        let import = import(&format!("[{section}]\n{line}"));
        assert_eq!(import.settings, [expected], "{line}");
        assert_eq!(import.left_out(), [""; 0], "{line}");
    }
}

#[test]
fn a_sysfs_path_is_carried_if_it_is_a_knob_of_ours() {
    let cpu = "/sys/devices/system/cpu";
    let import = import(&format!(
        "[sysfs]
{THP}=never
/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages=8
{cpu}/cpu*/cpufreq/scaling_governor=powersave
{cpu}/cpufreq/policy*/scaling_max_freq=2035200
{cpu}/intel_pstate/no_turbo=0
/sys/block/nvme*/queue/read_ahead_kb=512
/sys/bus/pci/devices/*/power/control=on
{cpu}/cpu0/cpufreq/energy_performance_preference=power
/sys/kernel/mm/ksm/run=2"
    ));
    assert_eq!(
        import.settings,
        [
            "cpu.boost = true",
            "cpu.governor = powersave",
            "cpu.max_frequency = 2036 MHz",
            "devices.nvme_read_ahead = 512KiB",
            "devices.pci_runtime_pm = false",
            "hugepages.pools.2MiB = 8",
            "hugepages.transparent = never",
        ]
    );
    let left_out = import.left_out();
    assert_eq!(left_out.len(), 2);
    assert!(left_out[0].starts_with("9 unsupported"), "{left_out:?}");
    assert!(left_out[1].starts_with("10 unsupported"), "{left_out:?}");
}

#[test]
fn what_cannot_be_carried_is_left_out_with_its_kind() {
    for (section, line, kind) in [
        ("cpu", "min_perf_pct = 100", "unsupported"),
        ("cpu", "governor = turbo", "refused"),
        ("vm", "swappiness = 10", "unsupported"),
        ("vm", "dirty_ratio = >10", "refused"),
        ("sysclt", "vm.swappiness = 10", "unsupported"),
        ("video", "radeon_powersave = auto", "unsupported"),
        ("script", "script = go.sh", "script"),
        ("sysctl", "script_post = go.sh", "script"),
        ("sysctl", "kernel.sched_latency_ns = 1", "dead_key"),
        ("sysctl", "net.ipv4.tcp_tw_recycle = 1", "dead_key"),
        ("scheduler", "sched_min_granularity_ns = 1", "dead_key"),
        ("sysctl", "kernel.core_pattern = |/bin/x", "refused"),
        ("sysctl", "kernel.panic.value = 1", "refused"),
        ("sysctl", "vm.swappiness = ${f:exec:echo:1}", "computed"),
        ("sysctl", "vm.swappiness = ${unknown}", "computed"),
        ("sysctl", "vm.swappiness = 10#0", "malformed"),
        ("sysctl", "vm.swappiness =", "malformed"),
        ("sysctl", "vm.swappiness 10", "malformed"),
        ("variables", "a = ${f:exec:true}", "computed"),
        ("disk", "readahead = 100", "refused"),
        ("disk", "readahead = lots", "malformed"),
    ] {
        let import = import(&format!("[{section}]\n{line}"));
        assert_eq!(import.settings, [""; 0], "{line}");
        assert_eq!(import.left_out(), [format!("2 {kind}: [{section}] {line}")]);
    }
    assert_eq!(import("[rtentsk]").left_out(), ["1 unsupported: [rtentsk]"]);
}

#[test]
fn of_alternatives_one_is_carried_and_the_others_are_named() {
    let import =
        import("[cpu]\ngovernor=turbo | schedutil|powersave\nforce_latency=cstate.id_no_zero:1|3");
    assert_eq!(
        import.settings,
        ["cpu.governor = schedutil", "cpu.max_idle_latency_us = 3"]
    );
    assert_eq!(
        import.left_out(),
        [
            "2 refused: [cpu] governor = turbo",
            "2 conditional: [cpu] governor = powersave",
            "3 conditional: [cpu] force_latency = cstate.id_no_zero:1",
        ]
    );
}

#[test]
fn read_ahead_is_for_nvme_only_and_says_so() {
    let all = import("[disk]\nreadahead=4096");
    assert_eq!(all.settings, ["devices.nvme_read_ahead = 4MiB"]);
    assert_eq!(all.left_out(), ["2 unsupported: [disk] readahead = 4096"]);
    assert!(all.toml().contains("for disks other than NVMe"));

    for devices in ["devices=sd*", "devices=nvme0n1", "devices_udev_regex=SSD"] {
        let some = import(&format!("[disk]\nreadahead=4096\n{devices}"));
        assert_eq!(some.settings, [""; 0], "{devices}");
        assert_eq!(some.left_out(), ["2 conditional: [disk] readahead = 4096"]);
    }
}

#[test]
fn a_device_belongs_to_the_first_section_that_names_it() {
    let import = import("[cpu]\ngovernor=powersave\n[first]\ntype=cpu\npriority=-1\nboost=1");
    assert_eq!(import.settings, ["cpu.boost = true"]);
    assert_eq!(
        import.left_out(),
        ["2 conditional: [cpu] governor = powersave"]
    );
}

#[test]
fn the_result_does_not_depend_on_the_machine() {
    let text = "[sysctl]\nvm.nr_hugepages=16\nvm.swappiness=1\nkernel.sched_latency_ns=1\n\
                [here]\ntype=sysctl\ncpuinfo_regex=^processor\nvm.swappiness=2";
    let mut results = vec![];
    for machine in [workstation(""), Machine::empty()] {
        machine.outside.write("tuned.conf", text);
        results.push(
            machine
                .run("profile import tuned.conf")
                .exits(0)
                .stdout
                .clone(),
        );
    }
    assert_eq!(results[0], results[1]);
    let import = Import::from_text(text);
    assert_eq!(
        import.settings,
        ["hugepages.pools.2MiB = 16", "vm.swappiness = 1"]
    );
    assert_eq!(
        import.left_out()[1],
        "8 conditional: [here] vm.swappiness = 2"
    );
}
