//! The expectations of RDMA ports.

use super::{server, set_port, verify};
use crate::fixtures::platforms::{HGX_B200, LAPTOP, small};
use crate::harness::Machine;

/// Six InfiniBand rails of 400 Gb/s, and two Ethernet ports of 100 Gb/s.
pub fn with_storage_ports() -> Machine {
    let machine = server();
    for device in [6, 7] {
        set_port(&machine, device, "link_layer", "Ethernet");
        set_port(&machine, device, "rate", "100 Gb/sec (4X EDR)");
    }
    machine
}

#[test]
fn a_port_that_is_not_active_does_not_count_and_is_named() {
    let machine = server();
    verify(&machine, "rdma_ports = 8").exits(0);
    set_port(&machine, 2, "state", "2: INIT");
    set_port(&machine, 5, "state", "1: DOWN");
    let report = verify(&machine, "rdma_ports = 8");
    let detail = report.exits(1).column("expect.rdma_ports", "detail");
    assert_eq!(detail, ["mlx5_5: down\nmlx5_2: init"]);
}

#[test]
fn a_slow_port_is_named() {
    let machine = server();
    for rate in ["400Gb/s", "400 Gb/sec (4X NDR)", "400G", "400 Gbps"] {
        verify(&machine, &format!("rdma_rate = '{rate}'")).exits(0);
    }
    set_port(&machine, 3, "rate", "200 Gb/sec (2X NDR)");
    let report = verify(&machine, "rdma_rate = '400Gb/s'");
    let slow = report.exits(1).instances("expect.rdma_rate", "drift");
    assert_eq!(slow, ["mlx5_3"]);
    verify(&machine, "rdma_rate = { at_least = '200Gb/s' }").exits(0);
}

#[test]
fn an_uncabled_port_has_no_rate_to_miss() {
    let machine = server();
    set_port(&machine, 7, "state", "1: DOWN");
    set_port(&machine, 7, "rate", "10 Gb/sec (4X SDR)");
    verify(&machine, "rdma_ports = 7\nrdma_rate = '400Gb/s'").exits(0);
}

#[test]
fn no_rate_is_met_without_an_active_port() {
    let all_down = server();
    for device in 0..8 {
        set_port(&all_down, device, "state", "1: DOWN");
    }
    for machine in [all_down, Machine::new(LAPTOP)] {
        verify(&machine, "rdma_rate = '400Gb/s'")
            .exits(1)
            .says("no RDMA port is active");
    }
    verify(&server(), "rdma_rate.ethernet = '400Gb/s'").exits(1);
}

#[test]
fn each_link_layer_can_have_rules_of_its_own() {
    let machine = with_storage_ports();
    let rules = "rdma_ports = { InfiniBand = 6, ethernet = 2 }\n\
                 rdma_rate = { infiniband = '400G', ethernet = '100G' }";
    verify(&machine, rules).exits(0);
    verify(&machine, "rdma_rate = '400G'").exits(1);

    set_port(&machine, 6, "state", "1: DOWN");
    verify(&machine, rules)
        .exits(1)
        .has("expect.rdma_ports.infiniband", "ok")
        .has("expect.rdma_ports.ethernet", "drift");
}

#[test]
fn a_childs_rate_for_one_link_layer_is_an_exception_to_its_parents() {
    let machine = with_storage_ports();
    machine.install_profile("base", "expect.rdma_rate = '400G'");
    let child = "extends = 'base'\nexpect.rdma_rate.ethernet = '100G'";
    machine.install_profile("child", child);
    let report = machine.json("verify -p child");
    assert_eq!(report.exits(0).instances("expect.rdma_rate", "ok").len(), 6);
}

#[test]
fn the_ports_that_manage_switches_do_not_count() {
    let machine = Machine::new(small(HGX_B200));
    set_port(&machine, 8, "rate", "100 Gb/sec (2X HDR)");
    verify(&machine, "rdma_ports = 8\nrdma_rate = '400Gb/s'").exits(0);
}

#[test]
fn virtual_functions_count_only_where_there_is_nothing_else() {
    let machine = server();
    machine.folder("/sys/class/infiniband/mlx5_7/device/physfn");
    set_port(&machine, 7, "rate", "100 Gb/sec (2X HDR)");
    verify(&machine, "rdma_ports = 7\nrdma_rate = '400Gb/s'").exits(0);
    verify(&machine, "rdma_ports = 8").exits(1);
    machine.run("profile capture").says("rdma_ports = 7");

    machine.remove_rdma_devices(0..7);
    verify(&machine, "rdma_ports = 1").exits(0);
}

#[test]
fn a_port_that_cannot_be_read_is_neither_up_nor_down() {
    let machine = server().with_profile("[expect]\nrdma_ports = 8\nrdma_rate = '400Gb/s'");
    for path in ["", "/mlx5_1/ports", "/mlx5_1/ports/1/state"] {
        let path = format!("/sys/class/infiniband{path}");
        machine
            .json_without_access(&path, "verify -p test.toml")
            .exits(2)
            .has("expect.rdma_ports", "unknown");
    }
    let rate = "/sys/class/infiniband/mlx5_1/ports/1/rate";
    let report = machine.json_without_access(rate, "verify -p test.toml");
    let unknown = report.exits(2).instances("expect.rdma_rate", "unknown");
    assert_eq!(unknown, ["mlx5_1"]);
}
