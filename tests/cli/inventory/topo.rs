//! `topo`: the fabric, and the masks for srun.

use insta::assert_snapshot;
use serde_json::json;

use crate::fixtures::platforms::*;
use crate::fixtures::{Platform, Wiring};
use crate::harness::Machine;
use crate::nvml::FarEnd;

macro_rules! screens {
    ($($name:ident: $platform:expr,)*) => {$(
        #[test]
        fn $name() {
            let screen = Machine::new($platform).terminal(&["topo"]);
            assert_snapshot!(screen);
        }
    )*};
}

screens! {
    a_cube_mesh: DGX_1V,
    two_switched_boards: DGX_2,
    a_switched_board: HGX_H100,
    four_fully_connected: DGX_STATION,
    a_cloud_slice: CLOUD_B200,
    a_superchip: GH200,
    a_spark: SPARK,
    a_tray_of_a_rack: GB200,
    pcie_alone: WORKSTATION,
}

fn cut(machine: &Machine, a: usize, b: usize) {
    for (near, far) in [(a, b), (b, a)] {
        let far_end = Some(FarEnd::Gpu(machine.gpus()[far].address.clone()));
        machine.change_gpu(near, |gpu| {
            gpu.nvlinks
                .iter_mut()
                .find(|link| link.far_end == far_end)
                .unwrap()
                .far_end = None;
        });
    }
}

#[test]
fn a_missing_link_breaks_the_double_ring() {
    let machine = Machine::new(DGX_1V);
    cut(&machine, 0, 3);
    let screen = machine.terminal(&["topo"]);
    assert_snapshot!(screen);
}

#[test]
fn gpus_with_no_link_between_them_are_not_said_to_have_one() {
    let station = Machine::new(DGX_STATION);
    cut(&station, 0, 1);
    station
        .run("topo")
        .says("GPU1 has 3 of 4 up")
        .omits("every other's");

    let board = Machine::new(small(HGX_H100));
    board.change_gpu(1, |gpu| {
        gpu.nvlinks.iter_mut().for_each(|link| link.far_end = None)
    });
    board
        .run("topo")
        .says("GPU1 has 0 of 18 up")
        .omits("can map");
}

#[test]
fn the_links_name_the_fabric_and_not_the_product() {
    let topo = Machine::new(Platform {
        product: "NVIDIA DGX-2",
        ..DGX_STATION
    })
    .json("topo");
    assert_eq!(topo.json["fabric"]["shape"], "fully_connected");
    assert_eq!(topo.json["matrix"][0], json!(["X", "NV1", "NV1", "NV2"]));
}

#[test]
fn a_gpu_that_the_job_cannot_see_is_no_switch() {
    let machine = Machine::new(DGX_1V);
    machine.driver(|driver| driver.gpus.truncate(2));
    assert_eq!(
        machine.json("topo").json["matrix"],
        json!([["X", "NV1"], ["NV1", "X"]])
    );
}

#[test]
fn a_gpu_that_nvml_lacks_is_named() {
    let machine = Machine::new(DGX_STATION);
    machine.run("topo").omits("does not list");
    let gpu = machine.driver(|driver| driver.gpus.remove(0));
    let note = format!(
        "NVML does not list 1 of the 4 GPUs on PCI ({})",
        gpu.address
    );
    machine.run("topo").exits(0).says(&note);
}

#[test]
fn without_nvml_the_pci_part_remains() {
    let mut machine = Machine::new(DGX_1V);
    machine.has_nvml = false;
    let screen = machine.terminal(&["topo"]);
    assert_snapshot!(screen);
}

#[test]
fn without_a_gpu_there_is_nothing_to_bind_to() {
    let machine = Machine::new(LAPTOP);
    machine.run("topo").exits(0).says("no NVIDIA GPU");
    machine.refuses("topo --cpu-bind").says("no NVIDIA GPU");
}

#[test]
fn nd_v5_gets_the_published_mask() {
    assert_eq!(
        Machine::new(AZURE_NDV5)
            .run("topo --cpu-bind")
            .exits(0)
            .stdout,
        "mask_cpu:fff,fff000,fff000000,fff000000000,fff000000000000,fff000000000000000,\
         fff000000000000000000,fff000000000000000000000\n"
    );
}

#[test]
fn nd_v4_gets_its_own() {
    assert_eq!(
        Machine::new(AZURE_NDV4).json("topo --cpu-bind").json["ranks"],
        json!([
            "24-35", "36-47", "0-11", "12-23", "72-83", "84-95", "48-59", "60-71"
        ])
    );
}

#[test]
fn siblings_stay_together_beyond_128_cpus() {
    let bind = Machine::new(DGX_A100).json("topo --cpu-bind").json;
    assert_eq!(bind["ranks"][0], "48-55,176-183");
    assert_eq!(bind["ranks"][5], "120-127,248-255");
    let mask = format!("ff{}ff{}", "0".repeat(30), "0".repeat(30));
    assert_eq!(
        bind["cpu_bind"].as_str().unwrap().split(',').nth(5),
        Some(&*mask)
    );
}

#[test]
fn ranks_take_the_gpus_in_turn_while_cpus_last() {
    let machine = Machine::new(WORKSTATION);
    assert_eq!(
        machine.json("topo --cpu-bind --ranks 3").json["ranks"],
        json!(["0", "2-3", "1"])
    );
    machine
        .refuses("topo --cpu-bind --ranks 5")
        .says("fewer ranks");
    machine.refuses("topo --cpu-bind --ranks 0");
}

/// PCIe cards with bridges, each of which gives its own address for the far end of its links.
fn naming_themselves(count: usize) -> Machine {
    let machine = Machine::new(Platform {
        gpus: &AZURE_NDV4.gpus[..count],
        wiring: Wiring::NONE,
        devices: &[],
        azure_size: None,
        files: &[],
        ..AZURE_NDV4
    });
    for index in 0..count {
        machine.change_gpu(index, |gpu| {
            for link in &mut gpu.nvlinks {
                link.far_end = Some(FarEnd::Gpu(gpu.address.clone()));
            }
        });
    }
    machine
}

#[test]
fn a_bridged_a100_may_name_itself_as_the_far_end() {
    let pair = naming_themselves(2);
    assert_eq!(
        pair.json("topo").json["matrix"],
        json!([["X", "NV12"], ["NV12", "X"]])
    );
    pair.json("doctor").is_healthy();

    let two_pairs = naming_themselves(4);
    two_pairs
        .run("topo")
        .says("does not say where the links of GPU0, GPU1, GPU2, GPU3 lead")
        .omits("PCIe only")
        .omits("NV12");
    two_pairs.json("doctor").is_healthy();
}
