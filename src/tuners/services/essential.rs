//! The units without which a machine cannot be reached, or does not boot.

use crate::config::patterns::matches;
use crate::config::systemd::UnitName;
use crate::host::Reading;
use crate::machine::Machine;

/// What each group is for, and the patterns for its units' names without their endings.
const ESSENTIAL: [(&str, &str); 8] = [
    (
        "is how people log in",
        "ssh sshd ssh@* sshd@* sshd-* dropbear* teleport getty@* getty-* *-getty *-getty@* \
         autovt@* user@* user-runtime-dir@* rescue emergency",
    ),
    (
        "knows who may log in",
        "sssd* nslcd winbind* ypbind google-oslogin* polkit",
    ),
    (
        "keeps the machine on its network",
        "NetworkManager NetworkManager-dispatcher network networking ifup@* ifupdown* netplan* \
         dhcpcd* dhclient* connman wicked* wpa_supplicant* iwd resolvconf openibd rdma-core \
         rdma-load-modules@* openvswitch* ovs-vswitchd ovsdb-server frr bird",
    ),
    (
        "may be the tunnel that the machine is reached through",
        "tailscaled snap.tailscale.* wg-quick@* openvpn* zerotier-one netbird nebula* strongswan* \
         ipsec cloudflared tinc* twingate* warp-svc",
    ),
    (
        "gives a cloud machine its network and its keys",
        "cloud-init* cloud-config cloud-final walinuxagent waagent google-guest-agent* \
         *amazon-ssm-agent* ec2-instance-connect* *oracle-cloud-agent* qemu-guest-agent \
         open-vm-tools vmtoolsd hv-kvp-daemon",
    ),
    (
        "may bring up the machine's disks",
        "lvm2* dm-event multipathd iscsid open-iscsi mdmon@* cryptsetup* zfs-import* zfs-mount \
         nvmf-autoconnect autofs",
    ),
    (
        "is a part of the system itself",
        "systemd-* dbus dbus-broker udev kmod*",
    ),
    ("is dgx-tune's own", "dgx-tune*"),
];
/// A machine does without these, although a pattern above takes them in.
const DISPENSABLE: &str = "\
    systemd-oomd systemd-timesyncd systemd-coredump systemd-tmpfiles-clean systemd-pstore \
    systemd-sysupdate* systemd-networkd-wait-online";

/// Why the machine needs `unit`, in words that follow its name.
pub fn role(unit: &UnitName, machine: &Machine) -> Reading<Option<&'static str>> {
    if unit.stem() == "avahi-daemon" && machine.has_unified_memory()? {
        return Ok(Some(
            "gives a Spark the .local name that people reach it by",
        ));
    }
    Ok(role_on_any_machine(unit))
}

pub fn role_on_any_machine(unit: &UnitName) -> Option<&'static str> {
    if matches(DISPENSABLE, unit.stem()) {
        return None;
    }
    for (role, patterns) in ESSENTIAL {
        if matches(patterns, unit.stem()) {
            return Some(role);
        }
    }
    None
}
