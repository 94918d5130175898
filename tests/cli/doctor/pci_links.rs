//! The links above PCIe switches and RDMA NICs.

use super::diagnose;
use crate::fixtures::Platform;
use crate::fixtures::platforms::{HGX_B200, HGX_H100, WORKSTATION};
use crate::harness::Machine;

const ROOT_PORT: &str = "0000:e8:01.0";
const SWITCH: &str = "0000:e9:00.0";

fn set(machine: &Machine, address: &str, file: &str, value: &str) {
    machine.set(&format!("/sys/bus/pci/devices/{address}/{file}"), value);
}

fn all_at_full_speed(machine: &Machine) {
    for device in machine.path("/sys/bus/pci/devices").read_dir().unwrap() {
        let address = device.unwrap().file_name().into_string().unwrap();
        for which in ["current", "max"] {
            set(machine, &address, &format!("{which}_link_width"), "16");
            set(
                machine,
                &address,
                &format!("{which}_link_speed"),
                "32.0 GT/s PCIe",
            );
        }
    }
}

fn narrow(machine: &Machine, address: &str) {
    all_at_full_speed(machine);
    set(machine, address, "current_link_width", "8");
}

#[test]
fn links_above_switches_and_nics() {
    diagnose(
        HGX_H100,
        "pci.links",
        &[
            ("ok", "full width", all_at_full_speed),
            (
                "fail",
                "switch 0000:e9:00.0: the link above it is x8 of x16",
                |it| narrow(it, SWITCH),
            ),
            ("ok", "full width", |it| {
                narrow(it, SWITCH);
                set(it, ROOT_PORT, "max_link_width", "8");
            }),
            ("warn", "8 of 32 GT/s", |it| {
                all_at_full_speed(it);
                set(it, SWITCH, "current_link_speed", "8.0 GT/s PCIe");
            }),
            ("ok", "full width", |it| {
                all_at_full_speed(it);
                let idle_gpu = &it.gpus()[0].address;
                set(it, idle_gpu, "current_link_speed", "2.5 GT/s PCIe");
            }),
            ("warn", "NIC", |it| {
                all_at_full_speed(it);
                it.set("/sys/class/infiniband/mlx5_0/device/current_link_width", 8);
            }),
        ],
    );
    let with_cards = Platform {
        gpus_per_pcie_switch: Some(2),
        ..WORKSTATION
    };
    diagnose(
        with_cards,
        "pci.links",
        &[("warn", "x8 of x16", |it| narrow(it, SWITCH))],
    );
    let in_a_vm = Platform {
        virtual_machine: true,
        ..HGX_H100
    };
    diagnose(
        in_a_vm,
        "pci.links",
        &[("not_applicable", "VM", |it| narrow(it, SWITCH))],
    );
}

#[test]
fn the_link_of_a_switch_management_port_carries_no_job() {
    const CARD: &str = "0000:19:00.0";
    diagnose(
        HGX_B200,
        "pci.links",
        &[
            ("warn", "NIC", |it| narrow(it, CARD)),
            ("ok", "full width", |it| {
                narrow(it, CARD);
                set(it, CARD, "vpd", "SMDL=SW_MNG");
            }),
        ],
    );
}
