//! `profile check` on a folder of files that are not installed yet.

use serde_json::json;

use crate::fixtures::platforms::{HGX_H100, WORKSTATION};
use crate::harness::Machine;

const BASE: (&str, &str) = ("base", "[sysctl]\nvm.swappiness = 3");
const SITE: (&str, &str) = ("site", "extends = ['base']\n[numa]\nbalancing = false");
const ON_AUTO: (&str, &str) = ("site", "extends = ['auto']");
const SLIP: &str = "[cpu]\ngovenor = 'performance'";

/// A machine that is not the node, with these files in `repo/`.
fn checkout(files: &[(&str, &str)]) -> Machine {
    let machine = Machine::new(WORKSTATION);
    for (name, text) in files {
        machine.outside.write(&format!("repo/{name}.toml"), text);
    }
    machine
}

#[test]
fn parents_are_found_beside_the_files() {
    let machine = checkout(&[BASE, SITE]);
    machine.outside.write("repo/README.md", SLIP);
    machine.outside.write("repo/.draft.toml", SLIP);
    for arguments in ["repo/base.toml repo/site.toml", "repo", "repo/"] {
        let report = machine.json(&format!("profile check {arguments}"));
        report.exits(0);
        assert_eq!(report.json["valid"], true);
        assert_eq!(report.json["files"].as_array().unwrap().len(), 2);
        assert_eq!(
            report.json["files"][1],
            json!({"profile": "site", "file": "repo/site.toml", "valid": true, "count": 2,
                "error": null})
        );
    }
}

#[test]
fn files_in_the_working_directory_find_each_other() {
    let machine = checkout(&[]).with_profile(SITE.1);
    machine.outside.write("base.toml", BASE.1);
    for arguments in ["test.toml base.toml", "./test.toml base.toml", "."] {
        let run = machine.run(&format!("profile check {arguments}"));
        run.exits(0).says("test.toml, with 2 settings");
    }
}

#[test]
fn every_bad_file_is_reported() {
    let machine = checkout(&[("a", SLIP), BASE, ("child", "extends = ['a']"), ("z", "[")]);
    let arguments = "profile check repo repo/gone.toml";
    let report = machine.json(arguments);
    report.exits(2).says("4 of 5 profiles are not valid");
    assert_eq!(report.json["valid"], false);
    let mut places = vec![];
    for file in report.json["files"].as_array().unwrap() {
        places.push(json!([file["valid"], file["error"]["location"]["file"]]));
    }
    let in_a = json!([false, "repo/a.toml"]);
    assert_eq!(
        json!(places),
        json!([
            in_a,
            [true, null],
            in_a,
            [false, "repo/z.toml"],
            [false, null]
        ])
    );
    machine
        .refuses(&format!("{arguments} -q"))
        .says("repo/child.toml: unknown")
        .says("repo/a.toml:2:1")
        .says("did you mean `governor`")
        .says("repo/gone.toml")
        .omits("base.toml");
}

/// Each case is held against a node that has the files installed.
#[test]
fn the_verdict_is_that_of_a_node_with_other_hardware() {
    let on_hgx = ("site", "extends = ['hgx']");
    let matching = "extends = ['site']\n[[match]]\nmin_gpus = 8";
    let cases: [(&[(&str, &str)], &str); 12] = [
        (&[BASE, ("site", "extends = ['./base.toml']")], ""),
        (&[("hgx", "extends = ['hgx']"), ON_AUTO], ""),
        (&[("other", SLIP), ON_AUTO], ""),
        (&[("hgx", SLIP), BASE, SITE], ""),
        (&[("hgx", SLIP), on_hgx], "govenor"),
        (&[("hgx", SLIP), ON_AUTO], "govenor"),
        (&[("multi-node", SLIP), on_hgx], "govenor"),
        (&[("other", "[[match]]\ngpus = 8"), ON_AUTO], "gpus"),
        (
            &[("base", "extends = ['site']"), SITE],
            "site → base → site",
        ),
        (&[("big", matching), ON_AUTO], "site → big → site"),
        (&[("multi-node", ON_AUTO.1), ON_AUTO], "multi-node →"),
        (
            &[BASE, ("site", "extends = ['../repo/base.toml']")],
            "unknown profile",
        ),
    ];
    for (files, fault) in cases {
        let node = Machine::new(HGX_H100);
        for (name, text) in files {
            node.install_profile(name, text);
        }
        let code = if fault.is_empty() { 0 } else { 2 };
        node.run("profile show site").exits(code).says(fault);
        let run = checkout(files).run("profile check repo/site.toml cool");
        run.exits(code).says(fault);
    }
}

#[test]
fn this_machines_profiles_neither_help_nor_harm() {
    let machine = checkout(&[SITE]);
    machine.install_profile(BASE.0, BASE.1);
    machine
        .refuses("profile check repo")
        .says("unknown profile `base`")
        .says("but another may not");

    let machine = checkout(&[ON_AUTO]);
    machine.install_profile("generic", SLIP);
    machine.run("profile check repo").exits(0);
}

#[test]
fn a_parent_in_another_folder_is_not_beside_it() {
    let machine = checkout(&[SITE]);
    machine.outside.write("other/base.toml", BASE.1);
    machine
        .refuses("profile check repo other")
        .says("unknown profile `base`");
}

#[test]
fn a_file_that_would_have_no_name_is_refused() {
    for file in [
        "site.TOML",
        "site.conf",
        ".site.toml",
        "auto.toml",
        "a,b.toml",
    ] {
        let machine = checkout(&[BASE]);
        machine.outside.write(&format!("repo/{file}"), SITE.1);
        machine
            .refuses(&format!("profile check repo/base.toml repo/{file}"))
            .says(&format!("-p could not name {file}"));
    }
}

#[test]
fn a_warning_names_its_file() {
    let machine = checkout(&[BASE, ("site", "[env]\nA = '$HOME'")]);
    let run = machine.run("profile check repo");
    run.exits(0).says("warning: repo/site.toml: the value of A");
}

#[test]
fn one_file_that_works_by_its_path_passes_and_is_warned_of_its_install() {
    for (files, warning) in [
        (vec![SITE], "but another may not"),
        (vec![SITE, ("base", SLIP)], "repo/base.toml:2:1"),
        (vec![SITE, ("base", "")], "its parents differ"),
        (vec![("site", "extends = ['../test.toml']")], "by name only"),
    ] {
        let machine = checkout(&files).with_profile("[sysctl]\nvm.a = 1\nvm.b = 1");
        machine.install_profile(BASE.0, BASE.1);
        let report = machine.json("profile check repo/site.toml");
        report.exits(0).says(warning);
        assert_eq!(report.json["profile"], "site");
        assert_eq!(report.json["file"], "repo/site.toml");
        assert_eq!(report.json["valid"], true);
        assert_eq!(report.json["count"], 2);
    }
    let run = checkout(&[ON_AUTO, ("other", SLIP)]).run("profile check repo/site.toml");
    run.exits(0).omits("warning");
}

#[test]
fn one_file_finds_a_parent_beside_it_and_says_how_to_preview_it() {
    let machine = checkout(&[BASE, SITE]);
    let preview = "apply --dry-run --profile-folder repo -p site";
    machine
        .run("profile check repo/site.toml")
        .exits(0)
        .says("install them in /etc/dgx-tune/profiles")
        .says(preview);
    let before = machine.snapshot();
    assert_eq!(
        machine.json(preview).column("vm.swappiness", "wanted"),
        ["3"]
    );
    machine.assert_is(&before);
    machine
        .refuses("apply --profile-folder repo -p site")
        .says("--dry-run");
    machine
        .refuses("apply --dry-run --profile-folder gone")
        .says("cannot list ./gone");

    machine.outside.write("repo/base.toml", SLIP);
    machine
        .refuses("profile check repo/site.toml")
        .says("repo/base.toml:2:1");
}

#[test]
fn a_preview_reads_the_active_profile_from_the_folder() {
    let machine = checkout(&[BASE]);
    machine.install_profile("base", "[sysctl]\nvm.swappiness = 9");
    machine.run("apply -p base").exits(0);
    let preview = machine.json("apply --dry-run --profile-folder repo");
    assert_eq!(preview.exits(0).column("vm.swappiness", "wanted"), ["3"]);
}

#[test]
fn a_name_wins_over_a_folder_and_an_empty_folder_does_not_pass() {
    let machine = checkout(&[]);
    machine.outside.write("cool/bad.toml", SLIP);
    machine.run("profile check cool").exits(0);
    machine.refuses("profile check cool/");
    machine.outside.folder("empty");
    machine.refuses("profile check empty/");
    machine.refuses("profile check cool empty/");
}
