//! Lists of CPUs and nodes that end oddly, are damaged, or are missing.

use serde_json::json;

use crate::fixtures::platforms::WORKSTATION;
use crate::harness::{Machine, NCCL_CONF};

const ONLINE: &str = "/sys/devices/system/cpu/online";
const HAS_CPU: &str = "/sys/devices/system/node/has_cpu";
const NODE_1: &str = "/sys/devices/system/node/node1/cpulist";
const SIBLINGS: &str = "/sys/devices/system/cpu/cpu2/topology/thread_siblings_list";
const POLICY: &str = "/sys/devices/system/cpu/cpufreq/policy2/related_cpus";

#[test]
fn a_trailing_nul_changes_nothing() {
    let machine = Machine::new(WORKSTATION);
    let commands = ["topo", "topo --cpu-bind", "inspect -v", "plan"];
    let before = machine.terminal(&commands);
    for path in [ONLINE, HAS_CPU, NODE_1, SIBLINGS, POLICY] {
        machine.write(path, machine.read(path) + "\0");
    }
    assert_eq!(machine.terminal(&commands), before);
}

#[test]
fn no_mask_is_made_from_a_damaged_list() {
    for path in [ONLINE, HAS_CPU, NODE_1, SIBLINGS] {
        let machine = Machine::new(WORKSTATION);
        machine.set(path, "2-x");
        machine.refuses("topo --cpu-bind").says(path);
        machine.refuses("env --for slurm").says(path);
    }
    let machine = Machine::new(WORKSTATION);
    machine.set(POLICY, "2 x");
    machine.refuses("run --cores performance true").says(POLICY);
}

#[test]
fn a_missing_list_is_unknown_unless_another_file_tells() {
    let machine = Machine::new(WORKSTATION);
    machine.remove(NODE_1);
    machine.refuses("topo").says(NODE_1);
    let inspect = machine.json("inspect");
    assert_eq!(
        inspect.says(NODE_1).json["cpu"]["nodes"][1]["cpus"],
        json!(null)
    );
    machine.run("inspect").omits("node1 without");
    machine
        .run("run --gpu 1 -- echo started")
        .says("started")
        .says("bound to no GPU's node");

    machine.set(NCCL_CONF, "NCCL_TOPO_FILE=/topo.xml");
    let xml = r#"<system version="1"><cpu numaid="1" affinity="c"/></system>"#;
    machine.set("/topo.xml", xml);
    let doctor = machine.json("doctor");
    assert_eq!(doctor.check("nccl.topology_file")["status"], "unknown");

    machine.set("/sys/devices/system/node/node1/cpumap", "0000000c");
    machine.run("topo --cpu-bind").says("mask_cpu:3,c\n");
}

#[test]
fn a_machine_never_has_no_cpus() {
    let machine = Machine::new(WORKSTATION);
    let count = || machine.json("inspect").json["cpu"]["count"].clone();
    machine.set(ONLINE, "");
    assert_eq!(count(), json!(null));
    machine.remove(ONLINE);
    machine.set("/sys/devices/system/cpu/cpu3/online", 0);
    assert_eq!(count(), 3);

    machine.set(HAS_CPU, "");
    machine.run("topo").says("node1  cpu2\n");
}
