//! verify says when the profile that it checks may not be the one that is meant.

use serde_json::Value;

use crate::harness::{JOURNAL, Machine, workstation};

const BASE: &str = "/etc/dgx-tune/profiles/base.toml";
const SITE: &str = "/etc/dgx-tune/profiles/site.toml";

fn applied(arguments: &str) -> Machine {
    let machine = workstation("overlay = true\nsysctl.vm.max_map_count = 70000");
    machine.install_profile("base", "numa.balancing = false\n");
    machine.install_profile("site", "extends = 'base'\nsysctl.vm.swappiness = 10\n");
    machine.run(&format!("apply {arguments}")).exits(0);
    assert_eq!(stale(&machine), false);
    machine
}

/// It never changes the exit code.
#[track_caller]
fn stale(machine: &Machine) -> Value {
    let verify = machine.json("verify");
    verify.exits(0).json.get("stale").unwrap().clone()
}

#[test]
fn any_change_to_what_the_sources_resolve_to_is_stale() {
    type Change = fn(&Machine);
    let changes: [(&str, Change); 7] = [
        ("(vm.swappiness)", |machine| {
            machine.edit(SITE, |text| text.replace("10", "1"));
        }),
        ("(vm.swappiness)", |machine| {
            machine.edit(SITE, |text| text.replace("10", "{ at_least = 10 }"));
        }),
        ("(numa.balancing)", |machine| machine.write(BASE, "")),
        ("(vm.max_map_count)", |machine| {
            machine.outside.write("test.toml", "overlay = true");
        }),
        ("(expect)", |machine| {
            machine.append(BASE, "expect.nvme_disks = 1");
        }),
        ("no longer loads", |machine| machine.remove(BASE)),
        ("site.toml:3", |machine| machine.append(SITE, "[cpu")),
    ];
    for (warning, change) in changes {
        let machine = applied("-p site -p test.toml");
        change(&machine);
        assert_eq!(stale(&machine), true, "{warning}");
        machine.run("verify -q").says(warning).says(" apply");
    }
}

#[test]
fn a_changed_expectation_is_stale_and_is_checked_as_it_is_now() {
    let machine = workstation("expect.nvme_disks = 1");
    machine.run("apply -p test.toml").exits(0);
    machine.outside.write("test.toml", "expect.nvme_disks = 2");
    assert_eq!(machine.json("verify").exits(1).json["stale"], true);
}

#[test]
fn comments_reasons_and_spelling_do_not_count() {
    let machine = applied("-p site");
    let same = "# One file now.\n[numa]\nbalancing = 'off'\n\
                [sysctl]\n'vm/swappiness' = { value = '10', why = 'less swap' }";
    machine.write(SITE, same);
    assert_eq!(stale(&machine), false);
    assert_eq!(machine.run("verify").stderr, "");
}

#[test]
fn a_new_file_that_hides_the_built_in_profile_is_stale_until_the_next_apply() {
    let machine = applied("");
    machine.install_profile("generic", "sysctl.vm.swappiness = 5");
    assert_eq!(stale(&machine), true);
    machine.run("apply").exits(0);
    assert_eq!(stale(&machine), false);
}

#[test]
fn a_partial_apply_is_compared_in_the_keys_that_it_took() {
    for arguments in ["--only sysctl", "--skip numa"] {
        let machine = applied(&format!("-p site {arguments}"));
        machine.write(BASE, "numa.balancing = true");
        assert_eq!(stale(&machine), false);
        machine.edit(SITE, |text| text.replace("10", "1"));
        assert_eq!(stale(&machine), true);
    }
}

#[test]
fn a_rule_that_only_has_kept_against_the_file_is_stale() {
    for (swappiness, is_stale) in [(10, false), (1, true)] {
        let machine = applied("-p site");
        let edited = format!(
            "extends = 'base'\n[sysctl]\nvm.swappiness = {swappiness}\nnet.core.somaxconn = 8192"
        );
        machine.write(SITE, edited);
        machine.run("apply --only net.core").exits(0);
        assert_eq!(stale(&machine), is_stale);
        machine.run("apply").exits(0);
        assert_eq!(stale(&machine), false);
    }
}

#[test]
fn what_only_has_kept_of_another_profile_is_stale_and_needs_no_newer_format() {
    let machine = applied("-p site");
    machine.install_profile("other", "numa.balancing = true\nsysctl.vm.swappiness = 1");
    machine.run("apply -p other --only numa").exits(0);
    assert_eq!(stale(&machine), true);
    let verify = machine.run("verify");
    verify.says("differs from what was applied (vm.swappiness)");
    let journal: Value = serde_json::from_str(&machine.read(JOURNAL)).unwrap();
    assert_eq!(journal["format"], 1);
}

/// The journal does not say what `--only` named, so such a key looks just like one added since.
#[test]
fn a_key_that_only_left_out_of_a_tuner_is_not_stale() {
    let machine = applied("-p site -p test.toml --only vm.swappiness");
    assert_eq!(stale(&machine), false);
}

#[test]
fn an_expectation_that_is_added_after_a_partial_apply_is_stale() {
    let machine = applied("-p site --only sysctl");
    machine.append(SITE, "expect.nvme_disks = 1");
    assert_eq!(stale(&machine), true);
}

/// A new way to make the digest would turn every such machine stale at an upgrade.
#[test]
fn a_stored_digest_still_fits_its_profile() {
    let machine = workstation("");
    let profile = "numa.balancing = false\nsysctl.vm.swappiness = 10\n\
                   expect = { nvme_disks = 1, memory = { at_least = '1GiB' } }";
    machine.install_profile("other", profile);
    machine.write(
        JOURNAL,
        include_str!("../stored/journal-1-expectations.json"),
    );
    let verify = machine.json("verify --only expect");
    verify.exits(0).has("expect.memory", "ok");
    assert_eq!(verify.json["stale"], false);
}

#[test]
fn it_is_null_where_it_cannot_be_told() {
    let untuned = workstation("sysctl.vm.swappiness = 60").json("verify -p test.toml");
    assert_eq!(untuned.json.get("stale"), Some(&Value::Null));

    for path in [BASE, "/etc/dgx-tune/profiles"] {
        let closed = applied("-p site").json_without_access(path, "verify");
        assert_eq!(closed.exits(0).json["stale"], Value::Null);
    }

    let container = applied("-p site");
    container.install_profile("generic", "sysctl.vm.swappiness = 5");
    for profile in ["site", "generic"] {
        container.run(&format!("apply -p {profile}")).exits(0);
    }
    container.set("/.dockerenv", "");
    assert_eq!(stale(&container), false);
    container.remove("/etc/dgx-tune");
    assert_eq!(stale(&container), Value::Null);
}

#[test]
fn each_form_of_the_report_says_so_and_also_with_a_named_profile() {
    let machine = applied("-p site");
    let gauge = "dgx_tune_profile_stale{command=\"verify\"}";
    let metrics = "verify --format prometheus";
    machine.run(metrics).says(&format!("{gauge} 0"));
    assert_eq!(machine.run("verify --format oneline").stdout, "OK: 2 ok\n");

    machine.write(BASE, "");
    machine.run(metrics).says(&format!("{gauge} 1"));
    let line = machine.run("verify --format oneline").stdout;
    assert_eq!(line, "OK: 2 ok, profile stale\n");
    assert_eq!(machine.json("verify -p site").json["stale"], true);
}

#[test]
fn falling_back_to_auto_fails_in_a_container() {
    let machine = workstation("sysctl.vm.swappiness = 60");
    machine.install_profile("generic", "sysctl.vm.swappiness = 60");
    machine.run("verify").exits(0).omits("`auto`");
    machine.set("/.dockerenv", "");
    let verify = machine.run("verify");
    verify.exits(2).says("container sees no journal");
    machine.run("verify -p test.toml").exits(0).omits("`auto`");
}

#[test]
fn falling_back_to_auto_gets_a_warning_if_it_passes_over_a_site_profile() {
    let machine = workstation("");
    machine.install_profile("generic", "sysctl.vm.swappiness = 60");
    machine.run("verify").exits(0).omits("`auto`");
    machine.install_profile("training", "sysctl.vm.swappiness = 60");
    let verify = machine.run("verify");
    verify.exits(0).says("installed here (training)");
    machine.run("verify -p training").omits("`auto`");
    machine.run("apply").exits(0);
    machine.run("verify").omits("`auto`");
}
