//! `memory.floor`, `memory.protect` and the overlay no-freeze. tests/guest has the real earlyoom.

use super::swap::{leave_available, set_areas};
use crate::fixtures::Platform;
use crate::fixtures::platforms::{SPARK, WORKSTATION};
use crate::harness::Machine;

const FILE: &str = "/etc/default/earlyoom";
const LINK: &str = "/etc/systemd/system/multi-user.target.wants/earlyoom.service";
const DROP_IN: &str = "/etc/systemd/system/earlyoom.service.d/site.conf";
const APPLY: &str = "apply -p test.toml";
const ONE_GIB: &str = "-r 3600 -M 1048576,524288 -s 100,100";

/// As Debian's package leaves it: enabled and running.
fn with_earlyoom(platform: Platform) -> Machine {
    let machine = Machine::new(platform).with_profile("[memory]\nfloor = '1GiB'");
    machine.install_package("earlyoom", "1.7");
    machine.write("/usr/bin/earlyoom", "");
    machine.set(FILE, "# Options\nEARLYOOM_ARGS=\"-r 3600\"");
    let unit = "/usr/lib/systemd/system/earlyoom.service";
    machine.set(
        unit,
        "[Service]\nEnvironmentFile=-/etc/default/earlyoom\n\
         ExecStart=/usr/bin/earlyoom $EARLYOOM_ARGS",
    );
    machine.link(LINK, unit);
    restart(&machine);
    machine
}

fn arguments(machine: &Machine) -> String {
    machine.read(FILE).split('"').nth(1).unwrap().to_owned()
}

fn restart(machine: &Machine) {
    let words = format!("/usr/bin/earlyoom {} ", arguments(machine));
    machine.set("/proc/700/comm", "earlyoom");
    machine.write("/proc/700/cmdline", words.replace(' ', "\0"));
}

#[test]
fn the_floor_is_judged_by_the_running_earlyoom_in_both_directions() {
    let machine = with_earlyoom(SPARK);
    let before = machine.snapshot();
    machine
        .run(APPLY)
        .exits(0)
        .says("systemctl restart earlyoom.service");
    assert_eq!(arguments(&machine), ONE_GIB);
    let report = machine.json("verify");
    report
        .exits(1)
        .has(FILE, "awaits_restart")
        .says("other arguments");
    machine.remove("/proc/700");
    machine.run("verify").exits(1).says("earlyoom does not run");
    restart(&machine);
    machine.json("verify").exits(0).has(FILE, "ok");

    for _ in 0..2 {
        machine
            .json("rollback")
            .exits(0)
            .has(FILE, "awaits_restart");
    }
    restart(&machine);
    machine.json("rollback").exits(0).lacks(FILE);
    machine.assert_is(&before);
}

#[test]
fn a_kill_at_any_step_brings_the_packages_file_back() {
    let machine = with_earlyoom(SPARK);
    machine.sweep_kills(&[], APPLY);
    machine.sweep_kills(&[APPLY], "rollback");
}

#[test]
fn without_earlyoom_nothing_passes_for_protection() {
    let machine = Machine::new(SPARK);
    machine
        .refuses("apply -p no-freeze")
        .says("apt install earlyoom");

    let machine = with_earlyoom(SPARK);
    machine.run(APPLY).exits(0);
    restart(&machine);
    machine.remove("/usr/bin/earlyoom");
    machine.run("verify").exits(1).says("apt install earlyoom");
}

#[test]
fn a_unit_that_would_not_keep_the_floor_is_drift() {
    const ALONE: &str = "from this file alone";
    type Case = (&'static str, fn(&Machine));
    let cases: [Case; 5] = [
        ("is disabled", |machine| machine.remove(LINK)),
        ("is masked", |machine| {
            machine.link("/etc/systemd/system/earlyoom.service", "/dev/null");
        }),
        (ALONE, |machine| {
            machine.set(DROP_IN, "[Service]\nExecStart=\nExecStart=earlyoom -m 5");
        }),
        (ALONE, |machine| {
            machine.set(DROP_IN, "[Service]\nEnvironmentFile=")
        }),
        (ALONE, |machine| {
            machine.set(DROP_IN, "[Service]\nEnvironmentFile=/etc/site");
            machine.set("/etc/site", "EARLYOOM_ARGS=");
        }),
    ];
    for (why, spoil) in cases {
        let machine = with_earlyoom(SPARK);
        spoil(&machine);
        machine.run("plan -p test.toml").says(why);
        machine.run(APPLY).exits(1).says(why);
        restart(&machine);
        machine.json("verify").exits(1).has(FILE, "drift").says(why);
    }
}

#[test]
fn a_floor_that_would_kill_at_once_is_refused_on_every_way() {
    let machine = with_earlyoom(SPARK);
    let apply = "apply -p test.toml --set memory.floor=";
    machine
        .refuses(&format!("{apply}100GiB"))
        .says("little or nothing");
    machine.refuses(&format!("{apply}1MiB")).says("too low");
    machine.refuses(&format!("{apply}1024")).says("with a unit");

    machine.run(&format!("{apply}8GiB")).exits(0);
    restart(&machine);
    leave_available(&machine, 4096);
    machine.run("verify").exits(0);
    machine.run(APPLY).exits(0);
    machine
        .refuses(&format!("{apply}8GiB"))
        .says("would kill at once");
    machine
        .json("rollback --last")
        .exits(1)
        .has(FILE, "pending");
    assert_eq!(arguments(&machine), ONE_GIB);
}

#[test]
fn an_earlyoom_whose_floor_sinks_is_refused_on_unified_memory() {
    let spark = with_earlyoom(SPARK);
    spark.install_package("earlyoom", "1.8.2");
    spark.refuses(APPLY).says("earlyoom 1.8.2 lowers its floor");
    let workstation = with_earlyoom(WORKSTATION);
    workstation.install_package("earlyoom", "1.8.2");
    workstation
        .run(APPLY)
        .exits(0)
        .says("1.8.2 lowers that floor");
}

#[test]
fn names_stay_text_and_read_back_from_a_capture() {
    let profile = "[memory]\nfloor = '1GiB'\n\
                   protect = ['tmux: server', 'python3.12', 'nvidia-persistenced', 'g++']";
    let machine = with_earlyoom(SPARK).with_profile(profile);
    machine.run(APPLY).exits(0);
    let regex = "^(g[+][+]|nvidia-persiste|python3[.]12|tmux:[[:space:]]server)$";
    assert_eq!(arguments(&machine), format!("{ONE_GIB} --avoid {regex}"));
    restart(&machine);
    let captured = machine.run("profile capture").exits(0).stdout.clone();
    machine.outside.write("captured.toml", captured);
    machine
        .json("verify -p captured.toml --only memory")
        .exits(0)
        .has(FILE, "ok");

    for name in ["a$b", "a|b", "a\"b", "a\\nb", "a`b", "a*", "/usr/sbin/sshd"] {
        let profile = format!("[memory]\nfloor = '1GiB'\nprotect = ['{name}']");
        machine.outside.write("test.toml", profile);
        machine.refuses(APPLY).says("not a plain process name");
    }
}

#[test]
fn names_can_be_set_as_a_list_or_with_commas() {
    let machine = with_earlyoom(SPARK);
    for (value, avoid) in [
        ("[\"b\",\"a\"]", " --avoid ^(a|b)$"),
        ("[]", ""),
        ("c,a", " --avoid ^(a|c)$"),
    ] {
        let apply = format!("apply -p no-freeze --set memory.protect={value}");
        machine.run(&apply).exits(0);
        assert_eq!(arguments(&machine), format!("{ONE_GIB}{avoid}"));
        restart(&machine);
        machine
            .json("verify --only memory")
            .exits(0)
            .has(FILE, "ok");
    }
    machine.run("profile show no-freeze").exits(0).says("sshd");
}

#[test]
fn no_freeze_protects_sshd_and_its_keys_go_one_by_one() {
    let machine = with_earlyoom(SPARK);
    machine.run("apply -p no-freeze").exits(0);
    let avoid = "--avoid ^(sshd|sshd-session|sshd-auth)$";
    assert_eq!(arguments(&machine), format!("{ONE_GIB} {avoid}"));
    machine.run("rollback --only memory.protect").exits(0);
    assert_eq!(arguments(&machine), ONE_GIB);

    machine.run("rollback").exits(0);
    machine
        .run("apply -p no-freeze --skip memory.protect")
        .exits(0);
    assert_eq!(arguments(&machine), ONE_GIB);

    machine.run("rollback").exits(0);
    machine.run("apply -p no-freeze").exits(0);
    machine.run("rollback --only memory.floor").exits(0);
    assert_eq!(arguments(&machine), "-r 3600");
    machine.json("verify").has("memory.protect", "unsupported");
}

#[test]
fn the_plan_says_that_a_sites_own_arguments_are_set_aside() {
    let machine = with_earlyoom(SPARK);
    machine.run("plan -p test.toml").omits("set aside");
    machine.set(FILE, "EARLYOOM_ARGS=\"--prefer java\"");
    machine.run("plan -p test.toml").says("set aside");
}

#[test]
fn jobs_are_marked_only_under_a_floor() {
    let machine = with_earlyoom(SPARK);
    let score = "-- cat /proc/self/oom_score_adj";
    let own = std::fs::read_to_string("/proc/self/oom_score_adj").unwrap();
    assert_eq!(machine.run(&format!("run {score}")).stdout, own);
    machine.run("env --for docker").omits("oom");
    machine.run("env --for systemd").omits("OOM");

    machine.run("apply -p no-freeze").exits(0);
    assert_eq!(machine.run(&format!("run {score}")).stdout, "1000\n");
    machine
        .run("env --for docker")
        .says(" --oom-score-adj=1000 ");
    machine
        .run("env --for systemd")
        .says("\nOOMScoreAdjust=1000\n");

    machine.run("rollback --only memory.floor").exits(0);
    machine.run("env --for docker").omits("oom");
}

fn checks_that_name_no_freeze(machine: &Machine) -> Vec<String> {
    leave_available(machine, 500);
    let mut log = "3,1,1000000,-;Out of memory: Killed process 7 (vllm)\n".to_owned();
    log += &"3,2,2000000,-;NVRM: Out of memory [NV_ERR_NO_MEMORY]\n".repeat(100);
    machine.write("/dev/kmsg", log);
    let report = machine.json("doctor");
    assert_eq!(report.check("log.oom")["status"], "warn");
    let mut names = vec![];
    for check in report.checks() {
        if check["next_step"]
            .to_string()
            .contains("apply -p no-freeze")
        {
            names.push(check["name"].as_str().unwrap().to_owned());
        }
    }
    names.sort();
    names
}

#[test]
fn doctor_names_no_freeze_on_a_spark_until_a_floor_is_in_force() {
    let spark = with_earlyoom(SPARK);
    spark.run(APPLY).exits(0);
    let all = ["log.no_memory", "log.oom", "spark.memory"];
    assert_eq!(checks_that_name_no_freeze(&spark), all);
    restart(&spark);
    assert_eq!(checks_that_name_no_freeze(&spark), [""; 0]);
    assert_eq!(
        checks_that_name_no_freeze(&Machine::new(WORKSTATION)),
        [""; 0]
    );
}

#[test]
fn a_floor_is_refused_beside_turning_earlyoom_off() {
    let machine = with_earlyoom(SPARK);
    let apply = format!("{APPLY} --set services.earlyoom.enabled=");
    let why = "earlyoom.service keeps memory.floor";
    machine.refuses(&format!("{apply}false")).says(why);
    machine.run(&format!("{apply}true")).exits(0);
    machine
        .refuses(&format!("{apply}false --only services"))
        .says(why);

    machine.run("rollback").exits(0);
    machine.remove("/proc/700");
    machine.run(&format!("{apply}false --skip memory")).exits(0);
    machine.refuses(&format!("{APPLY} --only memory")).says(why);
}

#[test]
fn no_pool_takes_memory_from_under_the_running_floor() {
    let machine = with_earlyoom(SPARK).with_profile("[memory]\nfloor = '16GiB'");
    machine.run(APPLY).exits(0);
    restart(&machine);
    let pool = format!("{APPLY} --set hugepages.pools.2MiB=4096");
    leave_available(&machine, 20 << 10);
    machine.refuses(&pool).says("ends a process at 16GiB");
    leave_available(&machine, 25 << 10);
    machine.run(&pool).exits(0);
}

#[test]
fn nothing_takes_memory_from_under_a_floor_that_awaits_its_restart() {
    let machine = with_earlyoom(SPARK).with_stand_in();
    let machine = machine.with_profile("[memory]\nfloor = '16GiB'");
    set_areas(&machine, &[("/a", 8, -2)]);
    let pool = format!("{APPLY} --set hugepages.pools.2MiB=4096");
    let swap = format!("{APPLY} --set memory.swap=false");
    let both = format!("{pool} --set memory.swap=false");
    let why = "ends a process at 16GiB";
    leave_available(&machine, 25 << 10);
    machine.refuses(&both).says(why);

    leave_available(&machine, 20 << 10);
    machine.refuses(&pool).says(why);
    machine.refuses(&swap).says(why);
    machine.run(APPLY).exits(0);
    machine
        .refuses(&format!("{pool} --only hugepages"))
        .says(why);
    leave_available(&machine, 33 << 10);
    machine.run(&both).exits(0);
}

/// An apply has set a floor and emptied a pool of 8 GiB, and 20 GiB are available now.
fn with_emptied_pool(floor: &str, their_arguments: &str) -> Machine {
    let machine = with_earlyoom(SPARK);
    machine.set(FILE, format!("EARLYOOM_ARGS=\"{their_arguments}\""));
    machine
        .run("apply --set hugepages.pools.2MiB=4096 --only hugepages.pools")
        .exits(0);
    machine.run("rollback --forget").exits(0);
    let apply = format!("{APPLY} --set memory.floor={floor} --set hugepages.pools.2MiB=0");
    machine.run(&apply).exits(0);
    leave_available(&machine, 20 << 10);
    machine
}

#[test]
fn an_undo_spares_our_floor_for_as_long_as_that_stays() {
    let machine = with_emptied_pool("16GiB", "-r 3600");
    let partial = machine.run("rollback --only hugepages");
    partial.exits(1).says("ends a process at 16GiB");
    machine.run("rollback").exits(0);
}

#[test]
fn a_floor_in_their_file_that_no_earlyoom_runs_with_blocks_no_undo() {
    let machine = with_emptied_pool("1GiB", "-M 16777216 -s 100");
    machine.run("rollback").exits(0);
}

#[test]
fn without_the_journal_rollback_says_that_the_packages_file_is_not_back() {
    let machine = with_earlyoom(SPARK);
    machine.run(APPLY).exits(0);
    machine.run("rollback").exits(0).omits("confmiss");
    machine.run(APPLY).exits(0);
    restart(&machine);
    machine.run("rollback --forget").exits(0);
    machine.run("rollback").exits(0).says("--force-confmiss");
    assert!(!machine.has(FILE));
}
