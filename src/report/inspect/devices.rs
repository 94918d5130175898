//! The part of inspect on disks, NICs, RDMA ports and PCI.

use std::collections::BTreeMap;

use super::sheet::{Sheet, fill, joined, size};
use crate::machine::inventory::Inventory;
use crate::report::page::{first_names, plural};

const MOST_NAMES: usize = 8;

struct Described<'a> {
    name: &'a str,
    text: String,
}

pub fn add(sheet: &mut Sheet, inventory: &Inventory) {
    disks(sheet, inventory);
    nics(sheet, inventory);
    rdma_ports(sheet, inventory);
    if sheet.verbose {
        each_pci_device(sheet, inventory);
    } else {
        pci_totals(sheet, inventory);
    }
}

fn disks(sheet: &mut Sheet, inventory: &Inventory) {
    let mut disks = vec![];
    for disk in &inventory.nvme {
        disks.push(Described {
            name: &disk.name,
            text: joined([
                disk.model.clone(),
                size("{}", disk.bytes),
                fill("firmware {}", disk.firmware.as_ref()),
                fill("serial {}", sheet.if_verbose(&disk.serial)),
            ]),
        });
    }
    add_devices(sheet, "NVMe", disks);
}

fn nics(sheet: &mut Sheet, inventory: &Inventory) {
    let mut nics = vec![];
    for nic in &inventory.nics {
        nics.push(Described {
            name: &nic.name,
            text: joined([
                nic.driver.clone(),
                nic.state.clone(),
                nic.mbit_per_s.map(speed),
                fill("MTU {}", nic.mtu),
                sheet.if_verbose(&nic.mac),
            ]),
        });
    }
    add_devices(sheet, "NICs", nics);
}

fn speed(mbit_per_s: u32) -> String {
    if mbit_per_s < 1000 {
        return format!("{mbit_per_s} Mb/s");
    }
    format!("{} Gb/s", f64::from(mbit_per_s) / 1000.0)
}

fn rdma_ports(sheet: &mut Sheet, inventory: &Inventory) {
    let mut ports = vec![];
    for port in &inventory.rdma {
        let mut purpose = None;
        if !port.is_for_jobs() {
            purpose = Some("for switch management".to_owned());
        }
        ports.push(Described {
            name: &port.device,
            text: joined([
                port.link_layer.clone(),
                port.state.clone(),
                port.rate.clone(),
                fill("MTU {}", port.mtu),
                sheet.if_verbose(&port.interface),
                purpose,
            ]),
        });
    }
    add_devices(sheet, "RDMA", ports);
}

/// Like devices share a line, unless everything is asked for.
fn add_devices(sheet: &mut Sheet, label: &str, devices: Vec<Described>) {
    if sheet.verbose {
        for device in devices {
            sheet.add_line(label, format!("{}: {}", device.name, device.text));
        }
        return;
    }
    let mut alike: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for device in devices {
        alike.entry(device.text).or_default().push(device.name);
    }
    for (text, names) in alike {
        let names = first_names(&names, MOST_NAMES);
        sheet.add_line(label, format!("{names}: {text}"));
    }
}

fn each_pci_device(sheet: &mut Sheet, inventory: &Inventory) {
    for device in &inventory.pci {
        sheet.add(
            &format!("PCI {}", domain(&device.address)),
            [
                Some(format!("{} {}", device.address, device.id)),
                Some(format!("class {}", device.class)),
                device.driver.clone(),
                fill("node{}", device.node),
            ],
        );
    }
}

fn pci_totals(sheet: &mut Sheet, inventory: &Inventory) {
    let devices = &inventory.pci;
    if devices.is_empty() {
        return;
    }
    let by_domain = devices.chunk_by(|a, b| domain(&a.address) == domain(&b.address));
    let count = by_domain.count();
    let domains = format!("{count} domain{}", plural(count));
    sheet.add_line("PCI", format!("{} devices in {domains}", devices.len()));
}

fn domain(address: &str) -> &str {
    address.split(':').next().unwrap_or_default()
}
