//! The GPUs' part of inspect. Identical GPUs share their lines, unless everything is asked for.

use super::sheet::{Sheet, fill, joined, size, switch};
use crate::host::nvml::{Details, FabricState};
use crate::machine::inventory::{GpuFacts, Inventory};
use crate::units::IdSet;

/// Neighbouring GPUs with the same description.
struct Alike<'a> {
    gpus: Vec<&'a GpuFacts>,
    description: [String; 3],
}

pub fn add(sheet: &mut Sheet, inventory: &Inventory) {
    let mut groups: Vec<Alike> = vec![];
    for gpu in &inventory.gpus {
        let description = describe(gpu);
        if !sheet.verbose
            && let Some(group) = groups.last_mut()
            && group.description == description
        {
            group.gpus.push(gpu);
        } else {
            groups.push(Alike {
                gpus: vec![gpu],
                description,
            });
        }
    }
    for group in groups {
        let label = label(&group.gpus);
        for line in group.description {
            if !line.is_empty() {
                sheet.add_line(&label, line);
            }
        }
        add_load(sheet, &label, &group.gpus);
        if sheet.verbose {
            add_identity(sheet, &label, group.gpus[0]);
        }
    }
    sheet.add(
        "NVML",
        [inventory.nvml_error.as_ref().map(ToString::to_string)],
    );
}

fn label(gpus: &[&GpuFacts]) -> String {
    let indexes: IdSet = gpus.iter().filter_map(|gpu| gpu.index).collect();
    if indexes.is_empty() {
        format!("{} × GPU", gpus.len())
    } else {
        format!("GPU {indexes}")
    }
}

/// The highest temperature, power and clock among them.
fn add_load(sheet: &mut Sheet, label: &str, gpus: &[&GpuFacts]) {
    let mut celsius = None;
    let mut power = None;
    let mut clock = None;
    for details in gpus.iter().filter_map(|gpu| gpu.details.as_ref()) {
        celsius = celsius.max(details.load.celsius);
        power = power.max(details.load.power_mw);
        clock = clock.max(details.load.clock_mhz);
    }
    let up_to = if gpus.len() > 1 { "up to " } else { "" };
    sheet.add(
        label,
        [
            celsius.map(|celsius| format!("now {up_to}{celsius}")),
            power.map(|milliwatts| format!("{up_to}{} W", milliwatts.0 / 1000)),
            clock.map(|clock| format!("{up_to}{clock}")),
        ],
    );
}

/// What tells this GPU from the others, and the NVML calls that failed on it.
fn add_identity(sheet: &mut Sheet, label: &str, gpu: &GpuFacts) {
    let unknown = Details::default();
    let details = gpu.details.as_ref().unwrap_or(&unknown);
    sheet.add(
        label,
        [
            Some(gpu.address.clone()),
            gpu.uuid.clone(),
            fill("serial {}", details.serial.as_ref()),
        ],
    );
    for error in &details.errors {
        sheet.add_line(label, error.to_string());
    }
}

/// What a GPU is, its firmware, and its links: all that identical GPUs have in common.
fn describe(gpu: &GpuFacts) -> [String; 3] {
    let unknown = Details::default();
    let details = gpu.details.as_ref().unwrap_or(&unknown);
    let firmware = joined([
        fill("VBIOS {}", details.vbios.as_ref()),
        fill("InfoROM {}", details.inforom.as_ref()),
        fill("GSP {}", details.gsp_firmware.as_ref()),
        switch("MIG", details.mig),
        switch("confidential computing", details.confidential_computing),
    ]);
    let links = joined([
        pcie(gpu, details),
        switch("C2C", details.c2c),
        nvlinks(details),
        fabric(details),
    ]);
    [model(gpu, details), firmware, links]
}

fn model(gpu: &GpuFacts, details: &Details) -> String {
    let mut parts = vec![gpu.name.clone()];
    parts.extend(fill("{}", gpu.pci_id));
    if let Some((major, minor)) = details.compute_capability {
        parts.push(format!("compute {major}.{minor}"));
    }
    parts.extend(size("{}", details.memory_bytes));
    parts.extend(fill("limit {}", details.power_limit_mw));
    if details.enforced_power_limit_mw != details.power_limit_mw {
        parts.extend(fill("{} enforced", details.enforced_power_limit_mw));
    }
    if let Some(error) = &gpu.error {
        parts.push(error.to_string());
    } else if gpu.index.is_none() {
        parts.push("not seen by NVML".to_owned());
    }
    parts.join(", ")
}

fn pcie(gpu: &GpuFacts, details: &Details) -> Option<String> {
    let link = details.pcie?;
    let now = format!("PCIe Gen{} x{}", link.generation, link.width);
    // Beside a Grace, the PCIe link carries no data, and is narrow by design.
    if gpu.is_superchip() {
        return Some(format!("{now} (control only)"));
    }
    let most = format!("Gen{} x{}", link.max_generation, link.max_width);
    Some(format!("{now} of {most}"))
}

fn nvlinks(details: &Details) -> Option<String> {
    let up = details.active_links().count();
    if up == 0 {
        return None;
    }
    let mut text = format!("{up} of {} NVLinks", details.nvlinks.len());
    if let Some(speed) = details.nvlink_mb_per_s {
        text += &format!(" at {:.1} GB/s", speed as f64 / 1000.0);
    }
    Some(text)
}

fn fabric(details: &Details) -> Option<String> {
    let fabric = details.fabric.as_ref()?;
    Some(match fabric.state {
        FabricState::Completed => match &fabric.error {
            Some(error) => format!("fabric failed ({error})"),
            None => format!("fabric completed (clique {})", fabric.clique),
        },
        FabricState::InProgress => "fabric in progress".to_owned(),
        FabricState::NotStarted => "fabric not started".to_owned(),
    })
}
