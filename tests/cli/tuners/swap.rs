//! `memory.swap`. tests/guest has the same on a real kernel.

use nix::errno::Errno;

use crate::fixtures::platforms::SPARK;
use crate::harness::{JOURNAL, Machine};

const SWAPS: &str = "/proc/swaps";
const APPLY: &str = "apply -p test.toml";

/// Each area is its path, the GiB in use and its priority, in the order of the paths.
pub(super) fn set_areas(machine: &Machine, areas: &[(&str, u64, i32)]) {
    let mut text = "Filename\tType\tSize\tUsed\tPriority\n".to_owned();
    for (path, gib, priority) in areas {
        machine.set(path, "SWAPSPACE2");
        let name = path.replace(' ', "\\040");
        text += &format!("{name}\tfile\t16777212\t{}\t{priority}\n", gib << 20);
    }
    machine.write(SWAPS, text);
}

fn spark(areas: &[(&str, u64, i32)]) -> Machine {
    let machine = Machine::new(SPARK).with_stand_in();
    set_areas(&machine, areas);
    machine.with_profile("[memory]\nswap = false")
}

/// Neither the order of the paths nor its reverse is that of the priorities.
fn spark_with_four_areas() -> Machine {
    spark(&[("/a", 0, -3), ("/b c", 0, -2), ("/d", 0, -4), ("/z", 0, 5)])
}

pub(super) fn leave_available(machine: &Machine, mib: u64) {
    machine.drop_lines("/proc/meminfo", "MemAvailable");
    machine.append("/proc/meminfo", &format!("MemAvailable: {} kB", mib << 10));
}

fn areas_on(machine: &Machine) -> usize {
    machine.read(SWAPS).lines().count() - 1
}

fn calls(machine: &Machine) -> Vec<String> {
    let mut steps = machine.steps();
    steps.retain(|step| step.starts_with("run "));
    steps
}

#[test]
fn every_area_goes_off_and_stays_off_and_comes_back_at_its_priority() {
    let machine = spark_with_four_areas();
    machine.round_trip(|report| {
        report.has("memory.swap", "changed").says("on, priority -3");
        assert_eq!(
            machine.json("verify").column("memory.swap", "status"),
            ["ok"]
        );
        machine.json(APPLY).exits(0).has("memory.swap", "ok");
        assert_eq!(areas_on(&machine), 0);
        assert!(machine.read(JOURNAL).contains("\"format\": 2"));
    });
}

#[test]
fn true_gives_swap_back_and_so_does_a_rollback_of_that_key() {
    let machine = spark_with_four_areas();
    let before = machine.read(SWAPS);
    for back in [
        "apply -p test.toml --set memory.swap=true",
        "rollback --only memory.swap",
    ] {
        machine.run("rollback").exits(0);
        machine.run(APPLY).exits(0);
        machine.json(back).exits(0).has("memory.swap", "restored");
        assert_eq!(machine.read(SWAPS), before);
    }
}

#[test]
fn a_kill_at_any_step_keeps_the_priorities() {
    let machine = spark_with_four_areas();
    machine.sweep_kills(&[], APPLY);
    machine.sweep_kills(&[APPLY], "rollback");
}

#[test]
fn the_pages_of_all_areas_have_to_fit_together() {
    let machine = spark(&[("/a", 8, -2), ("/b", 8, -3)]);
    leave_available(&machine, 20 << 10);
    let refusal = machine.refuses(APPLY);
    refusal.says("16 GiB is swapped out").says("only 20 GiB");
    machine.run("verify -p test.toml").exits(1);
    leave_available(&machine, 24 << 10);
    machine.run(APPLY).exits(0);
}

#[test]
fn they_have_to_fit_on_the_way_back_too() {
    let machine = spark(&[("/a", 0, -2), ("/b", 0, -3)]);
    machine.run(APPLY).exits(0);
    machine
        .run("apply --set vm.swappiness=7 --set memory.swap=true")
        .exits(0);
    set_areas(&machine, &[("/a", 8, -2), ("/b", 8, -3)]);
    leave_available(&machine, 20 << 10);
    let report = machine.json("rollback --last");
    report.exits(1).has("memory.swap", "pending");
    assert_eq!(areas_on(&machine), 2);
    leave_available(&machine, 24 << 10);
    machine.run("rollback --last").exits(0);
    assert_eq!(areas_on(&machine), 0);
}

#[test]
fn they_have_to_fit_at_each_switch_of_a_search() {
    let machine = spark(&[("/a", 200, -2)]);
    machine.outside.write("full", machine.read(SWAPS));
    set_areas(&machine, &[("/a", 0, -2)]);
    let job = "/bin/grep -q /a root/proc/swaps && /bin/cp full root/proc/swaps; true";
    machine.outside.write("job", job);
    let search = machine.run("optimize --try memory.swap=false --runs 30 -- /bin/sh job");
    search.says("would not fit");
    assert_eq!(machine.read(SWAPS), machine.outside.read("full"));
}

#[test]
fn persist_turns_it_off_at_each_boot() {
    let mut machine = spark(&[("/a", 0, -2)]);
    machine.run("apply -p test.toml --persist").exits(0);
    machine.reboot();
    set_areas(&machine, &[("/a", 0, 7)]);
    let booted = machine.read(SWAPS);
    machine.run("boot").exits(0);
    assert_eq!(areas_on(&machine), 0);
    machine.run("rollback").exits(0);
    assert_eq!(machine.read(SWAPS), booted);
}

#[test]
fn an_area_that_others_turn_on_is_drift_and_outlasts_the_rollback() {
    let machine = spark(&[("/a", 0, -2)]);
    machine.run(APPLY).exits(0);
    set_areas(&machine, &[("/theirs", 0, -2)]);
    let report = machine.json("verify");
    assert_eq!(
        report.exits(1).instances("memory.swap", "drift"),
        ["/theirs"]
    );
    machine.run("rollback").exits(0).says("on, priority -3");
    assert_eq!(calls(&machine), ["run swapon /a 0x0"]);
}

#[test]
fn a_priority_of_someone_elses_is_a_conflict() {
    let machine = spark(&[("/a", 0, 5)]);
    let before = machine.snapshot();
    machine.run(APPLY).exits(0);
    set_areas(&machine, &[("/a", 0, 9)]);
    machine
        .json("rollback")
        .exits(1)
        .has("memory.swap", "conflict");
    machine.run("rollback --force").exits(0);
    machine.assert_is(&before);
}

#[test]
fn discard_comes_from_fstab_and_the_plan_says_where_it_cannot() {
    let machine = spark(&[("/a b", 0, 3), ("/dev/sda2", 0, 2), ("/dev/zram0", 0, 1)]);
    machine.link("/dev/disk/by-uuid/12-ab", "../../sda2");
    machine.set(
        "/etc/fstab",
        "#/dev/zram0 none swap discard\n/a\\040b none swap sw,discard=once 0 0\n\
         UUID=12-ab none swap discard",
    );
    let plan = machine.json("plan -p test.toml");
    let details = plan.column("memory.swap", "detail");
    assert_eq!(details[..2], ["", ""]);
    assert!(details[2].contains("without discard"), "{details:?}");
    machine.round_trip(|_| {});
    assert_eq!(
        calls(&machine),
        [
            "run swapon /a b 0x38003",
            "run swapon /dev/sda2 0x18002",
            "run swapon /dev/zram0 0x8001"
        ]
    );
}

#[test]
fn an_area_that_has_gone_or_is_something_else_now_stays_pending() {
    let machine = spark(&[("/a", 0, -2)]);
    let before = machine.snapshot();
    machine.run(APPLY).exits(0);
    machine.set("/a", "data");
    machine
        .run("rollback")
        .exits(1)
        .says("no longer a swap area");
    machine.remove("/a");
    machine.run("rollback").exits(1).says("/a does not exist");
    machine.set("/other", "SWAPSPACE2");
    machine.link("/a", "other");
    machine.run("rollback").exits(1).says("through a link");
    machine.remove("/a");
    machine.remove("/other");
    machine.set("/a", "SWAPSPACE2");
    machine.run("rollback").exits(0);
    machine.assert_is(&before);
}

#[test]
fn an_area_without_a_name_to_come_back_to_is_refused() {
    let machine = spark(&[("/a", 0, -2), ("/dev/sda2 (deleted)", 0, -3)]);
    machine.remove("/dev/sda2 (deleted)");
    machine.refuses(APPLY).says("could not turn it on again");
}

#[test]
fn a_swapoff_that_fails_undoes_the_others() {
    let mut machine = spark_with_four_areas();
    machine
        .kernel
        .rejects
        .insert("/z".to_owned(), Errno::ENOMEM as i32);
    let before = machine.snapshot();
    machine.run(APPLY).exits(1).says("/z is still on");
    machine.assert_is(&before);
}

#[test]
fn no_swap_is_right_and_an_unreadable_list_is_unknown() {
    let machine = spark(&[]);
    let verify = "verify -p test.toml";
    machine.json(verify).exits(0).has("memory.swap", "ok");
    let report = machine.json_without_access(SWAPS, verify);
    report.exits(2).has("memory.swap", "unknown");
    machine.write(SWAPS, "");
    machine.json(verify).exits(2).has("memory.swap", "unknown");
}

#[test]
fn a_journal_cannot_name_a_crooked_path() {
    let machine = spark(&[("/a", 0, -2)]);
    machine.run(APPLY).exits(0);
    machine.edit(JOURNAL, |text| text.replace("\"/a\"", "\"/dev/../a\""));
    machine.run("rollback").exits(2);
    assert_eq!(areas_on(&machine), 0);
}

#[test]
fn a_bench_of_the_active_profile_turns_swap_off_again_for_each_tuned_round() {
    let machine = spark(&[("/a", 0, -2)]);
    machine.run(APPLY).exits(0);
    let job = "/bin/grep -c /a root/proc/swaps >> areas; true";
    machine.outside.write("job", job);
    let bench = machine.run("bench --ab --rounds 3 -- /bin/sh job");
    bench.exits(0);
    let areas = machine.outside.read("areas");
    let mut areas: Vec<&str> = areas.lines().collect();
    areas.sort_unstable();
    // The warm-up is tuned too.
    assert_eq!(areas, ["0", "0", "0", "0", "1", "1", "1"]);
    assert_eq!(areas_on(&machine), 0);
}

#[test]
fn the_pages_have_to_fit_beside_a_pool_that_grows() {
    let machine = spark(&[("/a", 8, -2)]);
    let both = format!("{APPLY} --set hugepages.pools.2MiB=4096");
    leave_available(&machine, 20 << 10);
    let refusal = machine.refuses(&both);
    refusal.says("would not fit").says("pools take 8 GiB more");
    leave_available(&machine, 24 << 10);
    machine.run(&both).exits(0);
}

#[test]
fn a_way_back_that_is_refused_after_a_reboot_can_be_repeated() {
    let mut machine = spark(&[("/a", 0, -2)]);
    machine.run(APPLY).exits(0);
    machine.run("apply --set memory.swap=true").exits(0);
    machine.reboot();
    set_areas(&machine, &[("/a", 16, -2)]);
    leave_available(&machine, 20 << 10);
    machine
        .run("rollback --last")
        .exits(2)
        .says("would not fit");
    leave_available(&machine, 24 << 10);
    machine.run("rollback --last").exits(0);
    assert_eq!(areas_on(&machine), 0);
}
