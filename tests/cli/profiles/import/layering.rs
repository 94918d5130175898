//! TuneD's profiles find each other, and lie over each other, as they do for TuneD.

use super::Import;
use crate::harness::{Machine, workstation};

const BASE: &str = "[sysctl]\nvm.swappiness=30\nvm.stat_interval=10";

fn with_profiles(profiles: &[(&str, &str)]) -> Machine {
    let machine = workstation("");
    for (name, text) in profiles {
        machine.outside.write(&format!("p/{name}/tuned.conf"), text);
    }
    machine
}

fn over_base(lines: &str) -> Import {
    let site = format!("[main]\ninclude=base\n[cpu]\nboost=1\n{lines}");
    let mut import = Import::of(&with_profiles(&[("base", BASE), ("site", &site)]), "p/site");
    assert_eq!(import.settings.remove(0), "cpu.boost = true");
    assert_eq!(import.left_out(), [""; 0]);
    import
}

#[test]
fn the_fate_of_each_earlier_line_is_told() {
    let swappiness = "2 overridden: [sysctl] vm.swappiness = 30";
    for (lines, expected, reason) in [
        (
            "[sysctl]\nvm.swappiness=1",
            "vm.swappiness = 1",
            "tuned.conf:6 overrides it",
        ),
        (
            "[mem]\ntype=sysctl\nvm.swappiness=1",
            "vm.swappiness = 1",
            "tuned.conf:7 overrides it",
        ),
        (
            "[sysctl]\ndrop=vm.swappiness",
            "vm.stat_interval = 10",
            "tuned.conf:6 removes it",
        ),
    ] {
        let import = over_base(lines);
        assert_eq!(import.settings.last().unwrap(), expected, "{lines}");
        assert_eq!(import.without_effect(), [swappiness], "{lines}");
        assert!(import.toml().contains(reason), "{}", import.toml());
    }
    for lines in ["[sysctl]\nreplace=true", "[sysctl]\nenabled=false"] {
        let import = over_base(lines);
        assert_eq!(import.settings, [""; 0], "{lines}");
        assert_eq!(import.without_effect().len(), 2, "{lines}");
    }
    let early = over_base("[mem]\ntype=sysctl\npriority=-1\nvm.swappiness=1");
    assert_eq!(early.settings[1], "vm.swappiness = 30");
}

#[test]
fn of_two_sysctls_that_zero_each_other_the_later_stays() {
    let import = Import::from_text("[vm]\ndirty_bytes=40%\n[sysctl]\nvm.dirty_bytes=65536");
    assert_eq!(import.settings, ["vm.dirty_bytes = 65536"]);
    assert_eq!(
        import.without_effect(),
        ["2 overridden: [vm] dirty_bytes = 40%"]
    );
}

#[test]
fn an_include_is_looked_for_beside_the_profile_and_then_where_tuned_looks() {
    let machine = with_profiles(&[("site", "[main]\ninclude=base")]);
    let folders = [
        "/usr/lib/tuned",
        "/usr/lib/tuned/profiles",
        "/etc/tuned",
        "/etc/tuned/profiles",
    ];
    for (value, folder) in folders.iter().enumerate() {
        let text = format!("[sysctl]\nvm.swappiness={value}");
        machine.set(&format!("{folder}/base/tuned.conf"), text);
        let expected = format!("vm.swappiness = {value}");
        assert_eq!(Import::of(&machine, "p/site").settings, [expected]);
    }
    machine.outside.write("p/base/tuned.conf", BASE);
    for argument in ["p/site", "p/site/", "p/site/tuned.conf", "p/base/../site/."] {
        assert_eq!(
            Import::of(&machine, argument).settings[1],
            "vm.swappiness = 30"
        );
    }
}

#[test]
fn a_profile_may_include_the_installed_one_of_its_own_name() {
    let machine = with_profiles(&[("base", "[main]\ninclude=base\n[sysctl]\nvm.swappiness=1")]);
    machine.set("/usr/lib/tuned/base/tuned.conf", BASE);
    let import = Import::of(&machine, "p/base");
    assert_eq!(
        import.settings,
        ["vm.stat_interval = 10", "vm.swappiness = 1"]
    );
}

#[test]
fn a_list_of_includes_may_have_optional_computed_and_cyclic_ones() {
    let machine = with_profiles(&[
        (
            "site",
            "[main]\ninclude=-absent, ${f:exec:echo:a,b}; base,last",
        ),
        ("base", BASE),
        ("last", "[main]\ninclude=site\n[sysctl]\nvm.swappiness=1"),
    ]);
    let import = Import::of(&machine, "p/site");
    assert_eq!(
        import.settings,
        ["vm.stat_interval = 10", "vm.swappiness = 1"]
    );
    assert_eq!(
        import.left_out(),
        [
            "2 missing_file: [main] include = -absent",
            "2 computed: [main] include = ${f:exec:echo:a,b}",
        ]
    );
    assert_eq!(
        import.without_effect()[1],
        "2 ignored: [main] include = site"
    );
}

#[test]
fn an_include_that_is_missing_or_unreadable_is_an_error() {
    let machine = with_profiles(&[("site", "[main]\ninclude=base\n[cpu]\nboost=1")]);
    let run = machine.refuses("profile import p/site");
    run.says("`base`")
        .says("p/site/tuned.conf:2")
        .says("write -base");
    assert_eq!(run.stdout, "");
    machine.outside.folder("p/base/tuned.conf");
    machine
        .refuses("profile import p/site")
        .says("cannot read p/base/tuned.conf");
}

#[test]
fn several_profiles_lie_left_to_right_and_sysctl_d_over_them() {
    let machine = with_profiles(&[("base", BASE), ("site", "[sysctl]\nvm.swappiness=1")]);
    machine.outside.write("10-site.conf", "vm.swappiness=5");
    for (files, expected) in [
        ("p/base p/site", "vm.swappiness = 1"),
        ("p/site p/base", "vm.swappiness = 30"),
        ("10-site.conf p/base", "vm.swappiness = 5"),
    ] {
        assert_eq!(Import::of(&machine, files).settings[1], expected, "{files}");
    }
}

#[test]
fn variables_come_from_the_merged_profile_and_its_files() {
    let base = "[variables]\nlow=3\ninclude=${i:PROFILE_DIR}/more.conf\n\
                [sysctl]\nvm.swappiness=${low}0\nvm.stat_interval=${often}";
    let machine = with_profiles(&[
        ("base", base),
        ("site", "[main]\ninclude=base\n[variables]\nlow=1"),
    ]);
    let without = Import::of(&machine, "p/site");
    assert_eq!(without.settings, ["vm.swappiness = 10"]);
    assert_eq!(
        without.left_out(),
        [
            "3 missing_file: [variables] include = p/base/more.conf",
            "6 computed: [sysctl] vm.stat_interval = ${often}",
        ]
    );
    machine.outside.write("p/base/more.conf", "often=${low}5");
    assert_eq!(
        Import::of(&machine, "p/site").settings[0],
        "vm.stat_interval = 15"
    );
}

#[test]
fn no_script_and_no_function_is_run() {
    let base = "[script]\nscript=${i:PROFILE_DIR}/run.sh\n[variables]\na=${f:exec:touch:ran}";
    let site = "[main]\ninclude=base\n[script]\nscript=../base/run.sh\n[cpu]\nboost=1";
    let machine = with_profiles(&[("base", base), ("site", site)]);
    machine
        .outside
        .write("p/base/run.sh", "#!/bin/sh\ntouch ran\n");
    machine.outside.chmod("p/base/run.sh", 0o755);
    let before = machine.snapshot();
    assert_eq!(
        Import::of(&machine, "p/site").left_out(),
        [
            "2 script: [script] script = p/base/run.sh",
            "4 computed: [variables] a = ${f:exec:touch:ran}",
            "4 script: [script] script = ../base/run.sh",
        ]
    );
    assert!(!machine.outside.has("ran"));
    machine.assert_is(&before);
}
