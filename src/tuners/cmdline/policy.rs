//! The boot parameters that are refused on every machine.

use crate::config::cmdline::{BootParameter, CommandLine, page_size};
use crate::config::patterns::matches;
use crate::error::Invalid;

/// Each reason, and the patterns of the names that it keeps out.
const REFUSED: [(&str, &str); 8] = [
    (
        "changes how the root file system is found or mounted",
        "root root* ro rw nfs* nfsroot* netroot boot initrd* noinitrd bootconfig resume* noresume \
         crypt cryptdevice cryptkey cryptopts luks luks.* fstab fsck.* forcefsck md raid ubi.* \
         dm_mod.create dm_mod.waitfor overlayroot* mount.* usr* ostree roflag zfs* rpool bootfs \
         blkdevparts mtdparts ramdisk_* loop loopfs* loopflags",
    ),
    (
        "can run a program, or change what the boot runs",
        "init rdinit rd.* rdbreak rdshell break single s emergency rescue recovery systemd.* \
         udev.* ds cloud_init* cloud_config_url url autoinstall uevent_helper* kunit.*",
    ),
    (
        "can keep a driver from its device",
        "module_blacklist modprobe.blacklist blacklist *.blacklist initcall_blacklist nomodule* \
         module.sig_enforce pci_stub.ids vfio_pci.ids libata.force nousb usbcore.nousb",
    ),
    (
        "can hide memory, CPUs or firmware tables that the boot needs",
        "mem memmap reserve reserve_mem reservetop kernelcore movablecore cma cma_pernuma numa_cma \
         hugetlb_cma memtest maxcpus nr_cpus possible_cpus nosmp noapic nolapic disableapic \
         acpi_rsdp dtb efi noefi efi_fake_mem efivar_ssdt clearcpuid setcpuid",
    ),
    (
        "can halt the boot",
        "kgdb* ekgdboc panic_on_warn panic_on_taint boot_delay fips enforcing selinux lsm security \
         ima_appraise ima_policy lockdown",
    ),
    (
        "can cut the machine off from its network",
        "ip net.ifnames net.naming_scheme biosdevname ifname network_config",
    ),
    (
        "would go round the checks of [sysctl], where it belongs",
        "sysctl.*",
    ),
    ("is the switch for dgx-tune itself", "dgx_tune dgx_tune.*"),
];

/// Those among the refused patterns that only tune.
const ALLOWED: &str = "systemd.unified_cgroup_hierarchy systemd.cpu_affinity systemd.show_status \
                       systemd.log_level nfs.* nfsd.* zfs.*";

const REFUSED_VALUES: [&str; 3] = ["acpi=off", "console=null", "console=ttynull"];
const REFUSED_PCI_OPTIONS: [&str; 3] = ["off", "noacpi", "nomsi"];

/// Some of the kernel's parsers crash on a bare name, before there is a console.
const NEED_A_VALUE: &str = "mitigations iommu iommu.* intel_iommu amd_iommu pci console idle \
    init_on_* numa numa_balancing transparent_hugepage *hugepage* isolcpus nohz nohz_full \
    irqaffinity skew_tick spectre_* pti preempt *_pstate *.max_cstate cpuidle.* pcie_aspm";
const TAKE_NO_LIST: [&str; 5] = [
    "default_hugepagesz",
    "isolcpus",
    "nohz_full",
    "rcu_nocbs",
    "irqaffinity",
];

const BY_HAND: &str = "dgx-tune does not set it; if you need it, put it in /etc/default/grub";

pub fn require_harmless_name(name: &str) -> Result<(), Invalid> {
    // The kernel hands init what it does not know: `PATH=x` as a variable, and `1` as a run level.
    let is_for_init = !name.starts_with(char::is_lowercase) || name.contains(char::is_uppercase);
    if is_for_init && !name.contains('.') {
        let message = format!("{name} is no parameter of the kernel, and would go to init");
        return Err(Invalid::new(message, BY_HAND));
    }
    for (harm, patterns) in REFUSED {
        if matches(patterns, name) && !matches(ALLOWED, name) {
            let message = format!("the boot parameter {name} {harm}");
            return Err(Invalid::new(message, BY_HAND));
        }
    }
    Ok(())
}

pub fn require_harmless_values(name: &str, parameters: &[BootParameter]) -> Result<(), Invalid> {
    if parameters.len() > 1 && TAKE_NO_LIST.contains(&name) {
        let hint = "write one value; for CPUs, one like \"2-7,10\"";
        return Err(Invalid::new(format!("{name} takes no list"), hint));
    }
    for parameter in parameters {
        if parameter.value.is_none() && matches(NEED_A_VALUE, name) {
            let hint = "write its value as the kernel spells it, like 1 or \"on\"";
            return Err(Invalid::new(format!("{name} is no bare flag"), hint));
        }
        if REFUSED_VALUES.contains(&parameter.to_string().as_str()) {
            return Err(Invalid::new(
                format!("{parameter} can stop a boot"),
                BY_HAND,
            ));
        }
        if name.ends_with("hugepagesz") && page_size(parameter.text()).is_none() {
            let hint = "write a size like \"2M\" or \"1G\"";
            return Err(Invalid::new(format!("{parameter} names no size"), hint));
        }
    }
    for option in CommandLine(parameters.to_vec()).pci_options() {
        require_harmless_pci_option(&option)?;
    }
    Ok(())
}

fn require_harmless_pci_option(option: &BootParameter) -> Result<(), Invalid> {
    if REFUSED_PCI_OPTIONS.contains(&option.name.as_str()) {
        return Err(Invalid::new(
            format!("pci={option} can stop a boot"),
            BY_HAND,
        ));
    }
    if option.name == "disable_acs_redir" && option.text().is_empty() {
        return Err(Invalid::new(
            "pci=disable_acs_redir does nothing without a list of devices",
            "write \"disable_acs_redir=pci:0:0\" for all of them",
        ));
    }
    Ok(())
}
