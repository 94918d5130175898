//! The shipped profiles on each platform's fixture, which stays healthy under them.

use crate::fixtures::Platform;
use crate::fixtures::platforms::*;
use crate::harness::{ENV_FILE, Machine, THP};

fn plan_and_round_trip(name: &str, platform: Platform, profile: &str) {
    let machine = Machine::new(platform);
    let screen = machine.terminal(&["plan"]);
    insta::assert_snapshot!(name, screen);
    machine.round_trip_with("", |apply| {
        machine.json("doctor").is_healthy();
        assert_eq!(apply.json["profile"], profile);
        assert_eq!(apply.json["changed"], true);
    });
}

macro_rules! round_trips {
    ($($test:ident: $platform:ident => $profile:literal,)*) => {$(
        #[test]
        fn $test() {
            plan_and_round_trip(stringify!($test), $platform, $profile);
        }
    )*};
}

round_trips! {
    spark: SPARK => "dgx-spark",
    spark_oem: SPARK_OEM => "dgx-spark",
    gh200: GH200 => "grace",
    gb200: GB200 => "grace",
    gb200_cdmm: GB200_CDMM => "grace",
    dgx_1v: DGX_1V => "hgx",
    dgx_2: DGX_2 => "hgx",
    dgx_station: DGX_STATION => "hgx",
    dgx_a100: DGX_A100 => "hgx",
    hgx_h100: HGX_H100 => "hgx",
    hgx_b200: HGX_B200 => "hgx",
    cloud_b200: CLOUD_B200 => "cloud-gpu",
    azure_ndv4: AZURE_NDV4 => "azure-ndv4",
    azure_ndv5: AZURE_NDV5 => "azure-ndv5",
    workstation: WORKSTATION => "generic",
    laptop: LAPTOP => "generic",
}

#[test]
fn the_spark_profile_sets_what_it_promises() {
    let machine = Machine::new(SPARK_OEM);
    machine.set(THP, "[always] madvise never");
    machine.set_sysctl("vm.zone_reclaim_mode", "1");

    let apply = machine.json("apply");
    assert_eq!(
        apply.exits(0).column("cpu.governor", "actual"),
        ["performance"; 20]
    );
    apply
        .has("cpu.idle.LPI-1", "changed")
        .has("cpu.idle.LPI-3", "changed")
        .has("gpu.persistence", "changed");
    for key in [
        "fs.inotify.max_user_watches",
        "net.core.rmem_max",
        "net.core.wmem_max",
    ] {
        apply.has(key, "changed");
    }
    assert!(
        !machine
            .knob_writes()
            .iter()
            .any(|write| write.contains("nr_hugepages") || write.contains("state0"))
    );
    for (key, value) in [
        ("kernel.numa_balancing", "0"),
        ("vm.zone_reclaim_mode", "0"),
        ("vm.watermark_boost_factor", "0"),
        ("vm.swappiness", "10"),
        ("vm.max_map_count", "2097152"),
    ] {
        assert_eq!(machine.sysctl(key), value, "{key}");
    }
    assert_eq!(machine.get(THP), "always [madvise] never");
    assert!(
        machine
            .read(ENV_FILE)
            .contains("PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True\n")
    );
}

#[test]
fn no_default_lowers_a_higher_limit_or_raises_a_power_cap() {
    let limits = [
        "vm.max_map_count",
        "fs.inotify.max_user_watches",
        "net.core.rmem_max",
        "net.core.wmem_max",
    ];
    for profile in ["dgx-spark", "generic"] {
        let machine = Machine::new(Platform {
            persistence: true,
            ..WORKSTATION
        });
        limits
            .iter()
            .for_each(|key| machine.set_sysctl(key, "2147483647"));
        machine.driver(|driver| driver.gpus[0].power.as_mut().unwrap().limit_mw = 200_000);

        machine.run(&format!("apply -p {profile}")).exits(0);
        assert_eq!(
            limits.map(|key| machine.sysctl(key)),
            ["2147483647"; 4],
            "{profile}"
        );
        assert_eq!(machine.gpu_writes(), [""; 0], "{profile}");
    }
}

#[test]
fn an_empty_tree_has_nothing_to_tune_and_does_not_crash() {
    let plan = Machine::empty().json("plan -p dgx-spark --skip env");
    plan.exits(0)
        .has("cpu.governor", "unsupported")
        .has("vm.swappiness", "unsupported");
}

#[test]
fn the_sparks_defaults_keep_a_lower_swappiness_and_stay_out_of_logins() {
    let machine = Machine::new(crate::fixtures::platforms::SPARK);
    machine.set_sysctl("vm.swappiness", "1");
    machine.run("apply").exits(0);
    assert_eq!(machine.sysctl("vm.swappiness"), "1");
    assert!(!machine.has(crate::harness::SHELL_FILE));
    machine
        .run("env")
        .exits(0)
        .says("PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True");
}
