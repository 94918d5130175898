//! The GPUs' part of inspect. Twins share their lines, unless all is asked for.

use super::sheet::{Sheet, joined, say, size, switch};
use crate::host::nvml::{Details, FabricState};
use crate::machine::inventory::{Gpu, Inventory};
use crate::units::IdSet;

pub fn add(sheet: &mut Sheet, inventory: &Inventory, all: bool) {
    let described: Vec<(&Gpu, [String; 3])> = inventory
        .gpus
        .iter()
        .map(|gpu| (gpu, describe(gpu)))
        .collect();
    for same in described.chunk_by(|a, b| !all && a.1 == b.1) {
        let indexes: IdSet = same.iter().filter_map(|(gpu, _)| gpu.index).collect();
        let label = if indexes.is_empty() {
            format!("{} × GPU", same.len())
        } else {
            format!("GPU {indexes}")
        };
        same[0].1.iter().for_each(|line| {
            sheet.add(&label, [Some(line.clone()).filter(|line| !line.is_empty())])
        });
        let details = || same.iter().filter_map(|(gpu, _)| gpu.details.as_ref());
        let most = if same.len() > 1 { "up to {}" } else { "{}" };
        let (hottest, hungriest) = (
            details().filter_map(|it| it.load.celsius).max(),
            details().filter_map(|it| it.load.power_mw).max(),
        );
        sheet.add(
            &label,
            [
                say(&format!("now {most}"), hottest),
                say(most, hungriest.map(|power| format!("{} W", power.0 / 1000))),
                say(most, details().filter_map(|it| it.load.clock_mhz).max()),
            ],
        );
        if let ([(gpu, _)], true) = (same, all) {
            sheet.add(
                &label,
                [
                    Some(gpu.address.clone()),
                    gpu.uuid.clone(),
                    say("serial {}", details().find_map(|it| it.serial.as_ref())),
                ],
            );
            details()
                .flat_map(|it| &it.errors)
                .for_each(|error| sheet.add(&label, [Some(error.to_string())]));
        }
    }
    sheet.add("NVML", [inventory.nvml_error.clone()]);
}

/// What a GPU is, its firmware, and its links: all that twins have in common.
fn describe(gpu: &Gpu) -> [String; 3] {
    let unknown = Details::default();
    let it = gpu.details.as_ref().unwrap_or(&unknown);
    let trouble = gpu
        .error
        .as_ref()
        .map(ToString::to_string)
        .or(gpu.index.is_none().then(|| "not seen by NVML".to_owned()));
    let capability = it
        .compute_capability
        .map(|(major, minor)| format!("compute {major}.{minor}"));
    let enforced = it
        .enforced_power_limit_mw
        .filter(|limit| Some(*limit) != it.power_limit_mw);
    let links = Some(it.active_links().count())
        .filter(|up| *up > 0)
        .map(|up| {
            format!(
                "{up} of {} NVLinks{}",
                it.nvlinks.len(),
                say(
                    " at {} GB/s",
                    it.nvlink_mb_per_s
                        .map(|speed| format!("{:.1}", speed as f64 / 1000.0))
                )
                .unwrap_or_default()
            )
        });
    let fabric = it
        .fabric
        .as_ref()
        .map(|fabric| match (&fabric.error, fabric.state) {
            (Some(error), FabricState::Completed) => format!("fabric failed ({error})"),
            (_, FabricState::Completed) => format!("fabric completed (clique {})", fabric.clique),
            (_, FabricState::InProgress) => "fabric in progress".to_owned(),
            (_, FabricState::NotStarted) => "fabric not started".to_owned(),
        });
    // Beside a Grace, the PCIe link carries no data, and is narrow by design.
    let pcie = it.pcie.map(|link| match gpu.is_superchip() {
        true => format!("PCIe Gen{} x{} (control only)", link.generation, link.width),
        false => {
            format!(
                "PCIe Gen{} x{} of Gen{} x{}",
                link.generation, link.width, link.max_generation, link.max_width
            )
        }
    });
    [
        joined([
            Some(gpu.name.clone()),
            say("{}", gpu.pci_id),
            capability,
            size("{}", it.memory_bytes),
            say("limit {}", it.power_limit_mw),
            say("{} enforced", enforced),
            trouble,
        ]),
        joined([
            say("VBIOS {}", it.vbios.as_ref()),
            say("InfoROM {}", it.inforom.as_ref()),
            say("GSP {}", it.gsp_firmware.as_ref()),
            switch("MIG", it.mig),
            switch("confidential computing", it.confidential_computing),
        ]),
        joined([pcie, switch("C2C", it.c2c), links, fabric]),
    ]
}
