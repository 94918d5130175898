//! Saved reports, compared. They are variations of one that inspect once wrote, and that is never edited.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::fixtures::platforms::{CLOUD_B200, GB200, small};
use crate::harness::Machine;

const STORED: &str = include_str!("../stored/inspect-1.json");
const DRIVER: &str = "/software/driver";

/// Saves `HOST.json`, with these fields changed.
fn save(machine: &Machine, host: &str, changes: &[(&str, Value)]) {
    let mut report: Value = serde_json::from_str(STORED).unwrap();
    report["provenance"]["host"] = host.into();
    for (pointer, value) in changes {
        *report.pointer_mut(pointer).expect(pointer) = value.clone();
    }
    machine
        .outside
        .write(&format!("{host}.json"), report.to_string());
}

/// `a.json` as it is stored, and `b.json` with changes.
fn pair(changes: &[(&str, Value)]) -> Machine {
    let machine = Machine::empty();
    save(&machine, "a", &[]);
    save(&machine, "b", changes);
    machine
}

fn differences(machine: &Machine, files: &str) -> Vec<String> {
    let report = machine.json(&format!("compare {files}"));
    let found = report.exits(0).json["differences"]
        .as_array()
        .unwrap()
        .iter();
    found
        .map(|difference| difference["name"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn a_few_stand_side_by_side() {
    let machine = pair(&[
        (DRIVER, json!("570.148.08")),
        ("/software/kernel", json!("6.8.0-64-generic")),
        ("/software/cuda", Value::Null),
        ("/nics/0/mtu", json!(9000)),
        ("/gpus/0/nvlinks/5/active", json!(false)),
        ("/knobs/vm.swappiness", json!("10")),
    ]);
    let screen = machine.terminal(&[
        "compare a.json b.json",
        "compare a.json b.json --format markdown",
    ]);
    assert_snapshot!(screen);
}

#[test]
fn many_are_grouped_and_the_odd_ones_named() {
    let machine = Machine::empty();
    let mut command = "compare".to_owned();
    for node in 0..20 {
        let driver = if [3, 11, 17].contains(&node) {
            "570.148.08"
        } else {
            "580.95.05"
        };
        let mtu = if node == 5 { 9000 } else { 1500 };
        save(
            &machine,
            &format!("n{node}"),
            &[(DRIVER, json!(driver)), ("/nics/0/mtu", json!(mtu))],
        );
        command += &format!(" n{node}.json");
    }
    machine
        .run(&command)
        .exits(0)
        .says("17 nodes have 580.95.05; these 3 have 570.148.08: n3, n11, n17")
        .says("19 nodes have 1500; n5 has 9000");
}

#[test]
fn what_names_a_machine_or_changes_by_the_second_is_no_difference() {
    let machine = pair(&[
        ("/gpus/0/uuid", json!("GPU-other")),
        ("/gpus/0/celsius", json!(80)),
        ("/nics/0/mac", json!("02:00:00:00:00:99")),
        ("/memory/cpu_bytes", json!((354_u64 << 30) - 8192)),
        ("/memory/cpu_available_bytes", json!(1)),
        ("/software/boot_parameters/0", json!("root=UUID=5e1f")),
    ]);
    assert_eq!(differences(&machine, "a.json b.json"), [""; 0]);
}

#[test]
fn other_firmware_is_not_called_the_same() {
    let machine = pair(&[("/gpus/0/vbios", json!("97.00.B9.00.69"))]);
    machine
        .run("compare a.json b.json")
        .says("InfoROM is the same")
        .omits("VBIOS is the same");
}

#[test]
fn a_machine_is_compared_with_its_past_by_file_name() {
    let machine = Machine::new(CLOUD_B200);
    machine
        .outside
        .write("before.json", machine.run("inspect --format json").stdout);
    machine.set_sysctl("vm.swappiness", "10");
    machine
        .outside
        .write("after.json", machine.run("inspect --format json").stdout);

    assert_eq!(
        differences(&machine, "before.json after.json"),
        ["vm.swappiness"]
    );
    machine
        .run("compare before.json after.json")
        .says("before.json")
        .says("after.json");
}

#[test]
fn a_report_that_passed_through_windows_still_opens() {
    let machine = pair(&[]);
    let text = format!("\u{feff}{}", STORED.replace('\n', "\r\n"));
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    machine.outside.write("windows.json", utf16);
    assert_eq!(differences(&machine, "a.json windows.json"), [""; 0]);
}

#[test]
fn files_that_are_not_ours_are_named_and_the_rest_compared() {
    let machine = pair(&[(DRIVER, json!("570.148.08"))]);
    let deep = "[".repeat(100_000);
    let foreign = [
        ("empty", ""),
        ("cut", &STORED[..STORED.len() / 2]),
        ("package", r#"{"name": "left-pad"}"#),
        (
            "failed",
            r#"{"schema": 1, "command": "inspect", "error": {}}"#,
        ),
        ("deep", &deep),
    ];
    foreign
        .iter()
        .for_each(|(name, text)| machine.outside.write(name, text));

    let report = machine.json("compare a.json empty cut package failed deep absent root b.json");
    assert_eq!(
        report.exits(2).says("570.148.08").json["machines"],
        json!(["a", "b"])
    );
    assert_eq!(
        report.json["skipped"],
        json!([
            "empty", "cut", "package", "failed", "deep", "absent", "root"
        ])
    );
    machine
        .run("compare a.json cut")
        .exits(2)
        .says("cut is left out")
        .says("two reports");
}

#[test]
fn text_from_a_report_stays_text() {
    let hostile = json!("x\x1b]0;title\x07\r\n# y|<script>[b](c)`z`\u{9b}\u{202e}");
    let machine = pair(&[
        (DRIVER, hostile.clone()),
        ("/provenance/host", hostile.clone()),
        ("/nics/0/name", hostile),
    ]);
    for format in ["text --color always", "markdown"] {
        let run = machine.run(&format!("compare a.json b.json -v --format {format}"));
        for raw in ["\x1b]", "\x07", "\r", "\n# y", "\u{9b}", "\u{202e}"] {
            run.exits(0).says("title").omits(raw);
        }
    }
    let markdown = machine.run("compare a.json b.json --format markdown");
    markdown
        .omits("y|")
        .omits("<script>")
        .omits("[b](c)")
        .omits("`z`");
}

#[test]
fn a_stored_bench_report_is_compared_metric_by_metric() {
    let stored = include_str!("../stored/bench-1.json");
    let machine = Machine::empty();
    machine.outside.write("a.json", stored);
    machine
        .outside
        .write("b.json", stored.replace("170.82914", "340.5"));
    assert_eq!(differences(&machine, "a.json b.json"), ["latency.thp"]);
}

fn inspect(machine: &Machine, options: &str, file: &str) {
    let report = machine.run(&format!("inspect --format json {options}"));
    machine.outside.write(file, &report.exits(0).stdout);
}

#[test]
fn it_sees_what_sets_one_tray_apart_from_its_twin() {
    const PARAMETERS: &str = "/proc/driver/nvidia/params";
    type Change = fn(&Machine);
    let changes: [(&str, Change); 7] = [
        ("fabric faults", |it| {
            it.change_gpu(1, |gpu| {
                gpu.fabric.as_mut().unwrap().health_mask = Some(0x4aa)
            })
        }),
        ("NVLink clique", |it| {
            it.change_gpu(1, |gpu| gpu.fabric.as_mut().unwrap().clique = 77)
        }),
        ("PCIe generation", |it| {
            it.change_gpu(1, |gpu| gpu.pcie.as_mut().unwrap().max_generation = 3)
        }),
        ("enforced power limit", |it| {
            it.change_gpu(1, |gpu| {
                gpu.power.as_mut().unwrap().out_of_band_mw = Some(500_000)
            })
        }),
        ("ECC", |it| it.change_gpu(1, |gpu| gpu.ecc_off = true)),
        ("NVreg_EnableMSI", |it| it.set(PARAMETERS, "EnableMSI: 0")),
        ("nccl.conf NCCL_IB_TC", |it| {
            it.set("/etc/nccl.conf", "NCCL_IB_TC=106")
        }),
    ];
    let machine = Machine::new(small(GB200));
    machine.remove(PARAMETERS);
    inspect(&machine, "", "unread.json");
    machine.set(PARAMETERS, "EnableMSI: 1");
    inspect(&machine, "", "read.json");
    assert_eq!(differences(&machine, "unread.json read.json"), [""; 0]);
    for (name, change) in changes {
        inspect(&machine, "", "before.json");
        change(&machine);
        inspect(&machine, "", "after.json");
        assert_eq!(differences(&machine, "before.json after.json"), [name]);
    }
}

#[test]
fn it_sees_the_active_profile_and_an_edit_to_it() {
    let machine = Machine::new(CLOUD_B200);
    inspect(&machine, "", "none.json");
    for value in ["1", "2"] {
        machine.install_profile("site", &format!("env.JOB_LEVEL = '{value}'"));
        machine.run("apply -p site").exits(0);
        inspect(&machine, "", &format!("{value}.json"));
    }
    machine.run("compare none.json 1.json").says("site");
    assert_eq!(differences(&machine, "1.json 2.json"), ["profile hash"]);
}

#[test]
fn what_an_older_report_did_not_record_is_no_difference() {
    let machine = Machine::new(CLOUD_B200);
    save(&machine, "old", &[]);
    inspect(&machine, "", "plain.json");
    machine.set("/etc/nccl.conf", "NCCL_IB_TC=106");
    machine.set("/proc/driver/nvidia/params", "EnableMSI: 0");
    inspect(&machine, "", "new.json");

    let installed_then = ["CUDA", "Docker", "NCCL", "container toolkit", "torch"];
    assert_eq!(differences(&machine, "old.json new.json"), installed_then);
    assert!(machine.json("compare old.json new.json").json["same"]["ECC"].is_null());
    machine
        .run("compare old.json plain.json new.json")
        .says("(not recorded)");
}

#[test]
fn what_is_masked_stays_hidden_and_is_no_difference() {
    let machine = Machine::new(small(GB200));
    machine.set(
        "/etc/nccl.conf",
        "NCCL_COMM_ID=head-7:9999\nNCCL_X_TOKEN=hunter2",
    );
    inspect(&machine, "", "open.json");
    inspect(&machine, "--mask", "masked.json");
    assert!(!machine.outside.read("open.json").contains("hunter2"));
    assert!(!machine.outside.read("masked.json").contains("head-7"));
    let found = differences(&machine, "open.json masked.json");
    assert!(
        found.iter().all(|name| name == "boot parameters"),
        "{found:?}"
    );
}
