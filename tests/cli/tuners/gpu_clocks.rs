//! `max` for a GPU's clocks, and the lock on its memory clock.

use nix::sys::signal::Signal;

use crate::fixtures::platforms::{DGX_1V, HGX_H100, SPARK};
use crate::harness::{Machine, Run, workstation};
use crate::nvml::MemoryClock;

const KEY: &str = "gpu.memory_clocks";
const GDDR: MemoryClock = MemoryClock {
    min_mhz: 405,
    max_mhz: 9001,
    locked_mhz: None,
    refuses_lock: false,
    switch_type: None,
};
const REFUSING: MemoryClock = MemoryClock {
    refuses_lock: true,
    ..GDDR
};

fn with_memory(machine: Machine, memory: MemoryClock) -> Machine {
    machine.driver(|driver| {
        for gpu in &mut driver.gpus {
            gpu.memory_clock = Some(memory);
        }
    });
    machine
}

fn with_gpu(line: &str) -> Machine {
    with_memory(
        workstation(&format!("[gpu]\npersistence = true\n{line}")),
        GDDR,
    )
}

fn memory_lock(machine: &Machine) -> Option<(u32, u32)> {
    machine.gpus()[0].memory_clock.unwrap().locked_mhz
}

/// A unit has capped GPU 0's memory clock.
fn cap_memory(machine: &Machine) {
    machine.enable_unit("cap.service", "ExecStart=nvidia-smi -i 0 -lmc 405,5001");
    machine.change_gpu(0, |gpu| {
        gpu.persistence = true;
        gpu.memory_clock.as_mut().unwrap().locked_mhz = Some((405, 5001));
    });
}

#[test]
fn max_is_each_gpus_own_highest_clock_unless_a_unit_caps_it() {
    let machine =
        Machine::new(HGX_H100).with_profile("[gpu]\npersistence = true\nlocked_clocks = 'Max'");
    machine.enable_unit("cap.service", "ExecStart=nvidia-smi -i 2 -lgc 300,1500");
    machine.change_gpu(1, |gpu| gpu.max_clock_mhz = 1755);
    machine.change_gpu(2, |gpu| {
        gpu.persistence = true;
        gpu.locked_clocks_mhz = Some((300, 1500));
    });
    machine.round_trip(|apply| {
        apply.says("that lower cap stays");
        for (gpu, mhz) in machine.gpus().iter().zip([1980, 1755, 1500]) {
            assert_eq!(gpu.locked_clocks_mhz, Some((mhz, mhz)));
        }
    });
}

#[test]
fn a_memory_lock_is_set_and_reset_and_never_called_ok() {
    for (line, expected) in [
        ("memory_clocks = 'max'", (9001, 9001)),
        ("memory_clocks = '5001MHz'", (0, 5001)),
        ("0.memory_clocks = '810-5001MHz'", (810, 5001)),
    ] {
        let machine = with_gpu(line);
        machine.round_trip(|_| {
            assert_eq!(memory_lock(&machine), Some(expected));
            assert_eq!(machine.gpus()[0].locked_clocks_mhz, None);
            machine.json("verify").has(KEY, "unverifiable");
        });
    }
    with_gpu("memory_clocks = '10GHz'")
        .refuses("apply -p test.toml")
        .says("use memory_clocks = \"9001 MHz\" or less");
}

#[test]
fn a_memory_cap_that_the_gpu_stays_above_fails() {
    let one_clock = MemoryClock {
        min_mhz: 9001,
        ..GDDR
    };
    let machine = with_memory(with_gpu("memory_clocks = '5001MHz'"), one_clock);
    machine
        .run("apply -p test.toml")
        .exits(1)
        .says("above the cap");
}

#[test]
fn a_units_memory_cap_is_respected_and_put_back() {
    let machine = with_gpu("memory_clocks = 'max'");
    cap_memory(&machine);
    machine.round_trip(|apply| {
        apply.says("cap.service caps it at 5001 MHz");
        assert_eq!(memory_lock(&machine), Some((5001, 5001)));
    });
    machine
        .refuses("apply -p test.toml --set gpu.persistence=false")
        .says("cap that cap.service sets");
    machine
        .refuses("optimize -p test.toml --try gpu.memory_clocks=max -- /bin/true")
        .says("above the cap");
}

#[test]
fn a_gpu_that_cannot_lock_its_memory_clock_is_not_asked_to() {
    let profile = "[gpu]\nmemory_clocks = 'max'\n[sysctl]\nvm.swappiness = 7";
    let deferred = MemoryClock {
        switch_type: Some(1),
        ..REFUSING
    };
    for machine in [
        Machine::new(SPARK).with_profile(profile),
        with_memory(Machine::new(HGX_H100).with_profile(profile), REFUSING),
        with_memory(Machine::new(DGX_1V).with_profile(profile), REFUSING),
        with_memory(workstation(profile), deferred),
    ] {
        machine.round_trip(|apply| {
            apply.has(KEY, "unsupported");
            assert_eq!(machine.gpu_writes(), [""; 0]);
        });
    }
}

#[test]
fn a_lock_that_the_driver_refuses_leaves_nothing_even_after_a_kill() {
    let machine = with_memory(workstation("[gpu]\nmemory_clocks = 'max'"), REFUSING);
    let before = machine.snapshot();
    machine
        .json("apply -p test.toml")
        .exits(0)
        .has(KEY, "unsupported");
    for step in 0.. {
        machine.run("rollback").exits(0);
        machine.assert_is(&before);
        let run = Run::of(&mut machine.interrupted("apply -p test.toml", step, Signal::SIGKILL));
        if run.status.success() {
            break;
        }
        assert_eq!(run.status.code(), None, "{run}");
    }
}

#[test]
fn undoing_the_apply_that_ended_persistence_brings_back_what_that_wiped() {
    for only in ["", "--only gpu.persistence"] {
        let lines = "memory_clocks = '5001MHz'\nlocked_clocks = '1500MHz'\npower_limit = '200W'";
        let machine = with_gpu(lines);
        machine.run("apply -p test.toml").exits(0);
        let off = format!("apply -p test.toml --set gpu.persistence=false {only}");
        machine.run(&off).exits(0);
        assert_eq!(memory_lock(&machine), None);
        machine.run("rollback --last").exits(0);
        assert_eq!(memory_lock(&machine), Some((0, 5001)));
        assert_eq!(machine.gpus()[0].locked_clocks_mhz, Some((0, 1500)));
        machine.run("verify").exits(0);
    }
}

#[test]
fn that_undo_brings_the_locks_back_after_a_kill_too() {
    let off = "apply -p test.toml --set gpu.persistence=false --only gpu.persistence";
    let mut wipes = 0;
    for step in 0.. {
        let machine = with_gpu("memory_clocks = '5001MHz'");
        machine.run("apply -p test.toml").exits(0);
        let run = Run::of(&mut machine.interrupted(off, step, Signal::SIGKILL));
        if run.status.success() {
            break;
        }
        assert_eq!(run.status.code(), None, "{run}");
        if memory_lock(&machine).is_none() {
            wipes += 1;
            machine.run("rollback --last").exits(0);
            assert_eq!(memory_lock(&machine), Some((0, 5001)), "step {step}");
        }
    }
    assert!(wipes > 0);
}
