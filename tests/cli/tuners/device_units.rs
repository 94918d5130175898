//! The vendors' units that set what `[devices]` sets.

use super::rivals::rivals;
use crate::harness::{Machine, workstation};

const UNIT: &str = "/etc/systemd/system/dgx-tune.service";
const LATE_UNIT: &str = "/etc/systemd/system/dgx-tune-late.service";
const RELEASED_ORDER: &str = "After=systemd-sysctl.service systemd-modules-load.service \
    nvidia-persistenced.service nv-cpu-governor.service nvidia-disable-numa-balancing.service \
    sku-customizations.service ondemand.service";

fn machine(setting: &str) -> Machine {
    let machine = workstation(&format!("[devices]\n{setting}")).with_stand_in();
    machine.set("/sys/class/nvme/nvme0/state", "live");
    machine.set("/sys/class/nvme/nvme0/feature-8", 0);
    machine.set(
        "/proc/self/mountinfo",
        "25 1 259:2 / / rw - ext4 /dev/sda1 rw",
    );
    machine
}

#[test]
fn the_boot_unit_waits_only_for_the_units_of_its_keys() {
    for (setting, more) in [
        ("nvme_read_ahead = '8MiB'", ""),
        ("nfs_read_ahead = '15MiB'", " remote-fs.target"),
        (
            "nvme_interrupt_coalescing = false",
            " nvidia-nvme-interrupt-coalescing.service",
        ),
        (
            "acs_redirect = false",
            " nvidia-acs-disable.service disable-acs.service acs-disable.service",
        ),
    ] {
        let machine = machine(setting);
        machine.run("apply -p test.toml --persist").exits(0);
        let unit = machine.read(UNIT);
        assert!(
            unit.contains(&format!("\n{RELEASED_ORDER}{more}\n")),
            "{unit}"
        );
    }
}

#[test]
fn a_unit_that_runs_late_is_followed_by_the_late_unit() {
    let machine = machine("acs_redirect = true");
    machine.enable_unit("disable-acs.service", "[Unit]\nAfter=multi-user.target");
    machine.run("apply -p test.toml --persist").exits(0);
    assert!(!machine.read(UNIT).contains(" disable-acs.service"));
    assert!(machine.read(LATE_UNIT).contains(" disable-acs.service"));
}

#[test]
fn a_vendors_unit_is_named_where_it_disagrees() {
    let acs = "nvidia-acs-disable.service";
    let nvme = "nvidia-nvme-interrupt-coalescing.service";
    for (key, value, rival) in [
        ("acs_redirect", true, Some(acs)),
        ("acs_redirect", false, None),
        ("nvme_interrupt_coalescing", false, Some(nvme)),
        ("nvme_interrupt_coalescing", true, None),
    ] {
        let machine = machine(&format!("{key} = {value}"));
        for unit in [acs, nvme] {
            machine.enable_unit(unit, "ExecStart=/bin/true");
        }
        let expected = rival.map(|unit| format!("devices.{key} {unit}"));
        assert_eq!(
            rivals(&machine),
            Vec::from_iter(expected),
            "{key} = {value}"
        );
    }
}
