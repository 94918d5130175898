//! The limits of logins besides memlock and nofile.

use crate::harness::{LIMITS, Machine, workstation};

const THEIRS: &str = "/etc/security/limits.conf";

fn with_limit(limit: &str) -> Machine {
    let machine = workstation(&format!("[devices.limits]\n{limit}"));
    machine.set("/proc/1/limits", "Max processes  100000  100000  processes");
    machine
}

/// Our lines for everyone but root, in one string.
fn for_everyone(machine: &Machine) -> String {
    let text = machine.read(LIMITS);
    let lines: Vec<&str> = text
        .lines()
        .filter_map(|it| it.strip_prefix("* "))
        .collect();
    lines.join(", ")
}

#[test]
fn a_bound_is_measured_against_each_limits_own_default() {
    for (limit, expected) in [
        ("stack = 65536", "soft stack 65536, hard stack 65536"),
        (
            "stack.at_least = 64",
            "soft stack 8192, hard stack unlimited",
        ),
        ("stack.at_most = 65536", "soft stack 8192, hard stack 65536"),
        ("core.at_least = 64", "soft core 64, hard core unlimited"),
        ("core.at_most = 64", "soft core 0, hard core 64"),
        ("rss = -1", "soft rss unlimited, hard rss unlimited"),
        ("nproc.at_least = 65536", ""),
        (
            "nproc.at_least = 131072",
            "soft nproc 131072, hard nproc 131072",
        ),
        (
            "nproc.at_most = 65536",
            "soft nproc 65536, hard nproc 65536",
        ),
        ("nproc.at_most = 131072", ""),
        ("maxlogins.at_least = 100", "- maxlogins unlimited"),
        ("maxlogins.at_most = 100", "- maxlogins 100"),
    ] {
        let machine = with_limit(limit);
        machine.round_trip(|_| assert_eq!(for_everyone(&machine), expected, "{limit}"));
    }
}

#[test]
fn a_limit_that_locks_people_out_or_limits_nothing_is_refused() {
    for (limit, why) in [
        ("stack = 64", "use at least 1024"),
        ("nproc.at_most = 10", "use at least 256"),
        ("maxlogins = 0", "could be locked out"),
        ("rss = 1000000", "does not enforce"),
    ] {
        with_limit(limit).refuses("apply -p test.toml").says(why);
    }
}

#[test]
fn maxlogins_is_one_number_whatever_the_type_of_its_line() {
    let machine = with_limit("maxlogins.at_least = 10");
    machine.set(THEIRS, "* hard maxlogins 5\n* soft maxlogins 20");
    machine.round_trip(|_| assert_eq!(for_everyone(&machine), "- maxlogins 20"));

    machine.set(THEIRS, "* - maxsyslogins 50");
    machine
        .refuses("apply -p test.toml")
        .says("limits.conf:1 sets maxsyslogins");
}
