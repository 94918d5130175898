//! Workload power profiles.

use crate::harness::{JOURNAL, Machine, workstation};
use crate::nvml::WorkloadProfiles;

const KEY: &str = "gpu.workload_profiles";
const MAX_P: u32 = 0;
const MAX_Q: u32 = 1;
const LLM_TRAINING: u32 = 7;
/// nvml.h has no name for it, and it is beyond the mask's first word.
const NEWER: u32 = 40;

/// `line` is for GPU 0, which is not persistent at first.
fn with_gpu(line: &str) -> Machine {
    let machine = workstation(&format!("[gpu.0]\npersistence = true\n{line}"));
    machine.change_gpu(0, |gpu| {
        gpu.workload_profiles = Some(WorkloadProfiles {
            offered: [MAX_P, MAX_Q, LLM_TRAINING, NEWER].into(),
            conflicts: vec![(MAX_P, MAX_Q), (LLM_TRAINING, NEWER)],
            ..WorkloadProfiles::default()
        });
    });
    machine
}

/// What someone else does, who also needs persistence for that.
fn request(machine: &Machine, id: u32) {
    machine.change_gpu(0, |gpu| {
        gpu.persistence = true;
        gpu.workload_profiles.as_mut().unwrap().requested.insert(id);
    });
}

fn requested(machine: &Machine) -> Vec<u32> {
    let profiles = machine.gpus()[0].workload_profiles.clone().unwrap();
    profiles.requested.into_iter().collect()
}

fn format(machine: &Machine) -> serde_json::Value {
    let journal: serde_json::Value = serde_json::from_str(&machine.read(JOURNAL)).unwrap();
    journal["format"].clone()
}

#[test]
fn the_requests_become_exactly_ours_and_then_exactly_theirs_again() {
    for (value, shown, expected) in [
        (
            "['LLM_TRAINING', 'Max-Q']",
            "max_q, llm_training",
            &[MAX_Q, LLM_TRAINING][..],
        ),
        (
            "[40, 'NVML_POWER_PROFILE_MAX_Q']",
            "max_q, 40",
            &[MAX_Q, NEWER],
        ),
        ("[]", "none", &[]),
    ] {
        let machine = with_gpu(&format!("workload_profiles = {value}"));
        request(&machine, MAX_P);
        request(&machine, NEWER);
        machine.round_trip(|apply| {
            assert_eq!(apply.column(KEY, "actual"), [shown]);
            assert_eq!(requested(&machine), expected);
            assert_eq!(format(&machine), 2);
        });
    }
}

#[test]
fn what_the_gpu_lacks_or_cannot_combine_is_refused() {
    for (value, why) in [
        ("'max_z'", "did you mean"),
        ("300", "workload power profile"),
        (
            "'hpc'",
            "accepts the workload profiles max_p, max_q, llm_training, 40",
        ),
        ("['max_q', 'max_p']", "max_p and max_q at once"),
        ("[7, 40]", "llm_training and 40 at once"),
    ] {
        with_gpu(&format!("workload_profiles = {value}"))
            .refuses("apply -p test.toml")
            .says(why);
    }
}

#[test]
fn an_older_gpu_or_driver_is_unsupported() {
    let older_driver = with_gpu("workload_profiles = 'max_q'");
    older_driver.driver(|driver| driver.version = "550.90.07".into());
    for (machine, why) in [
        (older_driver, "this driver has no"),
        (
            workstation("[gpu.0]\npersistence = true\nworkload_profiles = 'max_q'"),
            "not supported by this GPU",
        ),
    ] {
        machine.round_trip(|apply| {
            _ = apply
                .has("gpu.workload_profiles.0", "unsupported")
                .says(why)
        });
    }
}

#[test]
fn a_request_that_is_not_enforced_is_drift() {
    let machine = with_gpu("workload_profiles = 'max_q'");
    machine.run("apply -p test.toml").exits(0);
    for (of_bmc, code, status, why) in [
        (LLM_TRAINING, 0, "ok", "also enforces llm_training"),
        (
            MAX_P,
            1,
            "drift",
            "max_q is requested, but the GPU enforces max_p",
        ),
    ] {
        machine.change_gpu(0, |gpu| {
            gpu.workload_profiles.as_mut().unwrap().out_of_band = [of_bmc].into();
        });
        machine
            .json("verify")
            .exits(code)
            .has(KEY, status)
            .says(why);
    }
}

#[test]
fn persistence_stays_on_for_the_requests_of_others() {
    let machine = with_gpu("");
    machine.run("apply -p test.toml").exits(0);
    assert_eq!(format(&machine), 1);
    request(&machine, MAX_Q);
    machine
        .json("rollback")
        .exits(1)
        .has("gpu.persistence", "pending")
        .says("someone else's gpu.workload_profiles");
    assert_eq!(requested(&machine), [MAX_Q]);
}

#[test]
fn requests_that_went_with_persistence_come_back_with_it() {
    let machine = with_gpu("");
    request(&machine, MAX_Q);
    machine.round_trip_with("-p test.toml --set gpu.persistence=false", |_| {
        assert!(requested(&machine).is_empty());
    });
}
