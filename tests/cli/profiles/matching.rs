//! Which profile `auto` means, and why.

use crate::fixtures::Platform;
use crate::fixtures::platforms::*;
use crate::harness::Machine;

fn chosen_profile(machine: &Machine) -> String {
    machine.json("plan").json["profile"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[test]
fn a_spark_is_known_without_its_driver() {
    let mut machine = Machine::new(SPARK_OEM);
    machine.has_nvml = false;
    assert_eq!(chosen_profile(&machine), "dgx-spark");
}

#[test]
fn look_alikes_are_told_apart() {
    let mut n1x = SPARK_OEM;
    n1x.gpu.device_id = 0x2e03;
    let mut later_superchip = GH200;
    later_superchip.gpu.device_id = 0x3fff;
    let hyper_v = Platform {
        files: &[],
        ..AZURE_NDV5
    };
    let one_gpu_on_azure = Platform {
        gpus: &AZURE_NDV5.gpus[..1],
        ..AZURE_NDV5
    };
    let graviton = Platform { gpus: &[], ..GH200 };

    for (what, platform, profile) in [
        (
            "a Spark by its DMI family alone",
            Platform { gpus: &[], ..SPARK },
            "dgx-spark",
        ),
        ("an N1X laptop", n1x, "generic"),
        ("a later GPU beside Grace", later_superchip, "grace"),
        ("Grace's cores without a GPU", graviton, "generic"),
        ("a whole board on plain Hyper-V", hyper_v, "hgx"),
        ("one GPU on Azure", one_gpu_on_azure, "cloud-gpu"),
        (
            "a VM without a GPU",
            Platform {
                gpus: &[],
                ..CLOUD_B200
            },
            "generic",
        ),
    ] {
        assert_eq!(chosen_profile(&Machine::new(platform)), profile, "{what}");
    }
}

#[test]
fn list_says_why_a_profile_matches() {
    for (platform, reason) in [
        (SPARK_OEM, "10de:2e12"),
        (GH200, "10de:2342"),
        (CLOUD_B200, "QEMU"),
        (DGX_STATION, "DGX Station"),
    ] {
        let list = Machine::new(platform).run("profile list");
        let reasons = list
            .exits(0)
            .stdout
            .lines()
            .filter(|line| line.contains(reason));
        assert!(
            reasons.filter(|line| !line.contains("DGX-2")).count() > 0,
            "{reason} in {list}"
        );
    }
}

#[test]
fn a_new_platform_is_one_file() {
    let machine = Machine::new(WORKSTATION);
    let install = |conditions| {
        let toml =
            format!("extends = ['generic']\nsysctl.vm.swappiness = 7\n[[match]]\n{conditions}");
        machine.install_profile("site", &toml);
    };
    for (conditions, profile) in [
        ("dmi.product_name = ['WORK*']\nmin_gpus = 3", "generic"),
        ("pci = ['10de:2330']", "generic"),
        ("cpuless_nodes = true", "generic"),
        ("cpu_nodes = 2\npci = ['10de:26b9']", "site"),
        ("dmi.product_name = ['WORK*']\nmin_gpus = 2", "site"),
    ] {
        install(conditions);
        assert_eq!(chosen_profile(&machine), profile, "{conditions}");
    }
    machine.round_trip_with("", |_| assert_eq!(machine.sysctl("vm.swappiness"), "7"));
}
