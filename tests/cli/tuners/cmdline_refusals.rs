//! Boot parameters that are refused: on any machine, or on this one.

use crate::fixtures::platforms::{AZURE_NDV5, GB200};
use crate::harness::{GRUB_CFG, Machine, workstation};

type Change = fn(&Machine);

#[track_caller]
fn assert_refuses(machine: &Machine, lines: &str, reason: &str) {
    machine
        .outside
        .write("test.toml", format!("[cmdline]\n{lines}"));
    machine.refuses("apply -p test.toml").says(reason);
    assert!(!machine.ran_grub_mkconfig());
}

#[test]
fn what_can_stop_a_boot_or_run_a_program_is_refused() {
    let machine = workstation("").with_grub();
    for (names, reason) in [
        ("root rootflags ro rw nfsroot resume initrd", "root file"),
        ("init rdinit single break rd.shell systemd.unit", "run a"),
        ("systemd.run systemd.mask systemd.set-credential", "run a"),
        ("module-blacklist modprobe.blacklist", "keep a driver"),
        ("initcall_blacklist nvme.blacklist", "keep a driver"),
        ("mem memmap maxcpus", "hide memory"),
        ("BOOT_IMAGE LD_PRELOAD S 1", "would go to init"),
        ("sysctl.kernel.core_pattern", "[sysctl]"),
        ("dgx-tune", "dgx-tune itself"),
        ("-- -b a=b a..b", "not the name"),
    ] {
        for name in names.split(' ') {
            assert_refuses(&machine, &format!("'{name}' = 1"), reason);
        }
    }
}

#[test]
fn a_value_is_plain_text_that_the_kernel_can_take() {
    let machine = workstation("").with_grub();
    for (line, reason) in [
        ("iommu = 'pt init=/bin/sh'", "has the character ' '"),
        ("iommu = '$(id)'", "has the character '$'"),
        ("iommu = '\"'", "has the character"),
        ("iommu = \"'\"", "has the character"),
        ("iommu = \"a\\nb\"", "has the character '\\n'"),
        ("pci = ['a', 'b, c']", "has the character ' '"),
        ("pci = []", "needs a value"),
        ("mitigations = false", "needs a value"),
        ("mitigations = true", "no bare flag"),
        ("isolcpus = [2, 3]", "takes no list"),
        ("acpi = 'off'", "can stop a boot"),
        ("pci = 'realloc,off'", "can stop a boot"),
        ("pci = 'disable_acs_redir'", "pci:0:0"),
    ] {
        assert_refuses(&machine, line, reason);
    }
}

#[test]
fn what_this_machine_cannot_spare_is_refused() {
    let machine = workstation("").with_grub();
    let long = format!("a = '{}'", "x".repeat(1800));
    let many: Vec<String> = (0..25).map(|number| format!("a{number} = 1")).collect();
    for (lines, reason) in [
        ("isolcpus = 'domain,0-N'", "leaves no CPU"),
        ("isolcpus = '0-999'", "leaves no CPU"),
        ("hugepagesz = '1G'\nhugepages = 9000", "the limit is 80%"),
        ("hugepagesz = '1G'\nhugepages = '0:1,1:9000'", "the limit"),
        ("default_hugepagesz = '1G'\nhugepages = 9000", "the limit"),
        ("hugepagesz = '512M'\nhugepages = 1", "2MiB, 1GiB"),
        ("hugepagesz = ['2M', '1G']\nhugepages = 1", "one count"),
        ("hugepagesz = ['2M', '2M']\nhugepages = [1, 2]", "one count"),
        ("hugepagesz = '1G'", "one count"),
        (&long, "too long"),
        (&many.join("\n"), "too long"),
    ] {
        assert_refuses(&machine, lines, reason);
    }
}

#[test]
fn a_clash_names_the_other_file() {
    let mut machine = workstation("").with_grub();
    machine.boot_with_drop_in(
        "vendor.cfg",
        "# DGX OS\nGRUB_CMDLINE_LINUX=\"$GRUB_CMDLINE_LINUX iommu.passthrough=0 \
         pci=noaer,pcie_bus_safe default_hugepagesz=1G console=ttyS0\"",
    );
    for line in [
        "iommu.passthrough = 1",
        "pci = 'pcie_bus_perf'",
        "hugepages = 8",
    ] {
        assert_refuses(&machine, line, "/etc/default/grub.d/vendor.cfg:2 sets");
    }
    let profile = "[cmdline]\npci = 'realloc=off'\nconsole = 'tty0'";
    machine.outside.write("test.toml", profile);
    machine.run("apply -p test.toml").exits(0);
}

#[test]
fn a_later_drop_in_must_not_drop_ours() {
    let machine = workstation("").with_grub();
    let assignment = "GRUB_CMDLINE_LINUX_DEFAULT=\"console=ttyS0\"";
    machine.set("/etc/default/grub.d/zz-site.cfg", assignment);
    assert_refuses(&machine, "iommu = 'pt'", "zz-site.cfg:1 is read after");

    machine.remove("/etc/default/grub.d/zz-site.cfg");
    machine.set("/etc/default/grub.d/50-cloudimg-settings.cfg", assignment);
    machine.run("apply -p test.toml").exits(0);
    assert!(machine.next_boot().ends_with("ro console=ttyS0 iommu=pt"));

    machine.set("/etc/default/grub.d/zz-site.cfg", assignment);
    machine.run("verify").exits(1).says("zz-site.cfg:1");
}

#[test]
fn ours_must_not_end_up_as_an_argument_of_init() {
    let machine = workstation("").with_grub();
    machine.set("/etc/default/grub", "GRUB_CMDLINE_LINUX='quiet -- 3'");
    assert_refuses(&machine, "iommu = 'pt'", "ends before iommu=pt");
}

#[test]
fn another_boot_loader_is_refused_and_still_verified() {
    let changes: [(Change, &str); 5] = [
        (|it| it.set("/proc/cmdline", "ro quiet"), "did not start"),
        (|it| it.remove(GRUB_CFG), "no /boot/grub/grub.cfg"),
        (|it| it.remove("/usr/sbin"), "no /usr/sbin/grub-mkconfig"),
        (
            |it| it.set("/usr/sbin/grub-mkconfig", ""),
            "not read grub.d",
        ),
        (
            |it| {
                it.remove("/usr/sbin");
                it.set("/usr/sbin/grub2-mkconfig", "");
            },
            "GRUB 2 does not read",
        ),
    ];
    for (change, reason) in changes {
        let machine = workstation("").with_grub();
        change(&machine);
        assert_refuses(&machine, "iommu = 'pt'", reason);
        let verify = machine.run("verify -p test.toml");
        verify.exits(1).says("lacks iommu=pt");

        machine.edit("/proc/cmdline", |line| line.replace("quiet", "iommu=pt"));
        let verify = machine.json("verify -p test.toml");
        verify.exits(0).has("cmdline.iommu", "ok");
    }
}

#[test]
fn acs_stays_on_in_a_virtual_machine() {
    let machine = Machine::new(AZURE_NDV5).with_grub();
    assert_refuses(&machine, "pci = 'disable_acs_redir=pci:0:0'", "virtual");
    assert_refuses(&machine, "pci = 'config_acs=xx000x0@0:0'", "virtual");
}

#[test]
fn acs_stays_on_in_a_virtual_machine_that_only_its_firmware_gives_away() {
    const RECORD: &str = "/sys/firmware/dmi/entries/0-0/raw";
    let mut machine = workstation("").with_grub();
    let mut record = [0; 0x20];
    record[1] = 0x18;
    record[0x13] = 0x1c;
    machine.write(RECORD, record);
    assert_refuses(&machine, "pci = 'disable_acs_redir=pci:0:0'", "virtual");

    // On bare metal, verify needs no root to read the firmware's word.
    record[0x13] = 0x0c;
    machine.write(RECORD, record);
    machine.run("apply -p test.toml").exits(0);
    machine.boot_through_grub();
    machine.write(RECORD, record);
    let verify = machine.json_without_access("/sys/firmware/dmi", "verify -p test.toml");
    verify.exits(0);
}

#[test]
fn a_gb300_gets_passthrough_only_from_linux_6_11() {
    let machine = Machine::new(GB200).with_grub();
    for device in std::fs::read_dir(machine.path("/sys/bus/pci/devices")).unwrap() {
        let address = device.unwrap().file_name();
        let id = format!("/sys/bus/pci/devices/{}/device", address.display());
        machine.edit(&id, |id| id.replace("0x2941", "0x31c2"));
    }
    machine.set_sysctl("kernel.osrelease", "6.8.0-1030-nvidia-64k");
    assert_refuses(&machine, "iommu.passthrough = 1", "stops CUDA on a GB300");
    machine.set_sysctl("kernel.osrelease", "6.11.0-1016-nvidia-64k");
    machine.run("apply -p test.toml").exits(0);
}
