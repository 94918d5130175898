//! NCCL's topology file: checked against the machine, and standing in for sysfs in a VM.

use std::process::Command;

use insta::assert_snapshot;
use serde_json::json;

use crate::fixtures::Platform;
use crate::fixtures::platforms::WORKSTATION;
use crate::harness::{Machine, NCCL_CONF, Report, Run};

const PATH: &str = "/opt/topo.xml";
const FITTING: &str = r#"<system version="1">
  <!-- The workstation, with a switch above its first GPU. -->
  <cpu numaid="0" affinity="00000003" arch="x86_64">
    <pci busid="ffff:ff:01.0" class="0x060400">
      <pci busid="0000:41:00.0" class="0x030200"/>
      <pci busid="0007:01:00.0" class="0x020000"/>
    </pci>
  </cpu>
  <cpu numaid="1" affinity="0000000c" arch="x86_64">
    <pci busid="0000:C1:00.0" class="0x030200"/>
  </cpu>
</system>
"#;

pub fn swapped(text: &str, a: &str, b: &str) -> String {
    assert!(text.contains(a) && text.contains(b));
    text.replace(a, "\0").replace(b, a).replace('\0', b)
}

fn configured(platform: Platform, xml: &str) -> Machine {
    let machine = Machine::new(platform);
    machine.write(PATH, xml);
    machine.set(NCCL_CONF, format!("NCCL_TOPO_FILE={PATH}"));
    machine
}

fn vm_with_gpus_on(node: i32) -> Machine {
    let machine = configured(
        Platform {
            virtual_machine: true,
            ..WORKSTATION
        },
        FITTING,
    );
    for (address, _) in WORKSTATION.gpus {
        let device = format!("/sys/bus/pci/devices/{address}");
        machine.set_all(&device, &[("numa_node", &node), ("local_cpulist", &"0-3")]);
    }
    machine
}

#[test]
fn a_fitting_file_passes_and_swapped_masks_fail() {
    let machine = Machine::new(WORKSTATION);
    machine.outside.write("good.xml", FITTING);
    machine
        .outside
        .write("swapped.xml", swapped(FITTING, "00000003", "0000000c"));
    let screen = machine.terminal(&["topo --check good.xml", "topo --check swapped.xml"]);
    assert_snapshot!(screen);
}

#[test]
fn each_fault_is_named_with_its_line() {
    let machine = Machine::new(WORKSTATION);
    for (xml, fault) in [
        (
            format!("<?xml version=\"1.0\"?>\n{FITTING}"),
            "line 1: a declaration",
        ),
        (FITTING.replace("  <cpu", "\t<cpu"), "line 3: a tab"),
        (
            FITTING.replace(" arch", "\n arch"),
            "line 3: a tab or line break",
        ),
        (FITTING.replace("</cpu>", "</pci>"), "line 8: "),
        (
            FITTING.replace("version=\"1\"", "version=\"2\""),
            "line 1: it does not start",
        ),
        (
            FITTING.replace("0000000c", "2-3"),
            "line 9: the affinity `2-3`",
        ),
        (
            FITTING.replace("numaid=\"1\"", "numaid=\"2\""),
            "line 9: this machine has no node 2",
        ),
        (FITTING.replace("x86_64", "arm64"), "line 3: arch is arm64"),
        (
            FITTING.replace("0007:01", "0008:01"),
            "line 6: 0008:01:00.0 is not on this machine",
        ),
        (
            FITTING.replace("0x020000", "0x030200"),
            "line 6: 0007:01:00.0 is another kind",
        ),
        (
            swapped(FITTING, "0000:41", "0000:C1"),
            "line 10: 0000:41:00.0 is under node 1",
        ),
        (String::new(), "line 1: "),
    ] {
        machine.outside.write("topo.xml", xml);
        machine.json("topo --check topo.xml").exits(1).says(fault);
    }
    machine
        .refuses("topo --check absent.xml")
        .says("cannot read absent.xml");
}

#[test]
fn what_nccl_puts_up_with_fails_only_when_strict() {
    let machine = Machine::new(WORKSTATION);
    for (from, to, doubt) in [
        ("/>", " />", "a spare space"),
        ("0000000c", "00000004", "widen it"),
        (
            r#"<pci busid="0000:C1:00.0" class="0x030200"/>"#,
            "",
            "is not in the file",
        ),
    ] {
        machine.outside.write("topo.xml", FITTING.replace(from, to));
        machine.json("topo --check topo.xml").exits(0).says(doubt);
        machine.run("topo --check topo.xml --strict").exits(1);
    }
}

#[test]
fn doctor_checks_the_configured_file() {
    let machine = configured(WORKSTATION, FITTING);
    let status = || machine.json("doctor").check("nccl.topology_file")["status"].clone();
    assert_eq!(status(), "ok");
    machine.write(PATH, swapped(FITTING, "00000003", "0000000c"));
    assert_eq!(status(), "fail");
    machine.remove(PATH);
    assert_eq!(status(), "fail");
    machine.remove(NCCL_CONF);
    assert_eq!(status(), "not_applicable");
}

#[test]
fn the_file_fills_in_what_a_vm_hides() {
    for node in [-1, 0] {
        let machine = vm_with_gpus_on(node);
        machine
            .run("topo")
            .exits(0)
            .says("hides GPU locality, so it comes from /opt/topo.xml");
        assert_eq!(machine.json("topo").json["nearest_nics"][0]["route"], "PIX");
        assert_eq!(
            machine.json("topo --cpu-bind").json["ranks"],
            json!(["0-1", "2-3"])
        );
        assert_eq!(
            machine.json("doctor").check("nccl.topology_file")["status"],
            "ok"
        );
    }
}

#[test]
fn a_files_wrong_masks_do_not_reach_the_ranks() {
    let machine = vm_with_gpus_on(-1);
    machine.write(PATH, swapped(FITTING, "00000003", "0000000c"));
    assert_eq!(
        machine.json("topo --cpu-bind").json["ranks"],
        json!(["0-1", "2-3"])
    );
}

#[test]
fn with_no_file_a_vm_is_said_to_hide_it() {
    let machine = vm_with_gpus_on(-1);
    machine.remove(PATH);
    machine
        .run("topo")
        .exits(0)
        .says("Nothing here tells which CPUs");
    machine
        .run("topo --cpu-bind")
        .exits(0)
        .says("shared out evenly")
        .says("mask_cpu:3,c");

    let machine = vm_with_gpus_on(0);
    machine.remove(PATH);
    machine
        .run("topo --cpu-bind")
        .exits(0)
        .says("every GPU on one node")
        .says("mask_cpu:1,2");
}

#[test]
fn bare_metal_trusts_sysfs() {
    let topo = configured(WORKSTATION, &swapped(FITTING, "0000:41", "0000:C1"))
        .json("topo")
        .json;
    assert_eq!(
        (&topo["source_file"], &topo["gpus"][0]["node"]),
        (&json!(null), &json!(0))
    );
}

fn finding(machine: &Machine) -> String {
    let check = machine.json("doctor").check("nccl.topology_file").clone();
    format!("{} {}", check["status"], check["evidence"]).replace('"', "")
}

#[test]
fn a_mask_may_list_offline_cpus_but_no_absent_ones() {
    let with_siblings = FITTING.replace("00000003", "33").replace("0000000c", "cc");
    let machine = configured(WORKSTATION, &with_siblings);
    machine.set("/sys/devices/system/cpu/offline", "4-255");
    assert!(finding(&machine).starts_with("fail"));
    machine.set("/sys/devices/system/cpu/present", "0-7");
    assert!(finding(&machine).starts_with("ok"));

    machine.write(PATH, swapped(&with_siblings, "\"33", "\"cc"));
    assert!(finding(&machine).contains("swapped?"));
    machine.write(PATH, with_siblings.replace("\"cc", "\"c0"));
    assert!(finding(&machine).starts_with("fail"));
}

#[test]
fn a_node_may_be_offline_as_a_whole() {
    let machine = configured(WORKSTATION, FITTING);
    machine.set("/sys/devices/system/cpu/online", "0-1");
    machine.set("/sys/devices/system/node/has_cpu", "0");
    machine.set("/sys/devices/system/node/node1/cpulist", "");
    assert_eq!(finding(&machine), "ok /opt/topo.xml fits this machine");
}

#[test]
fn the_environment_wins_by_its_last_line_and_nccl_conf_by_its_first() {
    let machine = Machine::new(WORKSTATION);
    let names = |path: &str| assert!(finding(&machine).contains(path), "{path}");
    machine.write("/var/run/nvidia-topologyd/virtualTopology.xml", FITTING);
    names("virtualTopology.xml");
    machine.set(NCCL_CONF, "NCCL_TOPO_FILE=/a.xml\r\nNCCL_TOPO_FILE=/b.xml");
    machine.set("/etc/enroot/environ.d/50.env", "NCCL_TOPO_FILE=/e.xml");
    names("/a.xml:");
    machine.set("/etc/environment", "NCCL_TOPO_FILE=/c.xml");
    names("/c.xml:");
    machine.set("/etc/profile.d/nccl.sh", "export NCCL_TOPO_FILE=/d.xml");
    names("/d.xml:");
    machine.set("/etc/profile.d/nccl.sh", "export NCCL_TOPO_FILE=");
    assert!(finding(&machine).starts_with("not_applicable"));
}

/// The caller's environment says nothing about a tree, so this reads the host, and only reads.
#[test]
fn the_callers_own_choice_wins_over_the_profile() {
    let home = Machine::empty().with_profile("env.NCCL_TOPO_FILE = '/profile.xml'");
    let folder = &home.outside;
    let seen = |variables: &[(&str, &str)]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_dgx-tune"));
        command.args(["env", "-p", "test.toml", "--format", "json"]);
        command.current_dir(&folder.root).env_clear();
        command.env("HOME", &folder.root).envs(variables.to_vec());
        Report::from(Run::of(&mut command)).json["variables"]["NCCL_TOPO_FILE"].clone()
    };
    let path = |name: &str| {
        folder.write(name, FITTING);
        json!(folder.path(name))
    };
    assert_eq!(seen(&[]), "/profile.xml");
    folder.set(".nccl.conf", "NCCL_TOPO_FILE=own.xml");
    folder.set("job.conf", "NCCL_TOPO_FILE=job.xml");
    assert_eq!(path("own.xml"), seen(&[]));
    assert_eq!(path("job.xml"), seen(&[("NCCL_CONF_FILE", "job.conf")]));
    assert_eq!(path("set.xml"), seen(&[("NCCL_TOPO_FILE", "set.xml")]));
}
