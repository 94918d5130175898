//! The fake NVML itself, so that a lenient fake cannot let the other tests pass.

use std::process::Command;

use nvml_wrapper::Nvml;
use nvml_wrapper::enum_wrappers::device::{Clock, ComputeMode, TemperatureThreshold};
use nvml_wrapper::enums::device::GpuLockedClocksSetting;
use nvml_wrapper::error::NvmlError::{InvalidArg, NotSupported};

use crate::fixtures::platforms::{GH200, HGX_H100, SPARK};
use crate::harness::{FAKES, Machine, Run};
use crate::nvml::{STATE_VARIABLE, TargetTemperature};

/// The library finds its state through the environment, so the client is a process of its own.
#[test]
fn refuses_what_the_driver_refuses() {
    if let Some(library) = std::env::var_os("FAKE_NVML_LIBRARY") {
        return client(&Nvml::builder().lib_path(&library).init().unwrap());
    }
    let machine = Machine::empty();
    machine.driver(|driver| {
        driver.gpus = [HGX_H100, SPARK, GH200]
            .map(|platform| platform.driver().gpus.remove(0))
            .into();
        driver.gpus[0].target_temperature = Some(TargetTemperature {
            celsius: 83,
            min: 65,
            max: 88,
        });
        driver.gpus[2].mig = Some(true);
    });

    let mut client = Command::new(std::env::current_exe().unwrap());
    client.args(["--exact", "fake_driver::refuses_what_the_driver_refuses"]);
    client
        .env("FAKE_NVML_LIBRARY", &FAKES.nvml)
        .env(STATE_VARIABLE, machine.outside.path("nvml.json"));
    Run::of(&mut client).exits(0).says("1 passed");

    let gpus = machine.gpus();
    assert_eq!(
        gpus[0].power.unwrap().limit_mw,
        700_000,
        "lost with the last client"
    );
    assert_eq!(
        gpus[1].locked_clocks_mhz,
        Some((0, 2200)),
        "kept by persistence"
    );
}

fn client(nvml: &Nvml) {
    let [mut h100, mut gb10, mut gh200] =
        [0, 1, 2].map(|index| nvml.device_by_index(index).unwrap());
    assert!(matches!(nvml.device_by_index(3), Err(InvalidArg)));

    assert!(matches!(
        h100.set_power_management_limit(700_001),
        Err(InvalidArg)
    ));
    h100.set_power_management_limit(500_000).unwrap();
    assert_eq!(h100.enforced_power_limit().unwrap(), 500_000);
    assert_eq!(h100.memory_info().unwrap().total, 81559 << 20);
    assert!(matches!(
        h100.set_temperature_threshold(TemperatureThreshold::AcousticCurr, 90),
        Err(InvalidArg)
    ));

    assert!(h100.link_wrapper_for(17).is_active().unwrap());
    assert!(matches!(
        h100.link_wrapper_for(18).is_active(),
        Err(InvalidArg)
    ));
    assert!(matches!(
        h100.are_pages_pending_retired(),
        Err(NotSupported)
    ));
    assert!(matches!(
        gb10.link_wrapper_for(0).is_active(),
        Err(NotSupported)
    ));
    assert!(matches!(gb10.serial(), Err(NotSupported)));

    assert!(matches!(gb10.power_management_limit(), Err(NotSupported)));
    assert!(matches!(gb10.memory_info(), Err(NotSupported)));
    gb10.set_gpu_locked_clocks(GpuLockedClocksSetting::Numeric {
        min_clock_mhz: 0,
        max_clock_mhz: 2200,
    })
    .unwrap();
    assert_eq!(gb10.clock_info(Clock::Graphics).unwrap(), 2200);

    assert!(matches!(
        gh200.set_compute_mode(ComputeMode::ExclusiveProcess),
        Err(NotSupported)
    ));
    gh200.set_persistent(false).unwrap();
    assert!(matches!(gh200.name(), Err(InvalidArg)));
}
