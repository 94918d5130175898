//! `topo`: NICs that carry no traffic, a Spark's cable, and the netplan file for it.

use insta::assert_snapshot;
use serde_json::json;

use crate::fixtures::platforms::{HGX_H100, SPARK, SPARK_OEM, WORKSTATION, small};
use crate::harness::Machine;

fn spark(first: Option<&str>, second: Option<&str>) -> Machine {
    let machine = Machine::new(SPARK);
    machine.cable_spark(first, second);
    machine
}

/// Each has an interface, a subnet and a prefix length.
fn set_routes(machine: &Machine, routes: &[(&str, [u8; 4], u32)]) {
    let mut table = "Iface\tDestination\tGateway\tFlags\tRefCnt\tUse\tMetric\tMask\n".to_owned();
    for (interface, subnet, prefix) in routes {
        let subnet = u32::from_ne_bytes(*subnet);
        let mask = (u32::MAX << (32 - prefix)).to_be();
        table +=
            &format!("{interface}\t{subnet:08X}\t00000000\t0001\t0\t0\t0\t{mask:08X}\t0\t0\t0\n");
    }
    machine.write("/proc/net/route", table);
}

fn nearest(machine: &Machine) -> serde_json::Value {
    machine.json("topo").json["nearest_nics"][0]["name"].clone()
}

#[test]
fn a_dead_port_is_never_the_nearest() {
    let board = Machine::new(small(HGX_H100));
    assert_eq!(nearest(&board), "mlx5_0");
    board.unplug([0]);
    board.set_port(1, "state", "2: INIT");
    assert_eq!(nearest(&board), "mlx5_2");
    board.run("topo").says("mlx5_1 (no subnet manager)");
    board.unplug(0..8);
    assert_eq!(nearest(&board), json!(null));

    let workstation = Machine::new(WORKSTATION);
    assert_eq!(nearest(&workstation), "eth0");
    workstation.set("/sys/class/net/eth0/operstate", "down");
    assert_eq!(nearest(&workstation), json!(null));
}

#[test]
fn half_a_cable_and_the_file_that_mends_it() {
    let machine = spark(None, Some("192.168.101.11"));
    machine.set("/sys/class/net/rdma2/mtu", 9000);
    set_routes(&machine, &[("rdma2", [192, 168, 101, 0], 25)]);
    let before = machine.snapshot();
    let screen = machine.terminal(&["topo", "topo --netplan"]);
    assert_snapshot!(screen);
    machine.assert_is(&before);
}

#[test]
fn new_addresses_keep_clear_of_the_subnets_in_use() {
    let machine = spark(None, None);
    machine
        .run("topo --netplan")
        .says("- 192.168.100.10/24  # new\n    rdma2:")
        .says("- 192.168.101.10/24  # new");

    set_routes(&machine, &[("eth0", [192, 168, 100, 0], 22)]);
    machine
        .run("topo --netplan")
        .says("- 192.168.104.10/24  # new\n    rdma2:")
        .says("- 192.168.105.10/24  # new");

    set_routes(&machine, &[("eth0", [192, 168, 0, 0], 16)]);
    machine.refuses("topo --netplan").says("every subnet");

    spark(Some("192.168.101.7"), None)
        .run("topo --netplan")
        .says("- 192.168.101.7/24  # check the prefix")
        .says("- 192.168.102.7/24  # new");
}

#[test]
fn an_address_that_is_unknown_or_on_a_vlan_is_not_replaced() {
    let unknown = Machine::new(SPARK).run("topo --netplan");
    unknown.exits(0).says("could not be read").omits("  - ");

    let machine = spark(Some("10.0.0.1"), Some("10.0.1.1"));
    machine.set_port(0, "gid_attrs/ndevs/5", "rdma0.7");
    machine
        .run("topo --netplan")
        .says("- 10.0.1.1/24")
        .omits("10.0.0.1")
        .omits("# new");
    machine.run("env").says("NCCL_SOCKET_IFNAME=rdma0.7;\n");
}

#[test]
fn without_a_cable_there_is_no_file() {
    let unplugged = Machine::new(SPARK_OEM);
    unplugged.run("topo").says("no port of the ConnectX-7");
    unplugged.refuses("topo --netplan").says("no cable");
    let board = Machine::new(small(HGX_H100));
    board.refuses("topo --netplan").says("no cable");
}

#[test]
fn of_two_halves_with_one_address_the_second_gets_a_new_one() {
    spark(Some("192.168.100.10"), Some("192.168.100.10"))
        .run("topo --netplan")
        .says("- 192.168.100.10/24  # check the prefix")
        .says("- 192.168.101.10/24  # new");
}

#[test]
fn without_rdma_devices_nothing_is_known_of_the_cable() {
    let machine = Machine::new(SPARK);
    machine.unplug(0..4);
    machine.run("topo").says("no port of the ConnectX-7");
    machine.remove_rdma_devices(0..4);
    let topo = machine.run("topo");
    topo.says("no RDMA device").omits("no port of");
    let netplan = machine.refuses("topo --netplan");
    netplan.says("no RDMA device").omits("no cable");
}
