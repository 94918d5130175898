//! Boards and trays that lack a GPU.

use super::{Case, add_display_card, as_it_is, diagnose_with};
use crate::fixtures::Platform;
use crate::fixtures::platforms::*;
use crate::harness::Machine;

/// As if they had never come up: neither the bus nor the driver knows of them.
fn lose(machine: &Machine, count: usize) {
    for _ in 0..count {
        let address = machine.driver(|driver| driver.gpus.pop()).unwrap().address;
        machine.remove(&format!("/sys/bus/pci/devices/{address}"));
        machine.remove(&format!("/proc/driver/nvidia/gpus/{address}"));
    }
}

fn few_cores(platform: Platform) -> Platform {
    Platform {
        cores: WORKSTATION.cores,
        ..platform
    }
}

#[track_caller]
fn count(platform: Platform, cases: &[Case]) {
    let command = "doctor --skip nvlink";
    diagnose_with(command, few_cores(platform), "gpu.count", cases);
}

#[test]
fn a_board_of_eight() {
    count(
        HGX_H100,
        &[
            ("ok", "all 8", as_it_is),
            ("fail", "7 of 8", |it| lose(it, 1)),
            ("fail", "4 of 8", |it| lose(it, 4)),
            ("fail", "0 of 8", |it| lose(it, 8)),
            ("fail", "0 of 8", |it| {
                lose(it, 8);
                add_display_card(it);
            }),
        ],
    );
    count(
        HGX_B200,
        &[
            ("fail", "4 of 8", |it| lose(it, 4)),
            ("fail", "only 0 of", |it| lose(it, 8)),
        ],
    );
}

#[test]
fn other_designs() {
    count(DGX_2, &[("fail", "8 of 16", |it| lose(it, 8))]);
    count(DGX_1V, &[("fail", "6 of 8", |it| lose(it, 2))]);
    count(DGX_STATION, &[("fail", "3 of 4", |it| lose(it, 1))]);
    count(GB200, &[("fail", "2 of 4", |it| lose(it, 2))]);
    let oem = Platform {
        product: "PowerEdge XE9712",
        ..GB200
    };
    count(
        oem,
        &[
            ("ok", "all 4", as_it_is),
            ("fail", "2 of 4", |it| lose(it, 2)),
        ],
    );
    count(SPARK, &[("fail", "0 of 1", |it| lose(it, 1))]);
    count(WORKSTATION, &[("not_applicable", "", |it| lose(it, 1))]);
}

#[test]
fn a_board_of_four_has_no_switches() {
    let four = Platform {
        gpus: &HGX_H100.gpus[..4],
        devices: &[],
        ..HGX_H100
    };
    count(
        four,
        &[
            ("ok", "all 4", as_it_is),
            ("fail", "3 of 4", |it| lose(it, 1)),
        ],
    );
}

#[test]
fn a_vm_may_have_a_slice() {
    count(
        CLOUD_B200,
        &[
            ("ok", "all 1", as_it_is),
            ("fail", "0 of 1", |it| lose(it, 1)),
        ],
    );
    let whole = Platform {
        virtual_machine: true,
        ..HGX_H100
    };
    for with_signs_of_a_board in [whole, AZURE_NDV5] {
        count(
            with_signs_of_a_board,
            &[
                ("ok", "all 8", as_it_is),
                ("fail", "4 of 8", |it| lose(it, 4)),
            ],
        );
    }
    count(
        Platform {
            devices: &[],
            ..whole
        },
        &[
            ("fail", "7 of 8", |it| lose(it, 1)),
            ("warn", "6 of 8", |it| lose(it, 2)),
            ("ok", "all 4", |it| lose(it, 4)),
        ],
    );
}

#[test]
fn a_board_that_lacks_a_gpu_keeps_its_profile() {
    for platform in [HGX_B200, AZURE_NDV4, AZURE_NDV5, GB200] {
        let machine = Machine::new(few_cores(platform));
        let before = machine.json("plan").json["profile"].clone();
        lose(&machine, 1);
        assert_eq!(machine.json("plan").json["profile"], before);
    }
}

#[test]
fn a_card_that_was_tuned_and_has_left_the_bus() {
    count(
        WORKSTATION,
        &[("fail", "1 of 2", |it| {
            it.install_profile("site", "gpu.power_limit = '200W'");
            it.run("apply -p site").exits(0);
            it.run("doctor").exits(0);
            lose(it, 1);
        })],
    );
    count(LAPTOP, &[("not_applicable", "", as_it_is)]);
}
