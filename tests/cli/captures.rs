//! Public captures of real machines, which are not part of this repository.
//!
//! Run them with `DGX_TUNE_CAPTURES=FOLDER cargo test --test cli captures -- --ignored`.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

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
    assert_eq!(plan.exits(0).column("hugepages.pools.2MiB", "instance"), ["node0", "node8"]);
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
        plan.exits(0).has("cpu.governor", "drift").column("cpu.governor", "actual"),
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
        let xml = fs::read_to_string(capture(&format!("nvidia-smi/qx-{name}.xml"))).unwrap();
        let mut machine =
            Machine::empty().with_profile("[gpu]\npersistence = true\npower_limit = '50%'");
        machine.has_nvml = true;
        machine.folder("/var/lib");
        machine.folder("/run");
        machine.driver(|driver| *driver = smi::load(&xml));

        machine.round_trip(|apply| {
            assert_eq!(apply.column("gpu.power_limit", "previous"), vec![limit; count]);
            assert_eq!(apply.column("gpu.power_limit", "actual"), vec![half; count]);
        });
    }
}
