//! `--set KEY=VALUE`, the overlay on the command line.

use crate::harness::{ENV_FILE, JOURNAL, Machine, Run, workstation};

const BASE: &str = "sysctl.vm.swappiness = 20\nenv.A = 'a'";

fn tuned() -> Machine {
    let machine = workstation(BASE);
    machine.run("apply -p test.toml").exits(0);
    machine
}

/// For an argument with spaces.
fn with_set(machine: &Machine, command: &str, argument: &str) -> Run {
    Run::of(machine.command(command).args(["--set", argument]))
}

fn power_limits(machine: &Machine) -> Vec<u32> {
    let gpus = machine.gpus();
    gpus.iter()
        .map(|gpu| gpu.power.as_ref().unwrap().limit_mw / 1000)
        .collect()
}

#[track_caller]
fn assert_is_settled(machine: &Machine) {
    assert_eq!(machine.json("verify").exits(0).json["stale"], false);
    assert_eq!(machine.json("apply").exits(0).json["changed"], false);
}

#[test]
fn alone_it_lies_on_auto_and_is_undone() {
    let machine = workstation("");
    machine.round_trip_with("--set vm.swappiness=7", |apply| {
        apply
            .has("vm.swappiness", "changed")
            .has("cpu.governor", "changed");
        assert_eq!(machine.sysctl("vm.swappiness"), "7");
    });
}

#[test]
fn it_stays_until_an_overlay_sets_its_key_or_a_profile_is_named() {
    let machine = tuned();
    machine.run("apply --set vm.swappiness=7").exits(0);
    assert_is_settled(&machine);
    machine
        .run("status")
        .says("test+set")
        .says("with --set vm.swappiness=7");
    machine.run("apply -p tf32").exits(0);
    assert_eq!(machine.sysctl("vm.swappiness"), "7");
    assert!(machine.read(ENV_FILE).contains("A=a\n"));

    machine.install_profile("later", "overlay = true\nsysctl.vm.swappiness = 8");
    machine.run("apply -p later").exits(0);
    assert_eq!(machine.sysctl("vm.swappiness"), "8");
    machine.run("apply --set vm.swappiness=9 -p later").exits(0);
    assert_eq!(machine.sysctl("vm.swappiness"), "9");
    assert_is_settled(&machine);

    machine.run("apply -p test.toml").exits(0);
    assert_eq!(machine.sysctl("vm.swappiness"), "20");
}

#[test]
fn boot_keeps_it_and_the_last_one_can_be_rolled_back() {
    let mut machine = tuned();
    machine
        .run("apply --set vm.swappiness=7 --persist")
        .exits(0);
    machine.run("apply --set vm.swappiness=8").exits(0);
    machine.run("rollback --last").exits(0);
    assert_eq!(machine.sysctl("vm.swappiness"), "7");
    machine.reboot();
    machine.run("boot").exits(0);
    assert_eq!(machine.sysctl("vm.swappiness"), "7");
    assert_is_settled(&machine);
}

#[test]
fn a_key_that_is_set_again_is_replaced_in_any_spelling() {
    let machine = tuned();
    machine
        .run("apply --set vm.swappiness=1 --set env.B=b")
        .exits(0);
    machine.run("apply --set sysctl.vm.swappiness=2").exits(0);
    machine
        .run("apply --set vm/swappiness=3 --set vm.swappiness=4")
        .exits(0);
    assert_eq!(machine.sysctl("vm.swappiness"), "4");
    let status = machine.json("status");
    assert_eq!(status.json["profile"], "test+set");
    assert_eq!(
        status.json["sources"].as_array().unwrap()[1..],
        [r#"--set ["env.B=b"]"#, r#"--set ["vm.swappiness=4"]"#]
    );
}

#[test]
fn there_can_be_more_of_them_than_of_layers() {
    let machine = tuned();
    for number in 0..34 {
        machine
            .run(&format!("apply --set env.V{number}=1"))
            .exits(0);
    }
    machine.run("apply -p tf32").exits(0);
    assert!(machine.read(ENV_FILE).contains("V0=1\n"));
}

#[test]
fn one_gpu_wins_within_a_command_and_the_journal_keeps_its_format() {
    let machine = tuned();
    machine.run("apply --set gpu.persistence=true").exits(0);
    machine
        .run("apply --set gpu.0.power_limit=200W --set gpu.power_limit=300W")
        .exits(0);
    assert_eq!(power_limits(&machine), [200, 300]);
    machine.run("apply --set gpu.power_limit.1=250W").exits(0);
    assert_eq!(power_limits(&machine), [200, 250]);
    let journal: serde_json::Value = serde_json::from_str(&machine.read(JOURNAL)).unwrap();
    assert_eq!(journal["format"], 1);
    machine.run("apply --set gpu.power_limit=280W").exits(0);
    assert_eq!(power_limits(&machine), [280, 280]);
}

#[test]
fn it_readmits_only_its_own_key() {
    let machine = workstation(BASE);
    machine
        .run("apply -p test.toml --skip vm.swappiness,env")
        .exits(0);
    machine
        .json("apply --set vm.swappiness=7")
        .has("vm.swappiness", "changed")
        .has("env", "excluded");
    assert_is_settled(&machine);
}

#[test]
fn braces_give_a_bound_or_drop_a_key() {
    let machine = workstation(BASE);
    let own = machine.sysctl("vm.swappiness");
    for value in ["{ at_least = 5 }", "{ unset = true }"] {
        machine.run("apply -p test.toml").exits(0);
        with_set(&machine, "apply", &format!("vm.swappiness={value}")).exits(0);
        assert_eq!(machine.sysctl("vm.swappiness"), own);
        assert_is_settled(&machine);
    }
}

#[test]
fn every_command_that_takes_a_profile_takes_it() {
    let machine = tuned();
    for (command, shown) in [
        ("plan --set env.X=1.10", "X=1.10"),
        ("env --set env.X=007", "007"),
        (
            "run --set env.X=^lo,a=b:c -- /usr/bin/printenv X",
            "^lo,a=b:c",
        ),
        ("profile show --set env.X=true", "= true  (from --set)"),
        ("profile show cool --set env.X=true", "profile cool+set"),
        (
            "bench --ab --rounds 2 --set vm.swappiness=7 -- /bin/true",
            "test+set",
        ),
    ] {
        machine.run(command).exits(0).says(shown);
    }
    machine.refuses("bench --set vm.swappiness=7").says("--ab");
}

#[test]
fn an_error_names_the_argument_and_no_file() {
    let machine = workstation("");
    for (argument, why) in [
        ("vm.swappiness", "KEY=VALUE"),
        ("gpu=1", "is a section"),
        ("gpus.power_limit=200W", "did you mean `gpu.power_limit`?"),
        ("OMP_NUM_THREADS=4", "env.OMP_NUM_THREADS"),
        ("cpu.governor=fast", "use one of"),
        ("gpu.power_limit=900W", "accepts"),
        ("env.LD_PRELOAD=/a.so", "is refused"),
        ("kernel.core_pattern=/a", "is refused"),
        ("env.X=", "is empty"),
    ] {
        machine
            .refuses(&format!("plan --set {argument}"))
            .says(&format!("error: --set {argument}"))
            .says(why)
            .omits("-->");
    }
    with_set(&machine, "plan", "env.HF_TOKEN=made_up\n")
        .exits(2)
        .omits("made_up");
}

#[test]
fn a_secret_gets_a_warning_even_if_it_is_skipped() {
    let machine = tuned();
    for command in ["apply --skip env", "apply"] {
        machine
            .run(&format!("{command} --set env.HF_TOKEN=made_up"))
            .exits(0)
            .says("HF_TOKEN looks like a secret");
    }
}

#[test]
fn the_hint_after_drift_repeats_it() {
    with_set(&tuned(), "verify", "vm.swappiness={ at_most = 5 }")
        .exits(1)
        .says("apply --set 'vm.swappiness={ at_most = 5 }'");
}
