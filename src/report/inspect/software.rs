//! The part of inspect on the system, the driver, the libraries and security.

use super::sheet::{Sheet, fill, switch};
use crate::machine::inventory::Inventory;

const COMPONENTS_A_LINE: usize = 4;

pub fn add(sheet: &mut Sheet, inventory: &Inventory) {
    system(sheet, inventory);
    driver(sheet, inventory);
    libraries(sheet, inventory);
    security(sheet, inventory);
}

fn system(sheet: &mut Sheet, inventory: &Inventory) {
    let software = &inventory.software;
    sheet.add(
        "OS",
        [
            software.os.clone(),
            fill("DGX OS {}", software.dgx_os.as_ref()),
            fill("Linux {}", software.kernel.as_ref()),
        ],
    );
    let parameters = software.boot_parameters.join(" ");
    if sheet.verbose && !parameters.is_empty() {
        sheet.add_line("Booted with", parameters);
    }
}

fn driver(sheet: &mut Sheet, inventory: &Inventory) {
    let software = &inventory.software;
    let modules = software
        .open_modules
        .map(|open| if open { "open" } else { "proprietary" });
    sheet.add(
        "Driver",
        [
            fill("{}", software.driver.as_ref()),
            fill("{} modules", modules),
            fill("runs CUDA up to {}", software.driver_cuda.as_ref()),
        ],
    );
    if sheet.verbose {
        for (name, value) in software.driver_parameters.iter().flatten() {
            sheet.add_line("Driver options", format!("{name} = {value}"));
        }
        for (name, value) in software.nccl_conf.iter().flatten() {
            sheet.add_line("nccl.conf", format!("{name} = {value}"));
        }
    }
    let nvcc = if software.nvcc_on_path {
        Some("nvcc is on PATH".to_owned())
    } else if software.cuda.is_some() {
        Some("nvcc is not on PATH".to_owned())
    } else {
        None
    };
    sheet.add("CUDA", [fill("{}", software.cuda.as_ref()), nvcc]);
}

fn libraries(sheet: &mut Sheet, inventory: &Inventory) {
    let software = &inventory.software;
    let mut components = vec![];
    for (name, version) in &software.components {
        components.push(format!("{name} {version}"));
    }
    for line in components.chunks(COMPONENTS_A_LINE) {
        sheet.add_list("Software", line);
    }
    for python in &software.python {
        let mut parts = vec![format!("{} in {}", python.version, python.prefix)];
        for (name, version) in &python.packages {
            parts.push(format!("{name} {version}"));
        }
        sheet.add_list("Python", &parts);
    }
}

fn security(sheet: &mut Sheet, inventory: &Inventory) {
    let security = &inventory.security;
    sheet.add(
        "Security",
        [
            switch("Secure Boot", security.secure_boot),
            fill("lockdown {}", security.lockdown.as_ref()),
            security.access_control.clone(),
            fill("ASLR {}", security.aslr),
            switch("dmesg restriction", security.dmesg_restricted),
        ],
    );
}
