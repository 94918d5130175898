//! The GPU probes, against a fake CUDA.

use std::path::Path;

use super::plain::{names, skipped};
use crate::harness::{FAKES, Machine, Report, Run};

const COPIES: [&str; 5] = [
    "gpu.host_to_device.pinned",
    "gpu.device_to_host.pinned",
    "gpu.host_to_device.pageable",
    "gpu.device_to_host.pageable",
    "gpu.device_to_device",
];

/// Each library also goes by the name that is looked for first, so that a real one is never reached.
fn probe(driver: &Path, blas: &Path, variables: &[(&str, &str)]) -> Report {
    probe_with("", driver, blas, variables)
}

fn probe_with(options: &str, driver: &Path, blas: &Path, variables: &[(&str, &str)]) -> Report {
    let machine = Machine::empty();
    for (name, library) in [
        ("libcuda.so", driver),
        ("libcuda.so.1", driver),
        ("libcublas.so", blas),
    ] {
        machine.outside.link(&format!("lib/{name}"), library);
    }
    let mut bench = machine.command(&format!("bench --probe gpu --format json {options}"));
    bench
        .env("LD_LIBRARY_PATH", machine.outside.path("lib"))
        .envs(variables.iter().copied());
    let report = Report::from(Run::of(&mut bench));
    report.exits(0);
    report
}

fn with_free(mebibytes: &str) -> Report {
    probe(
        &FAKES.cuda,
        &FAKES.cuda,
        &[("FAKE_CUDA_FREE_MIB", mebibytes)],
    )
}

#[test]
fn a_gpu_with_room_gets_every_probe() {
    let report = with_free("800");
    assert_eq!(names(&report), [&COPIES[..], &["gpu.matmul_fp16"]].concat());
    report.says("Fake GPU, copies of 100 MiB").says("TFLOPS");
}

#[test]
fn sizes_follow_what_is_free() {
    let report = with_free("64");
    assert_eq!(names(report.says("copies of 8 MiB")), COPIES);
    assert_eq!(
        skipped(&report),
        [("gpu.matmul_fp16", "too little GPU memory is free")]
    );
    assert_eq!(
        skipped(&with_free("7")),
        [("gpu", "the GPU's memory is full")]
    );
}

#[test]
fn a_refusal_is_given_by_name() {
    let cannot_pin = [("FAKE_CUDA_FREE_MIB", "64"), ("FAKE_CUDA_CANNOT_PIN", "1")];
    for (variables, reason) in [
        (&[][..], "the driver answers CUDA_ERROR_NO_DEVICE"),
        (&cannot_pin, "the driver answers CUDA_ERROR_OUT_OF_MEMORY"),
    ] {
        assert_eq!(
            skipped(&probe(&FAKES.cuda, &FAKES.cuda, variables)),
            [("gpu", reason)]
        );
    }
}

#[test]
fn a_library_without_the_functions_costs_only_its_own_probes() {
    let (hollow, reason) = (
        &FAKES.nvml,
        "the installed CUDA library lacks a function; is it too old?",
    );
    let room = [("FAKE_CUDA_FREE_MIB", "800")];
    assert_eq!(skipped(&probe(hollow, hollow, &room)), [("gpu", reason)]);

    let report = probe(&FAKES.cuda, hollow, &room);
    assert_eq!(names(&report), COPIES);
    assert_eq!(skipped(&report), [("gpu.matmul_fp16", reason)]);
}

#[test]
fn a_cold_start_of_cuda_is_waited_for_unless_a_timeout_is_given() {
    let cold = [
        ("FAKE_CUDA_FREE_MIB", "64"),
        ("FAKE_CUDA_COLD_START_MS", "3000"),
    ];
    assert_eq!(
        names(probe(&FAKES.cuda, &FAKES.cuda, &cold).says("Waiting for the driver")),
        COPIES
    );
    let hurried = probe_with("--nvml-timeout 0.5", &FAKES.cuda, &FAKES.cuda, &cold);
    assert_eq!(
        skipped(&hurried),
        [(
            "gpu",
            "cuInit gave no answer in 0.5 s; --nvml-timeout sets how long to wait"
        )]
    );
}
