//! Rails that are lost without a port to show for it, and rails that were never meant to be up.

use super::enter_container;
use super::rdma_ports::{ETHERNET, FEW_CORES, RAILS, at, board_with, ports, workstation_with};
use crate::fixtures::platforms::{HGX_B200, HGX_H100, LAPTOP};
use crate::fixtures::{Devices, Platform};
use crate::harness::Machine;

/// The card of mlx5_3.
const FOURTH_RAIL: &str = "/sys/bus/pci/devices/0000:5c:00.0";
const POLLING: &str = "2: Polling";
const DISABLED: &str = "3: Disabled";

fn ethernet_at(addresses: &'static str) -> Devices {
    Devices {
        class: ETHERNET,
        ..at(addresses)
    }
}

/// Eight GPUs, with mlx5_0 to mlx5_7 as their RoCE rails. Any other ports follow.
fn roce_board_with(others: &[Devices]) -> Machine {
    let own = [HGX_H100.devices[0], ethernet_at(RAILS.addresses)];
    Machine::new(Platform {
        cores: FEW_CORES,
        devices: [&own, others].concat().leak(),
        ..HGX_H100
    })
}

fn without_link(machine: &Machine, devices: &[usize], physical_state: &str, times_lost: u32) {
    for &device in devices {
        machine.unplug([device]);
        machine.set_port(device, "phys_state", physical_state);
        machine.set_port(device, "counters/link_downed", times_lost);
    }
}

#[track_caller]
fn expect(machine: &Machine, start: &str) {
    let found = ports(machine);
    assert!(found.starts_with(start), "{found}");
}

#[test]
fn an_infiniband_card_without_an_rdma_device_is_a_dead_rail() {
    let machine = board_with(&[]);
    machine.remove_rdma_devices([3]);
    assert_eq!(ports(&machine), "fail 0000:5c:00.0: it has no RDMA device");
    machine.remove_rdma_devices([0, 1, 2, 4, 5, 6, 7]);
    expect(
        &machine,
        "fail 0000:19:00.0: it has no RDMA device; 0000:29",
    );
    machine.run("doctor").exits(1).says("modprobe mlx5_ib");
}

#[test]
fn a_card_that_is_not_ours_needs_no_rdma_device() {
    let excuses: [fn(&Machine); 4] = [
        enter_container,
        |it| it.folder(&format!("{FOURTH_RAIL}/physfn")),
        |it| it.folder(&format!("{FOURTH_RAIL}/infiniband_verbs/uverbs3")),
        |it| {
            it.remove(&format!("{FOURTH_RAIL}/driver"));
            it.link(&format!("{FOURTH_RAIL}/driver"), "../drivers/vfio-pci");
        },
    ];
    for excuse in excuses {
        let machine = board_with(&[]);
        machine.remove_rdma_devices([3]);
        expect(&machine, "fail");
        excuse(&machine);
        assert_eq!(ports(&machine), "ok 7 ports are active");
    }

    let b200 = Machine::new(Platform {
        cores: FEW_CORES,
        ..HGX_B200
    });
    b200.remove_rdma_devices([8]);
    assert_eq!(ports(&b200), "ok 8 ports are active");
}

#[test]
fn an_rdma_device_that_cannot_be_read_is_not_missing() {
    let machine = board_with(&[]);
    for path in ["", "/mlx5_3", "/mlx5_3/ports"] {
        let path = format!("/sys/class/infiniband{path}");
        let report = machine.json_without_access(&path, "doctor");
        assert_ne!(report.check("rdma.ports")["status"], "fail", "{path}");
        assert_eq!(report.check("files.readable")["status"], "not_checked");
    }
}

#[test]
fn a_roce_rail_without_an_rdma_device_is_dead_too() {
    let other_model = Devices {
        device: 0x101f,
        ..ethernet_at("0000:70:00.0")
    };
    let bonded_port = ethernet_at("0000:19:00.1");
    let machine = roce_board_with(&[other_model, bonded_port]);
    machine.remove_rdma_devices([8, 9]);
    assert_eq!(ports(&machine), "ok 8 ports are active");
    machine.remove_rdma_devices([3]);
    assert_eq!(ports(&machine), "fail 0000:5c:00.0: it has no RDMA device");
    machine.remove_rdma_devices([0, 1, 2, 4, 5, 6, 7]);
    machine.run("doctor").exits(1).omits("0000:70:00.0");

    let plain = workstation_with(ethernet_at("0000:10:00.0 0000:20:00.0"));
    plain.remove_rdma_devices(0..2);
    assert_eq!(ports(&plain), "not_applicable no RDMA port");
}

#[test]
fn a_rail_that_is_down_in_another_link_layer_is_missed() {
    let machine = board_with(&[]);
    machine.set_port(3, "link_layer", "Ethernet");
    without_link(&machine, &[3], DISABLED, 0);
    machine.set("/sys/class/net/rdma3/flags", "0x1002");
    assert_eq!(
        ports(&machine),
        "fail mlx5_3: the link is down, and set to Ethernet among InfiniBand rails"
    );

    let spare = board_with(&[ethernet_at("0000:70:00.0")]);
    spare.unplug([8]);
    assert_eq!(ports(&spare), "ok 8 ports are active");
    for address in RAILS.addresses.split_whitespace().take(4) {
        spare.remove(&format!("/sys/bus/pci/devices/{address}"));
    }
    spare.remove_rdma_devices(0..4);
    assert_eq!(ports(&spare), "ok 4 ports are active");
}

#[test]
fn two_idle_ethernet_cards_never_fail() {
    let machine = workstation_with(ethernet_at("0000:10:00.0 0000:20:00.0"));
    machine.unplug([0, 1]);
    assert_eq!(ports(&machine), "not_applicable no RDMA port is in use");
    without_link(&machine, &[0, 1], DISABLED, 0);
    assert_eq!(ports(&machine), "not_applicable no RDMA port is in use");
    without_link(&machine, &[0, 1], DISABLED, 1);
    expect(&machine, "warn mlx5_0: the link is down");
}

#[test]
fn rails_that_are_switched_off_only_warn() {
    const ALL: &[usize] = &[0, 1, 2, 3, 4, 5, 6, 7];
    let machine = board_with(&[]);
    without_link(&machine, &[3], DISABLED, 0);
    assert_eq!(ports(&machine), "warn mlx5_3: the port is disabled");
    without_link(&machine, &[3], DISABLED, 1);
    expect(&machine, "fail");

    without_link(&machine, ALL, DISABLED, 0);
    expect(&machine, "warn mlx5_0: the port is disabled");
    without_link(&machine, ALL, POLLING, 0);
    expect(&machine, "fail mlx5_0: the link is down");
}

#[test]
fn a_roce_port_is_switched_off_only_if_its_interface_is() {
    let machine = roce_board_with(&[]);
    without_link(&machine, &[3], DISABLED, 0);
    assert_eq!(ports(&machine), "fail mlx5_3: the link is down");
    machine.set("/sys/class/net/rdma3/flags", "0x1003");
    assert_eq!(ports(&machine), "fail mlx5_3: the link is down");
    machine.set("/sys/class/net/rdma3/flags", "0x1002");
    assert_eq!(ports(&machine), "warn mlx5_3: the port is disabled");
}

#[test]
fn half_of_the_rails_may_never_have_been_cabled() {
    let machine = board_with(&[]);
    without_link(&machine, &[1], POLLING, 0);
    expect(&machine, "fail mlx5_1");
    machine.unplug([3, 5, 7]);
    expect(&machine, "fail mlx5_1");
    without_link(&machine, &[3, 5, 7], POLLING, 0);
    expect(&machine, "warn mlx5_1");
    machine.set_port(7, "counters/link_downed", 1);
    expect(&machine, "fail mlx5_1");
    without_link(&machine, &[0, 7], POLLING, 0);
    expect(&machine, "fail mlx5_0");
}

#[test]
fn a_pair_of_cards_that_was_never_set_up_only_warns() {
    let machine = workstation_with(at("0000:f2:00.0 0000:f3:00.0"));
    machine.remove_rdma_devices([0, 1]);
    expect(&machine, "warn");
}

#[test]
fn a_machine_without_gpus_is_no_host_of_vms() {
    let machine = Machine::new(Platform {
        devices: vec![RAILS].leak(),
        ..LAPTOP
    });
    machine.remove_rdma_devices(0..8);
    expect(&machine, "fail");
}
