//! Each GPU by itself.

use super::{as_it_is, cap_by_unit, diagnose};
use crate::fixtures::Platform;
use crate::fixtures::platforms::{DGX_STATION, GH200, HGX_H100, SPARK, WORKSTATION};
use crate::harness::Machine;
use crate::nvml::{Ecc, Effect, Pcie, RemappedRows, RetiredPages};

fn ecc(machine: &Machine, corrected: u64, uncorrected: u64) {
    let ecc = Ecc {
        corrected,
        uncorrected,
        before_this_boot: 5000,
    };
    machine.change_gpu(1, |gpu| gpu.ecc = Some(ecc));
}

fn retire(machine: &Machine, each_kind: u32, pending: bool) {
    let pages = RetiredPages {
        single_bit: each_kind,
        double_bit: each_kind,
        pending,
    };
    machine.change_gpu(1, |gpu| gpu.retired_pages = Some(pages));
}

fn remap(machine: &Machine, pending: bool, failed: bool) {
    let rows = RemappedRows {
        correctable: 2,
        uncorrectable: 1,
        pending,
        failed,
    };
    machine.change_gpu(1, |gpu| gpu.remapped_rows = Some(rows));
}

fn throttle(machine: &Machine, reasons: u64) {
    machine.change_gpu(1, |gpu| gpu.load.throttle_reasons = reasons);
}

fn heat(machine: &Machine, celsius: u32) {
    machine.change_gpu(1, |gpu| gpu.load.celsius = celsius);
}

fn link(machine: &Machine, generation: u32, width: u32) {
    machine.change_gpu(1, |gpu| {
        gpu.pcie = Some(Pcie {
            generation,
            width,
            ..gpu.pcie.unwrap()
        })
    });
}

#[test]
fn ecc_errors() {
    const CALL: Option<&str> = Some("nvmlDeviceGetTotalEccErrors");
    diagnose(
        WORKSTATION,
        "gpu.ecc",
        &[
            ("ok", "", |it| ecc(it, 999, 0)),
            ("warn", "GPU 1: 1000", |it| ecc(it, 1000, 0)),
            ("fail", "GPU 1: 1 uncorrected", |it| ecc(it, 0, 1)),
            ("not_applicable", "", |it| {
                it.break_nvml(CALL, None, Effect::FunctionNotFound)
            }),
            ("unknown", "GPU 1", |it| {
                it.break_nvml(CALL, Some(1), Effect::DriverNotLoaded)
            }),
        ],
    );
}

#[test]
fn retired_pages() {
    diagnose(
        DGX_STATION,
        "gpu.retired_pages",
        &[
            ("ok", "", |it| retire(it, 29, false)),
            ("fail", "60 pages", |it| retire(it, 30, false)),
            ("fail", "waiting", |it| retire(it, 1, true)),
        ],
    );
    diagnose(
        WORKSTATION,
        "gpu.retired_pages",
        &[("not_applicable", "", as_it_is)],
    );
}

#[test]
fn row_remapping() {
    diagnose(
        WORKSTATION,
        "gpu.row_remapping",
        &[
            ("ok", "", |it| remap(it, false, false)),
            ("fail", "waiting", |it| remap(it, true, false)),
            ("fail", "could not", |it| remap(it, false, true)),
        ],
    );
}

#[test]
fn throttle_reasons() {
    diagnose(
        WORKSTATION,
        "gpu.throttle",
        &[
            ("ok", "", |it| throttle(it, 0x1 | 0x2 | 0x4)),
            ("warn", "software thermal", |it| throttle(it, 0x20)),
            ("fail", "hardware slowdown", |it| throttle(it, 0x8)),
            ("fail", "hardware thermal", |it| throttle(it, 0x8 | 0x40)),
            ("fail", "power brake", |it| throttle(it, 0x8 | 0x80)),
        ],
    );
}

#[test]
fn temperature() {
    diagnose(
        DGX_STATION,
        "gpu.temperature",
        &[
            ("ok", "85 C", |it| heat(it, 85)),
            ("warn", "86 C", |it| heat(it, 86)),
            ("fail", "slows down at 89 C", |it| heat(it, 89)),
        ],
    );
    diagnose(
        WORKSTATION,
        "gpu.temperature",
        &[
            ("warn", "90 C", |it| heat(it, 90)),
            ("ok", "35 C", |it| {
                it.change_gpu(1, |gpu| gpu.slowdown_celsius = Some(2))
            }),
        ],
    );
}

#[test]
fn pcie() {
    diagnose(
        WORKSTATION,
        "gpu.pcie",
        &[
            ("ok", "x16", |it| link(it, 1, 16)),
            ("fail", "x8 of x16", |it| link(it, 4, 8)),
            ("warn", "GPU 1: the link is Gen1 of Gen4", |it| {
                link(it, 1, 16);
                it.change_gpu(1, |gpu| gpu.load.busy_percent = 100);
            }),
        ],
    );
    let in_a_vm = Platform {
        virtual_machine: true,
        ..WORKSTATION
    };
    diagnose(
        in_a_vm,
        "gpu.pcie",
        &[("warn", "x8 of x16", |it| link(it, 4, 8))],
    );
    diagnose(
        DGX_STATION,
        "gpu.pcie",
        &[("ok", "x8", |it| {
            link(it, 3, 8);
            it.set("/sys/bus/pci/devices/0000:08:00.0/../max_link_width", 8);
        })],
    );
    diagnose(
        HGX_H100,
        "gpu.pcie",
        &[
            ("fail", "x8 of x16", |it| {
                link(it, 5, 8);
                let address = &it.gpus()[1].address;
                it.set(
                    &format!("/sys/bus/pci/devices/{address}/../max_link_width"),
                    8,
                );
            }),
            ("warn", "GPU 1: the link allows Gen3", |it| {
                it.change_gpu(1, |gpu| gpu.pcie.as_mut().unwrap().max_generation = 3)
            }),
        ],
    );
    diagnose(SPARK, "gpu.pcie", &[("not_applicable", "C2C", as_it_is)]);
}

#[test]
fn c2c() {
    let off = |it: &Machine| it.change_gpu(0, |gpu| gpu.c2c = Some(false));
    diagnose(
        GH200,
        "gpu.c2c",
        &[("ok", "", as_it_is), ("fail", "off", off)],
    );
    diagnose(WORKSTATION, "gpu.c2c", &[("not_applicable", "", off)]);
}

#[test]
fn a_clock_cap_is_named_with_its_owner() {
    diagnose(
        SPARK,
        "gpu.clock_cap",
        &[
            ("not_applicable", "", as_it_is),
            ("ok", "at 1995 MHz", |it| {
                it.change_gpu(0, |gpu| {
                    gpu.clock_mhz = 1995;
                    gpu.load.busy_percent = 99;
                    gpu.load.throttle_reasons = 0x02;
                })
            }),
            ("ok", "2200 MHz by cap.service", |it| {
                cap_by_unit(it, "0,2200")
            }),
            ("ok", "capped by cap.service", |it| {
                cap_by_unit(it, "0,${TOP}x")
            }),
            ("ok", "2000 MHz by dgx-tune", |it| {
                it.install_profile("slow", "gpu.locked_clocks = '2000MHz'");
                it.run("apply -p slow").exits(0);
            }),
        ],
    );
}

#[test]
fn two_caps_get_one_sentence_with_a_step_for_each() {
    let machine = Machine::new(SPARK);
    machine.run("apply -p cool").exits(0);
    cap_by_unit(&machine, "0,2400");
    let doctor = machine.run("doctor");
    doctor.says("apply --without").says("disable cap.service");
    assert_eq!(doctor.stdout.matches("a cap costs speed").count(), 1);
}
