//! What cannot be read is unknown: never absent, zero or unlimited.

use crate::fixtures::platforms::SPARK;
use crate::harness::{JOURNAL, Machine, workstation};

const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";

#[test]
fn a_setting_behind_an_unreadable_path_is_unknown_and_the_rest_is_checked() {
    for (path, key, value) in [
        (
            "/sys/devices/system/cpu/cpufreq",
            "cpu.governor",
            "'performance'",
        ),
        ("/sys/devices/system/cpu/cpufreq", "cpu.boost", "true"),
        (
            "/sys/devices/system/cpu/cpufreq",
            "cpu.max_frequency",
            "'2GHz'",
        ),
        (
            "/sys/devices/system/cpu/cpu1/cpuidle",
            "cpu.max_idle_latency_us",
            "1000",
        ),
        ("/sys/devices/system/node", "hugepages.pools.2MiB", "0"),
        ("/sys/block", "devices.nvme_read_ahead", "'1MiB'"),
        ("/sys/class/infiniband", "devices.rdma_mtu", "9000"),
        ("/sys/bus/pci/devices", "devices.pci_runtime_pm", "true"),
        ("/sys/bus/pci/devices", "gpu.persistence", "true"),
        ("/sys/module", "devices.modules.tcp_bbr", "true"),
        (
            "/etc/security/limits.d",
            "devices.limits.nofile",
            "{ at_least = 4096 }",
        ),
    ] {
        let machine = Machine::new(SPARK)
            .with_profile(&format!("{key} = {value}\nsysctl.vm.swappiness = 60"));
        let verify = machine.json_without_access(path, "verify -p test.toml");
        verify
            .exits(2)
            .has(key, "unknown")
            .has("vm.swappiness", "ok")
            .says("permission denied");
    }
}

#[test]
fn no_profile_is_guessed_from_what_cannot_be_read() {
    let machine = Machine::new(SPARK);
    machine.install_profile("site", "");
    for path in ["/sys/bus/pci/devices", "/etc/dgx-tune/profiles"] {
        assert_eq!(
            machine.json_without_access(path, "verify").exits(2).json["error"]["kind"],
            "io"
        );
    }
}

#[test]
fn inspect_and_doctor_name_what_they_could_not_read() {
    let machine = Machine::new(SPARK);
    let inspect = machine.json_without_access("/sys/class/infiniband", "inspect");
    assert_eq!(
        inspect.json["not_checked"][0]["what"],
        "/sys/class/infiniband"
    );
    let doctor = machine.json_without_access("/sys/class/infiniband", "doctor");
    assert_eq!(doctor.check("files.readable")["status"], "not_checked");
}

#[test]
fn a_knob_is_not_written_if_what_moves_with_it_cannot_be_saved() {
    let machine = workstation("hugepages.transparent = 'never'");
    let apply = machine.json_without_access("/proc/sys/vm/min_free_kbytes", "apply -p test.toml");
    apply.exits(2).has("hugepages.transparent", "unknown");
}

#[test]
fn no_pool_grows_without_knowing_the_memory() {
    let machine = workstation("hugepages.pools.2MiB = 100000");
    machine.remove("/proc/meminfo");
    machine
        .json("apply -p test.toml")
        .exits(2)
        .has("hugepages.pools.2MiB", "unknown");
    assert_eq!(machine.knob_writes(), [""; 0]);
}

#[test]
fn a_value_that_is_no_number_is_not_zero() {
    let machine = workstation("sysctl.vm.dirty_ratio = 20");
    machine.set_sysctl("vm.dirty_bytes", "garbled");
    machine
        .json("verify -p test.toml")
        .exits(2)
        .has("vm.dirty_ratio", "unknown");
}

#[test]
fn a_boot_id_that_cannot_be_seen_is_no_reboot() {
    let machine = workstation("sysctl.vm.swappiness = 10");
    machine.run("apply -p test.toml").exits(0);
    machine.json_without_access(BOOT_ID, "rollback").exits(2);
    machine.remove(BOOT_ID);
    machine.run("rollback").exits(2).says("boot_id");
    assert!(machine.has(JOURNAL));
}
