//! RDMA ports, and the way from a GPU to them.

use super::{as_it_is, diagnose};
use crate::fixtures::platforms::{GH200, SPARK, WORKSTATION};
use crate::harness::Machine;

#[test]
fn gpudirect() {
    let closed = |it: &Machine| it.load_driver(false);
    diagnose(
        GH200,
        "rdma.gpudirect",
        &[
            ("ok", "DMA-BUF", as_it_is),
            ("warn", "neither", closed),
            ("warn", "neither", |it| {
                it.set_sysctl("kernel.osrelease", "5.4.0-200-generic")
            }),
            ("ok", "peermem", |it| {
                it.load_driver(false);
                it.folder("/sys/module/nvidia_peermem");
            }),
        ],
    );
    diagnose(SPARK, "rdma.gpudirect", &[("not_applicable", "", as_it_is)]);
    diagnose(
        WORKSTATION,
        "rdma.gpudirect",
        &[("not_applicable", "", closed)],
    );
}
