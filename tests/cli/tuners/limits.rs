//! The limits of logins, beside other people's files for pam_limits.

use crate::harness::{LIMITS, Machine, workstation};

fn with_limit(limit: &str) -> Machine {
    workstation(&format!("[devices]\n{limit}"))
}

fn limits(machine: &Machine) -> Vec<String> {
    machine
        .read(LIMITS)
        .lines()
        .filter(|line| !line.starts_with('#'))
        .map(String::from)
        .collect()
}

#[test]
fn limits_reach_root_and_everyone_else() {
    let machine = with_limit("limits.memlock = 'unlimited'");
    let expected = ["* soft", "* hard", "root soft", "root hard"]
        .map(|who| who.to_owned() + " memlock unlimited");
    machine.round_trip(|_| assert_eq!(limits(&machine), expected));
}

#[test]
fn a_floor_on_a_limit_lowers_neither_their_line_nor_systemds_default() {
    let machine = with_limit("limits.nofile = { at_least = 65536 }");
    machine.set("/etc/security/limits.d/10-site.conf", "* - nofile 1000000");
    let expected = [
        "* soft nofile 1000000",
        "* hard nofile 1000000",
        "root soft nofile 65536",
        "root hard nofile 524288",
    ];
    machine.round_trip(|_| assert_eq!(limits(&machine), expected));
}

#[test]
fn a_comment_or_capitals_do_not_change_their_line() {
    for line in [
        "* hard nofile 1000000# big jobs",
        "*\tHARD NOFILE 1000000 # big jobs\r",
    ] {
        let machine = with_limit("limits.nofile = { at_least = 65536 }");
        machine.set(
            "/etc/security/limits.conf",
            format!("{line}\n#* hard nofile 5\n* hard nofile plenty"),
        );
        machine.round_trip(|_| assert_eq!(limits(&machine)[1], "* hard nofile 1000000"));
    }
}

#[test]
fn a_floor_on_memlock_is_not_below_what_logins_have() {
    let of_init = "Max locked memory         16106127360          16106127360          bytes";
    for (floor, init, expected) in [
        (64, "", Some("8192")),
        (65536, "", Some("65536")),
        (64, of_init, None),
        (65536, of_init, Some("16777216")),
    ] {
        let machine = with_limit(&format!("limits.memlock = {{ at_least = {floor} }}"));
        machine.set("/proc/1/limits", init);
        let expected = expected.map(|kib| format!("* soft memlock {kib}"));
        machine.round_trip(|_| assert_eq!(limits(&machine).first(), expected.as_ref()));
    }
}

#[test]
fn a_cap_raises_nothing() {
    let machine = with_limit("limits.nofile = { at_most = 65536 }");
    machine.round_trip(|_| {
        assert_eq!(
            limits(&machine)[..2],
            ["* soft nofile 1024", "* hard nofile 65536"]
        )
    });
}

#[test]
fn our_file_wins_over_ordinary_names_and_says_when_it_does_not() {
    let machine = with_limit("limits.memlock = 'unlimited'");
    machine.set(
        "/etc/security/limits.d/rdma.conf",
        "* - memlock 64\n@students - memlock 64",
    );
    machine.run("apply -p test.toml").exits(0);
    for command in ["verify", "verify --format json"] {
        let verify = machine.run(command);
        verify.exits(0).says("gives @students a lower memlock");
    }

    machine.set("/etc/security/limits.d/zzz.conf", "root hard memlock 64");
    machine
        .json("verify")
        .exits(1)
        .has(LIMITS, "drift")
        .says("zzz.conf:1 sets memlock to 64 after this file");
    machine.run("apply").exits(1);
}
