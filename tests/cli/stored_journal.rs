//! A journal as format 1 wrote it. Machines in the field hold such files, so it is never edited.

use crate::harness::{ENV_FILE, JOURNAL, Machine, NCCL_CONF, SHELL_FILE, THP, workstation};
use crate::nvml::TargetTemperature;

const FORMAT_1: &str = include_str!("stored/journal-1.json");
const CPU: &str = "/sys/devices/system/cpu";
const LIMITS: &str = "/etc/security/limits.d/99-dgx-tune.conf";
const THEIR_LIMITS: &str = "# theirs\n";
const THEIR_LIMITS_SHA256: &str = "28753e6ba849053cef2f9fb1bb0a2cc8c561e16572fe5317665405cbad896ed1";

/// The workstation, with the knobs that it would otherwise lack.
fn untuned() -> Machine {
    let machine = workstation("");
    machine.set_all(
        CPU,
        &[
            ("cpufreq/schedutil/rate_limit_us", &1000),
            ("cpufreq/policy2/energy_performance_preference", &"power"),
            ("cpufreq/policy2/energy_performance_available_preferences", &"performance power"),
            ("intel_pstate/no_turbo", &1),
            ("cpu0/cache/index0/prefetch_control", &0),
        ],
    );
    machine.set_sysctl("vm.min_free_kbytes", "90112");
    machine.folder("/sys/module/tcp_bbr");
    machine.link(SHELL_FILE, "/opt/site.sh");
    machine.write(LIMITS, THEIR_LIMITS);
    let target = TargetTemperature { celsius: 83, min: 65, max: 88 };
    machine.change_gpu(0, |gpu| gpu.target_temperature = Some(target));
    machine
}

/// Leaves the machine as the apply that wrote the journal did.
fn tune(machine: &Machine) {
    machine.set_all(
        CPU,
        &[
            ("cpufreq/policy0/scaling_governor", &"performance"),
            ("cpufreq/schedutil/rate_limit_us", &500),
            ("cpufreq/policy2/energy_performance_preference", &"performance"),
            ("cpufreq/policy0/scaling_max_freq", &2_400_000),
            ("cpufreq/boost", &1),
            ("intel_pstate/no_turbo", &0),
            ("cpu0/cpuidle/state2/disable", &1),
            ("cpu0/cache/index0/prefetch_control", &1),
        ],
    );
    machine.set(THP, "always madvise [never]");
    machine.set_all(
        "/sys",
        &[
            ("kernel/mm/transparent_hugepage/defrag", &"always defer defer+madvise madvise [never]"),
            ("devices/system/node/node0/hugepages/hugepages-2048kB/nr_hugepages", &32),
            ("bus/pci/devices/0000:41:00.0/power/control", &"on"),
            ("block/nvme0n1/queue/read_ahead_kb", &8192),
            ("class/net/eth0/mtu", &9000),
        ],
    );
    machine.set_all("/proc/sys/vm", &[("swappiness", &10), ("max_map_count", &7), ("dirty_ratio", &40)]);
    machine.change_gpu(0, |gpu| {
        (gpu.persistence, gpu.compute_mode, gpu.locked_clocks_mhz) = (true, 3, Some((0, 2200)));
        gpu.power.as_mut().unwrap().limit_mw = 300_000;
        gpu.target_temperature.as_mut().unwrap().celsius = 70;
    });

    machine.remove(SHELL_FILE);
    for file in [ENV_FILE, SHELL_FILE, LIMITS] {
        machine.set(file, "A=1");
    }
    machine.write(NCCL_CONF, "# BEGIN dgx-tune\nNCCL_DEBUG=WARN\n# END dgx-tune\n");
    machine.write(&format!("/var/lib/dgx-tune/backups/{THEIR_LIMITS_SHA256}"), THEIR_LIMITS);
    machine.write(JOURNAL, FORMAT_1);
}

#[test]
fn format_1_opens_whole_and_rolls_back() {
    let machine = untuned();
    let before = machine.snapshot();
    tune(&machine);
    machine.run("status").exits(0).says("everything").omits("warning");
    machine.json("verify").exits(1).has("vm.swappiness", "ok").has("vm.max_map_count", "drift");

    machine.json("rollback").exits(0).has("devices.modules.tcp_bbr", "kept");
    machine.assert_is(&before);
}
