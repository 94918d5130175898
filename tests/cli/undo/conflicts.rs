//! Someone else changes a value or a file between apply and rollback.

use crate::harness::{EVERY_TUNER, JOURNAL, Machine, NCCL_CONF, SHELL_FILE, workstation};

fn tuned() -> Machine {
    let machine = workstation(EVERY_TUNER);
    machine.run("apply -p test.toml").exits(0);
    machine
}

/// Expects `meddle` to cause a conflict on `knob` that only `--force` ends.
#[track_caller]
fn conflicts_until_forced<T: PartialEq + std::fmt::Debug>(
    knob: &str,
    meddle: fn(&Machine),
    read: fn(&Machine) -> T,
) {
    let machine = workstation(EVERY_TUNER);
    let before = machine.snapshot();
    machine.run("apply -p test.toml").exits(0);
    meddle(&machine);
    let theirs = read(&machine);

    for _ in 0..2 {
        assert!(
            machine
                .json("rollback")
                .exits(1)
                .column(knob, "status")
                .contains(&"conflict")
        );
        assert_eq!(read(&machine), theirs);
        assert_eq!(machine.sysctl("kernel.numa_balancing"), "1");
    }
    machine.run("rollback").says("--force");
    machine.run("rollback --force").exits(0);
    machine.assert_is(&before);
}

#[test]
fn a_changed_sysctl_is_kept() {
    conflicts_until_forced(
        "vm.swappiness",
        |it| it.set_sysctl("vm.swappiness", "33"),
        |it| it.sysctl("vm.swappiness"),
    );
}

#[test]
fn a_changed_twin_is_kept() {
    conflicts_until_forced(
        "vm.dirty_ratio",
        |it| it.set_all("/proc/sys/vm", &[("dirty_ratio", &33), ("dirty_bytes", &0)]),
        |it| it.sysctl("vm.dirty_ratio"),
    );
}

#[test]
fn a_changed_power_limit_is_kept() {
    conflicts_until_forced(
        "gpu.power_limit",
        |it| it.driver(|driver| driver.gpus[1].power.as_mut().unwrap().limit_mw = 150_000),
        |it| it.gpus()[1].power,
    );
}

#[test]
fn an_edited_file_is_kept() {
    conflicts_until_forced(
        SHELL_FILE,
        |it| it.set(SHELL_FILE, "export THEIRS=1"),
        |it| it.read(SHELL_FILE),
    );
}

#[test]
fn an_edit_inside_our_block_is_kept() {
    conflicts_until_forced(
        NCCL_CONF,
        |it| it.write(NCCL_CONF, it.read(NCCL_CONF).replace("WARN", "INFO")),
        |it| it.read(NCCL_CONF),
    );
}

#[test]
fn lines_added_around_our_block_are_no_conflict_and_stay() {
    let machine = tuned();
    machine.write(
        NCCL_CONF,
        format!(
            "NCCL_ALGO=Ring\n{}NCCL_IB_HCA=mlx5\n",
            machine.read(NCCL_CONF)
        ),
    );
    machine.run("rollback").exits(0);
    assert_eq!(
        machine.read(NCCL_CONF),
        "NCCL_ALGO=Ring\nNCCL_IB_HCA=mlx5\n"
    );
}

#[test]
fn a_definition_above_our_block_is_drift() {
    let machine = tuned();
    machine.write(
        NCCL_CONF,
        format!("NCCL_DEBUG=INFO\n{}", machine.read(NCCL_CONF)),
    );
    machine.json("verify").exits(1).has(NCCL_CONF, "drift");
}

#[test]
fn a_missing_block_is_already_undone() {
    let machine = tuned();
    machine.set(NCCL_CONF, "NCCL_IB_HCA=mlx5");
    machine.json("verify").exits(1).has(NCCL_CONF, "drift");
    machine.run("rollback").exits(0);
    assert_eq!(machine.read(NCCL_CONF), "NCCL_IB_HCA=mlx5\n");
}

#[test]
fn a_value_that_is_already_back_is_no_conflict() {
    let machine = tuned();
    machine.set_sysctl("vm.swappiness", "60");
    machine.run("rollback").exits(0);
    assert!(!machine.has(JOURNAL));
}

#[test]
fn a_value_that_apply_overwrites_becomes_the_baseline() {
    let machine = tuned();
    machine.set_sysctl("vm.swappiness", "33");
    machine
        .json("apply")
        .exits(0)
        .has("vm.swappiness", "changed");
    machine.run("rollback").exits(0);
    assert_eq!(machine.sysctl("vm.swappiness"), "33");
}

#[test]
fn a_value_that_apply_never_wrote_is_not_ours() {
    let machine = workstation("[sysctl]\nvm.swappiness = 60\nvm.vfs_cache_pressure = 50");
    machine.run("apply -p test.toml").exits(0);
    machine.set_sysctl("vm.swappiness", "33");
    machine.run("rollback").exits(0);
    assert_eq!(machine.sysctl("vm.swappiness"), "33");
}

#[test]
fn their_value_stays_when_the_next_profile_has_no_use_for_the_knob() {
    let machine = workstation("sysctl.vm.swappiness = 10");
    machine.install_profile("other", "numa.balancing = false");
    machine.run("apply -p test.toml").exits(0);
    machine.set_sysctl("vm.swappiness", "33");
    for command in ["apply -p other", "verify", "rollback"] {
        machine.run(command).exits(0);
    }
    assert_eq!(machine.sysctl("vm.swappiness"), "33");
}

#[test]
fn a_passing_thermal_limit_is_not_taken_for_their_value() {
    const CAP: &str = "/sys/devices/system/cpu/cpufreq/policy0/scaling_max_freq";
    let machine = workstation("cpu.max_frequency = '2.4GHz'");
    machine.install_profile("other", "numa.balancing = false");
    let before = machine.snapshot();
    machine.run("apply -p test.toml").exits(0);
    machine.set(CAP, 1_800_000);
    assert_eq!(
        machine
            .json("apply -p other")
            .exits(1)
            .instances("cpu.max_frequency", "conflict"),
        ["policy0"]
    );
    machine.set(CAP, 2_400_000);
    machine.run("rollback").exits(0);
    machine.assert_is(&before);
}
