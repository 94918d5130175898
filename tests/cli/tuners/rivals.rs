//! Other owners of the same knobs are named, and left alone.

use crate::fixtures::platforms::AZURE_NDV5;
use crate::harness::{Machine, workstation};

const SWAPPINESS: &str = "[sysctl]\nvm.swappiness = 10";

/// Each rival that plan finds, as `KNOB SOURCE`.
fn rivals(machine: &Machine) -> Vec<String> {
    let plan = machine.json("plan -p test.toml");
    let rivals = plan.exits(0).json["rivals"]
        .as_array()
        .into_iter()
        .flatten();
    rivals
        .map(|rival| format!("{} {}", rival["knob"], rival["source"]).replace('"', ""))
        .collect()
}

fn enable(machine: &Machine, unit: &str) {
    let file = format!("/etc/systemd/system/{unit}.service");
    if !machine.has(&file) {
        machine.set(&file, "[Install]\nWantedBy=multi-user.target");
    }
    machine.link(
        &format!("/etc/systemd/system/multi-user.target.wants/{unit}.service"),
        file,
    );
}

#[test]
fn plan_apply_and_verify_name_the_file_and_line() {
    let machine = workstation(SWAPPINESS);
    machine.set(
        "/etc/sysctl.d/99-site.conf",
        "# site\nvm.vfs_cache_pressure = 50\nvm.swappiness = 30",
    );
    let before = machine.snapshot();

    for command in ["plan", "apply", "verify"] {
        machine
            .run(&format!("{command} -p test.toml"))
            .exits(0)
            .says("/etc/sysctl.d/99-site.conf:3");
    }
    assert_eq!(
        machine.sysctl("vm.vfs_cache_pressure"),
        "100",
        "sysctl.d is never replayed"
    );
    machine.run("rollback").exits(0);
    machine.assert_is(&before);
}

#[test]
fn every_place_and_spelling_of_sysctl_d_is_read() {
    for (file, line) in [
        ("/etc/sysctl.conf", "vm.swappiness=30"),
        ("/run/sysctl.d/50-a.conf", "vm/swappiness = 30"),
        ("/usr/lib/sysctl.d/50-a.conf", "  -vm.swappiness\t= 30"),
    ] {
        let machine = workstation(SWAPPINESS);
        machine.set(file, line);
        assert_eq!(rivals(&machine), [format!("vm.swappiness {file}:1")]);
    }
}

#[test]
fn lines_that_agree_or_have_no_effect_are_no_rivals() {
    let machine = workstation(&format!(
        "{SWAPPINESS}\nvm.max_map_count = {{ at_least = 2000000 }}"
    ));
    machine.set(
        "/etc/sysctl.d/10-agrees.conf",
        "vm.swappiness = 10\nvm.max_map_count = 3000000",
    );
    machine.set(
        "/etc/sysctl.d/20-comment.conf",
        "# vm.swappiness = 30\n; vm.swappiness = 30",
    );
    machine.set("/etc/sysctl.d/30-old.conf.bak", "vm.swappiness = 30");
    machine.set("/usr/lib/sysctl.d/40-hidden.conf", "vm.swappiness = 30");
    machine.set("/etc/sysctl.d/40-hidden.conf", "");
    assert_eq!(rivals(&machine), [""; 0]);
}

#[test]
fn an_active_tuned_profile_is_named_through_its_includes() {
    let machine = workstation(SWAPPINESS);
    machine.set(
        "/usr/lib/tuned/base/tuned.conf",
        "[sysctl]\nvm.swappiness=30",
    );
    machine.set("/etc/tuned/site/tuned.conf", "[main]\ninclude=base");
    assert_eq!(rivals(&machine), [""; 0]);

    machine.set("/etc/tuned/active_profile", "site");
    enable(&machine, "tuned");
    machine
        .run("plan -p test.toml")
        .says("/usr/lib/tuned/base/tuned.conf:2");
}

#[test]
fn nv_cpu_governor_is_a_rival_of_any_governor_but_performance() {
    let machine = workstation("[cpu]\ngovernor = 'performance'");
    enable(&machine, "nv-cpu-governor");
    assert_eq!(rivals(&machine), [""; 0]);

    let machine = machine.with_profile("[cpu]\ngovernor = 'powersave'");
    assert_eq!(rivals(&machine), ["cpu.governor nv-cpu-governor.service"]);
}

#[test]
fn azures_image_is_named_for_its_sysctl_and_for_nccl_conf() {
    let machine = Machine::new(AZURE_NDV5)
        .with_profile("[numa]\nzone_reclaim_mode = 0\n[env]\nNCCL_DEBUG = 'WARN'");
    enable(&machine, "sku-customizations");
    machine
        .run("plan -p test.toml")
        .says("/etc/sysctl.conf:1")
        .says("sku-customizations");
}
