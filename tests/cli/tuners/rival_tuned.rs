//! TuneD's profiles are read as TuneD reads them.

use crate::harness::{Machine, workstation};

const SWAPPINESS: &str = "sysctl.vm.swappiness = 10";
const BASE: &str = "[sysctl]\nvm.swappiness=30";

fn with_tuned(ours: &str, site: &str) -> Machine {
    let machine = workstation(ours);
    machine.set("/etc/tuned/active_profile", "site");
    machine.set("/etc/tuned/profiles/site/tuned.conf", site);
    machine.set("/usr/lib/tuned/base/tuned.conf", BASE);
    machine
}

/// The values of the rivals that plan finds.
fn theirs(machine: &Machine) -> String {
    let plan = machine.json("plan -p test.toml");
    let mut values = vec![];
    for rival in plan.exits(0).json["rivals"]
        .as_array()
        .into_iter()
        .flatten()
    {
        values.push(rival["value"].as_str().unwrap());
    }
    values.join(" ")
}

#[test]
fn a_floor_or_a_cap_is_a_rival_only_if_it_would_undo_our_value() {
    for (ours, value, expected) in [
        ("10", ">5", ""),
        ("10", ">10", ""),
        ("10", ">20", ">20"),
        ("10", "<20", ""),
        ("10", "\"<5\"", "<5"),
        ("{ at_least = 10 }", ">20", ""),
        ("{ at_least = 10 }", "<5", "<5"),
        ("{ at_most = 10 }", "<5", ""),
        ("{ at_most = 10 }", ">20", ">20"),
    ] {
        let ours = format!("sysctl.vm.swappiness = {ours}");
        let machine = with_tuned(&ours, &format!("[sysctl]\nvm.swappiness = {value}"));
        assert_eq!(theirs(&machine), expected, "{ours} against {value}");
    }
}

#[test]
fn a_share_in_dirty_bytes_sets_the_ratio() {
    for (ours, expected) in [
        ("dirty_ratio = 40", ""),
        ("dirty_ratio = 20", "40"),
        ("dirty_bytes = 1000000000", "40"),
    ] {
        let machine = with_tuned(&format!("sysctl.vm.{ours}"), "[vm]\ndirty_bytes = 40%");
        assert_eq!(theirs(&machine), expected, "{ours}");
    }
}

#[test]
fn profiles_are_merged_as_tuned_merges_them() {
    for (site, expected) in [
        ("[sysctl]\nvm.swappiness=30\nvm.swappiness=10", ""),
        (
            "[sysctl] # memory\nvm.swappiness=10\nvm.swappiness=20",
            "20",
        ),
        ("[main]\ninclude=-absent ; base", "30"),
        ("[sysctl]\nvm.swappiness=10\n[main]\ninclude=base", ""),
        ("[main]\ninclude=base\n[sysctl]\nreplace=true", ""),
        ("[main]\ninclude=base\n[sysctl]\nreplace=false", "30"),
        ("[main]\ninclude=base\n[sysctl]\ndrop=a, vm.swappiness", ""),
        ("[main]\ninclude=base\n[sysctl]\ndrop=a", "30"),
        ("[main]\ninclude=base\n[sysctl]\nenabled=false", ""),
        ("[main]\ninclude=${f:exec:echo:a,base,b}", ""),
        ("[main]\ninclude=${f:virt_check:a:b},base", "30"),
        ("[memory]\ntype=sysctl\nvm.swappiness=20", "20"),
        ("[sysctl]\ncpuinfo_regex=^processor\nvm.swappiness=20", "20"),
        ("[sysctl]\ncpuinfo_regex=ThunderX\nvm.swappiness=20", ""),
        ("[vm]\nswappiness=20", ""),
    ] {
        assert_eq!(theirs(&with_tuned(SWAPPINESS, site)), expected, "{site}");
    }
}

#[test]
fn a_value_that_cannot_be_worked_out_is_no_rival() {
    for (variables, expected) in [
        ("low=10", ""),
        ("one=2\nlow=${one}0", "20"),
        ("include=${i:PROFILE_DIR}/variables.conf", "25"),
        ("low=${f:exec:echo:20}", ""),
        ("", ""),
    ] {
        let site = "[main]\ninclude=base\n[sysctl]\nvm.swappiness=${low}";
        let machine = with_tuned(SWAPPINESS, &format!("{site}\n[variables]\n{variables}"));
        machine.set("/etc/tuned/profiles/site/variables.conf", "low=25");
        assert_eq!(theirs(&machine), expected, "{variables}");
    }
}

#[test]
fn of_several_active_profiles_the_last_wins() {
    let machine = with_tuned(SWAPPINESS, "[sysctl]\nvm.swappiness=10");
    machine.set("/etc/tuned/active_profile", "base site");
    assert_eq!(theirs(&machine), "");
    machine.set("/etc/tuned/active_profile", "site base");
    assert_eq!(theirs(&machine), "30");
    machine.set("/etc/tuned/post_loaded_profile", "quiet");
    machine.set("/opt/tuned/quiet/tuned.conf", "[sysctl]\nvm.swappiness=1");
    assert_eq!(theirs(&machine), "30");
    machine.set("/etc/tuned/tuned-main.conf", "profile_dirs = /opt/tuned");
    assert_eq!(theirs(&machine), "1");
}

#[test]
fn a_tuned_that_is_disabled_is_no_rival() {
    let machine = with_tuned(SWAPPINESS, BASE);
    machine.set("/usr/lib/systemd/system/tuned.service", "[Service]");
    assert_eq!(theirs(&machine), "");
    machine.link("/run/systemd/units/invocation:tuned.service", "1f");
    assert_eq!(theirs(&machine), "30");
}

#[test]
fn of_several_governors_the_first_that_is_offered_counts() {
    let site = "[cpu]\ngovernor=absent | performance|powersave";
    assert_eq!(
        theirs(&with_tuned("cpu.governor = 'performance'", site)),
        ""
    );
    let machine = with_tuned("cpu.governor = 'powersave'", site);
    assert_eq!(theirs(&machine), "performance");
}
