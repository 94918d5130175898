//! RDMA ports that are down, slow or flapping.

use crate::fixtures::platforms::{HGX_B200, HGX_H100, SPARK, WORKSTATION};
use crate::fixtures::{Cores, Devices, Platform};
use crate::harness::Machine;

pub(super) const RAILS: Devices = HGX_H100.devices[1];
pub(super) const ETHERNET: u32 = 0x020000;
pub(super) const FEW_CORES: &[Cores] = WORKSTATION.cores;

/// Eight GPUs, with mlx5_0 to mlx5_7 as their rails. Any other ports follow.
pub(super) fn board_with(others: &[Devices]) -> Machine {
    Machine::new(Platform {
        cores: FEW_CORES,
        devices: [HGX_H100.devices, others].concat().leak(),
        ..HGX_H100
    })
}

pub(super) fn workstation_with(cards: Devices) -> Machine {
    Machine::new(Platform {
        devices: vec![cards].leak(),
        ..WORKSTATION
    })
}

pub(super) fn at(addresses: &'static str) -> Devices {
    Devices { addresses, ..RAILS }
}

fn finding(name: &str, machine: &Machine) -> String {
    let check = machine.json("doctor").check(name).clone();
    let status = check["status"].as_str().unwrap();
    format!("{status} {}", check["evidence"].as_str().unwrap())
}

pub(super) fn ports(machine: &Machine) -> String {
    finding("rdma.ports", machine)
}

#[test]
fn a_dead_rail_fails_and_is_named() {
    let machine = board_with(&[]);
    assert_eq!(ports(&machine), "ok 8 ports are active");
    machine.unplug([3]);
    assert_eq!(ports(&machine), "fail mlx5_3: the link is down");
    for state in ["2: INIT", "3: ARMED"] {
        machine.set_port(3, "state", state);
        assert_eq!(
            ports(&machine),
            "fail mlx5_3: no subnet manager has activated the link"
        );
    }
    machine.set_port(3, "state", "");
    assert_eq!(ports(&machine), "unknown mlx5_3: its state cannot be read");
}

#[test]
fn with_all_rails_down_a_live_management_card_is_no_excuse() {
    let machine = board_with(&[Devices {
        class: ETHERNET,
        ..at("0000:70:00.0")
    }]);
    machine.run("apply").exits(0);
    machine.run("verify --health").exits(0);
    machine.unplug(0..8);
    machine.run("doctor").exits(1).says("mlx5_7: the link");
    machine.run("verify --health").exits(1);
}

#[test]
fn a_b200s_switch_management_port_is_neither_a_rail_nor_an_excuse() {
    let machine = Machine::new(Platform {
        cores: FEW_CORES,
        ..HGX_B200
    });
    machine.set_port(8, "rate", "100 Gb/sec (2X HDR)");
    machine.set_port(8, "counters/link_downed", 99);
    machine.json("doctor").is_healthy();
    machine.set_port(8, "state", "2: INIT");
    machine.json("doctor").is_healthy();
    machine.set_port(8, "state", "4: ACTIVE");
    machine.unplug(0..8);
    machine.run("doctor").exits(1).omits("mlx5_8");
}

#[test]
fn an_uncabled_second_port_is_normal() {
    let machine = board_with(&[at("0000:19:00.1 0000:29:00.1")]);
    machine.unplug([8, 9]);
    machine.set_all(
        "/sys/class/infiniband/mlx5_5/ports/2",
        &[("state", &"1: DOWN"), ("link_layer", &"InfiniBand")],
    );
    machine.json("doctor").is_healthy();
    machine.unplug([1]);
    assert_eq!(ports(&machine), "fail mlx5_1: the link is down");
}

#[test]
fn a_second_port_is_missed_where_its_siblings_are_cabled() {
    let machine = workstation_with(at(
        "0000:10:00.0 0000:10:00.1 0000:20:00.0 0000:20:00.1 0000:30:00.0 0000:30:00.1",
    ));
    machine.unplug([3]);
    assert_eq!(ports(&machine), "warn mlx5_3: the link is down");
    machine.unplug([1, 5]);
    assert_eq!(ports(&machine), "ok 3 ports are active");

    let two_cards = workstation_with(at("0000:10:00.0 0000:10:00.1 0000:20:00.0 0000:20:00.1"));
    two_cards.unplug([3]);
    assert_eq!(ports(&two_cards), "ok 3 ports are active");
}

#[test]
fn storage_cards_are_held_only_against_each_other() {
    let two_ports = at("0000:70:00.0 0000:70:00.1 0000:71:00.0 0000:71:00.1");
    let other_model = Devices {
        device: 0x101b,
        ..at("0000:72:00.0")
    };
    let machine = board_with(&[two_ports, other_model]);
    for device in 8..12 {
        machine.set_port(device, "rate", "200 Gb/sec (4X HDR)");
    }
    machine.json("doctor").is_healthy();
    machine.unplug([9, 10, 11]);
    assert_eq!(ports(&machine), "warn mlx5_10: the link is down");
    machine.unplug([8, 12]);
    machine.json("doctor").is_healthy();
}

#[test]
fn a_hosts_spare_virtual_functions_are_not_judged() {
    let machine = board_with(&[at("0000:19:01.0")]);
    machine.unplug([8]);
    assert_eq!(ports(&machine), "warn mlx5_8: the link is down");
    machine.folder("/sys/bus/pci/devices/0000:19:01.0/physfn");
    machine.json("doctor").is_healthy();
}

#[test]
fn one_unused_card_is_no_fault_but_two_dead_ones_are() {
    let one = workstation_with(at("0000:10:00.0 0000:10:00.1"));
    one.unplug([0, 1]);
    assert_eq!(ports(&one), "not_applicable no RDMA port is in use");
    one.set_port(0, "counters/link_downed", 1);
    assert_eq!(ports(&one), "warn mlx5_0: the link is down");
    one.set_port(0, "state", "2: INIT");
    assert_eq!(
        ports(&one),
        "fail mlx5_0: no subnet manager has activated the link"
    );

    let two = workstation_with(at("0000:10:00.0 0000:20:00.0"));
    two.unplug([1]);
    assert_eq!(ports(&two), "warn mlx5_1: the link is down");
    two.unplug([0]);
    two.run("doctor").exits(1);

    let spark = Machine::new(SPARK);
    spark.unplug(0..4);
    spark.json("doctor").is_healthy();
}

#[test]
fn a_port_is_as_fast_as_its_siblings() {
    let machine = board_with(&[Devices {
        class: ETHERNET,
        ..at("0000:70:00.0")
    }]);
    machine.unplug([0]);
    assert_eq!(
        finding("rdma.rate", &machine),
        "ok like ports have the same rate"
    );
    machine.set_port(3, "rate", "2.5 Gb/sec (1X SDR)");
    assert_eq!(
        finding("rdma.rate", &machine),
        "warn mlx5_3: 2.5 Gb/s, where a like port has 400 Gb/s"
    );
}

#[test]
fn errors_count_by_how_often_they_come() {
    const DAY: u32 = 86_400;
    let machine = workstation_with(at("0000:10:00.0"));
    assert!(finding("rdma.errors", &machine).starts_with("not_applicable"));
    for (seconds, flaps, symbols, expected) in [
        (60, "4", "120", "ok"),
        (60, "5", "0", "warn mlx5_0: the link has gone down 5 times"),
        (60, "0", "121", "warn mlx5_0: 121 symbol errors"),
        (5 * DAY, "24", "14000", "ok"),
        (5 * DAY, "26", "0", "warn"),
        (60 * DAY, "34", "20000", "ok"),
        (60 * DAY, "35", "0", "warn"),
        (60 * DAY, "254", "0", "warn"),
        (60 * DAY, "0", "65000", "warn"),
        (10 * DAY, "51", "0", "warn"),
        (10 * DAY, "0", "30000", "warn"),
        (300 * DAY, "255", "0", "warn"),
        (300 * DAY, "0", "65535", "warn"),
        (60, "N/A (no PMA)", "N/A (no PMA)", "not_applicable"),
    ] {
        machine.set("/proc/uptime", format!("{seconds}.25 1.50"));
        machine.set_port(0, "counters/link_downed", flaps);
        machine.set_port(0, "counters/symbol_error", symbols);
        let found = finding("rdma.errors", &machine);
        assert!(found.starts_with(expected), "{flaps} {symbols}: {found}");
    }
}
