//! What `plan` says that a change gives up.

use crate::fixtures::platforms::SPARK;
use crate::harness::{Machine, NCCL_CONF, workstation};

fn costs(machine: &Machine, arguments: &str) -> Vec<String> {
    let plan = machine.run(&format!("plan {arguments}"));
    let lines = plan.exits(0).stdout.lines().map(str::trim);
    let costs = lines.filter(|line| line.starts_with("cost"));
    costs.map(str::to_owned).collect()
}

#[test]
fn a_profile_that_names_no_cost_gets_that_of_the_knob_once() {
    for (line, cost) in [
        ("cpu.max_idle_latency_us = 0", "more idle power"),
        ("cpu.governor = 'performance'", "more idle power"),
        ("devices.pci_runtime_pm = false", "more idle power"),
        ("gpu.locked_clocks = 'max'", "more idle power"),
        (
            "gpu.locked_clocks = '1500MHz'",
            "some speed under full load",
        ),
        ("gpu.power_limit = '200W'", "some speed under full load"),
        ("cpu.max_frequency = '2GHz'", "some speed under full load"),
    ] {
        let found = costs(&workstation(line), "-p test.toml");
        assert_eq!(found, [format!("cost: {cost}")], "{line}");
    }
}

#[test]
fn the_profiles_own_cost_takes_its_place() {
    let machine = workstation("gpu.power_limit = { value = '200W', cost = '4% of tokens' }");
    assert_eq!(costs(&machine, "-p test.toml"), ["cost: 4% of tokens"]);
}

#[test]
fn memory_is_given_as_a_size_and_on_a_spark_comes_from_the_gpu() {
    let spark = Machine::new(SPARK);
    let pool = costs(&spark, "-p hugepages --only hugepages");
    assert_eq!(pool[0], "cost: takes 12 GiB from the GPU");

    spark.set_sysctl("vm.min_free_kbytes", "1048576");
    let reserve = "--set vm.min_free_kbytes=3145728 --only vm.min_free_kbytes";
    assert_eq!(costs(&spark, reserve), ["cost: takes 2 GiB from the GPU"]);
}

#[test]
fn a_pool_costs_what_it_grows_by_on_all_nodes_together() {
    let machine = workstation("hugepages.pools.2MiB = 512");
    machine.run("apply -p test.toml").exits(0);
    let more = costs(&machine, "--set hugepages.pools.2MiB=1025");
    assert_eq!(more, ["cost: takes 1 GiB from ordinary programs"]);
    assert_eq!(costs(&machine, "--set hugepages.pools.2MiB=256"), [""; 0]);
}

#[test]
fn what_is_in_force_or_goes_back_costs_nothing() {
    let machine = Machine::new(SPARK);
    machine.run("apply").exits(0);
    assert_eq!(costs(&machine, ""), [""; 0]);
    assert_eq!(costs(&machine, "-p generic"), [""; 0]);

    let found = costs(&machine, "-p tf32");
    assert_eq!(found.len(), 1, "{found:?}");
    assert!(found[0].contains("changes numerics"), "{found:?}");
}

#[test]
fn a_pool_that_grows_back_costs_memory_too() {
    let machine = workstation("hugepages.pools.2MiB = 0");
    for node in 0..2 {
        let folder = format!("/sys/devices/system/node/node{node}/hugepages/hugepages-2048kB");
        machine.set(&format!("{folder}/nr_hugepages"), 256);
    }
    machine.run("apply -p test.toml").exits(0);
    let back = costs(&machine, "-p generic --only hugepages");
    assert_eq!(back, ["cost: takes 1 GiB from ordinary programs"]);
}

#[test]
fn gpus_that_share_a_row_keep_their_own_costs() {
    let machine = workstation(
        "gpu.0.power_limit = { value = '200W', cost = 'a' }\n\
         gpu.1.power_limit = { value = '200W', cost = 'b' }",
    );
    assert_eq!(costs(&machine, "-p test.toml"), ["cost: a", "cost: b"]);
}

#[test]
fn a_boot_parameter_has_the_profiles_cost_too_and_its_pool_comes_from_the_gpu() {
    let machine = Machine::new(SPARK).with_grub().with_profile(
        "[cmdline]\nmitigations = { value = 'off', cost = 'risk' }\n\
         hugepagesz = '1G'\nhugepages = 12",
    );
    assert_eq!(
        costs(&machine, "-p test.toml"),
        [
            "cost: mitigations=off gives up hardening: \
             programs can read each other's memory through the CPU's flaws",
            "cost: hugepages=12 takes 12 GiB from the GPU",
            "cost of mitigations: risk"
        ]
    );
}

#[test]
fn each_preview_warns_that_a_lock_set_by_hand_would_be_lost() {
    let machine = Machine::new(SPARK);
    for command in ["plan -p cool", "apply -p cool", "rollback --dry-run"] {
        let run = machine.run(command);
        run.exits(0).says("if someone has set one by hand");
    }
}

#[test]
fn a_profile_cannot_hide_what_a_boot_parameter_gives_up() {
    let profile = "cmdline.mitigations = { value = 'off', cost = 'none' }";
    let machine = Machine::new(SPARK).with_grub().with_profile(profile);
    for command in ["plan", "plan --format json", "apply"] {
        let run = machine.run(&format!("{command} -p test.toml"));
        run.exits(0).says("mitigations=off gives up hardening");
    }
}

#[test]
fn the_built_in_boot_overlays_give_each_cost_once() {
    for overlay in ["grace-boot", "hgx-boot"] {
        let machine = Machine::new(SPARK).with_grub();
        let found = costs(&machine, &format!("-p {overlay} --only cmdline"));
        assert_eq!(found.len(), 3, "{found:?}");
    }
}

#[test]
fn boot_pages_without_a_size_have_the_default_one() {
    let machine = Machine::new(SPARK).with_grub();
    assert_eq!(
        costs(&machine, "--set cmdline.hugepages=6144 --only cmdline"),
        ["cost: hugepages=6144 takes 12 GiB from the GPU"]
    );
}

#[test]
fn the_cost_of_a_variable_stands_below_a_file_that_has_it() {
    let machine =
        workstation("env = { NCCL_DEBUG = 'WARN', A = { value = 1, scope = 'job', cost = 'x' } }");
    let plan = machine.run("plan -p test.toml");
    let (env_file, _) = plan.stdout.split_once(NCCL_CONF).unwrap();
    assert!(env_file.contains("cost of A: x"), "{plan}");
}
