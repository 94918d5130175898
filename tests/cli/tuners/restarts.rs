//! Where the settings that await a restart meet the commands that undo them.

use crate::harness::workstation;

const APPLY: &str = "apply -p test.toml";

#[test]
fn a_boot_parameter_does_not_stand_for_those_that_begin_with_its_name() {
    let machine = workstation("[cmdline]\niommu = 'pt'\n'iommu.passthrough' = 1").with_grub();
    machine
        .run(&format!("{APPLY} --skip cmdline.iommu"))
        .exits(0);
    assert!(machine.next_boot().ends_with("quiet iommu.passthrough=1"));
    machine
        .run(&format!("{APPLY} --only cmdline.iommu"))
        .exits(0);
    assert!(machine.next_boot().contains("iommu=pt"));
    machine.run("rollback --only cmdline.iommu").exits(0);
    assert!(machine.next_boot().ends_with("quiet iommu.passthrough=1"));
}
