//! `verify --host-mounts` in a container. The guest's tests have the real mounts and namespaces.

use std::fs;

use crate::harness::{Machine, NCCL_CONF, workstation};

const VERIFY: &str = "verify --host-mounts /host";
const PROFILE: &str = "sysctl.vm.swappiness = 10
sysctl.net.ipv4.tcp_mtu_probing = 1
env.MODEL_CACHE = '/data'
env.NCCL_DEBUG = 'WARN'";
const MOUNTS: [&str; 5] = [
    "/var/lib/dgx-tune",
    "/etc/dgx-tune",
    "/etc/profile.d",
    NCCL_CONF,
    "/proc/sys/net/ipv4",
];

/// A container on a tuned host, which is given all of [`MOUNTS`] but one.
fn container(profile: &str, left_out: &str) -> Machine {
    let machine = workstation("");
    machine.set_sysctl("net.ipv4.tcp_mtu_probing", "0");
    machine.set_sysctl("net.ipv4.tcp_mem", "1 2 3");
    machine.install_profile("site", profile);
    machine.run("apply -p site").exits(0);

    let mut mountinfo = String::new();
    for mount in MOUNTS {
        let place = format!("/host{mount}");
        if mount == left_out {
            machine.remove(mount);
            continue;
        }
        fs::create_dir_all(machine.path(&place).parent().unwrap()).unwrap();
        fs::rename(machine.path(mount), machine.path(&place)).unwrap();
        mountinfo += &format!("30 25 8:1 {mount} {place} ro - ext4 /dev/sda1 rw\n");
    }
    machine.write("/proc/self/mountinfo", mountinfo);
    machine.set("/.dockerenv", "");
    machine.remove("/proc/sys/net/core");
    // The container's own network happens to have the wanted value.
    machine.set_sysctl("net.ipv4.tcp_mtu_probing", "1");
    machine
}

#[test]
fn it_checks_the_hosts_profile_on_the_hosts_values() {
    let machine = container(PROFILE, "");
    let verify = machine.json(VERIFY);
    verify.exits(0).has("net.ipv4.tcp_mtu_probing", "ok");
    assert_eq!(verify.json["profile"], "site");
    assert_eq!(verify.json["stale"], false);

    machine.set("/host/proc/sys/net/ipv4/tcp_mtu_probing", 0);
    machine.write("/host/etc/nccl.conf", "");
    machine
        .json(VERIFY)
        .exits(1)
        .has("net.ipv4.tcp_mtu_probing", "drift")
        .has(NCCL_CONF, "drift");
}

#[test]
fn each_missing_mount_fails_and_is_named() {
    for mount in MOUNTS {
        let verify = container(PROFILE, mount).run(VERIFY);
        verify.exits(2).says(&format!("/host{mount}"));
    }
}

#[test]
fn a_mount_of_another_networks_keys_is_not_taken_for_the_hosts() {
    let machine = container(PROFILE, "");
    machine.remove("/host/proc/sys/net/ipv4/tcp_mem");
    let verify = machine.json(VERIFY);
    verify.exits(2).has("net.ipv4.tcp_mtu_probing", "unknown");
}

#[test]
fn a_host_without_a_profile_does_not_pass_on_auto() {
    let machine = container(PROFILE, "");
    machine.remove("/host/var/lib/dgx-tune/journal.json");
    machine.write("/host/etc/dgx-tune/profiles/generic.toml", PROFILE);
    let verify = machine.run(&format!("{VERIFY} --only sysctl"));
    verify.exits(2).says("holds no active profile");
}

#[test]
fn a_gpu_that_the_container_was_not_given_does_not_pass() {
    let machine = container(&format!("{PROFILE}\ngpu.persistence = true"), "");
    machine.run(VERIFY).exits(0);
    machine.driver(|driver| driver.gpus.truncate(1));
    machine
        .run(VERIFY)
        .exits(2)
        .says("cannot check 1 of the 2 GPUs");
    machine.run(&format!("{VERIFY} --skip gpu")).exits(0);
}

#[test]
fn a_lease_is_no_profile() {
    let machine = workstation("");
    machine
        .run("apply --lease a --set vm.swappiness=1")
        .exits(0);
    machine.folder("/host/var/lib");
    let state = "/var/lib/dgx-tune";
    fs::rename(machine.path(state), machine.path(&format!("/host{state}"))).unwrap();
    let mount = format!("30 25 8:1 {state} /host{state} ro - ext4 /dev/sda1 rw");
    machine.set("/proc/self/mountinfo", mount);
    let verify = machine.run(&format!("{VERIFY} --only vm.swappiness"));
    verify.exits(2).says("holds no active profile");
}

#[test]
fn what_only_the_container_may_lack_is_unknown() {
    for (setting, key) in [
        ("devices.rdma_mtu = 9000", "devices.rdma_mtu"),
        ("devices.modules = ['ib_umad']", "devices.modules.ib_umad"),
    ] {
        let machine = container(&format!("{PROFILE}\n{setting}"), "");
        machine.json(VERIFY).exits(2).has(key, "unknown");
        machine.run(&format!("{VERIFY} --skip {key}")).exits(0);
    }
}

#[test]
fn the_folder_needs_a_whole_path() {
    for folder in ["host", "/"] {
        let verify = container(PROFILE, "").run(&format!("verify --host-mounts {folder}"));
        verify.exits(2).says("such as /host");
    }
    let machine = container(PROFILE, "");
    machine.run("verify --host-mounts /host/").exits(0);
}
