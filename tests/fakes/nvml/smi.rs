//! Makes a fake driver from the output of `nvidia-smi -q -x`.

use roxmltree::{Document, Node, ParsingOptions};

use crate::nvml::{
    Driver, Ecc, Fabric, Gpu, Load, Pcie, Power, RemappedRows, RetiredPages, TargetTemperature,
};

/// That output says nothing of NVLink, so these GPUs have no links.
pub fn load(xml: &str) -> Driver {
    let options = ParsingOptions {
        allow_dtd: true,
        ..ParsingOptions::default()
    };
    let document = Document::parse_with_options(xml, options).expect("nvidia-smi writes XML");
    let log = document.root_element();
    let (major, minor) = text(log, "cuda_version").split_once('.').unwrap();
    let gpus = log.children().filter(|node| node.has_tag_name("gpu"));
    Driver {
        version: text(log, "driver_version").into(),
        cuda_version: major.parse::<i32>().unwrap() * 1000 + minor.parse::<i32>().unwrap() * 10,
        gpus: gpus.map(gpu).collect(),
        ..Driver::default()
    }
}

fn gpu(node: Node) -> Gpu {
    let compute_modes = [
        "Default",
        "Exclusive_Thread",
        "Prohibited",
        "Exclusive_Process",
    ];
    let compute_mode = text(node, "compute_mode");
    let compute_mode = compute_modes.iter().position(|&mode| mode == compute_mode);
    Gpu {
        uuid: text(node, "uuid").into(),
        name: text(node, "product_name").into(),
        address: text(node, "pci/pci_bus_id")[4..].to_lowercase(),
        device_id: u16::from_str_radix(&text(node, "pci/pci_device_id")[..4], 16).unwrap(),
        memory_mib: number(node, "fb_memory_usage/total").map(u64::from),
        persistence: switch(node, "persistence_mode") == Some(true),
        power: power(node),
        compute_mode: compute_mode.unwrap() as u32,
        mig: switch(node, "mig_mode/current_mig"),
        clock_mhz: number(node, "clocks/graphics_clock").unwrap(),
        max_clock_mhz: number(node, "max_clocks/graphics_clock").unwrap(),
        target_temperature: target_temperature(node),
        compute_capability: compute_capability(node),
        serial: known(node, "serial"),
        vbios: known(node, "vbios_version"),
        inforom: known(node, "inforom_version/img_version"),
        gsp_firmware: known(node, "gsp_firmware_version"),
        slowdown_celsius: number(node, "temperature/gpu_temp_slow_threshold"),
        load: gpu_load(node),
        pcie: pcie(node),
        c2c: switch(node, "c2c_mode"),
        fabric: fabric(node),
        ecc: ecc(node),
        ecc_off: switch(node, "ecc_mode/current_ecc") == Some(false),
        retired_pages: retired_pages(node),
        remapped_rows: remapped_rows(node),
        ..Gpu::default()
    }
}

/// Of the architecture's data-centre chip.
fn compute_capability(gpu: Node) -> Option<(i32, i32)> {
    let majors = [
        ("Volta", 7),
        ("Ampere", 8),
        ("Hopper", 9),
        ("Blackwell", 10),
    ];
    let found = majors
        .into_iter()
        .find(|(name, _)| *name == text(gpu, "product_architecture"));
    found.map(|(_, major)| (major, 0))
}

fn gpu_load(gpu: Node) -> Load {
    // In the order of their bits.
    let reasons = "gpu_idle applications_clocks_setting sw_power_cap hw_slowdown sync_boost \
                   sw_thermal_slowdown hw_thermal_slowdown hw_power_brake_slowdown";
    let active = |name| {
        text(
            gpu,
            &format!("clocks_event_reasons/clocks_event_reason_{name}"),
        ) == "Active"
    };
    let bits = reasons
        .split(' ')
        .zip(0..)
        .map(|(name, bit)| u64::from(active(name)) << bit);
    let reading = |path| number(gpu, path).unwrap_or(0);
    Load {
        used_mib: u64::from(reading("fb_memory_usage/used") + reading("fb_memory_usage/reserved")),
        celsius: reading("temperature/gpu_temp"),
        draw_mw: reading("gpu_power_readings/instant_power_draw") * 1000,
        busy_percent: reading("utilization/gpu_util"),
        performance_state: text(gpu, "performance_state")[1..].parse().unwrap(),
        throttle_reasons: bits.sum(),
    }
}

fn pcie(gpu: Node) -> Option<Pcie> {
    let link = |path| number(gpu, &format!("pci/pci_gpu_link_info/{path}"));
    Some(Pcie {
        generation: link("pcie_gen/current_link_gen")?,
        max_generation: link("pcie_gen/max_link_gen")?,
        width: link("link_widths/current_link_width")?,
        max_width: link("link_widths/max_link_width")?,
    })
}

fn fabric(gpu: Node) -> Option<Fabric> {
    const UNKNOWN_ERROR: u32 = 999;
    let mut states = ["Not Started", "In Progress", "Completed"]
        .into_iter()
        .zip(1..);
    Some(Fabric {
        state: states
            .find(|(name, _)| *name == text(gpu, "fabric/state"))?
            .1,
        status: if text(gpu, "fabric/status") == "Success" {
            0
        } else {
            UNKNOWN_ERROR
        },
        clique: number(gpu, "fabric/cliqueId")?,
        cluster: u128::from_str_radix(&text(gpu, "fabric/clusterUuid").replace('-', ""), 16)
            .ok()?,
        degraded: text(gpu, "fabric/health/bandwidth") == "Degraded",
        health_mask: None,
    })
}

fn ecc(gpu: Node) -> Option<Ecc> {
    let sum = |names: &str| {
        let counts = names
            .split(' ')
            .map(|name| number(gpu, &format!("ecc_errors/volatile/{name}")));
        counts.flatten().map(u64::from).reduce(u64::saturating_add)
    };
    Some(Ecc {
        corrected: sum("sram_correctable dram_correctable")?,
        uncorrected: sum("sram_uncorrectable_parity sram_uncorrectable_secded dram_uncorrectable")?,
        ..Ecc::default()
    })
}

fn retired_pages(gpu: Node) -> Option<RetiredPages> {
    Some(RetiredPages {
        single_bit: number(
            gpu,
            "retired_pages/multiple_single_bit_retirement/retired_count",
        )?,
        double_bit: number(gpu, "retired_pages/double_bit_retirement/retired_count")?,
        pending: switch(gpu, "retired_pages/pending_retirement")?,
    })
}

fn remapped_rows(gpu: Node) -> Option<RemappedRows> {
    Some(RemappedRows {
        correctable: number(gpu, "remapped_rows/remapped_row_corr")?,
        uncorrectable: number(gpu, "remapped_rows/remapped_row_unc")?,
        pending: switch(gpu, "remapped_rows/remapped_row_pending")?,
        failed: switch(gpu, "remapped_rows/remapped_row_failure")?,
    })
}

fn power(gpu: Node) -> Option<Power> {
    let mw = |kind| Some(number(gpu, &format!("gpu_power_readings/{kind}_power_limit"))? * 1000);
    let limit_mw = mw("requested")?;
    Some(Power {
        limit_mw,
        default_mw: mw("default")?,
        min_mw: mw("min")?,
        max_mw: mw("max")?,
        out_of_band_mw: mw("current").filter(|&enforced| enforced < limit_mw),
    })
}

fn target_temperature(gpu: Node) -> Option<TargetTemperature> {
    Some(TargetTemperature {
        celsius: number(gpu, "temperature/gpu_target_temperature")?,
        min: number(gpu, "supported_gpu_target_temp/gpu_target_temp_min")?,
        max: number(gpu, "supported_gpu_target_temp/gpu_target_temp_max")?,
    })
}

/// The whole part of a reading such as `700.00 W` or `16x`.
fn number(node: Node, path: &str) -> Option<u32> {
    text(node, path).split([' ', '.', 'x']).next()?.parse().ok()
}

fn switch(node: Node, path: &str) -> Option<bool> {
    match text(node, path) {
        "Enabled" | "Yes" => Some(true),
        "Disabled" | "No" => Some(false),
        _ => None,
    }
}

fn known(node: Node, path: &str) -> Option<String> {
    Some(text(node, path))
        .filter(|text| *text != "N/A")
        .map(String::from)
}

fn text<'a>(node: Node<'a, '_>, path: &str) -> &'a str {
    let element = path.split('/').try_fold(node, |parent, name| {
        parent.children().find(|child| child.has_tag_name(name))
    });
    element.and_then(|element| element.text()).unwrap_or("N/A")
}
