//! Makes a fake driver from the output of `nvidia-smi -q -x`.

use roxmltree::{Document, Node, ParsingOptions};

use crate::nvml::{Driver, Gpu, Power, TargetTemperature};

pub fn load(xml: &str) -> Driver {
    let options = ParsingOptions { allow_dtd: true, ..ParsingOptions::default() };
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
    let compute_modes = ["Default", "Exclusive_Thread", "Prohibited", "Exclusive_Process"];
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
        ..Gpu::default()
    }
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

/// The whole part of a reading such as `700.00 W`.
fn number(node: Node, path: &str) -> Option<u32> {
    text(node, path).split([' ', '.']).next()?.parse().ok()
}

fn switch(node: Node, path: &str) -> Option<bool> {
    match text(node, path) {
        "Enabled" => Some(true),
        "Disabled" => Some(false),
        _ => None,
    }
}

fn text<'a>(node: Node<'a, '_>, path: &str) -> &'a str {
    let element = path
        .split('/')
        .try_fold(node, |parent, name| parent.children().find(|child| child.has_tag_name(name)));
    element.and_then(|element| element.text()).unwrap_or("N/A")
}
