//! What the kernel and the driver have logged.

use super::{as_it_is, diagnose};
use crate::fixtures::platforms::{HGX_H100, SPARK, WORKSTATION};
use crate::harness::{Machine, workstation};

fn log_at(machine: &Machine, second: u64, line: &str) {
    let record = format!("3,1200,{second}000000,-;{line}");
    machine.set("/dev/kmsg", machine.read("/dev/kmsg") + &record);
}

fn log(machine: &Machine, line: &str) {
    log_at(machine, 9, line);
}

fn xid(machine: &Machine, report: &str) {
    log(machine, &format!("NVRM: Xid (PCI:0000:41:00): {report}"));
}

fn action(machine: &Machine, bus: u8, to: &str) {
    let change = format!("154, GPU recovery action changed from 0x0 (None) to {to}");
    log(
        machine,
        &format!("NVRM: Xid (PCI:0000:{bus:02x}:00): {change}"),
    );
}

fn run_out_of_memory(machine: &Machine, times: u64, seconds_apart: u64) {
    for time in 0..times {
        let line = "NVRM: Out of memory [NV_ERR_NO_MEMORY] from _memdescAllocInternal";
        log_at(machine, 10 + time * seconds_apart, line);
    }
}

#[test]
fn xids() {
    diagnose(
        WORKSTATION,
        "log.xid",
        &[
            ("ok", "none", |it| {
                log(it, "r8169 0000:07:00.0 eth0: RTL8168h, XID 541")
            }),
            ("warn", "Xid 31", |it| xid(it, "31, pid=7, MMU Fault")),
            ("fail", "79 on 0000:41:00", |it| xid(it, "79, GPU fell off")),
            ("fail", "0000:41:00.0: it has fallen off", |it| {
                log(it, "NVRM: GPU 0000:41:00.0: GPU has fallen off the bus.")
            }),
            ("fail", "SXid 20034", |it| {
                log(it, "SXid (PCI:0000:05:00.0): 20034, Fatal, Link 3")
            }),
            ("warn", "SXid 12028", |it| {
                log(it, "SXid (PCI:0000:05:00.0): 12028, Non-fatal, Link 3")
            }),
            ("not_checked", "/dev/kmsg", |it| it.remove("/dev/kmsg")),
        ],
    );
}

#[test]
fn xids_are_graded_as_the_catalogue_says() {
    let grades = [
        (
            "fail",
            "46 48 62 64 74 79 95 110 119 120 136 140 143 151 155 156 158",
        ),
        ("warn", "8 11 13 25 31 32 68 69 94 999"),
        (
            "ok",
            "14 37 38 43 44 45 63 66 67 92 93 106 107 108 121 137 141 152 153 157 160 161",
        ),
    ];
    let machine = workstation("");
    for (status, codes) in grades {
        for code in codes.split(' ') {
            machine.write("/dev/kmsg", "");
            xid(&machine, &format!("{code}, pid=7, name=job, some detail"));
            assert_eq!(
                machine.json("doctor").check("log.xid")["status"],
                status,
                "{code}"
            );
        }
    }
}

#[test]
fn an_nvlink_xid_says_itself_whether_it_is_fatal() {
    diagnose(
        WORKSTATION,
        "log.xid",
        &[
            ("fail", "145", |it| {
                xid(it, "145, pid=7, name=job, RLW_REMAP Fatal XC0 i0")
            }),
            ("fail", "149", |it| {
                xid(it, "149, NETIR_LINK_EVT  Fatal   XC0 i0 Link 02")
            }),
            ("ok", "149", |it| {
                xid(it, "149, NETIR_BER_EVENT Nonfatal XC0 i0 Link 02")
            }),
            ("ok", "144", |it| {
                xid(it, "144, name=my Fatal job, SAW_MVB Nonfatal XC0")
            }),
            ("warn", "150", |it| xid(it, "150, MSE")),
        ],
    );
}

#[test]
fn the_last_recovery_action_of_each_gpu_counts() {
    diagnose(
        WORKSTATION,
        "log.xid",
        &[
            ("fail", "a reboot", |it| {
                action(it, 0x41, "0x2 (Node Reboot Required)")
            }),
            ("ok", "recovered", |it| {
                action(it, 0x41, "0x1 (GPU Reset Required)");
                action(it, 0x41, "0x0 (None)");
            }),
            ("fail", "0000:41:00: the driver asks for a reset", |it| {
                action(it, 0x41, "0x1 (GPU Reset Required)");
                action(it, 0xc1, "0x0 (None)");
            }),
        ],
    );
}

#[test]
fn a_context_switch_timeout_is_common_only_on_a_desktop() {
    diagnose(
        SPARK,
        "log.xid",
        &[("warn", "109", |it| {
            log(it, "NVRM: Xid (PCI:000f:01:00): 109, name=game")
        })],
    );
    diagnose(
        HGX_H100,
        "log.xid",
        &[("fail", "109", |it| {
            log(it, "NVRM: Xid (PCI:0000:18:00): 109, name=job")
        })],
    );
}

#[test]
fn only_a_flood_of_failed_allocations_is_a_sign() {
    diagnose(
        SPARK,
        "log.no_memory",
        &[
            ("ok", "none", |it| {
                log(it, "Out of memory: Killed process 7")
            }),
            ("ok", "55 times", |it| run_out_of_memory(it, 55, 0)),
            ("ok", "120 times", |it| run_out_of_memory(it, 120, 3600)),
            ("warn", "120 times", |it| run_out_of_memory(it, 120, 0)),
        ],
    );
}

#[test]
fn fatal_pcie_errors() {
    fn aer(machine: &Machine, severity: &str) {
        let error = format!("AER: {severity} error message received from 0000:41:00.0");
        log(machine, &format!("pcieport 0000:40:01.1: {error}"));
    }
    diagnose(
        WORKSTATION,
        "log.aer",
        &[
            ("ok", "", |it| aer(it, "Correctable")),
            ("ok", "", |it| aer(it, "Uncorrectable (Non-Fatal)")),
            ("fail", "on 0000:41:00.0", |it| {
                aer(it, "Uncorrectable (Fatal)")
            }),
            ("fail", "on 0000:41:00.0", |it| {
                aer(it, "Uncorrected (Fatal)")
            }),
        ],
    );
}

#[test]
fn oom_kills() {
    diagnose(
        WORKSTATION,
        "log.oom",
        &[
            ("ok", "", as_it_is),
            ("ok", "", |it| {
                log(it, "Memory cgroup out of memory: Killed process 7 (job)")
            }),
            ("warn", "killed process 7 (vllm)", |it| {
                log(
                    it,
                    "Out of memory: Killed process 7 (vllm) total-vm:1kB, anon-rss:1kB",
                )
            }),
        ],
    );
}

#[test]
fn lockups() {
    diagnose(
        WORKSTATION,
        "log.lockup",
        &[
            ("ok", "", |it| {
                log(
                    it,
                    "NMI watchdog: Enabled. Permanently consumes one counter.",
                )
            }),
            ("warn", "soft", |it| {
                log(it, "watchdog: BUG: soft lockup - CPU#3 stuck for 26s!")
            }),
            ("fail", "hard", |it| {
                log(it, "watchdog: Watchdog detected hard LOCKUP on cpu 3")
            }),
            ("warn", "RCU", |it| {
                log(it, "rcu: INFO: rcu_sched self-detected stall on CPU")
            }),
            ("warn", "hung", |it| {
                log(it, "INFO: task job:7 blocked for more than 122 seconds.")
            }),
        ],
    );
}

#[test]
fn since_acknowledges_only_what_came_before_it() {
    let machine = workstation("sysctl.vm.swappiness = 60");
    // It booted at 2020-09-13T12:26:40Z, and the Xid came 100 seconds later.
    machine.set("/proc/stat", "cpu  0 0 0 1 0 0 0 0 0 0\nbtime 1600000000");
    log_at(&machine, 100, "NVRM: Xid (PCI:0000:41:00): 48, DBE");

    for before in [
        "@1",
        "@1600000100",
        "2020-09-13T14:28:00+02:00",
        "2020-09-12",
        "100y",
    ] {
        machine.run(&format!("doctor --since {before}")).exits(1);
    }
    for after in [
        "@1600000101",
        "2020-09-13T12:28:21Z",
        "2020-09-15",
        "2h",
        "3d",
    ] {
        let run = machine.run(&format!("doctor --since {after}"));
        run.exits(0).says("none in the kernel log since 20");
    }
    let mut local = machine.command("doctor --since 2020-09-13T13:00");
    crate::harness::Run::of(local.env("TZ", "UTC-1")).exits(1);
    crate::harness::Run::of(local.env("TZ", "UTC0")).exits(0);

    machine
        .run("verify -p test.toml --health --since 2h")
        .exits(0);
    machine
        .refuses("verify -p test.toml --since 2h")
        .says("--health");
    machine.refuses("doctor --since 2999-01-01").says("future");
    machine
        .refuses("doctor --since soon")
        .says("write a time like");

    machine.remove("/proc/stat");
    machine.run("doctor --since 2h").exits(1);
}
