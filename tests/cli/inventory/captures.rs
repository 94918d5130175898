//! Public captures of real machines, which are not part of this repository.
//!
//! Run them with `DGX_TUNE_CAPTURES=FOLDER cargo test --test cli captures -- --ignored`.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use serde_json::json;

use super::topo_file::swapped;
use crate::fixtures::platforms::{AZURE_NDV4, AZURE_NDV5};
use crate::harness::{Machine, Run};
use crate::smi;

fn capture(name: &str) -> PathBuf {
    PathBuf::from(env::var_os("DGX_TUNE_CAPTURES").expect("DGX_TUNE_CAPTURES names the captures"))
        .join(name)
}

fn unpacked(name: &str) -> Machine {
    let machine = Machine::empty();
    let mut tar = Command::new("tar");
    tar.args(["--strip-components=1", "--no-same-owner", "-xjf"])
        .arg(capture(&format!("sysfs/{name}.tar.bz2")));
    Run::of(tar.current_dir(&machine.root)).exits(0);
    machine
}

fn with_gpus_of(name: &str) -> Machine {
    let xml = fs::read_to_string(capture(&format!("nvidia-smi/qx-{name}.xml"))).unwrap();
    let mut machine = Machine::empty();
    machine.has_nvml = true;
    for folder in ["/var/lib", "/run", "/sys/module/nvidia_uvm"] {
        machine.folder(folder);
    }
    machine.driver(|driver| *driver = smi::load(&xml));
    machine
}

#[test]
#[ignore = "needs DGX_TUNE_CAPTURES"]
fn a_real_spark_gets_the_spark_profile() {
    let plan = unpacked("nvidia-dgx-gb10").json("plan");
    assert_eq!(plan.exits(0).json["profile"], "dgx-spark");
    assert_eq!(plan.column("cpu.governor", "wanted"), ["performance"; 20]);
    plan.has("cpu.governor", "ok")
        .has("vm.swappiness", "unsupported")
        .has("hugepages.transparent", "unsupported");
}

#[test]
#[ignore = "needs DGX_TUNE_CAPTURES"]
fn real_gpu_memory_nodes_get_no_huge_pages() {
    let machine = unpacked("nvidiagpunumanodes").with_profile("[hugepages]\npools = { 2MiB = 64 }");
    assert_eq!(machine.json("plan").json["profile"], "generic");

    let plan = machine.json("plan -p test.toml");
    assert_eq!(
        plan.exits(0).column("hugepages.pools.2MiB", "instance"),
        ["node0", "node8"]
    );
    assert_eq!(plan.column("hugepages.pools.2MiB", "wanted"), ["32", "32"]);
}

#[test]
#[ignore = "needs DGX_TUNE_CAPTURES"]
fn a_real_hybrid_laptop_gets_every_policy_set() {
    let machine =
        unpacked("20em64t-hybrid-1p6c2t+2ca4co1t").with_profile("[cpu]\ngovernor = 'performance'");
    assert_eq!(machine.json("plan").exits(0).json["profile"], "generic");

    let plan = machine.json("plan -p test.toml");
    assert_eq!(
        plan.exits(0)
            .has("cpu.governor", "drift")
            .column("cpu.governor", "actual"),
        ["powersave"; 20]
    );
}

#[test]
#[ignore = "needs DGX_TUNE_CAPTURES"]
fn real_gpus_round_trip_within_their_own_limits() {
    for (name, count, limit, half) in [
        ("a100", 1, "400 W", "200 W"),
        ("h100", 8, "700 W", "350 W"),
        ("b200", 8, "1000 W", "500 W"),
        ("gb200", 4, "1200 W", "600 W"),
    ] {
        let machine =
            with_gpus_of(name).with_profile("[gpu]\npersistence = true\npower_limit = '50%'");
        machine.round_trip(|apply| {
            assert_eq!(
                apply.column("gpu.power_limit", "previous"),
                vec![limit; count]
            );
            assert_eq!(apply.column("gpu.power_limit", "actual"), vec![half; count]);
        });
    }
}

#[test]
#[ignore = "needs DGX_TUNE_CAPTURES"]
fn real_gpus_stay_cool_under_the_overlay() {
    for (name, limit) in [
        ("a100", "320 W"),
        ("h100", "560 W"),
        ("b200", "800 W"),
        ("gb200", "960 W"),
    ] {
        with_gpus_of(name).round_trip_with("-p cool --only gpu", |apply| {
            assert_eq!(
                apply
                    .has("gpu.power_limit", "changed")
                    .column("gpu.power_limit", "actual")[0],
                limit
            );
        });
    }
}

#[test]
#[ignore = "needs DGX_TUNE_CAPTURES"]
fn real_gpus_raise_no_false_alarm() {
    for name in ["a100", "h100", "b200", "gb200"] {
        // The rest of the machine is not in the capture.
        let report = with_gpus_of(name)
            .json("doctor --skip fabric.manager,fabric.nvlsm,fabric.imex,grace,boot");
        report.is_healthy();
        for check in [
            "gpu.visible",
            "gpu.ecc",
            "gpu.row_remapping",
            "gpu.throttle",
            "gpu.temperature",
        ] {
            assert_eq!(report.check(check)["status"], "ok", "{check} of {name}");
        }
    }
}

#[test]
#[ignore = "needs DGX_TUNE_CAPTURES"]
fn a_real_gb200_is_described_as_nvidia_smi_does() {
    let report = with_gpus_of("gb200").json("inspect");
    for (field, value) in [
        ("vbios", json!("97.00.B9.00.69")),
        ("inforom", json!("G548.0201.00.06")),
        ("gsp_firmware", json!("580.173.02")),
        ("memory_bytes", json!(189_471_u64 << 20)),
        ("celsius", json!(27)),
        ("c2c", json!(true)),
        ("pcie/width", json!(16)),
        ("fabric/state", json!("completed")),
        ("fabric/clique", json!(2)),
    ] {
        assert_eq!(
            report.exits(0).json.pointer(&format!("/gpus/0/{field}")),
            Some(&value),
            "{field}"
        );
    }
}

#[test]
#[ignore = "needs DGX_TUNE_CAPTURES"]
fn real_processors_and_memories_are_described() {
    let spark = unpacked("nvidia-dgx-gb10").run("inspect -v");
    spark
        .exits(0)
        .says("X925")
        .says("5-9,15-19")
        .says("A725")
        .says("0-4,10-14")
        .says("unified")
        .says("L3");

    let memory = &unpacked("nvidiagpunumanodes").json("inspect").json["memory"];
    assert_eq!(memory["gpu_node_bytes"], 6 * (15_u64 << 30));
    assert_eq!(
        unpacked("20em64t-hybrid-1p6c2t+2ca4co1t")
            .json("inspect")
            .json["cpu"]["count"],
        20
    );
}

#[test]
#[ignore = "needs DGX_TUNE_CAPTURES"]
fn azures_topology_files_fit_only_their_own_size_and_only_unswapped() {
    let read =
        |size| fs::read_to_string(capture(&format!("nccl-topology/{size}-topo.xml"))).unwrap();
    for (platform, size, other) in [(AZURE_NDV4, "ndv4", "ndv5"), (AZURE_NDV5, "ndv5", "ndv4")] {
        let (machine, xml) = (Machine::new(platform), read(size));
        let check = |xml: &str| {
            machine.outside.write("topo.xml", xml);
            machine.json("topo --check topo.xml --strict")
        };
        let masks: Vec<_> = xml
            .split("affinity=\"")
            .filter_map(|it| it.split('"').next())
            .collect();
        check(&xml).exits(0);
        check(&swapped(&xml, masks[1], masks[2]))
            .exits(1)
            .says("swapped?");
        check(&read(other)).exits(1);

        machine.write(&format!("/opt/microsoft/{size}-topo.xml"), &xml);
        machine.remove("/etc/nccl.conf");
        let nearest = machine.json("topo").json["nearest_nics"].take();
        assert_eq!(nearest[7]["route"], "PIX", "{nearest}");
    }
}
