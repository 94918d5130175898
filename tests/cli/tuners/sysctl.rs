//! Ordinary keys, floors, vectors, and keys that disturb each other.

use crate::harness::{Machine, workstation};

fn with_sysctl(lines: &str) -> Machine {
    workstation(&format!("[sysctl]\n{lines}"))
}

#[test]
fn a_floor_raises_a_low_value_and_leaves_a_high_one() {
    let machine = with_sysctl(
        "vm.max_map_count = { at_least = 2097152 }\nkernel.shmmax = { at_least = 68719476736 }",
    );
    machine.round_trip(|apply| {
        apply.has("kernel.shmmax", "ok");
        assert_eq!(
            machine.knob_writes(),
            ["/proc/sys/vm/max_map_count 2097152"]
        );
    });
}

#[test]
fn a_lower_floor_is_measured_against_the_baseline() {
    let machine = with_sysctl("vm.max_map_count = { at_least = 4000000 }");
    machine.install_profile(
        "lower",
        "[sysctl]\nvm.max_map_count = { at_least = 2000000 }",
    );
    machine.run("apply -p test.toml").exits(0);
    machine.run("apply -p lower").exits(0);
    assert_eq!(machine.sysctl("vm.max_map_count"), "2000000");
}

#[test]
fn a_vector_floor_works_field_by_field() {
    let machine = with_sysctl("net.ipv4.tcp_rmem = { at_least = [4096, 87380, 268435456] }");
    machine.round_trip(|_| {
        assert_eq!(
            machine.sysctl("net.ipv4.tcp_rmem"),
            "4096\t131072\t268435456"
        )
    });
}

#[test]
fn the_kernels_tabs_are_no_drift() {
    let machine = with_sysctl("net.ipv4.tcp_rmem = '4096  131072 6291456'");
    machine
        .json("verify -p test.toml")
        .exits(0)
        .has("net.ipv4.tcp_rmem", "ok");
}

#[test]
fn a_vector_of_the_wrong_length_is_refused() {
    with_sysctl("net.ipv4.tcp_rmem = '4096 131072'")
        .refuses("apply -p test.toml")
        .says("net.ipv4.tcp_rmem");
}

#[test]
fn words_negative_numbers_and_empty_baselines_round_trip() {
    let machine = with_sysctl(
        "net.ipv4.tcp_congestion_control = 'bbr'\n\
         kernel.sched_rt_runtime_us = -1\n\
         net.ipv4.ip_local_reserved_ports = '29500-29510'",
    );
    machine.round_trip(|_| {
        assert_eq!(machine.sysctl("net.ipv4.tcp_congestion_control"), "bbr");
        assert_eq!(machine.sysctl("kernel.sched_rt_runtime_us"), "-1");
        assert_eq!(
            machine.sysctl("net.ipv4.ip_local_reserved_ports"),
            "29500-29510"
        );
    });
}

#[test]
fn names_that_resemble_attributes_are_keys() {
    let machine = with_sysctl("net.core.somaxconn = 8192\nkernel.pty.max = 8192");
    machine.set_sysctl("kernel.pty.max", "4096");
    machine.round_trip(|apply| {
        apply
            .has("net.core.somaxconn", "changed")
            .has("kernel.pty.max", "changed");
    });
}

#[test]
fn slashes_reach_an_interface_with_a_dot_in_its_name() {
    let machine = with_sysctl("'net/ipv4/conf/eth0.100/arp_ignore' = 1");
    machine.round_trip(|_| {
        assert_eq!(
            machine.knob_writes(),
            ["/proc/sys/net/ipv4/conf/eth0.100/arp_ignore 1"]
        )
    });
}

#[test]
fn an_interface_that_is_gone_waits_for_a_later_rollback() {
    let machine = with_sysctl("net.ipv4.conf.eth0.arp_ignore = 1\nvm.swappiness = 10");
    let before = machine.snapshot();
    machine.run("apply -p test.toml").exits(0);

    let (interface, elsewhere) = (
        machine.path("/proc/sys/net/ipv4/conf/eth0"),
        machine.outside.path("eth0"),
    );
    std::fs::rename(&interface, &elsewhere).unwrap();
    machine
        .json("rollback")
        .exits(1)
        .has("vm.swappiness", "restored")
        .has("net.ipv4.conf.eth0.arp_ignore", "pending");
    std::fs::rename(&elsewhere, &interface).unwrap();
    machine.run("rollback").exits(0);
    machine.assert_is(&before);
}

#[test]
fn a_key_that_another_section_owns_is_the_same_knob() {
    let machine = with_sysctl("'kernel/numa_balancing' = 2");
    machine.install_profile("off", "[numa]\nbalancing = false");
    machine.run("apply -p off -p test.toml").exits(0);
    assert_eq!(machine.knob_writes(), ["/proc/sys/kernel/numa_balancing 2"]);
}

#[test]
fn a_zeroed_twin_comes_back() {
    let twins = [
        ("dirty_bytes", "dirty_ratio"),
        ("dirty_background_bytes", "dirty_background_ratio"),
        ("overcommit_kbytes", "overcommit_ratio"),
    ];
    for (amount, ratio) in twins {
        let machine = with_sysctl(&format!("vm.{amount} = 1048576"));
        machine.round_trip(|_| assert_eq!(machine.sysctl(&format!("vm.{ratio}")), "0"));

        let machine = with_sysctl(&format!("vm.{ratio} = 40"));
        machine.set_all("/proc/sys/vm", &[(amount, &1048576), (ratio, &0)]);
        machine.round_trip(|_| assert_eq!(machine.sysctl(&format!("vm.{amount}")), "0"));
    }
}

#[test]
fn a_childs_dirty_bytes_replaces_its_parents_dirty_ratio() {
    let machine = workstation("extends = ['parent']\n[sysctl]\nvm.dirty_bytes = 1048576");
    machine.install_profile("parent", "[sysctl]\nvm.dirty_ratio = 40");
    machine.round_trip(|_| assert_eq!(machine.knob_writes(), ["/proc/sys/vm/dirty_bytes 1048576"]));
}

#[test]
fn a_rounded_value_is_reported_truly_and_undone() {
    let mut machine = with_sysctl("net.core.somaxconn = 5001");
    machine
        .kernel
        .rounds
        .insert("/proc/sys/net/core/somaxconn".into(), 512);
    let before = machine.snapshot();

    machine
        .json("apply -p test.toml")
        .exits(1)
        .has("net.core.somaxconn", "failed")
        .says("4608");
    machine.assert_is(&before);
}

#[test]
fn a_set_is_the_same_however_it_is_listed() {
    for (key, written, kernels) in [
        (
            "net.ipv4.ip_local_reserved_ports",
            "'29501,29500,6817'",
            "6817,29500-29501",
        ),
        (
            "net.ipv4.ip_local_reserved_ports",
            "[29501, 29500, 6817]",
            "6817,29500-29501",
        ),
        ("kernel.watchdog_cpumask", "'3,2,0'", "0,2-3"),
        ("net.core.rps_default_mask", "'F'", "00000000,0000000f"),
        (
            "net.ipv4.tcp_allowed_congestion_control",
            "'cubic reno'",
            "reno cubic",
        ),
    ] {
        let machine = with_sysctl(&format!("{key} = {written}"));
        machine.set_sysctl(key, kernels);
        machine.json("verify -p test.toml").exits(0).has(key, "ok");
    }
}

#[test]
fn the_two_names_of_conntracks_limit_are_one_setting() {
    const KEY: &str = "net.netfilter.nf_conntrack_max";
    let machine = workstation("sysctl.net.nf_conntrack_max = 1000000");
    machine.set_sysctl(KEY, "262144");
    machine.round_trip(|report| _ = report.has(KEY, "changed"));
}
