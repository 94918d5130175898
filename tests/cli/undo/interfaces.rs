//! Network interfaces that come, go and are renamed between apply and rollback.

use crate::fixtures::platforms::SPARK;
use crate::harness::{JOURNAL, Machine, workstation};

const DEFAULT: &str = "sysctl.net.ipv4.conf.default.arp_ignore = 1";

fn arp_ignore(machine: &Machine, interface: &str) -> String {
    machine.get(&format!("/proc/sys/net/ipv4/conf/{interface}/arp_ignore"))
}

fn tuned(profile: &str) -> Machine {
    let machine = workstation(profile);
    machine.install_profile("other", "numa.balancing = false");
    machine.run("apply -p test.toml").exits(0);
    machine
}

#[test]
fn a_renamed_interface_is_restored_and_its_namesake_left_alone() {
    let machine = tuned("sysctl.net.ipv4.conf.eth0.arp_ignore = 1");
    machine.rename_interface("eth0", "uplink");
    machine.add_interface("eth0", 50);
    machine.set_sysctl("net.ipv4.conf.eth0.arp_ignore", "1");

    machine.run("rollback").exits(0);
    assert_eq!(
        ["uplink", "eth0"].map(|name| arp_ignore(&machine, name)),
        ["0", "1"]
    );
}

#[test]
fn swapped_interfaces_each_get_their_own_mtu_back() {
    let machine = Machine::new(SPARK).with_profile("devices.rdma_mtu = 9000");
    machine.set("/sys/class/net/rdma1/mtu", 4200);
    machine.run("apply -p test.toml").exits(0);
    for (old, new) in [("rdma0", "spare"), ("rdma1", "rdma0"), ("spare", "rdma1")] {
        machine.rename_interface(old, new);
    }
    machine.run("rollback").exits(0);
    assert_eq!(
        ["rdma0", "rdma1"].map(|name| machine.get(&format!("/sys/class/net/{name}/mtu"))),
        ["4200", "1500"]
    );
}

#[test]
fn a_deleted_interface_takes_our_sysctl_with_it() {
    let machine = tuned("sysctl.net.ipv4.conf.eth0.arp_ignore = 1");
    machine.delete_interface("eth0");
    machine.run("rollback").exits(0);
    assert!(!machine.has(JOURNAL));
}

#[test]
fn an_mtu_waits_until_its_interface_is_back_or_replaced() {
    let machine = Machine::new(SPARK).with_profile("devices.rdma_mtu = 9000");
    machine.run("apply -p test.toml").exits(0);
    machine.delete_interface("rdma0");
    assert_eq!(
        machine
            .json("rollback")
            .exits(1)
            .instances("devices.rdma_mtu", "pending"),
        ["rdma0"]
    );

    machine.add_interface("rdma0", 50);
    machine.set("/sys/class/net/rdma0/mtu", 9000);
    assert_eq!(
        machine
            .json("rollback")
            .exits(1)
            .instances("devices.rdma_mtu", "conflict"),
        ["rdma0"]
    );
    machine.set("/sys/class/net/rdma0/mtu", 1500);
    machine.run("rollback").exits(0);
}

#[test]
fn a_new_interface_loses_our_default_on_every_way_back() {
    for way_back in [
        "rollback",
        "rollback --last",
        "rollback --only sysctl",
        "apply -p other",
    ] {
        let machine = workstation(DEFAULT);
        machine.install_profile("other", "numa.balancing = false");
        machine.set_sysctl("net.ipv4.conf.eth0.arp_ignore", "1");
        machine.run("apply -p test.toml").exits(0);
        machine.add_interface("new0", 50);
        machine.add_interface("new1", 51);
        machine.set_sysctl("net.ipv4.conf.new1.arp_ignore", "2");

        machine.run(way_back).exits(0);
        let values = ["default", "new0", "new1", "eth0"].map(|name| arp_ignore(&machine, name));
        assert_eq!(values, ["0", "0", "2", "1"], "{way_back}");
    }
}

#[test]
fn an_interface_that_we_only_watched_is_no_conflict_and_no_row() {
    let machine = tuned(DEFAULT);
    machine.set_sysctl("net.ipv4.conf.eth0.arp_ignore", "2");
    machine
        .json("status")
        .exits(0)
        .lacks("net.ipv4.conf.eth0.arp_ignore");
    machine.run("rollback").exits(0);
    assert_eq!(arp_ignore(&machine, "eth0"), "2");
}

#[test]
fn an_interface_that_was_lent_and_came_back_with_our_default_loses_it() {
    let machine = tuned(DEFAULT);
    machine.set_sysctl("net.ipv4.conf.eth0.arp_ignore", "1");
    machine.run("rollback").exits(0);
    assert_eq!(arp_ignore(&machine, "eth0"), "0");
}

#[test]
fn rollback_does_not_write_our_value_back_after_ipv6s_all() {
    let key = |interface| format!("net.ipv6.conf.{interface}.ignore_routes_with_linkdown");
    let machine = workstation(&format!("sysctl.{} = 1", key("all")));
    for interface in ["all", "default", "lo"] {
        machine.set_sysctl(&key(interface), "0");
    }
    machine.run("apply -p test.toml").exits(0);
    machine.add_interface("new0", 50);
    machine.run("rollback").exits(0);
    assert_eq!(machine.sysctl(&key("new0")), "0");
}

#[test]
fn another_network_namespace_keeps_the_undo() {
    const HOSTS_ONLY: &str = "/proc/sys/net/core/netdev_max_backlog";
    let machine = tuned("sysctl.net.core.somaxconn = 9999");
    machine.write("/.dockerenv", "");
    machine.remove(HOSTS_ONLY);
    machine.set_sysctl("net.core.somaxconn", "4096");
    machine
        .json("rollback")
        .exits(2)
        .has("net.core.somaxconn", "unknown");

    machine.set(HOSTS_ONLY, 1000);
    machine.set_sysctl("net.core.somaxconn", "9999");
    machine
        .json("rollback")
        .exits(0)
        .has("net.core.somaxconn", "restored");
}

#[test]
fn ipv6s_all_takes_over_what_the_profile_before_it_had_set() {
    let key = |interface| format!("net.ipv6.conf.{interface}.ignore_routes_with_linkdown");
    let machine = workstation(&format!(
        "[sysctl]\n{} = 2\n{} = 2",
        key("default"),
        key("lo")
    ));
    machine.install_profile("all", &format!("sysctl.{} = 1", key("all")));
    for interface in ["all", "default", "lo"] {
        machine.set_sysctl(&key(interface), "0");
    }
    let before = machine.snapshot();
    machine.run("apply -p test.toml").exits(0);
    machine.run("apply -p all").exits(0);
    assert_eq!(
        ["default", "lo"].map(|interface| machine.sysctl(&key(interface))),
        ["1", "1"]
    );
    machine.run("verify").exits(0);
    machine.run("rollback").exits(0);
    machine.assert_is(&before);
}

#[test]
fn only_finds_a_setting_under_its_interfaces_new_name() {
    let machine = tuned("sysctl.net.ipv4.conf.eth0.arp_ignore = 1");
    machine.rename_interface("eth0", "uplink");
    machine
        .run("rollback --only net.ipv4.conf.uplink.arp_ignore")
        .exits(0);
    assert_eq!(arp_ignore(&machine, "uplink"), "0");
}

#[test]
fn an_mtu_that_may_be_ours_is_not_given_away_by_an_apply() {
    for (apply, code) in [("apply -p test.toml", 0), ("apply -p other", 1)] {
        let machine = Machine::new(SPARK).with_profile("devices.rdma_mtu = 9000");
        machine.install_profile("other", "numa.balancing = false");
        machine.run("apply -p test.toml").exits(0);
        machine.set("/sys/class/net/rdma0/ifindex", 50);
        machine.run(apply).exits(code);
        machine.set("/sys/class/net/rdma0/ifindex", 51);
        machine.run("rollback").exits(1);
        machine.run("rollback --force").exits(0);
        assert_eq!(machine.get("/sys/class/net/rdma0/mtu"), "1500", "{apply}");
    }
}
