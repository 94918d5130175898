//! sysctl.d files are read, and lie over each other, as they do at boot.

use super::Import;
use crate::harness::workstation;

#[test]
fn each_spelling_of_a_line_is_carried() {
    let import = Import::from_text(
        "; why\n-vm.swappiness = 10 # why\n  net/ipv4/conf/eth0.100/arp_ignore=1\n\
         net.ipv4.tcp_rmem = 4096\t87380  6291456 ; why\nnet.core.default_qdisc=fq",
    );
    assert_eq!(
        import.settings,
        [
            "net.core.default_qdisc = fq",
            "net.ipv4.conf.eth0/100.arp_ignore = 1",
            "net.ipv4.tcp_rmem = 4096 87380 6291456",
            "vm.swappiness = 10",
        ]
    );
    assert_eq!(import.left_out(), [""; 0]);
}

#[test]
fn a_line_that_is_not_understood_is_named() {
    let import = Import::from_text(
        "vm.swappiness=1\n[Unit]\nnet.ipv4.tcp_rmem=1 \\\n  2 3\nvm.swappiness.x=1\n\
         sysctl -w vm.a=1\nvm.stat_interval=>5\n=1\nvm.page-cluster=010",
    );
    assert_eq!(import.settings, ["vm.swappiness = 1"]);
    assert_eq!(
        import.left_out(),
        [
            "2 malformed: [Unit]",
            "3 malformed: net.ipv4.tcp_rmem = 1 \\",
            "4 malformed: 2 3",
            "5 refused: vm.swappiness.x = 1",
            "6 refused: sysctl -w vm.a = 1",
            "7 malformed: vm.stat_interval = >5",
            "8 refused: 1",
            "9 refused: vm.page-cluster = 010",
        ]
    );
}

#[test]
fn files_go_by_name_and_sysctl_conf_last() {
    let machine = workstation("");
    machine.outside.write("d/20-b.conf", "vm.swappiness=2");
    machine.outside.write("d/10-a.conf", "vm.swappiness=1");
    machine.outside.write("d/30-c.conf.bak", "vm.swappiness=3");
    machine.outside.write("d/zz-empty.conf", "# nothing");
    machine.outside.write("sysctl.conf", "vm.swappiness=4");
    for (files, expected) in [
        ("d/20-b.conf d/10-a.conf", "vm.swappiness = 2"),
        ("d", "vm.swappiness = 2"),
        ("sysctl.conf d", "vm.swappiness = 4"),
    ] {
        let import = Import::of(&machine, files);
        assert_eq!(import.settings, [expected], "{files}");
        assert_eq!(
            import.without_effect()[0],
            "1 overridden: vm.swappiness = 1"
        );
    }
}

#[test]
fn a_file_in_etc_hides_its_namesake_whole() {
    let machine = workstation("");
    let outside = &machine.outside;
    outside.write(
        "usr/lib/sysctl.d/a.conf",
        "vm.swappiness=1\nvm.stat_interval=5",
    );
    outside.write("etc/sysctl.d/a.conf", "vm.swappiness=2");
    outside.write("usr/lib/sysctl.d/b.conf", "vm.page-cluster=0");
    outside.link("etc/sysctl.d/b.conf", "/dev/null");
    let import = Import::of(&machine, "etc/sysctl.d usr/lib/sysctl.d");
    assert_eq!(import.settings, ["vm.swappiness = 2"]);
    assert_eq!(import.without_effect().len(), 3);
}

#[test]
fn sysctl_conf_has_the_place_of_its_link_except_under_tuned() {
    let machine = workstation("");
    let outside = &machine.outside;
    outside.write("etc/sysctl.conf", "vm.swappiness = 1");
    outside.write("etc/sysctl.d/zz.conf", "vm.swappiness = 2");
    outside.link("etc/sysctl.d/99-sysctl.conf", "../sysctl.conf");
    outside.write("site/tuned.conf", "[sysctl]\nvm.swappiness = 3");
    let at_boot = Import::of(&machine, "etc/sysctl.d etc/sysctl.conf");
    assert_eq!(at_boot.settings, ["vm.swappiness = 2"]);
    let under_tuned = Import::of(&machine, "site etc/sysctl.d etc/sysctl.conf");
    assert_eq!(under_tuned.settings, ["vm.swappiness = 1"]);
}

#[test]
fn a_link_that_leads_nowhere_in_a_copied_folder_is_counted() {
    let machine = workstation("");
    machine.outside.write("saved/a.conf", "vm.swappiness = 2");
    machine
        .outside
        .link("saved/99-sysctl.conf", "../sysctl.conf");
    let import = Import::of(&machine, "saved");
    assert_eq!(import.left_out(), ["1 missing_file: (the whole file)"]);
    machine
        .run("profile import saved")
        .says("copy that file into the link's place");
    machine.run("profile import saved/99-sysctl.conf").exits(2);
    let plan = machine.run("plan -p ./saved");
    plan.exits(2)
        .says("a sysctl.d folder")
        .says("profile import");
}

#[test]
fn a_value_that_would_change_on_the_way_is_left_out() {
    let import = Import::from_text(
        "vm.swappiness = 2\t# why\nkernel.domainname = a#b\nnet.core.default_qdisc = keep",
    );
    assert_eq!(import.settings, ["vm.swappiness = 2"]);
    assert_eq!(import.left_out().len(), 2);
}

#[test]
fn keep_is_left_out_wherever_a_profile_would_take_it_for_its_own_word() {
    let import = Import::from_text("net.core.default_qdisc = Keep\nkernel.domainname = keep");
    assert_eq!(import.settings, ["kernel.domainname = keep"]);
    assert_eq!(import.left_out().len(), 1);
}
