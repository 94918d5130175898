//! NCCL's topology file.

use super::{as_it_is, diagnose};
use crate::fixtures::platforms::{AZURE_NDV5, LAPTOP};
use crate::harness::workstation;

#[test]
fn topology_file() {
    const FILE: &str = "/opt/microsoft/ndv5-topo.xml";
    diagnose(
        AZURE_NDV5,
        "nccl.topology_file",
        &[
            ("ok", "fits", as_it_is),
            ("fail", "not say so", |it| it.remove(FILE)),
            ("fail", "line", |it| {
                it.write(FILE, it.read(FILE).replace("</cpu>", "</cup>"))
            }),
            ("fail", "0004:00:00.0", |it| {
                it.write(FILE, it.read(FILE).replace("0002:", "0004:"))
            }),
        ],
    );
    diagnose(
        LAPTOP,
        "nccl.topology_file",
        &[("not_applicable", "", as_it_is)],
    );
}

#[test]
fn a_file_that_a_login_may_not_name_is_not_missed() {
    const EXPORT: &str = "export NCCL_TOPO_FILE=/opt/t.xml";
    for (script, status) in [
        (EXPORT.to_owned(), "fail"),
        (format!("f() {{ return; }}\n{EXPORT}"), "fail"),
        (
            format!("[ -f /opt/t.xml ] || return 0\n{EXPORT}"),
            "not_applicable",
        ),
        (
            format!("{EXPORT}\n[ -f /opt/t.xml ] || unset NCCL_TOPO_FILE"),
            "not_applicable",
        ),
        (
            "export NCCL_TOPO_FILE=$HOME/t.xml".to_owned(),
            "not_applicable",
        ),
        ("export NCCL_TOPO_FILE=~/t.xml".to_owned(), "not_applicable"),
    ] {
        let machine = workstation("");
        machine.set("/etc/profile.d/site.sh", &script);
        let report = machine.json("doctor");
        assert_eq!(
            report.check("nccl.topology_file")["status"],
            status,
            "{script}"
        );
    }
}

#[test]
fn a_guarded_export_may_still_hide_the_line_in_nccl_conf() {
    let machine = workstation("");
    machine.set("/etc/nccl.conf", "NCCL_TOPO_FILE=/opt/old.xml");
    machine.run("doctor").exits(1);
    let script = "[ -f /opt/t.xml ] || return 0\nexport NCCL_TOPO_FILE=/opt/t.xml";
    machine.set("/etc/profile.d/site.sh", script);
    machine.run("doctor").exits(0);

    let script = "export NCCL_TOPO_FILE=/opt/t.xml\n[ -n \"$A\" ] && unset -f NCCL_TOPO_FILE";
    machine.set("/etc/profile.d/site.sh", script);
    machine.run("doctor").exits(1).says("/opt/t.xml");
}
