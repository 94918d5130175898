//! NCCL's topology file.

use super::{as_it_is, diagnose};
use crate::fixtures::platforms::{AZURE_NDV5, LAPTOP};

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
