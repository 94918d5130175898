//! Locked clocks, compute mode, target temperature, and settings for single GPUs.

use crate::fixtures::platforms::SPARK;
use crate::harness::{Machine, workstation};
use crate::nvml::{Effect, Gpu, TargetTemperature};

const LOCK: &str = "locked_clocks = '2200MHz'";

fn persistent(settings: &str) -> Machine {
    workstation(&format!("[gpu]\npersistence = true\n{settings}"))
}

fn each<T>(machine: &Machine, field: impl Fn(&Gpu) -> T) -> Vec<T> {
    machine.gpus().iter().map(field).collect()
}

fn watts(machine: &Machine) -> Vec<u32> {
    each(machine, |gpu| gpu.power.unwrap().limit_mw / 1000)
}

fn with_target_temperature(machine: Machine) -> Machine {
    let target = TargetTemperature {
        celsius: 83,
        min: 65,
        max: 88,
    };
    machine.change_gpu(0, |gpu| gpu.target_temperature = Some(target));
    machine
}

#[test]
fn a_lock_is_a_cap_or_a_range() {
    for (clocks, lock) in [("2200MHz", (0, 2200)), ("1500-2200MHz", (1500, 2200))] {
        let machine = persistent(&format!("locked_clocks = '{clocks}'"));
        machine.round_trip(|_| {
            assert_eq!(each(&machine, |gpu| gpu.locked_clocks_mhz), [Some(lock); 2]);
        });
    }
}

#[test]
fn the_plan_says_that_undoing_a_lock_is_a_reset() {
    persistent(LOCK)
        .run("plan -p test.toml")
        .exits(0)
        .says("reset");
}

#[test]
fn a_lock_is_unverifiable_until_the_clock_rises_above_it() {
    let machine = persistent(LOCK);
    machine.run("apply -p test.toml").exits(0);
    machine
        .json("verify")
        .exits(0)
        .has("gpu.locked_clocks", "unverifiable");
    machine.run("verify --strict").exits(1);

    machine.change_gpu(1, |gpu| gpu.locked_clocks_mhz = None);
    let verify = machine.json("verify");
    verify.exits(1).says("2520 MHz");
    assert_eq!(
        verify.instances("gpu.locked_clocks", "drift"),
        [&machine.gpus()[1].uuid]
    );

    machine.run("apply").exits(0);
    let mut writes = machine.gpu_writes();
    writes.sort();
    assert_eq!(
        writes,
        [
            "nvmlDeviceSetGpuLockedClocks gpu0 0 2200",
            "nvmlDeviceSetGpuLockedClocks gpu1 0 2200"
        ]
    );
    assert_eq!(machine.gpus()[1].locked_clocks_mhz, Some((0, 2200)));
}

#[test]
fn a_lock_that_a_reset_dropped_is_renewed_and_that_is_no_change() {
    let machine = persistent(LOCK);
    machine.run("apply -p test.toml").exits(0);
    machine.change_gpu(0, |gpu| {
        (gpu.locked_clocks_mhz, gpu.clock_mhz) = (None, 345)
    });
    assert_eq!(machine.json("apply").exits(0).json["changed"], false);
    assert_eq!(machine.gpus()[0].locked_clocks_mhz, Some((0, 2200)));
    assert!(
        !machine.steps().iter().any(|step| step.contains("journal")),
        "{:?}",
        machine.steps()
    );
}

#[test]
fn a_model_is_named_in_any_case_and_with_any_ending() {
    for (name, which) in [
        ("NVIDIA A10G", "A10G"),
        ("NVIDIA L40S", "l40s"),
        ("NVIDIA GeForce RTX 4090", "rtx4090"),
    ] {
        let machine = persistent(&format!("[gpu.{which}]\npower_limit = '300W'"));
        machine.change_gpu(0, |gpu| gpu.name = "NVIDIA A10".into());
        machine.change_gpu(1, |gpu| gpu.name = name.into());
        machine.round_trip(|_| assert_eq!(watts(&machine), [350, 300], "{which}"));
    }
}

#[test]
fn a_later_layer_wins_however_closely_an_earlier_one_names_the_gpu() {
    for (earlier, later, expected) in [
        ("gpu.L40S", "gpu", [250, 250]),
        ("gpu.0", "gpu.L40S", [250, 250]),
        ("gpu.0", "gpu.H100", [300, 350]),
        ("gpu", "gpu.1", [300, 250]),
    ] {
        let mut machine = workstation(&format!(
            "gpu.persistence = true\n{earlier}.power_limit = '300W'"
        ));
        machine.install_profile(
            "later",
            &format!("overlay = true\n{later}.power_limit = '250W'"),
        );
        machine.run("apply -p test.toml --persist").exits(0);
        machine.run("apply -p later").exits(0);
        assert_eq!(watts(&machine), expected, "{later} over {earlier}");
        machine.reboot();
        machine.run("boot").exits(0);
        assert_eq!(
            watts(&machine),
            expected,
            "{later} over {earlier}, as stored"
        );
    }
}

#[test]
fn a_lock_that_is_accepted_and_ignored_is_no_success() {
    let machine = Machine::new(SPARK).with_profile(&format!("[gpu]\n{LOCK}"));
    machine.change_gpu(0, |gpu| gpu.ignores_clock_lock = true);
    let before = machine.snapshot();
    machine
        .run("apply -p test.toml")
        .exits(1)
        .says("above the cap");
    machine.run("rollback").exits(0);
    machine.assert_is(&before);
}

#[test]
fn only_a_lock_of_ours_is_reset() {
    let machine = persistent(&format!("[gpu.0]\n{LOCK}"));
    machine.change_gpu(1, |gpu| {
        (gpu.persistence, gpu.locked_clocks_mhz) = (true, Some((0, 900)))
    });
    machine.round_trip(|apply| assert_eq!(apply.column("gpu.locked_clocks", "status").len(), 1));
    assert_eq!(machine.gpus()[1].locked_clocks_mhz, Some((0, 900)));
}

#[test]
fn a_lock_above_the_top_clock_is_refused() {
    persistent("locked_clocks = '3000MHz'")
        .refuses("apply -p test.toml")
        .says("2520 MHz");
}

#[test]
fn a_lock_that_was_lost_with_persistence_is_set_again_on_an_idle_gpu() {
    let machine = persistent(LOCK);
    machine.run("apply -p test.toml").exits(0);
    machine.change_gpu(0, |gpu| (gpu.persistence, gpu.clock_mhz) = (false, 210));
    machine.run("apply").exits(0);
    assert_eq!(machine.gpus()[0].locked_clocks_mhz, Some((0, 2200)));
}

#[test]
fn the_compute_mode_is_set() {
    for (mode, number) in [("exclusive_process", 3), ("prohibited", 2)] {
        let machine = persistent(&format!("compute_mode = '{mode}'"));
        machine.round_trip(|_| assert_eq!(each(&machine, |gpu| gpu.compute_mode), [number; 2]));
    }
}

#[test]
fn the_compute_mode_is_left_alone_under_mig() {
    let machine = persistent("compute_mode = 'exclusive_process'");
    machine.change_gpu(0, |gpu| gpu.mig = Some(true));
    machine.round_trip(|apply| {
        let statuses = apply.says("MIG").column("gpu.compute_mode", "status");
        assert!(statuses.contains(&"unsupported"));
        assert_eq!(each(&machine, |gpu| gpu.compute_mode), [0, 3]);
    });
}

#[test]
fn a_target_temperature_is_set_where_there_is_one() {
    let machine = with_target_temperature(persistent("target_temperature = 70"));
    machine.round_trip(|apply| {
        assert!(
            apply
                .column("gpu.target_temperature", "status")
                .contains(&"unsupported")
        );
        assert_eq!(machine.gpus()[0].target_temperature.unwrap().celsius, 70);
    });
}

#[test]
fn a_target_temperature_out_of_range_is_refused_with_the_range() {
    let machine = with_target_temperature(persistent("target_temperature = 90"));
    machine.refuses("apply -p test.toml").says("65 C to 88 C");
}

#[test]
fn a_uuid_wins_over_an_index_an_index_over_a_model_and_a_model_over_all() {
    let second = "GPU-00000001-1111-2222-3333-444444444444";
    let mut settings = "power_limit = '300W'".to_owned();
    for (which, limit, expected) in [
        ("H100", "290W", [300, 300]),
        ("L40S", "280W", [280, 280]),
        ("1", "270W", [280, 270]),
        (second, "260W", [280, 260]),
        ("0", "keep", [350, 260]),
    ] {
        settings += &format!("\n[gpu.{which}]\npower_limit = '{limit}'");
        let machine = persistent(&settings);
        machine.round_trip(|_| assert_eq!(watts(&machine), expected, "{settings}"));
    }
}

#[test]
fn a_setting_for_a_gpu_that_is_not_there_is_reported() {
    let plan = persistent("[gpu.7]\npower_limit = '300W'").json("plan -p test.toml");
    assert_eq!(plan.says("no GPU 7").tuners("unsupported"), ["gpu"]);
}

#[test]
fn verify_shows_an_enforced_limit_below_the_requested_one() {
    let machine = persistent("power_limit = 'max'");
    machine.run("apply -p test.toml").exits(0).omits("enforced");
    machine.change_gpu(0, |gpu| {
        gpu.power.as_mut().unwrap().out_of_band_mw = Some(250_000)
    });
    machine
        .run("verify")
        .exits(0)
        .says("only 250 W is enforced");
}

#[test]
fn persistence_encloses_every_other_setting() {
    let settings = "power_limit = '300W'\ncompute_mode = 'prohibited'\ntarget_temperature = 70";
    let machine = with_target_temperature(persistent(&format!("{settings}\n{LOCK}")));
    let calls = |command| {
        machine.run(command).exits(0);
        machine
            .gpu_writes()
            .into_iter()
            .filter(|call| call.contains("gpu0"))
            .collect::<Vec<_>>()
    };
    let (apply, rollback) = (calls("apply -p test.toml"), calls("rollback"));
    assert_eq!(
        (apply.len(), &*apply[0]),
        (5, "nvmlDeviceSetPersistenceMode gpu0 1")
    );
    assert_eq!(
        (rollback.len(), &*rollback[4]),
        (5, "nvmlDeviceSetPersistenceMode gpu0 0")
    );
}

#[test]
fn a_setter_that_hangs_is_named_and_can_be_rolled_back_later() {
    let machine = persistent("power_limit = '300W'");
    let before = machine.snapshot();
    machine.break_nvml(
        Some("nvmlDeviceSetPowerManagementLimit"),
        Some(0),
        Effect::Hang,
    );
    let apply = machine.run("apply -p test.toml --nvml-timeout 1");
    assert!(
        !apply
            .says("nvmlDeviceSetPowerManagementLimit")
            .status
            .success()
    );

    machine.driver(|driver| driver.faults.clear());
    machine.run("rollback").exits(0);
    machine.assert_is(&before);
}

#[test]
fn rollback_restores_the_rest_past_a_lost_gpu_or_a_mismatched_library() {
    for (gpu, effect, cause, left) in [
        (Some(0), Effect::GpuLost, "lost", [300, 350]),
        (None, Effect::VersionMismatch, "mismatch", [300, 300]),
    ] {
        let machine = persistent("power_limit = '300W'\n[sysctl]\nvm.swappiness = 10");
        let before = machine.snapshot();
        machine.run("apply -p test.toml").exits(0);

        machine.break_nvml(None, gpu, effect);
        assert!(!machine.run("rollback").says(cause).status.success());
        assert_eq!(
            (watts(&machine), &*machine.sysctl("vm.swappiness")),
            (left.into(), "60")
        );

        machine.driver(|driver| driver.faults.clear());
        machine.run("rollback").exits(0);
        machine.assert_is(&before);
    }
}
