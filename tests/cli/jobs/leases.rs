//! Leases: what lies on top of the site's profile while a job runs.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::harness::{ENV_FILE, JOURNAL, Machine, Run, workstation};

pub const SWAPPINESS: &str = "vm.swappiness";
pub const MAP_COUNT: &str = "vm.max_map_count";

/// The workstation, with a site's profile and two for jobs. None is applied.
pub fn node() -> Machine {
    let machine = workstation("").with_stand_in();
    machine.install_profile(
        "site",
        "sysctl.vm = { swappiness = 10, max_map_count = 2000000 }\nenv.SITE = '1'",
    );
    machine.install_profile(
        "fast",
        "sysctl.vm.swappiness = 1\ncpu.governor = 'performance'",
    );
    machine.install_profile(
        "cool",
        "sysctl.vm.swappiness = 2\ngpu = { persistence = true, power_limit = '300W' }\n\
         env.JOB = '1'",
    );
    machine
}

pub fn tuned_node() -> Machine {
    let machine = node();
    machine.run("apply -p site").exits(0);
    machine
}

fn lease_names(machine: &Machine) -> Vec<String> {
    let mut names = vec![];
    for lease in machine.json("status").json["leases"].as_array().unwrap() {
        names.push(lease["name"].as_str().unwrap().to_owned());
    }
    names
}

fn journal(machine: &Machine) -> Value {
    serde_json::from_str(&machine.read(JOURNAL)).unwrap()
}

#[test]
fn a_lease_lies_on_top_of_the_profile_and_its_end_leaves_the_profile() {
    let machine = tuned_node();
    let tuned = machine.snapshot();
    machine
        .run("apply --lease job-1 -p cool")
        .exits(0)
        .says("rollback --lease job-1");
    assert_eq!(machine.sysctl(SWAPPINESS), "2");
    assert_eq!(machine.sysctl(MAP_COUNT), "2000000");
    assert!(machine.read(ENV_FILE).contains("SITE=1") && machine.read(ENV_FILE).contains("JOB=1"));
    machine.run("env").says("JOB=");
    machine.json("verify").exits(0).has("gpu.power_limit", "ok");

    machine.run("rollback --lease job-1").exits(0);
    let state = "/var/lib/dgx-tune";
    let now = machine.snapshot().without(state);
    assert_eq!(tuned.without(state).differences(&now), "");
    machine.json("verify").exits(0).lacks("gpu.power_limit");
}

#[test]
fn the_later_lease_wins_and_they_end_in_any_order() {
    for (first, between, second) in [("a", "2", "b"), ("b", "1", "a")] {
        let machine = tuned_node();
        machine.run("apply --lease a -p fast").exits(0);
        machine.run("apply --lease b -p cool").exits(0);
        assert_eq!(machine.sysctl(SWAPPINESS), "2");
        machine.run(&format!("rollback --lease {first}")).exits(0);
        assert_eq!(machine.sysctl(SWAPPINESS), between);
        machine.run("verify").exits(0);
        machine.run(&format!("rollback --lease {second}")).exits(0);
        assert_eq!(machine.sysctl(SWAPPINESS), "10");
    }
}

#[test]
fn a_lease_on_an_untuned_node_leaves_no_trace() {
    let machine = node();
    let before = machine.snapshot();
    machine.run("apply --lease a -p cool").exits(0);
    machine.run("verify").exits(0).says("only the leases");
    machine.run("rollback --lease a").exits(0);
    machine.assert_is(&before);
}

#[test]
fn sixteen_prologs_at_once_all_succeed_and_so_do_their_epilogs() {
    let machine = tuned_node();
    for (command, leases) in [("apply -p cool", 16), ("rollback", 0)] {
        let mut jobs = vec![];
        for job in 0..16 {
            let mut command = machine.command(&format!("{command} --lease job-{job}"));
            jobs.push(command.spawn().unwrap());
        }
        machine.run("verify").exits(0);
        for job in jobs {
            Run::from(job.wait_with_output().unwrap()).exits(0);
        }
        assert_eq!(lease_names(&machine).len(), leases);
    }
    assert_eq!(machine.sysctl(SWAPPINESS), "10");
}

#[test]
fn an_epilog_is_safe_after_a_failed_prolog_and_a_second_time() {
    let mut machine = tuned_node();
    machine.kernel.huge_page_limit = Some(100);
    machine.run("apply --lease other -p fast").exits(0);
    let before = machine.snapshot();
    machine.run("apply --lease a -p missing").exits(2);
    machine
        .run("apply --lease a -p cool --set hugepages.pools.2MiB=4000")
        .exits(1)
        .says("all undone");
    machine.assert_is(&before);
    for _ in 0..2 {
        machine
            .run("rollback --lease a")
            .exits(0)
            .says("no lease a");
        machine.assert_is(&before);
    }
}

#[test]
fn a_requeued_job_replaces_its_lease() {
    let machine = tuned_node();
    machine.run("apply --lease a -p cool").exits(0);
    machine.run("apply --lease a -p fast").exits(0);
    assert_eq!(lease_names(&machine), ["a"]);
    assert!(!machine.read(ENV_FILE).contains("JOB"));
    assert_eq!(machine.sysctl(SWAPPINESS), "1");
}

#[test]
fn status_lists_the_leases_with_who_made_them() {
    let machine = tuned_node();
    Run::of(
        machine
            .command("apply --lease a -p fast")
            .env("SUDO_USER", "slurm"),
    )
    .exits(0);
    machine
        .run("status")
        .says("by slurm")
        .says("rollback --lease NAME");
    let status = machine.json("status").json;
    assert_eq!(
        status["leases"][0]["keys"],
        json!(["cpu.governor", SWAPPINESS])
    );
    assert_eq!(status["history"].as_array().unwrap().len(), 1);
}

#[test]
fn a_lease_refuses_what_needs_a_restart() {
    let machine = node();
    for set in [
        "cmdline.iommu=pt",
        "modprobe.nvidia.NVreg_EnableGpuFirmware=0",
        "services.irqbalance.enabled=false",
        "memory.floor=4GiB",
    ] {
        machine
            .refuses(&format!("apply --lease a -p fast --set {set}"))
            .says("needs a restart");
    }
    machine.refuses("apply --lease a -p fast --persist");
}

#[test]
fn a_job_may_extend_the_sites_profile_also_while_an_edit_awaits_its_apply() {
    let machine = node();
    machine.install_profile("job", "extends = ['site']\nsysctl.vm.swappiness = 1");
    machine.install_profile("site", "modprobe.nvidia.NVreg_X = 1");
    machine.run("apply -p site").exits(0);
    machine.run("apply --lease a -p job").exits(0);
    machine.install_profile("site", "modprobe.nvidia.NVreg_X = 2");
    machine.run("apply --lease b -p job").exits(0);
    assert!(!machine.snapshot().holds("NVreg_X=2"));
}

#[test]
fn a_name_from_an_unset_variable_is_refused() {
    let machine = tuned_node();
    machine
        .refuses("apply -p fast --lease=")
        .says("needs a name");
    machine.refuses("rollback --lease=").says("needs a name");
}

#[test]
fn a_preview_of_a_lease_or_its_end_changes_nothing() {
    let machine = tuned_node();
    machine.run("apply --lease a -p fast").exits(0);
    let before = machine.snapshot();
    for (command, wanted) in [
        ("apply --lease b -p cool", "2"),
        ("rollback --lease a", "10"),
    ] {
        let report = machine.json(&format!("{command} --dry-run"));
        assert_eq!(report.exits(0).column(SWAPPINESS, "wanted"), [wanted]);
    }
    machine.assert_is(&before);
}

#[test]
fn an_apply_and_its_undo_go_on_below_a_lease() {
    let machine = tuned_node();
    machine.run("apply --lease a -p fast").exits(0);
    machine.run("apply --set vm.swappiness=20").exits(0);
    assert_eq!(machine.sysctl(SWAPPINESS), "1");
    machine.run("apply --set vm.swappiness=30").exits(0);
    machine.run("rollback --last").exits(0);
    assert_eq!(machine.sysctl(SWAPPINESS), "1");
    machine.run("rollback --lease a").exits(0);
    assert_eq!(machine.sysctl(SWAPPINESS), "20");
}

#[test]
fn a_full_rollback_ends_the_leases_too() {
    let machine = node();
    let before = machine.snapshot();
    machine.run("apply -p site").exits(0);
    machine.run("apply --lease a -p cool").exits(0);
    machine.run("rollback").exits(0).says("also ends the lease");
    machine.run("rollback --lease a").exits(0);
    machine.assert_is(&before);
}

#[test]
fn an_epilog_finishes_what_a_failed_rollback_has_left_of_its_lease() {
    let mut machine = node();
    let before = machine.snapshot();
    machine.run("apply --lease a -p fast").exits(0);
    machine
        .kernel
        .rejects
        .insert("/proc/sys/vm/swappiness".into(), 1);
    machine.run("rollback").exits(1);
    machine.kernel.rejects.clear();
    machine.run("rollback --lease a").exits(0);
    machine.assert_is(&before);
}

#[test]
fn a_job_gets_the_leases_variable_in_place_of_the_one_from_its_login() {
    let machine = tuned_node();
    machine.run("apply --lease a --set env.SITE=job").exits(0);
    for (mine, gets) in [("1", "SITE=job"), ("own", "SITE=own")] {
        Run::of(machine.command("run -- /usr/bin/env").env("SITE", mine)).says(gets);
    }
}

#[test]
fn one_match_cannot_be_taken_out_of_a_leases_pattern() {
    let machine = node();
    machine.set_sysctl("net.ipv4.conf.eth0.arp_ignore", "0");
    machine.install_profile("arp", "sysctl.'net.ipv4.conf.eth*.arp_ignore' = 1");
    machine.run("apply --lease a -p arp").exits(0);
    machine.refuses("rollback --only net.ipv4.conf.eth0.arp_ignore");
}

#[test]
fn a_health_check_passes_while_jobs_with_a_power_limit_come_and_go() {
    let machine = node();
    machine
        .run("apply -p site --set expect.enforced_power_limit=350W")
        .exits(0);
    for _ in 0..10 {
        for command in ["apply --lease a -p cool", "rollback --lease a"] {
            let check = machine.command("verify").spawn().unwrap();
            machine.run(command).exits(0);
            Run::from(check.wait_with_output().unwrap()).exits(0);
        }
    }
}

#[test]
fn a_named_profile_is_verified_by_itself_unless_the_leases_are_asked_for() {
    let machine = tuned_node();
    machine.run("apply --lease a -p fast").exits(0);
    machine.run("verify -p site").exits(1).says("--with-leases");
    machine.run("verify -p site --with-leases").exits(0);
    machine.set_sysctl(SWAPPINESS, "10");
    machine.run("verify -p site --with-leases").exits(1);
}

#[test]
fn a_reboot_ends_the_leases_and_the_boot_run_removes_their_files() {
    let mut machine = node();
    machine.run("apply -p site --persist").exits(0);
    machine.run("apply --lease a -p fast").exits(0);
    machine.run("apply --lease b -p cool").exits(0);
    machine.reboot();
    machine.run("boot").exits(0);
    assert_eq!(machine.sysctl(SWAPPINESS), "10");
    assert!(!machine.read(ENV_FILE).contains("JOB"));
    assert_eq!(lease_names(&machine), [""; 0]);
    machine.run("verify").exits(0);
}

#[test]
fn without_a_boot_unit_the_next_lease_removes_what_a_reboot_has_left() {
    let mut machine = node();
    let before = machine.snapshot();
    machine.run("apply --lease a -p cool").exits(0);
    machine.reboot();
    machine.run("status").says("ended, but not all undone");
    machine.run("apply --lease b -p fast").exits(0);
    assert!(!machine.has(ENV_FILE));
    machine.run("rollback --lease b").exits(0);
    machine.assert_is(&before);
}

#[test]
fn a_lease_does_not_hide_that_a_reboot_has_undone_the_profile() {
    let mut machine = tuned_node();
    machine.reboot();
    machine.run("apply --lease a -p fast").exits(0);
    machine.run("rollback --lease a").exits(0);
    assert_eq!(machine.sysctl(SWAPPINESS), "60");
    machine.run("verify").exits(1).says("has rebooted");
}

#[test]
fn a_trial_is_refused_while_a_job_holds_a_lease() {
    let machine = tuned_node();
    machine.run("apply --lease a -p fast").exits(0);
    machine
        .refuses("bench --ab -- /bin/true")
        .says("has the lease a");
}

#[test]
fn the_journal_is_of_format_2_only_while_it_holds_a_lease() {
    let machine = tuned_node();
    assert_eq!(journal(&machine)["format"], 1);
    machine.run("apply --lease a -p fast").exits(0);
    assert_eq!(journal(&machine)["format"], 2);
    machine.run("rollback --lease a").exits(0);
    assert_eq!(journal(&machine)["format"], 1);
}

#[test]
fn a_prolog_that_was_killed_fails_no_other_job() {
    for step in 0..12 {
        let mut machine = tuned_node();
        machine.kernel.huge_page_limit = Some(100);
        let greedy = "apply --lease a --set hugepages.pools.2MiB=4000";
        Run::of(&mut machine.interrupted(greedy, step, Signal::SIGKILL));
        machine
            .run("apply --lease b --set hugepages.pools.2MiB=8")
            .exits(0);
        machine.run("rollback --lease b").exits(0);
        machine.run("verify").exits(0);
    }
}

#[test]
fn the_epilog_undoes_a_prolog_or_an_epilog_that_was_killed_at_any_step() {
    let machine = node();
    let (site, prolog, epilog) = (
        "apply -p site",
        "apply --lease a -p cool",
        "rollback --lease a",
    );
    for (setup, command) in [(&[site][..], prolog), (&[site, prolog], epilog)] {
        let steps = machine.kill_at_each_step(setup, command, |_| {
            machine.run(epilog).exits(0);
            assert_eq!(machine.sysctl(SWAPPINESS), "10");
            assert!(!machine.gpus()[0].persistence);
            machine.run("verify").exits(0);
            machine.run("rollback").exits(0);
        });
        assert!(steps > 6, "only {steps} steps were seen");
    }
}
