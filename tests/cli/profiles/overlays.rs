//! The shipped profiles that must be asked for: the overlays and max-performance.

use crate::fixtures::Platform;
use crate::fixtures::platforms::{GH200, SPARK, WORKSTATION};
use crate::harness::{ENV_FILE, Machine, NCCL_CONF, Report, THP};
use crate::nvml::TargetTemperature;

const GIANT_PAGES: &str = "hugepages.pools.1GiB";

/// Like [`Machine::round_trip`], for a shipped profile.
#[track_caller]
fn round_trip(machine: &Machine, arguments: &str, check: impl FnOnce(&Report)) {
    machine.round_trip_with(&format!("-p {arguments}"), check);
}

#[test]
fn cool_caps_the_clock_of_a_gb10() {
    let machine = Machine::new(SPARK);
    round_trip(&machine, "cool", |apply| {
        apply
            .lacks("gpu.power_limit")
            .has("vm.swappiness", "changed");
        assert_eq!(machine.gpus()[0].locked_clocks_mhz, Some((0, 2200)));
    });
}

#[test]
fn cool_lowers_the_power_of_other_gpus_and_keeps_a_lower_cap() {
    let machine = Machine::new(Platform {
        persistence: true,
        ..WORKSTATION
    });
    machine.change_gpu(1, |gpu| gpu.power.as_mut().unwrap().limit_mw = 200_000);
    round_trip(&machine, "cool", |apply| {
        apply.lacks("gpu.locked_clocks");
        assert_eq!(
            machine.gpu_writes(),
            ["nvmlDeviceSetPowerManagementLimit gpu0 280000"]
        );
    });
}

#[test]
fn hugepages_takes_a_tenth_of_cpu_memory_and_none_of_the_gpus() {
    round_trip(&Machine::new(GH200), "hugepages", |apply| {
        assert_eq!(apply.column("hugepages.pools.2MiB", "instance"), ["node0"]);
        assert_eq!(apply.column("hugepages.pools.2MiB", "actual"), ["24576"]);
    });
}

#[test]
fn tf32_and_autotune_add_to_the_platforms_variables() {
    let machine = Machine::new(SPARK);
    round_trip(&machine, "tf32 -p autotune", |_| {
        for line in [
            "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True\n",
            "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE=1\n",
            "TORCHINDUCTOR_MAX_AUTOTUNE=1\n",
        ] {
            assert!(machine.read(ENV_FILE).contains(line), "{line}");
        }
    });
    machine
        .run("profile show tf32")
        .exits(0)
        .says("changes numerics");
}

#[test]
fn max_performance_is_the_whole_recipe() {
    let machine = Machine::new(Platform {
        persistence: true,
        ..WORKSTATION
    });
    machine.set_sysctl("kernel.numa_balancing", "0");
    machine.set_sysctl("vm.zone_reclaim_mode", "1");
    machine.change_gpu(0, |gpu| {
        gpu.power.as_mut().unwrap().limit_mw = 200_000;
        gpu.target_temperature = Some(TargetTemperature {
            celsius: 83,
            min: 65,
            max: 88,
        });
    });

    round_trip(&machine, "max-performance", |apply| {
        for knob in [
            "cpu.governor",
            "cpu.idle.C2",
            "hugepages.defrag",
            "devices.pci_runtime_pm",
        ] {
            apply.has(knob, "changed");
        }
        assert_eq!(apply.column(GIANT_PAGES, "actual"), ["32", "32"]);
        assert_eq!(machine.get(THP), "[always] madvise never");
        let gpu = machine.gpus().remove(0);
        assert_eq!(gpu.power.unwrap().limit_mw, 350_000);
        assert_eq!(gpu.target_temperature.unwrap().celsius, 85);
        for (key, value) in [
            ("kernel.numa_balancing", "1"),
            ("kernel.sched_rt_runtime_us", "-1"),
            ("kernel.shmmax", "18446744073692774399"),
            ("fs.file-max", "9223372036854775807"),
            ("net.core.netdev_max_backlog", "250000"),
            ("net.core.rmem_max", "134217728"),
            ("net.ipv4.tcp_congestion_control", "bbr"),
            ("vm.dirty_ratio", "40"),
            ("vm.max_map_count", "2097152"),
            ("vm.overcommit_memory", "1"),
            ("vm.swappiness", "10"),
            ("vm.vfs_cache_pressure", "50"),
            ("vm.zone_reclaim_mode", "0"),
        ] {
            assert_eq!(machine.sysctl(key), value, "{key}");
        }
        for text in [
            "max_split_size_mb:512",
            "ALLOW_GROWTH=true",
            "PCI_BUS_ID",
            "TF32",
            "AUTOTUNE",
        ] {
            assert!(machine.read(ENV_FILE).contains(text), "{text}");
        }
        assert!(machine.read(NCCL_CONF).contains("NCCL_P2P_LEVEL=NVL\n"));
    });
}

#[test]
fn max_performance_may_not_take_half_of_a_sparks_memory() {
    let machine = Machine::new(SPARK);
    machine
        .run("plan -p max-performance")
        .says("GPU")
        .says("--skip");
    machine
        .refuses("apply -p max-performance")
        .says("64 GiB")
        .says("max_share");
}

#[test]
fn max_performance_runs_on_a_spark_without_its_pool() {
    round_trip(
        &Machine::new(SPARK),
        "max-performance --skip hugepages.pools",
        |apply| {
            apply
                .has("hugepages.pools", "excluded")
                .has("hugepages.transparent", "changed");
            apply.lacks(GIANT_PAGES);
        },
    );
}

#[test]
fn max_performance_runs_on_a_spark_with_an_override() {
    for (hugepages, pages) in [("max_share = '60%'", "64"), ("pools.1GiB = 4", "4")] {
        let profile = format!("extends = ['max-performance']\n[hugepages]\n{hugepages}");
        let machine = Machine::new(SPARK).with_profile(&profile);
        machine.round_trip(|apply| assert_eq!(apply.column(GIANT_PAGES, "actual"), [pages]));
    }
}

#[test]
fn max_performance_on_a_64k_kernel_names_the_pages_that_it_has() {
    round_trip(&Machine::new(GH200), "max-performance", |apply| {
        apply
            .has(GIANT_PAGES, "unsupported")
            .has("devices.hugetlbfs", "unsupported");
        apply.says("512MiB").says("16GiB");
    });
}

#[test]
fn a_later_layer_wins_over_a_closer_rule_or_another_name_below_it() {
    for (earlier, later, file, expected) in [
        (
            "cpu.max_frequency.performance = '2GHz'",
            "cpu.max_frequency = '2.4GHz'",
            "/sys/devices/system/cpu/cpufreq/policy0/scaling_max_freq",
            "2400000",
        ),
        (
            "devices.pci_runtime_pm.gpu = true",
            "devices.pci_runtime_pm.'vendor:10de' = false",
            "/sys/bus/pci/devices/0000:41:00.0/power/control",
            "on",
        ),
        (
            "env.PYTORCH_CUDA_ALLOC_CONF = 'a'",
            "env.PYTORCH_ALLOC_CONF = 'b'",
            "/etc/dgx-tune/env",
            "PYTORCH_ALLOC_CONF=b",
        ),
    ] {
        let machine = crate::harness::workstation(&format!("extends = ['earlier']\n{later}"));
        machine.install_profile("earlier", earlier);
        machine.round_trip(|_| assert_eq!(machine.get(file), expected));
    }
}
