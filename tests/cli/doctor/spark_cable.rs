//! The cable between two Sparks.

use super::{as_it_is, diagnose};
use crate::fixtures::platforms::{SPARK, SPARK_OEM};
use crate::harness::Machine;

fn with_good_cable(machine: &Machine) {
    machine.cable_spark(Some("192.168.100.10"), Some("192.168.101.10"));
}

#[test]
fn connectx() {
    diagnose(SPARK, "spark.connectx", &[("ok", "4", as_it_is)]);
    diagnose(
        SPARK_OEM,
        "spark.connectx",
        &[("not_applicable", "no cable", as_it_is)],
    );
}

#[test]
fn both_halves_of_a_cabled_port_are_there_and_up() {
    diagnose(
        SPARK,
        "spark.connectx",
        &[
            (
                "ok",
                "2 RDMA devices are active and addressed",
                with_good_cable,
            ),
            ("not_applicable", "no cable", |it| it.unplug(0..4)),
            ("warn", "mlx5_2: down", |it| it.unplug(1..4)),
            ("warn", "mlx5_0: the other device", |it| {
                with_good_cable(it);
                it.remove("/sys/class/infiniband/mlx5_2");
            }),
            ("unknown", "mlx5_2: its state", |it| {
                it.set_port(2, "state", "")
            }),
        ],
    );
}

#[test]
fn each_half_has_an_ipv4_address_for_roce_v2() {
    diagnose(
        SPARK,
        "spark.connectx",
        &[
            ("warn", "mlx5_2: no IPv4 address", |it| {
                it.cable_spark(Some("192.168.100.10"), None)
            }),
            ("warn", "mlx5_0: no IPv4 address", |it| {
                with_good_cable(it);
                it.set_port(0, "gid_attrs/types/5", "IB/RoCE v1");
            }),
            ("ok", "addresses are not known", |it| it.unplug([1, 3])),
            ("ok", "addresses are not known", |it| {
                with_good_cable(it);
                it.remove("/sys/class/infiniband/mlx5_0/ports/1/gid_attrs");
            }),
        ],
    );
}

#[test]
fn the_halves_of_one_port_have_one_mtu() {
    let machine = Machine::new(SPARK);
    with_good_cable(&machine);
    machine.set("/sys/class/net/rdma1/mtu", 9000);
    machine.json("doctor").is_healthy();

    machine.set("/sys/class/net/rdma0/mtu", 9000);
    machine
        .run("doctor")
        .says("mlx5_2: MTU 1500, but 9000 on mlx5_0")
        .says("topo --netplan");

    machine.set("/sys/class/net/rdma2/mtu", 9000);
    machine.json("doctor").is_healthy();
}

#[test]
fn a_connectx_without_rdma_devices_is_not_said_to_lack_a_cable() {
    diagnose(
        SPARK,
        "spark.connectx",
        &[
            ("warn", "0000:01:00.0: it has no RDMA device", |it| {
                it.remove_rdma_devices(0..4)
            }),
            ("not_checked", "cannot be seen", |it| {
                it.remove_rdma_devices(0..4);
                super::enter_container(it);
            }),
        ],
    );
}

#[test]
fn each_half_has_an_address_of_its_own() {
    let machine = Machine::new(SPARK);
    machine.cable_spark(Some("192.168.100.10"), Some("192.168.100.10"));
    let fault = "both halves of a cable have the address 192.168.100.10";
    machine.run("doctor").says(fault).says("mlx5_2");
    machine.run("env").says(fault);

    machine.set_port(0, "gid_attrs/ndevs/5", "bond0");
    machine.set_port(2, "gid_attrs/ndevs/5", "bond0");
    machine.json("doctor").is_healthy();
    machine.run("env").omits(fault);
}
