//! ACS redirect on PCIe ports.

use std::fs;

use nix::errno::Errno;

use crate::fixtures::Platform;
use crate::fixtures::platforms::{DGX_STATION, SPARK};
use crate::harness::{JOURNAL, Machine};
use crate::undo::interruptions::sweep;

const KEY: &str = "devices.acs_redirect";
const LOCKDOWN: &str = "/sys/kernel/security/lockdown";
const ROOT_PORT: &str = "0000:e8:01.0";
/// The port of the switch that `GPU` is on, and its neighbour.
const PORT: &str = "0000:ea:00.0";
const NEIGHBOUR: &str = "0000:ea:01.0";
const GPU: &str = "0000:07:00.0";

const SERIAL_NUMBER: usize = 0x104;
const CONTROL: usize = 0x14e;

fn config(address: &str) -> String {
    format!("/sys/bus/pci/devices/{address}/config")
}

fn put(machine: &Machine, address: &str, offset: usize, bytes: &[u8]) {
    let mut space = fs::read(machine.path(&config(address))).unwrap();
    space[offset..offset + bytes.len()].copy_from_slice(bytes);
    machine.write(&config(address), space);
}

fn byte(machine: &Machine, address: &str, offset: usize) -> u8 {
    fs::read(machine.path(&config(address))).unwrap()[offset]
}

fn controls(machine: &Machine) -> [u8; 3] {
    [ROOT_PORT, PORT, NEIGHBOUR].map(|port| byte(machine, port, CONTROL))
}

/// Root's view of a machine on which three ports and a GPU have a serial number, and then ACS.
fn with_acs(platform: Platform, redirect: bool, control: u8) -> Machine {
    let machine = Machine::new(platform).with_profile(&format!("{KEY} = {redirect}"));
    for device in machine.path("/sys/bus/pci/devices").read_dir().unwrap() {
        fs::write(device.unwrap().path().join("config"), [0; 256]).unwrap();
    }
    for address in [ROOT_PORT, PORT, NEIGHBOUR, GPU] {
        machine.write(&config(address), [0; 4096]);
        put(&machine, address, 0, &[0x00, 0x10, 0x30, 0xc0]);
        put(&machine, address, 0x100, &0x1481_0003_u32.to_le_bytes());
        put(&machine, address, 0x148, &[0x0d, 0, 1, 0, 0x7f, 0, control]);
    }
    machine
}

fn station() -> Machine {
    with_acs(DGX_STATION, false, 0x1d)
}

fn give_gpu_to_a_vm(machine: &Machine) {
    machine.set("/sys/bus/pci/drivers/vfio-pci/bind", "");
    let link = format!("/sys/bus/pci/drivers/vfio-pci/{GPU}");
    machine.link(&link, format!("../../devices/{GPU}"));
}

#[test]
fn only_the_redirect_bits_of_ports_are_written() {
    let machine = station();
    put(&machine, NEIGHBOUR, CONTROL, &[0x7f]);
    let plan = machine.json("plan -p test.toml");
    plan.has(KEY, "drift").says("gives up isolation");
    machine.round_trip(|apply| {
        assert_eq!(apply.instances(KEY, "changed").len(), 3);
        assert_eq!(controls(&machine), [0x11, 0x11, 0x53]);
        assert_eq!(byte(&machine, GPU, CONTROL), 0x1d);
        let writes = machine.knob_writes();
        assert!(writes[0].ends_with("config 0x14e [11, 00]"), "{writes:?}");
    });
}

#[test]
fn an_undo_keeps_the_other_bits_as_it_finds_them() {
    let machine = station();
    machine.run("apply -p test.toml").exits(0);
    put(&machine, PORT, CONTROL, &[0x42]);
    put(&machine, NEIGHBOUR, CONTROL, &[0x31]);
    let rollback = machine.json(&format!("rollback --only {KEY}"));
    assert_eq!(rollback.exits(1).instances(KEY, "conflict"), [NEIGHBOUR]);
    assert_eq!(controls(&machine), [0x1d, 0x4e, 0x31]);
}

#[test]
fn turning_it_on_sets_what_the_kernel_would_and_the_port_has() {
    let machine = with_acs(DGX_STATION, true, 0x11);
    put(&machine, PORT, CONTROL - 2, &[0x15]);
    put(&machine, NEIGHBOUR, CONTROL, &[0x31]);
    machine.round_trip(|_| assert_eq!(controls(&machine), [0x1d, 0x15, 0x3d]));
}

#[test]
fn nothing_is_redirected_to_a_port_that_does_not_forward_it() {
    let machine = with_acs(DGX_STATION, true, 0);
    machine.round_trip(|apply| {
        apply.says("Upstream Forwarding");
        assert_eq!(controls(&machine), [0x0c, 0, 0]);
    });
}

#[test]
fn intels_misplaced_register_is_found() {
    let machine = station();
    put(&machine, ROOT_PORT, 0, &[0x86, 0x80, 0x10, 0xa1]);
    put(&machine, ROOT_PORT, CONTROL, &[0, 0, 0x1d, 0]);
    machine.round_trip(|_| assert_eq!(byte(&machine, ROOT_PORT, CONTROL + 2), 0x11));
}

#[test]
fn a_virtual_machine_is_refused() {
    let vm = Platform {
        virtual_machine: true,
        ..DGX_STATION
    };
    for redirect in [false, true] {
        let run = with_acs(vm, redirect, 0x15).refuses("apply -p test.toml");
        run.says("virtual machine").says("--skip devices.acs");
    }

    // Only its firmware gives this one away.
    let machine = station();
    let mut record = [0; 0x20];
    record[1] = 0x18;
    record[0x13] = 0x0c;
    machine.write("/sys/firmware/dmi/entries/0-0/raw", record);
    machine.run("plan -p test.toml").exits(0);
    record[0x13] = 0x1c;
    machine.write("/sys/firmware/dmi/entries/0-0/raw", record);
    let run = machine.refuses("apply -p test.toml");
    run.says("virtual machine");
    let blind = machine.json_without_access("/sys/firmware/dmi", "plan -p test.toml");
    blind.has(KEY, "unknown");
}

#[test]
fn a_bare_metal_cloud_instance_is_no_virtual_machine() {
    let machine = station();
    machine.set("/sys/class/dmi/id/sys_vendor", "Amazon EC2");
    machine.set("/sys/class/dmi/id/product_name", "g4dn.12xlarge");
    machine.refuses("apply -p test.toml");
    machine.set("/sys/class/dmi/id/product_name", "g4dn.metal");
    machine.round_trip(|_| assert_eq!(controls(&machine), [0x11; 3]));
}

#[test]
fn a_device_of_a_vm_keeps_its_isolation_on_the_way_in_and_out() {
    let machine = station();
    give_gpu_to_a_vm(&machine);
    let plan = machine.json("plan -p test.toml");
    assert_eq!(plan.instances(KEY, "refused"), [ROOT_PORT, PORT]);
    machine.refuses("apply -p test.toml").says("vfio-pci");

    let machine = with_acs(DGX_STATION, true, 0x11);
    let before = machine.snapshot();
    machine.run("apply -p test.toml").exits(0);
    give_gpu_to_a_vm(&machine);
    let rollback = machine.json("rollback");
    rollback.exits(1).says("vfio-pci");
    assert_eq!(rollback.instances(KEY, "pending"), [ROOT_PORT, PORT]);
    assert_eq!(controls(&machine), [0x1d, 0x1d, 0x11]);
    machine.remove("/sys/bus/pci/drivers/vfio-pci");
    machine.run("rollback").exits(0);
    machine.assert_is(&before);
}

#[test]
fn lockdown_is_named_beforehand_and_when_the_kernel_refuses() {
    let locked = "none [integrity] confidentiality";
    let machine = station();
    machine.set(LOCKDOWN, locked);
    machine.run("plan -p test.toml").exits(2).says("lockdown");
    machine.refuses("apply -p test.toml").says("lockdown");

    machine.set(LOCKDOWN, "[none] integrity confidentiality");
    machine.run("apply -p test.toml").exits(0);
    machine.set(LOCKDOWN, locked);
    machine.run("verify").exits(0);
    machine.run("rollback").exits(1).says("lockdown");

    let mut machine = station();
    let before = machine.snapshot();
    let file = format!("/sys/devices/pci0000:e8/{ROOT_PORT}/0000:e9:00.0/{PORT}/config");
    machine.kernel.rejects.insert(file, Errno::EPERM as i32);
    machine.run("apply -p test.toml").exits(1).says("lockdown");
    machine.assert_is(&before);
}

#[test]
fn what_cannot_be_read_is_unknown() {
    let as_a_user = Machine::new(DGX_STATION).with_profile(&format!("{KEY} = false"));
    let verify = as_a_user.json("verify -p test.toml");
    verify.exits(2).says("only root");
    assert_eq!(verify.column(KEY, "status"), ["unknown"]);

    let machine = station();
    machine.run("apply -p test.toml").exits(0);
    machine.write(&config(PORT), [0xff; 4096]);
    machine.run("verify").exits(2).says("does not answer");
    let rollback = machine.json("rollback");
    assert_eq!(rollback.exits(2).instances(KEY, "unknown"), [PORT]);
}

#[test]
fn a_machine_without_such_a_port_does_not_support_it() {
    let machine = Machine::new(SPARK).with_profile(&format!("{KEY} = false"));
    let plan = machine.json("plan -p test.toml");
    plan.exits(0).has(KEY, "unsupported");
}

#[test]
fn another_port_at_the_same_address_is_left_alone() {
    for differs_at in [2, SERIAL_NUMBER] {
        let machine = station();
        machine.run("apply -p test.toml").exits(0);
        put(&machine, PORT, differs_at, &[0x77]);
        machine.run("rollback").exits(0);
        assert_eq!(controls(&machine), [0x1d, 0x11, 0x1d]);
        assert!(!machine.has(JOURNAL));
    }
}

#[test]
fn doctors_advice_mends_its_finding() {
    let machine = station();
    let advice = format!("apply --set {KEY}=false");
    assert_eq!(
        machine.json("doctor").says(&advice).check("pci.acs")["status"],
        "warn"
    );
    machine.set(LOCKDOWN, "none [integrity] confidentiality");
    let doctor = machine.run("doctor");
    doctor.omits(&advice).says("pci=disable_acs_redir");
    doctor.says("apply -p hgx-boot").says("reboot");
    machine.remove(LOCKDOWN);

    machine.run(&advice).exits(0);
    assert_eq!(machine.json("doctor").check("pci.acs")["status"], "ok");
    machine.run("profile capture").says("acs_redirect = ");
}

#[test]
fn it_can_be_killed_anywhere() {
    let machine = station();
    sweep(&machine, &[], "apply -p test.toml");
    sweep(&machine, &["apply -p test.toml"], "rollback");
}
